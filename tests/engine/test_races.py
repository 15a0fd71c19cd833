"""Narrow races and passing faults, each pinned to the one order of events that matters."""

import json

import pytest

from testbed.backend import START
from testbed.rivals import before_next_commit, take_all
from tockwork.actions.attempt import Finished
from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, control, dispatch, followups, settle, tick, wait_queue
from tockwork.engine.records import health_key, job_key, semaphore_key
from tockwork.errors import Unavailable
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, to_iso


def after_reading(backend, key, rival):
    """The rival's step comes straight after this item is next read, even within a batch."""
    get = backend.store.get

    def interrupted(wanted):
        item = get(wanted)
        if wanted == key:
            del backend.store.get, backend.store.get_many
            rival()
        return item

    backend.store.get = interrupted
    backend.store.get_many = lambda keys, **options: [backend.store.get(one) for one in keys]


def hold(backend, **job):
    backend.apply({"a": job})
    backend.outcomes["a"] = None


def trigger(backend):
    backend.now += 1
    return control.run_now(backend.engine, "a")


def start(backend):
    run = trigger(backend)
    backend.wait()
    return run


def deliver(backend, run):
    return dispatch.dispatch(backend.engine, Hint(backend.now, run.key))


def statuses(backend, job="a"):
    return [run.reason or run.status for run in backend.runs(job)]


def test_a_repeated_slot_does_not_try_to_replace_itself(backend):
    hold(backend, schedule="* * * * *", overlap="replace")
    slot = take_all(backend)[0]
    backend.now = slot.at
    assert dispatch.dispatch(backend.engine, slot)
    keys = []

    def note(change):
        keys.extend(item.key for item in change.puts)
        return True

    before_next_commit(backend, list, note)
    assert dispatch.dispatch(backend.engine, slot) is None
    assert keys.count(slot.key) == 1  # DynamoDB refuses a transaction that names an item twice.
    assert backend.store.get(slot.key).stop_reason is None


def test_replacing_leaves_alone_a_run_that_has_just_finished(backend):
    hold(backend, overlap="replace")
    catalog.set_paused(backend.engine, "a", True)
    old, new = start(backend), trigger(backend)
    semaphore = semaphore_key("a", old.incarnation)
    after_reading(
        backend,
        semaphore,
        lambda: settle.settle(backend.engine, backend.held[0], Finished("failed")),
    )
    deliver(backend, new)
    assert backend.engine.run(old.id).stop_reason is None


def test_a_storage_fault_delays_a_fan_out_and_does_not_fail_it(backend):
    each = {"kind": "afterParent", "parent": "a", "forEach": "$parent"}
    backend.apply({"a": {}, "b": {"schedule": each}})
    backend.outcomes["a"] = Finished("succeeded", json.dumps(["x" * 3000] * 2))

    def fail(name):
        del backend.engine.blobs.get
        raise Unavailable("S3 could not be used")

    backend.engine.blobs.get = fail
    with pytest.raises(Unavailable):
        start(backend)
    backend.wait("2m")
    assert statuses(backend, "b") == ["succeeded"] * 2


def test_slots_missed_over_many_ticks_catch_up_in_one_order(backend):
    hold(backend, schedule="* * * * *", catchUp="all", endAt=to_iso(START + 8 * MINUTE))
    for _ in range(12):
        backend.now += MINUTE
        tick.tick(backend.engine)
        take_all(backend)
    tick.tick(backend.engine, afresh=True)
    backend.wait()
    for minute in range(1, 9):
        assert [claim.run.scheduled_for for claim in backend.held] == [START + minute * MINUTE]
        backend.finish()
    assert not backend.held


def test_an_outcome_stored_late_does_not_shorten_the_cooldown(backend):
    hold(backend, minDelay="1m")
    start(backend), start(backend)

    def finish_the_other():
        backend.now += 30 * SECOND
        backend.finish()

    before_next_commit(backend, finish_the_other)
    backend.finish()
    backend.wait("45s")
    control.run_at(backend.engine, "a", 0)
    backend.wait()
    assert statuses(backend)[-1] == "minDelay"


