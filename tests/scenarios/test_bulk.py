"""Cancelling and rerunning all of a job's runs that have one status."""

import pytest

from tockwork.api import bulk
from tockwork.errors import NotFound, TockworkError

SEND = """
    send:
      concurrency: 1
      retry: { count: 1, delays: [1m] }
      steps:
        - { kind: http, url: '{{ $vars.api }}/send/{{ $input }}' }
        - { kind: value, value: '{{ $input }}' }
    """


def statuses(backend, job):
    return [run["status"] for run in backend.runs(job)]


def test_cancel_takes_the_queue_and_spares_reminders_unless_told(backend):
    backend.apply("slow: {concurrency: 1, action: *held}\nother: {}")
    client = backend.client
    for _ in range(4):
        client.run("slow")
        backend.wait("1s")
    reminder = client.run("slow", at="2027-03-02T08:00")
    client.run("other", at="2027-03-02T08:00")
    assert client.cancel_runs("slow", "queued") == 3
    assert client.cancel_runs("slow", "queued") == 0
    backend.wait()
    assert statuses(backend, "slow") == ["running", *["cancelled"] * 3, "queued"]
    assert client.runs_to_cancel("slow", "queued", future=True) == [reminder["id"]]
    assert client.cancel_runs("slow", "queued", future=True) == 1
    assert client.cancel_runs("slow", "running") == 1
    assert client.cancel_runs("slow", "running") == 0
    backend.wait("1m")
    assert (statuses(backend, "slow"), statuses(backend, "other")) == (
        ["cancelled"] * 5,
        ["queued"],
    )


def test_cancel_takes_a_retry_that_is_not_yet_due(backend):
    backend.apply("bad: {action: *failing, retry: {count: 1, delays: [1h]}}")
    backend.run("bad")
    assert backend.client.cancel_runs("bad", "queued") == 1
    assert statuses(backend, "bad") == ["failed", "cancelled"]


def test_a_run_that_started_after_it_was_counted_is_not_cancelled(backend):
    backend.apply("slow: {concurrency: 1, action: *held}")
    for _ in range(3):
        backend.client.run("slow")
        backend.wait("1s")
    counted = backend.client.runs_to_cancel("slow", "queued")
    backend.release()
    assert (len(counted), backend.client.cancel_runs("slow", "queued", runs=counted)) == (2, 1)
    assert statuses(backend, "slow") == ["succeeded", "running", "cancelled"]


def test_rerun_takes_each_failure_once_oldest_first(backend, service):
    backend.apply(SEND)
    client = backend.client
    service.answer("/send/0", 500, 200)  # Its retry succeeds.
    for number in range(1, 6):
        service.answer(f"/send/{number}", *[500] * (3 if number == 5 else 2), 200)
    for number in range(6):
        client.run("send", number)
        backend.wait("2m")
    failed = client.runs_to_rerun("send", "failed")
    assert [client.get_run(one)["input"] for one in failed] == [5, 4, 3, 2, 1]
    assert client.runs_to_rerun("send", "failed", since="2027-03-01T08:08") == failed[:2]
    assert client.rerun_runs("send", "failed", runs=failed[-1:]) == 1
    backend.wait("1s")
    assert client.rerun_runs("send", "failed") == 4
    assert client.rerun_runs("send", "failed", runs=failed) == 0
    backend.wait("2m")
    assert [run["output"] for run in backend.runs("send", status="succeeded")] == [*range(6)]
    assert client.rerun_runs("send", "failed") == 0


def test_a_failure_is_taken_again_if_its_rerun_failed_or_was_cancelled(backend):
    backend.apply("bad: {action: *failing}")
    backend.run("bad")
    for _ in range(2):
        assert backend.client.rerun_runs("bad", "failed") == 1
        backend.wait("1s")
    backend.client.pause("bad")
    assert backend.client.rerun_runs("bad", "failed") == 1
    backend.wait("1s")
    assert backend.client.cancel_runs("bad", "queued") == 1
    assert backend.client.rerun_runs("bad", "failed") == 1


def test_reruns_wait_their_turn_and_fire_their_children(backend):
    backend.apply("job: {action: *failing}\nchild: {schedule: {kind: afterParent, parent: job}}")
    for _ in range(3):
        backend.run("job")
    backend.apply("job: {minDelay: 1m}\nchild: {schedule: {kind: afterParent, parent: job}}")
    assert backend.client.rerun_runs("job", "failed") == 3
    backend.wait("5m")
    assert statuses(backend, "child") == ["succeeded"] * 3


