"""A backlog runs oldest first, whatever its job's `overlap` and the order of the hints."""

import pytest

from testbed.rivals import before_next_commit, take_all
from tests.engine.test_races import deliver
from tockwork.engine.commands import control, holds, reruns
from tockwork.schedule.instants import SECOND

JOBS = [{"overlap": "skip"}, {"overlap": "replace"}, {"minDelay": "10s"}]


def ask(backend):
    backend.now += SECOND
    return control.run_at(backend.engine, "a", backend.now, "customer")


def hold_five(backend, job):
    """Their hints come newest first, both during the hold and after it."""
    backend.apply({"a": job})
    backend.outcomes["a"] = None
    holds.hold(backend.engine)
    runs = [ask(backend) for _ in range(5)]
    for run in runs[::-1]:
        deliver(backend, run)
    take_all(backend)
    backend.now += SECOND
    holds.release(backend.engine)
    (waking,) = take_all(backend)
    deliver(backend, waking)
    for run in runs[::-1]:
        if work := deliver(backend, run):
            backend.work(work)
    return [run.id for run in runs]


def drain(backend):
    while backend.held:
        backend.finish()
        backend.wait("10s")
    return [attempt.run_id for attempt in backend.started]


@pytest.mark.parametrize("per", [{}, {"per": "$input"}])
@pytest.mark.parametrize("job", JOBS)
def test_held_runs_go_oldest_first_and_then_the_job_is_as_before(backend, job, per):
    held = hold_five(backend, job | per)
    assert drain(backend) == held
    for _ in range(2):
        ask(backend)
        backend.wait()
    first, second = backend.runs("a")[-2:]
    assert first.stop_reason == "replaced" or second.status == "skipped"


def test_under_replace_a_newer_run_goes_after_those_that_were_held(backend):
    held = hold_five(backend, {"overlap": "replace"})
    backend.wait("1m")
    ask(backend)
    newest = ask(backend)
    backend.wait()
    assert drain(backend) == [*held, newest.id]


@pytest.mark.parametrize("job", JOBS)
def test_a_run_that_is_held_while_the_release_is_slow_to_be_stored_keeps_its_turn(backend, job):
    backend.apply({"a": job})
    backend.outcomes["a"], held = None, []
    holds.hold(backend.engine)

    def meanwhile():
        backend.now += 20 * SECOND
        held.append(ask(backend))
        deliver(backend, held[0])

    before_next_commit(backend, meanwhile)
    holds.release(backend.engine)
    if work := deliver(backend, ask(backend)):
        backend.work(work)
    backend.wait()
    assert drain(backend)[0] == held[0].id


def test_held_runs_go_on_when_the_cooldown_is_taken_away(backend):
    held = hold_five(backend, {"minDelay": "1h"})
    backend.apply("a: {}")
    assert drain(backend) == held


def test_many_reruns_follow_each_other_at_once_and_in_order(backend):
    backend.apply("a: { overlap: skip }")
    for _ in range(5):
        ask(backend)
        backend.wait()
    backend.outcomes["a"], backend.started, job = None, [], backend.engine.job("a")
    again = [
        reruns.rerun_in_turn(backend.engine, run, job, "ab", position).id
        for position, run in enumerate(backend.runs("a"))
    ]
    backend.wait()
    for _ in again:
        backend.finish()
    assert [attempt.run_id for attempt in backend.started] == again


def ask_for_now(backend):
    backend.now += SECOND
    return control.run_now(backend.engine, "a", "customer")


@pytest.mark.parametrize("request_run", [ask, ask_for_now])
@pytest.mark.parametrize("per", [{}, {"per": "$input"}])
@pytest.mark.parametrize("job", JOBS)
def test_queued_runs_keep_their_turns_when_the_queue_is_taken_away(backend, job, per, request_run):
    backend.apply({"a": {"concurrency": 1} | per})
    backend.outcomes["a"] = None
    queued = [request_run(backend).id for _ in range(4)]
    backend.wait("1s")
    backend.apply({"a": job | per})
    backend.wait("1s")
    while backend.held:
        assert len(backend.held) == 1
        backend.finish()
        backend.wait("10s")
    assert [(run.id, run.status) for run in backend.runs("a")] == [
        (one, "succeeded") for one in queued
    ]
    assert [attempt.run_id for attempt in backend.started] == queued