def test_a_claim_that_races_with_a_deletion_does_not_slip_past_the_semaphore(backend):
    hold(backend, schedule="* * * * *", overlap="skip")
    first, second = take_all(backend)[:2]
    backend.now = first.at
    assert dispatch.dispatch(backend.engine, first)
    backend.now = second.at

    def delete_on_a_slower_clock():
        backend.now -= SECOND
        catalog.delete(backend.engine, "a")

    after_reading(backend, job_key("a"), delete_on_a_slower_clock)
    assert dispatch.dispatch(backend.engine, second) is None


def test_a_reminder_whose_answer_is_lost_may_be_replaced_meanwhile(backend):
    backend.apply({"a": {}})
    commit = backend.store.commit

    def answer_lost(change):
        del backend.store.commit
        commit(change)
        control.run_at(backend.engine, "a", START + 2 * HOUR, key="k")
        return False

    backend.store.commit = answer_lost
    control.run_at(backend.engine, "a", START + HOUR, key="k")
    backend.wait("3h")
    assert statuses(backend) == ["replaced", "succeeded"]


def test_a_run_that_ends_as_its_job_becomes_a_queue_wakes_the_wait_queue(backend):
    hold(backend, overlap="skip")
    start(backend)

    def line_up():
        hold(backend, overlap="queue")
        start(backend)

    after_reading(backend, job_key("a"), line_up)
    backend.finish()
    assert statuses(backend) == ["succeeded", "running"]


def test_a_run_that_leaves_the_wait_queue_as_its_job_becomes_a_queue_takes_the_semaphore(
    backend, monkeypatch
):
    hold(backend)
    catalog.set_paused(backend.engine, "a", True)
    first = control.run_at(backend.engine, "a", 0)
    backend.wait("1s")
    catalog.set_paused(backend.engine, "a", False)
    take_all(backend)

    def line_up():
        with monkeypatch.context() as patch:
            patch.setattr(
                wait_queue, "_wake", lambda *args, **named: None
            )  # Its reconciliation is held up.
            hold(backend, overlap="queue")
        deliver(backend, trigger(backend))

    after_reading(backend, job_key("a"), line_up)
    settle.settle(backend.engine, deliver(backend, first), Finished("succeeded"))
    backend.wait()
    assert statuses(backend) == ["succeeded", "running"]


def test_a_failure_stored_after_its_job_was_recreated_does_not_block_the_new_job(backend):
    hold(backend)
    start(backend)

    def recreate():
        catalog.delete(backend.engine, "a")
        hold(backend)

    before_next_commit(backend, recreate)
    backend.finish("failed")
    run = start(backend)
    assert backend.finish("failed").status == "failed"
    assert backend.store.get(health_key("a")).incarnation == run.incarnation


def test_a_child_added_during_a_slow_follow_up_does_not_fire(backend):
    child = {"schedule": {"kind": "afterParent", "parent": "a"}}
    backend.apply({"a": {}, "b": child})
    backend.outcomes["a"] = None
    start(backend)
    settled = settle.settle(backend.engine, backend.held.pop(), Finished("succeeded"))

    def add_a_child():
        backend.now += 20 * SECOND
        backend.apply({"b": {"schedule": child["schedule"] | {"on": "completed"}}})

    after_reading(backend, job_key("a"), add_a_child)
    followups.follow_up(backend.engine, settled)
    assert not backend.runs("b")


def test_a_slots_record_outlives_the_window_in_which_it_could_be_caught_up(backend):
    backend.apply({"a": {"schedule": "* * * * *", "retention": "1h", "catchUpWindow": "40d"}})
    backend.wait("1m")
    assert backend.runs("a")[0].expires_at >= backend.now + 40 * DAY
