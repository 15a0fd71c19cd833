"""A debounce goes by the triggers' own times, however late and in whatever order workers come."""

import json
from itertools import permutations

import pytest

from testbed.backend import Backend
from testbed.rivals import take_all
from tests.engine.test_races import deliver
from tockwork.actions.attempt import Finished
from tockwork.engine.commands import control, dispatch, events
from tockwork.engine.ids import time_of
from tockwork.schedule.instants import SECOND
from tockwork.triggers.watching import Event


def request(backend, given):
    control.run_now(backend.engine, "a", given, debounced=True)


def reminder(backend, given):
    control.run_at(backend.engine, "a", backend.now + 100, given)


def webhook(backend, given):
    events.receive(backend.engine, backend.engine.job("a"), Event(None, given))


def child(backend, given):
    backend.outcomes["parent"] = Finished("succeeded", json.dumps(given))
    parent = control.run_now(backend.engine, "parent")
    while work := deliver(backend, parent):
        backend.work(work)


SOURCES = {
    request: {},
    reminder: {},
    webhook: {"trigger": {"kind": "webhook"}},
    child: {"schedule": {"kind": "afterParent", "parent": "parent"}},
}


def unseen(seconds, send=request, **job):
    """Triggers at these times, of which no worker has heard ten seconds after the last."""
    backend = Backend()
    backend.apply({"parent": {}, "a": {"debounce": "5s", **SOURCES[send], **job}})
    start = backend.now
    for number, second in enumerate(seconds):
        backend.now = start + int(second * SECOND)
        send(backend, number)
    backend.now += 10 * SECOND
    take_all(backend)
    return backend


def inputs_after(backend, order):
    """Each hint is followed at once by the one that it leads to, as the worst case."""
    runs = backend.runs("a")
    for position in order:
        for _ in range(2):
            if work := deliver(backend, runs[position]):
                backend.work(work)
    backend.wait("3m")
    assert {run.reason or run.status for run in backend.runs("a")} == {"debounce", "succeeded"}
    ran = [attempt.data for attempt in backend.started if attempt.job == "a"]
    return [int(data.get("input") or data["parent"]) for data in ran]


@pytest.mark.parametrize("job", [{}, {"per": "$run.job"}, {"per": "$run.job", "concurrency": 1}])
@pytest.mark.parametrize("send", SOURCES)
def test_a_burst_that_workers_see_late_is_one_run(send, job):
    assert inputs_after(unseen([0, 1, 2, 2.5, 3], send, **job), range(5)) == [4]


def test_late_bursts_are_told_apart_in_any_order():
    for order in permutations(range(4)):
        assert inputs_after(unseen([0, 4, 9, 13], concurrency=1), order) == [1, 3], order


@pytest.mark.parametrize("order", [range(30), range(29, -1, -1), [15]])
def test_a_long_burst_that_is_seen_late_is_cut_at_at_most(order):
    backend = unseen(range(30), debounce={"for": "5s", "atMost": "12s"}, concurrency=1)
    assert inputs_after(backend, order) == [11, 23, 29]


def test_a_run_that_has_its_time_gives_way_to_a_trigger_that_no_worker_has_seen(backend):
    backend.apply("a: { debounce: 5s }")
    request(backend, 0)
    backend.wait("4s")
    request(backend, 1)
    backend.now += 10 * SECOND
    assert inputs_after(backend, [0]) == [1]


def test_a_trigger_that_was_cancelled_unseen_displaces_nothing():
    backend = unseen([0, 1, 2])
    first, second, third = backend.runs("a")
    control.cancel(backend.engine, third.id)
    deliver(backend, first)
    backend.wait("3m")
    assert [attempt.run_id for attempt in backend.started] == [second.id]


def test_unseen_triggers_all_run_once_the_debounce_is_removed():
    backend = unseen([0, 1, 2])
    backend.apply("a: {}")
    backend.wait("3m")
    assert [(run.status, run.parked) for run in backend.runs("a")] == [("succeeded", None)] * 3


def test_a_jittered_slot_does_not_cut_short_a_burst_that_began_before_its_time(backend):
    backend.apply({"a": {"schedule": "* * * * *", "jitter": "50s", "debounce": "2s"}})
    slot = take_all(backend)[0]
    assert slot.at - time_of(slot.key) > 2 * SECOND
    backend.now = time_of(slot.key) - 500
    for given in range(2):
        request(backend, given)
        backend.now += SECOND
    backend.now = slot.at + 2 * SECOND
    dispatch.dispatch(backend.engine, slot)
    for run in backend.runs("a"):
        deliver(backend, run)
    first = next(run for run in backend.runs("a") if run.data.get("input") == "0")
    assert first.reason == "debounce"
