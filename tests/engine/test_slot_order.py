"""Under `overlap: queue` slots start oldest first, in whatever order their hints arrive."""

from types import SimpleNamespace

import pytest

from testbed.backend import START
from testbed.rivals import before_next_commit, take_all
from tockwork.api.schedules import Wanted, put_schedule
from tockwork.engine.commands import catalog, control, dispatch, holds, tick, waiting_slots
from tockwork.engine.ids import is_run_key, time_of
from tockwork.engine.records import TICK_KEY, Tick, cursor_key
from tockwork.schedule.instants import MINUTE, SECOND

EVERY_4S = {"schedule": {"kind": "interval", "every": "4s"}, "overlap": "queue"}
MINUTELY = {"schedule": "* * * * *", "overlap": "queue"}


def deliver_newest_first(backend):
    """Until nothing is due. Hints that this leads to are delivered in the same way."""
    while due := list(iter(lambda: backend.timer_queue.take(backend.now), None)):
        for hint in sorted(due, key=lambda hint: hint.key, reverse=True):
            if work := dispatch.dispatch(backend.engine, hint):
                backend.work(work)


def started(backend, unit=SECOND):
    return [(one.scheduled_for - START) // unit for one in backend.started if one.job == "a"]


def keep_workers_busy(backend, minutes):
    """The ticks go on, and no hint is taken."""
    backend.outcomes["busy"] = None
    run = control.run_now(backend.engine, "busy")
    backend.wait()
    assert backend.engine.run(run.id).status == "running"
    for _ in range(minutes):
        backend.now += MINUTE
        tick.tick(backend.engine)


def apply_beside_a_long_job(backend, job):
    backend.apply({"a": job, "busy": {"timeout": "3h"}})


@pytest.mark.parametrize("more", [{}, {"jitter": "3s"}, {"per": "$run.job"}, {"catchUp": "none"}])
def test_slots_that_are_on_time_start_in_order(backend, more):
    backend.apply({"a": EVERY_4S | more})
    backend.now += 19 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == [4, 8, 12, 16]


def test_the_oldest_slots_take_the_places(backend):
    backend.apply({"a": EVERY_4S | {"concurrency": 2}})
    backend.outcomes["a"] = None
    backend.now += 24 * SECOND
    hints = [hint for hint in take_all(backend) if hint.at <= backend.now]
    waiting_slots.store_as_queued(backend.engine, hints[-2])
    backend.timer_queue.send(hints)
    deliver_newest_first(backend)
    assert sorted(started(backend)) == [4, 8]


def test_a_slot_that_was_granted_a_place_leaves_it_to_an_earlier_one(backend):
    backend.apply({"a": EVERY_4S})
    backend.outcomes["a"] = None
    backend.wait("4s")
    backend.now += 8 * SECOND
    _, third, *_ = take_all(backend)
    assert dispatch.dispatch(backend.engine, third) is None
    backend.finish()
    assert started(backend) == [4, 8]
    backend.finish()
    assert started(backend) == [4, 8, 12]


@pytest.mark.parametrize("minutes", [4, 6, 100])
def test_slots_that_the_tick_stored_late_start_in_order(backend, minutes):
    apply_beside_a_long_job(backend, MINUTELY)
    keep_workers_busy(backend, minutes)
    deliver_newest_first(backend)
    assert started(backend, MINUTE) == list(range(1, minutes + 1))


def test_a_slot_waits_for_the_ticks_verdict_on_an_earlier_one(backend):
    apply_beside_a_long_job(backend, MINUTELY)
    keep_workers_busy(backend, 3)
    backend.now += 30 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == []
    backend.now += 30 * SECOND
    tick.tick(backend.engine)
    deliver_newest_first(backend)
    assert started(backend, MINUTE) == [1, 2, 3, 4]


def test_a_slot_does_not_wait_for_one_that_will_be_missed(backend):
    apply_beside_a_long_job(backend, MINUTELY | {"catchUp": "none"})
    keep_workers_busy(backend, 3)
    backend.now += 30 * SECOND
    deliver_newest_first(backend)
    assert started(backend, MINUTE) == [2, 3]


def test_a_slot_does_not_wait_for_ever_for_a_tick(backend):
    backend.apply({"a": MINUTELY})
    backend.now += 3 * MINUTE + 30 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == []
    backend.now += 3 * MINUTE
    deliver_newest_first(backend)
    assert started(backend, MINUTE)[:1] == [2]


def test_a_cancelled_slot_hides_no_earlier_one(backend):
    apply_beside_a_long_job(backend, MINUTELY)
    keep_workers_busy(backend, 6)
    control.cancel(backend.engine, backend.runs("a")[1].id)
    deliver_newest_first(backend)
    assert started(backend, MINUTE) == [1, 3, 4, 5, 6]


def test_slots_that_an_edit_stored_start_in_order(backend):
    backend.apply({"a": EVERY_4S})
    backend.now += 13 * SECOND
    backend.apply({"a": EVERY_4S | {"catchUp": "all"}})
    backend.now += 4 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == [4, 8, 12, 16]


def test_the_slots_of_a_pause_are_not_brought_back(backend):
    backend.apply({"a": EVERY_4S})
    catalog.set_paused(backend.engine, "a", True)
    backend.now += 9 * SECOND
    catalog.set_paused(backend.engine, "a", False)
    backend.now += 8 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == [12, 16]


def test_the_slots_of_a_hold_are_left_to_catch_up(backend):
    backend.apply({"a": EVERY_4S | {"catchUp": "none"}})
    holds.hold(backend.engine)
    backend.now += 9 * SECOND
    holds.release(backend.engine)
    backend.now += 8 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == [12, 16]


def test_all_the_slots_of_an_earlier_instant_go_first(backend):
    points = [{"kind": "interval", "every": every} for every in ("4s", "8s")]
    backend.apply({"a": {"schedule": points, "overlap": "queue"}})
    backend.now += 12 * SECOND
    deliver_newest_first(backend)
    assert started(backend) == [4, 8, 8, 12]


@pytest.mark.parametrize(("overlap", "reads"), [("queue", 1), ("skip", 0), ("replace", 0)])
def test_only_a_queue_looks_back_and_only_to_the_last_start(backend, monkeypatch, overlap, reads):
    backend.apply({"a": EVERY_4S | {"overlap": overlap}})
    backend.wait("12s")
    backend.now += 4 * SECOND
    hint, read = take_all(backend)[0], []
    get, get_many = backend.store.get, backend.store.get_many
    monkeypatch.setattr(backend.store, "get", lambda key: read.append(key) or get(key))
    monkeypatch.setattr(backend.store, "get_many", lambda keys: read.extend(keys) or get_many(keys))
    assert dispatch.dispatch(backend.engine, hint)
    assert len(set(filter(is_run_key, read))) == len({cursor_key("a")} & set(read)) == reads


def test_a_slot_that_the_tick_gives_up_meanwhile_is_not_stored(backend):
    backend.apply({"a": MINUTELY | {"catchUp": "none"}})
    second = take_all(backend)[1]
    backend.now += 3 * MINUTE

    def give_up_the_first():
        backend.now += SECOND
        tick.tick(backend.engine)

    before_next_commit(backend, give_up_the_first)
    claim = dispatch.dispatch(backend.engine, second)
    assert claim.run.scheduled_for == time_of(second.key)
    assert [run.reason or run.status for run in backend.runs("a")] == ["missed", "running"]


def test_a_missed_slots_retry_is_not_stuck_behind_the_new_slots_that_wait_for_it(backend):
    job = {"schedule": [{"kind": "interval", "every": "1m"}], "remember": True, "catchUp": "all"}
    backend.apply({"a": job | {"retry": {"count": 1, "delays": ["5m"]}}})
    holds.hold(backend.engine)
    backend.wait("2m30s")
    backend.outcomes["a"] = None
    holds.release(backend.engine)
    backend.wait("4m")
    del backend.outcomes["a"]
    backend.finish("failed")
    backend.wait("8m")
    slots = [attempt.scheduled_for for attempt in backend.started]
    assert slots == [slots[0], *range(slots[0], backend.now, MINUTE)]


@pytest.mark.parametrize("at_run_time", [False, True])
def test_new_slots_still_wait_for_the_missed_ones_after_a_pause(backend, at_run_time):
    schedule = {"schedule": [{"kind": "interval", "every": "1m"}]}
    backend.apply({"a": {"remember": True, "catchUp": "all"} | ({} if at_run_time else schedule)})
    if at_run_time:
        wanted = Wanted(**schedule)
        put_schedule(SimpleNamespace(engine=backend.engine), "a", "x", wanted)
    holds.hold(backend.engine)
    backend.wait("4m30s")
    backend.outcomes["a"] = None
    holds.release(backend.engine)
    backend.wait("2m")
    catalog.set_paused(backend.engine, "a", True)
    backend.wait("2m")
    catalog.set_paused(backend.engine, "a", False)
    backend.wait("2m")
    for _ in range(8):
        backend.finish()
        backend.wait("1m")
    slots = [attempt.scheduled_for for attempt in backend.started]
    assert len(slots) > 6 and slots == sorted(slots)


def test_the_slots_of_a_short_hold_do_not_count_against_the_workers(backend):
    backend.apply({"a": {"schedule": [{"kind": "interval", "every": "10s"}], "catchUp": "all"}})
    backend.wait("61s")
    holds.hold(backend.engine)
    backend.wait("55s")
    holds.release(backend.engine)
    backend.wait("2m")
    assert len(backend.started) == 23
    assert backend.engine.read(Tick, TICK_KEY).missed_at is None


def test_a_slot_that_waited_before_an_outage_goes_before_those_that_were_missed_in_it(backend):
    backend.apply({"a": {"schedule": "* * * * *", "remember": True, "catchUp": "all"}})
    backend.outcomes["a"] = None
    backend.wait("3m10s")
    backend.now += 10 * MINUTE
    tick.tick(backend.engine)
    del backend.outcomes["a"]
    backend.finish()
    backend.wait("3m")
    assert started(backend, MINUTE) == list(range(1, 17))


@pytest.mark.parametrize("gap", ["8s", "31s"])
@pytest.mark.parametrize("holds_in_all", [2, 3])
def test_the_slots_between_two_holds_go_between_their_missed_ones(backend, gap, holds_in_all):
    every = {"kind": "interval", "every": "5s"}
    backend.apply({"a": {"schedule": every, "remember": True, "catchUp": "all"}})
    backend.outcomes["a"] = None
    backend.wait("9s")
    for _ in range(holds_in_all):
        holds.hold(backend.engine)
        backend.wait("25s")
        holds.release(backend.engine)
        backend.wait(gap)
    backend.wait("3m")
    del backend.outcomes["a"]
    backend.finish()
    backend.wait("5m")
    assert started(backend) == list(range(5, (backend.now - START) // SECOND + 1, 5))
