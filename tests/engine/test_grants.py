"""A place that is passed from one run to the next, and all that may come between."""

import pytest

from testbed.rivals import before_next_commit, take_all
from tests.engine.test_semaphores import holding, outcomes, poke
from tockwork.actions.attempt import Finished
from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, control, dispatch, grants, holds, settle, tick
from tockwork.engine.records import semaphore_key
from tockwork.schedule.instants import HOUR


def queue_of(backend, count, **job):
    holding(backend, overlap="queue", **job)
    return [poke(backend, number) for number in range(count)]


def end_one(backend):
    """Its successor has its place, but no worker has come for it yet."""
    settle.settle(backend.engine, backend.held.pop(0), Finished("succeeded"))


def semaphore_of(backend, run):
    return backend.store.get(semaphore_key("a", run.incarnation))


def die_before_removing_entries(monkeypatch):
    monkeypatch.setattr(grants, "remove_entry", lambda engine, entry: None)


def test_a_busy_queue_moves_without_its_semaphore(backend):
    first, *_ = queue_of(backend, 5)
    backend.finish()
    before = semaphore_of(backend, first)
    for _ in range(3):
        backend.finish()
    assert semaphore_of(backend, first) == before
    backend.finish()
    assert [attempt.data["input"] for attempt in backend.started] == list("01234")
    assert semaphore_of(backend, first).taken == 0


def test_a_lower_concurrency_takes_a_granted_place_back(backend):
    queue_of(backend, 4, concurrency=2)
    end_one(backend)
    holding(backend, overlap="queue")
    backend.wait()
    assert outcomes(backend) == ["succeeded", "running", "queued", "queued"]
    backend.finish()
    assert outcomes(backend) == ["succeeded", "succeeded", "running", "queued"]


def test_a_new_min_delay_counts_from_the_end_that_passed_the_place_on(backend):
    queue_of(backend, 3)
    backend.finish()
    backend.wait("2m")
    end_one(backend)
    holding(backend, minDelay="1m")
    backend.wait("59s")
    assert outcomes(backend) == ["succeeded", "succeeded", "queued"]
    backend.wait("2s")
    assert outcomes(backend) == ["succeeded", "succeeded", "running"]


def test_a_place_that_is_only_granted_causes_no_skip(backend):
    queue_of(backend, 2)
    end_one(backend)
    holding(backend, overlap="skip")
    late = take_all(backend)
    assert poke(backend).status == "queued"
    backend.timer_queue.send(late)
    backend.wait("2s")
    assert outcomes(backend) == ["succeeded", "running", "overlap"]


def test_a_change_to_replace_cancels_a_run_that_was_granted_its_place(backend):
    first, *_ = queue_of(backend, 2)
    backend.finish()
    holding(backend, overlap="replace")
    backend.stop = lambda run_id, status: None
    poke(backend)
    assert [run.stop_reason for run in backend.runs("a")] == [None, "replaced", None]
    backend.finish("cancelled")
    assert semaphore_of(backend, first).taken == len(backend.held) == 1


@pytest.mark.parametrize("stop", ["pause", "hold"])
def test_a_granted_run_waits_out_a(backend, stop):
    queue_of(backend, 3)
    end_one(backend)
    engine = backend.engine
    catalog.set_paused(engine, "a", True) if stop == "pause" else holds.hold(engine)
    backend.wait("5m")
    assert outcomes(backend) == ["succeeded", "queued", "queued"]
    catalog.set_paused(engine, "a", False) if stop == "pause" else holds.release(engine)
    backend.wait()
    assert outcomes(backend) == ["succeeded", "running", "queued"]


def test_a_granted_run_that_is_cancelled_makes_room(backend):
    _, second, _ = queue_of(backend, 3)
    end_one(backend)
    control.cancel(backend.engine, second.id)
    backend.wait()
    assert outcomes(backend) == ["succeeded", "requested", "running"]


def test_an_older_run_that_joins_meanwhile_goes_first(backend):
    queue_of(backend, 1)
    older = control.run_at(backend.engine, "a", backend.now + 1000)
    take_all(backend)
    backend.now += 2000
    poke(backend)
    end_one(backend)
    dispatch.dispatch(backend.engine, Hint(backend.now, older.key))
    backend.wait()
    assert outcomes(backend) == ["succeeded", "running", "queued"]


def test_an_entry_that_was_left_behind_keeps_no_place_empty(backend, monkeypatch):
    queue_of(backend, 4, concurrency=2)
    die_before_removing_entries(monkeypatch)
    end_one(backend)
    late = take_all(backend)
    backend.finish("cancelled")
    backend.timer_queue.send(late)
    backend.wait()
    assert outcomes(backend) == ["succeeded", "cancelled", "running", "running"]


@pytest.mark.parametrize("racing", [False, True])
def test_no_run_sleeps_behind_an_entry_that_is_being_removed(backend, monkeypatch, racing):
    engine, remove, entries = backend.engine, grants.remove_entry, []
    queue_of(backend, 3, concurrency=2)
    monkeypatch.setattr(grants, "remove_entry", lambda engine, entry: entries.append(entry))
    end_one(backend)
    end_one(backend)
    backend.now += 1
    late = take_all(backend)
    newcomer = control.run_at(engine, "a", backend.now + 1)
    take_all(backend)
    backend.now += 1

    def go_on():
        remove(engine, *entries)
        backend.timer_queue.send(late)
        backend.wait()

    for hint in late:
        if engine.store.get(hint.key).status != "queued":
            dispatch.dispatch(engine, hint)
    if racing:
        before_next_commit(backend, go_on)
    if work := dispatch.dispatch(engine, Hint(backend.now, newcomer.key)):
        backend.work(work)
    if not racing:
        go_on()
    assert outcomes(backend) == ["succeeded", "succeeded", "running", "running"]


def test_a_late_removal_spares_the_entry_of_a_run_that_gave_its_place_back(backend, monkeypatch):
    remove, entries = grants.remove_entry, []
    queue_of(backend, 2)
    monkeypatch.setattr(grants, "remove_entry", lambda engine, entry: entries.append(entry))
    end_one(backend)
    catalog.set_paused(backend.engine, "a", True)
    backend.wait()
    remove(backend.engine, *entries)
    catalog.set_paused(backend.engine, "a", False)
    backend.wait()
    assert outcomes(backend) == ["succeeded", "running"]


def test_a_granted_run_holds_no_place_while_the_clock_catches_up(backend):
    first, _ = queue_of(backend, 2)
    tick.tick(backend.engine)
    end_one(backend)
    backend.now -= HOUR
    tick.tick(backend.engine)
    assert semaphore_of(backend, first).taken == 0


def test_a_grant_whose_entry_was_left_keeps_no_new_run_from_a_free_place(backend, monkeypatch):
    queue_of(backend, 3, concurrency=2)
    die_before_removing_entries(monkeypatch)
    end_one(backend)
    end_one(backend)
    late = take_all(backend)
    assert poke(backend).status == "running"
    assert poke(backend).status == "queued"
    backend.timer_queue.send(late)
    backend.wait()
    assert outcomes(backend) == ["succeeded", "succeeded", "running", "running", "queued"]
