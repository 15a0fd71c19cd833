"""`settings.limits`, and the jobs that name them."""

import pytest

from tockwork.errors import InvalidJobs
from tockwork.schedule.instants import from_iso


def apply(backend, jobs, **limits):
    backend.apply(jobs, settings={"limits": limits})


def started(backend):
    runs = [run for run in backend.runs() if run["startedAt"]]
    return sorted(runs, key=lambda run: backend.executed.index(run["id"]))


def test_two_jobs_share_a_rate_and_use_nearly_all_of_it(backend):
    apply(backend, "a: { limits: crm }\nb: { limits: [crm], timeout: 1s }", crm={"rate": "5/s"})
    for job in "a" * 10 + "b" * 10:
        backend.client.run(job)
    backend.wait()
    (limit,) = backend.client.limits()
    assert (limit["rate"], sum(one["count"] for one in limit["waiting"])) == ("5/s", 10)
    backend.wait("10s")
    times = [from_iso(run["startedAt"]) for run in started(backend)]
    assert len(times) == 20 and times[-1] - times[0] <= 3100
    assert all(later - earlier > 1000 for earlier, later in zip(times, times[5:], strict=False))
    assert {run["status"] for run in backend.runs()} == {"succeeded"}


def test_jobs_and_their_keys_take_turns(backend):
    jobs = "sync: { per: $input, limits: db, action: *held }\nother: { limits: db, action: *held }"
    apply(backend, jobs, db={"concurrency": 1})
    for job, key in [("sync", "big")] * 5 + [("sync", "small"), ("other", None)]:
        backend.client.run(job, key)
        backend.wait()
    assert backend.runs("other")[0]["waitsFor"] == "limit db"
    for _ in range(7):
        assert len(backend.runs(status="running")) == 1
        backend.release()
    turns = [run["key"] or run["job"] for run in started(backend)]
    assert turns[4:] == ["big"] * 3 and {"small", "other"} < set(turns[:4])


def test_a_run_that_waits_for_a_limit_is_in_flight_for_its_job_and_is_never_dropped(backend):
    jobs = """
        hog: { limits: db, action: *held }
        poll: { schedule: '* * * * *', limits: db, overlap: skip, catchUpWindow: 1m }
        """
    apply(backend, jobs, db={"concurrency": 1})
    backend.run("hog")
    backend.wait("4m30s")
    backend.release()
    assert backend.slots("poll") == ["08:01 succeeded"] + [
        f"08:0{minute} skipped overlap" for minute in (2, 3, 4)
    ]


def test_waiting_holds_no_place_and_the_next_steps_take_their_turn_again(backend):
    jobs = """
        nap: { limits: db, steps: [{ kind: wait, for: 1m }, { kind: value, value: 1 }] }
        hog: { limits: db, action: *held }
        """
    apply(backend, jobs, db={"concurrency": 1})
    backend.run("nap")
    assert backend.run("hog")["status"] == "running"
    backend.wait("2m")
    assert backend.only_run("nap")["waitsFor"] == "limit db"
    backend.release()
    assert backend.only_run("nap")["finishedAt"] == "2027-03-01T08:02:00.000Z"


def test_a_run_needs_room_in_all_its_limits_and_holds_up_no_user_of_just_one(backend):
    jobs = "both: { limits: [slow, quick] }\nlone: { limits: quick }"
    apply(backend, jobs, slow={"rate": "1/m"}, quick={"concurrency": 1})
    for job in ["both"] * 3 + ["lone"] * 3:
        backend.client.run(job)
    backend.wait("5m")
    assert backend.starts("lone") == ["03-01 08:00"] * 3
    assert sorted(backend.starts("both")) == ["03-01 08:00", "03-01 08:01", "03-01 08:02"]


def test_waiting_runs_follow_a_cancel_a_raised_limit_and_an_edit(backend):
    apply(backend, "a: { limits: api }", api={"rate": "1/d"})
    runs = [backend.run("a") for _ in range(5)]
    backend.client.cancel(runs[1]["id"])
    apply(backend, "a: { limits: api }", api={"rate": "2 per day"})
    backend.wait("1m")
    statuses = [run["status"] for run in backend.runs("a")]
    assert statuses == ["succeeded", "cancelled", "succeeded", "queued", "queued"]

    with pytest.raises(InvalidJobs, match="it uses the limit 'api'"):
        backend.apply("b: {}", settings={"timezone": "UTC"})
    backend.apply("a: {}", settings={"timezone": "UTC"})
    backend.wait()
    assert [run["status"] for run in backend.runs("a")[3:]] == ["succeeded"] * 2


def test_a_dead_worker_gives_its_place_back(backend):
    apply(backend, "a: { limits: db, action: *held }\nb: { limits: db }", db={"concurrency": 1})
    backend.run("a")
    backend.run("b")
    backend.outage("1m")
    backend.wait("20m")
    assert backend.only_run("a")["status"] == "interrupted"
    assert backend.only_run("b")["status"] == "succeeded"