def test_what_a_rerun_further_up_replaced_is_left_alone(backend):
    backend.apply("top: {}\nchild: {action: *failing, schedule: {kind: afterParent, parent: top}}")
    top = backend.run("top")
    backend.wait("1s")
    backend.client.rerun(top["id"])
    backend.wait()
    assert backend.client.runs_to_rerun("child", "failed") == [backend.runs("child")[1]["id"]]


def test_a_status_or_a_run_that_does_not_fit_is_refused(backend):
    backend.apply("one: {action: *failing}\ntwo: {}")
    failed = backend.run("one")["id"]
    with pytest.raises(TockworkError, match="queued or running"):
        backend.client.cancel_runs("one", "failed")
    with pytest.raises(TockworkError, match="finished"):
        backend.client.rerun_runs("one", "queued")
    with pytest.raises(TockworkError, match="not a run of two"):
        backend.client.rerun_runs("two", "failed", runs=[failed])
    with pytest.raises(NotFound):
        backend.client.rerun_runs("three", "failed")
    assert statuses(backend, "one") == ["failed"]


def test_a_renamed_jobs_older_runs_are_rerun_first(backend):
    backend.apply("old: {action: *failing}")
    backend.run("old", 1)
    backend.wait("1s")
    backend.apply("new: {renamedFrom: old, action: *failing}", prune=True)
    backend.run("new", 2)
    backend.wait("1s")
    backend.apply("new: {concurrency: 1, action: {kind: value, value: '{{ $input }}'}}")
    assert backend.client.rerun_runs("new", "failed") == 2
    backend.wait()
    assert [run["output"] for run in backend.runs("new", status="succeeded")] == [1, 2]


@pytest.mark.parametrize("backend", ["aws"], indirect=True)
def test_a_request_that_runs_out_of_time_says_what_is_left(backend, monkeypatch):
    monkeypatch.setattr(bulk, "_TIME_TO_ACT", 0)
    monkeypatch.setattr(bulk, "_RUNS_PER_STEP", 2)
    backend.apply("remind: {}")
    for _ in range(5):
        backend.client.run("remind", at="2027-04-01")
    steps = []
    assert (
        backend.client.cancel_runs("remind", "queued", future=True, on_progress=steps.append) == 5
    )
    assert steps == [2, 2, 1]


@pytest.mark.parametrize("status", ["running", "queued"])
def test_cancel_lets_a_backfill_go_on_with_its_other_slots(backend, status):
    action = "*held" if status == "running" else "*failing, retry: {count: 1, delays: [1h]}"
    backend.apply(f"night: {{schedule: '0 0 * * *', action: {action}}}")
    client = backend.client
    client.backfill("night", "2027-02-20", "2027-02-22")
    for day in (20, 21, 22):
        backend.wait("1m")
        period = dict.fromkeys(("since", "until"), f"2027-02-{day}")
        assert client.cancel_runs("night", status, **period) == 1
    backend.wait("1m")
    [backfill] = client.backfills("night")
    assert (backfill["status"], backfill["failed"], backfill["running"]) == ("failed", 3, 0)


def test_withdrawn_reminders_are_not_recent_runs_and_are_not_rerun(backend):
    backend.apply("remind: {action: *held}")
    client = backend.client
    stopped = client.run("remind", at="2027-03-01T00:00")["id"]
    backend.wait("1s")
    client.cancel(stopped)
    withdrawn = [client.run("remind", at="2027-03-02T08:00", key="a")["id"] for _ in range(2)]
    client.cancel_reminder("remind", "a")
    backend.wait_until("2027-03-02T09:00:00Z")
    assert [run["id"] for run in client.job("remind")["recent"]] == [stopped]
    assert client.runs_to_rerun("remind", "cancelled") == [stopped]
    assert client.rerun_runs("remind", "cancelled", runs=withdrawn) == 0


def test_a_reminder_that_is_replaced_while_it_is_held_is_not_rerun(backend):
    backend.apply("remind: {action: *held}")
    client = backend.client
    client.hold()
    held = client.run("remind", at="2027-03-01T08:01", key="a")["id"]
    backend.wait("2m")
    client.run("remind", at="2027-03-03T08:00", key="a")
    assert client.get_run(held)["status"] == "cancelled"
    assert client.job("remind")["recent"] == []
    assert client.runs_to_rerun("remind", "cancelled") == []
