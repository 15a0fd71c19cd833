"""`minDelay`, `overlap` and `concurrency`, alone and where they meet other features."""

import pytest

from tockwork.errors import InvalidJobs

EACH_MINUTE = "schedule: {kind: interval, every: 1m}"


def test_min_delay_counts_from_the_last_finish_whatever_its_outcome(backend):
    backend.apply(f"sync: {{{EACH_MINUTE}, minDelay: 100s, action: *held}}")
    backend.wait("2m30s")
    backend.release(500)
    backend.wait("2m30s")
    assert backend.history("sync") == [
        "08:01 failed",
        "08:02 skipped minDelay",
        "08:03 skipped minDelay",
        "08:04 skipped minDelay",
        "08:05 running",
    ]
    assert len(backend.executed) == 2


def test_only_run_now_bypasses_min_delay_and_a_skipped_run_fires_nothing(backend):
    backend.apply(
        """
        load: {}
        sync: { schedule: { kind: afterParent, parent: load }, minDelay: 1h }
        after: { schedule: { kind: afterParent, parent: sync, on: completed } }
        """
    )
    for job in ("load", "load", "sync"):
        backend.run(job)
        backend.wait("1m")
    backend.client.run("sync", at="2027-03-01T09:01")
    backend.wait("1h")
    assert backend.history("sync") == [
        "08:00 succeeded",
        "08:01 skipped minDelay",
        "08:02 succeeded",
        "09:01 skipped minDelay",
    ]
    assert backend.history("after") == ["08:00 succeeded", "08:02 succeeded"]


def test_two_points_at_one_instant_under_min_delay_give_one_execution(backend):
    backend.apply("sync: {schedule: [{kind: hourly}, {kind: daily, time: 9:00}], minDelay: 20m}")
    backend.wait("1h")
    assert sorted(backend.history("sync")) == ["09:00 skipped minDelay", "09:00 succeeded"]


def test_min_delay_counts_an_interruption_from_when_it_is_recorded(backend):
    backend.apply("sync: {schedule: '0,35,45 9 * * *', minDelay: 10m, action: *held}")
    backend.wait("1h")
    backend.outage("30m")
    backend.wait("15m")
    assert backend.history("sync") == [
        "09:00 interrupted",
        "09:35 skipped minDelay",
        "09:45 running",
    ]


def test_a_retry_waits_out_min_delay(backend):
    backend.apply("sync: {minDelay: 10m, retry: 2, action: *failing}")
    backend.run("sync")
    backend.wait("30m")
    assert backend.history("sync") == ["08:00 failed", "08:10 failed", "08:20 failed"]


def test_a_backfill_waits_out_min_delay(backend):
    backend.apply("sync: {schedule: {kind: daily, time: 7:00}, minDelay: 10m}")
    backend.client.backfill("sync", "2027-02-26", "2027-02-28")
    backend.wait("30m")
    assert sorted(backend.starts("sync")) == ["03-01 08:00", "03-01 08:10", "03-01 08:20"]


@pytest.mark.parametrize(
    "keys",
    [
        {"overlap": "queue"},
        {"overlap": "replace"},
        {"schedule": {"kind": "afterParent", "parent": "list", "forEach": "$parent"}},
    ],
    ids=["queue", "replace", "forEach"],
)
def test_min_delay_is_refused_with_what_it_would_defeat(backend, keys):
    backend.apply("list: {}")
    with pytest.raises(InvalidJobs, match="minDelay"):
        backend.client.save(
            "sync", {"minDelay": "1m", "action": {"kind": "value", "value": 1}} | keys
        )
    assert [job["name"] for job in backend.client.jobs()] == ["list"]


def test_runs_overlap_by_default(backend):
    backend.apply(f"sync: {{{EACH_MINUTE}, action: *held}}")
    backend.wait("3m")
    assert backend.history("sync") == ["08:01 running", "08:02 running", "08:03 running"]


def test_skip_applies_at_the_concurrency_and_run_now_obeys_it(backend):
    backend.apply(f"sync: {{{EACH_MINUTE}, overlap: skip, concurrency: 2, action: *held}}")
    backend.wait("3m30s")
    backend.run("sync")
    backend.release()
    backend.wait("30s")
    assert backend.history("sync") == [
        "08:01 succeeded",
        "08:02 running",
        "08:03 skipped overlap",
        "08:03:30 skipped overlap",
        "08:04 running",
    ]


def test_concurrency_alone_queues_oldest_first(backend):
    backend.apply("sync: {concurrency: 2, action: *held}")
    for number in range(4):
        backend.run("sync", number)
        backend.wait("1m")
    backend.release(position=1)
    assert [(run["input"], run["status"]) for run in backend.runs()] == [
        (0, "running"),
        (1, "succeeded"),
        (2, "running"),
        (3, "queued"),
    ]


def test_replace_stops_the_oldest_and_then_starts(backend):
    backend.apply(f"sync: {{{EACH_MINUTE}, overlap: replace, retry: 1, action: *held}}")
    backend.wait("2m30s")
    assert backend.history("sync") == ["08:01 cancelled replaced", "08:02 running"]
    backend.run("sync")
    assert backend.history("sync")[1:] == ["08:02 cancelled replaced", "08:02:30 running"]


@pytest.mark.parametrize("overlap", ["skip", "queue", "replace"])
def test_a_retry_is_never_skipped_but_waits(backend, overlap):
    backend.apply(f"sync: {{overlap: {overlap}, retry: 1, action: *held}}")
    backend.run("sync")
    backend.release(500)
    backend.wait("55s")
    backend.run("sync")
    backend.wait("15s")
    assert backend.history("sync") == ["08:00 failed", "08:00:55 running", "08:00 queued"]
    backend.release()
    backend.wait("10s")
    assert [(run["attempt"], run["status"]) for run in backend.runs()] == [
        (1, "failed"),
        (1, "succeeded"),
        (2, "running"),
    ]


@pytest.fixture
def queue(backend):
    """One run in flight, and two behind it."""
    backend.apply("sync: {overlap: queue, action: *held}")
    for _ in range(3):
        backend.run("sync")
        backend.wait("1m")
    return backend.runs("sync")


def test_a_pause_holds_queued_runs_until_the_resume(backend, queue):
    backend.client.pause("sync")
    backend.release()
    backend.wait("57m")
    assert backend.history("sync") == ["08:00 succeeded", "08:01 queued", "08:02 queued"]
    backend.client.resume("sync")
    backend.wait("1m")
    backend.release()
    assert backend.history("sync") == ["08:00 succeeded", "09:00 succeeded", "09:01 running"]


def test_cancelling_a_queued_run_lets_the_next_move_up(backend, queue):
    backend.client.cancel(queue[1]["id"])
    backend.release()
    assert backend.history("sync") == [
        "08:00 succeeded",
        "08:01 cancelled requested",
        "08:03 running",
    ]


def test_a_dead_worker_does_not_hold_the_queue_for_good(backend, queue):
    backend.outage("27m")
    backend.wait("1m")
    assert [run["status"] for run in backend.runs()] == ["interrupted", "running", "queued"]


@pytest.mark.parametrize(
    ("edit", "running"), [("concurrency: 2", 2), ("overlap: allow", 3)], ids=["raised", "lifted"]
)
def test_an_edit_of_the_limit_takes_effect_on_the_queue_at_once(backend, queue, edit, running):
    backend.apply(f"sync: {{{edit}, action: *held}}")
    backend.wait()
    assert len(backend.runs(status="running")) == running


def test_deleting_a_job_cancels_its_queued_runs(backend, queue):
    backend.client.delete("sync")
    backend.wait()
    waiting = [backend.client.get_run(run["id"]) for run in queue[1:]]
    assert [(run["status"], run["reason"]) for run in waiting] == [("cancelled", "deleted")] * 2
    backend.release()
    assert len(backend.executed) == 1


def test_a_new_limit_counts_the_runs_already_in_flight(backend):
    backend.apply("sync: {action: *held}")
    backend.run("sync")
    backend.wait("1m")
    backend.apply("sync: {overlap: skip, action: *held}")
    assert backend.run("sync")["reason"] == "overlap"


def test_repeated_messages_change_no_verdict(backend):
    backend.delivers_twice = True
    limits = {
        "queue": "overlap: queue",
        "skip": "overlap: skip",
        "replace": "overlap: replace, concurrency: 2",
        "cool": "minDelay: 30s",
    }
    backend.apply(
        "".join(f"{n}: {{{EACH_MINUTE}, {k}, action: *held}}\n" for n, k in limits.items())
    )
    backend.wait("3m")
    assert {job: [run["status"] for run in backend.runs(job)] for job in limits} == {
        "queue": ["running", "queued", "queued"],
        "skip": ["running", "skipped", "skipped"],
        "replace": ["cancelled", "running", "running"],
        "cool": ["running", "skipped", "skipped"],
    }
    assert len(backend.executed) == 6
