"""Slots: on time, missed, edited, and under a clock or a queue that misbehaves."""

import pytest

from testbed.backend import START
from testbed.rivals import before_next_commit, lose_next_answer, take_all
from tockwork.engine.changes import Change
from tockwork.engine.commands import backfills, catalog, control, dispatch, recovery, tick
from tockwork.engine.records import Missed
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND

HOURLY = {"kind": "hourly", "minute": 0}


def slots(backend, job="a"):
    return [(run.scheduled_for - START, run.status) for run in backend.runs(job)]


def outage(backend, length):
    backend.now += length
    take_all(backend)


def test_each_slot_starts_once_at_its_time(backend):
    backend.apply({"a": {"schedule": {"kind": "interval", "every": "7s"}}})
    backend.wait("1h")
    expected = list(range(START + 7 * SECOND, START + HOUR, 7 * SECOND))
    assert [attempt.started_at for attempt in backend.started] == expected
    assert [run.scheduled_for for run in backend.runs("a")] == expected


def test_two_points_at_one_instant_give_two_runs(backend):
    backend.apply({"a": {"schedule": [HOURLY, HOURLY, {"kind": "daily", "time": "9:00"}]}})
    backend.wait("1h")
    assert slots(backend) == [(HOUR, "succeeded")] * 3


def test_restarts_and_rival_ticks_run_nothing_extra(backend):
    backend.apply({"a": {"schedule": "* * * * *"}})
    for _ in range(20):
        backend.wait("30s")
        recovery.recover(backend.engine)
        for _ in range(4):
            tick.tick(backend.engine, afresh=True)
    backend.wait()
    assert len(backend.started) == len(backend.runs()) == 10


def test_a_lost_hint_is_sent_again_while_the_slot_is_on_time(backend):
    backend.apply({"a": {"schedule": HOURLY, "catchUp": "none"}})
    backend.wait("59m30s")
    assert take_all(backend)
    backend.wait("5m")
    assert slots(backend) == [(HOUR, "succeeded")]
    assert backend.started[0].started_at <= START + HOUR + 2 * MINUTE


def test_resends_thin_out(backend):
    backend.apply({"a": {}})
    control.run_now(backend.engine, "a")
    sent = 0
    for _ in range(120):
        backend.now += MINUTE
        tick.tick(backend.engine)
        sent += len(take_all(backend))
    assert 8 <= sent <= 16


@pytest.mark.parametrize(
    ("policy", "ran", "missed"),
    [
        ({}, [10], Missed(9, START + HOUR, START + 9 * HOUR)),
        ({"catchUp": "none"}, [], Missed(10, START + HOUR, START + 10 * HOUR)),
        ({"catchUpWindow": "10m"}, [], Missed(10, START + HOUR, START + 10 * HOUR)),
        ({"catchUp": "all"}, list(range(1, 11)), None),
        (
            {"catchUp": "all", "catchUpWindow": "3h"},
            [8, 9, 10],
            Missed(7, START + HOUR, START + 7 * HOUR),
        ),
    ],
)
def test_catching_up(backend, policy, ran, missed):
    backend.apply({"a": {"schedule": HOURLY, **policy}})
    outage(backend, 10 * HOUR + 30 * MINUTE)
    backend.wait("5m")
    assert [(attempt.scheduled_for - START) // HOUR for attempt in backend.started] == ran
    skipped = [(run.reason, run.missed) for run in backend.runs("a", status="skipped")]
    assert skipped == ([("missed", missed)] if missed else [])


def test_catching_up_on_all_goes_one_at_a_time(backend):
    backend.apply({"a": {"schedule": HOURLY, "catchUp": "all"}})
    backend.outcomes["a"] = None
    outage(backend, 3 * HOUR + 30 * MINUTE)
    backend.wait()
    for hour in (1, 2, 3):
        assert [claim.run.scheduled_for for claim in backend.held] == [START + hour * HOUR]
        backend.finish()
    assert not backend.held


@pytest.mark.parametrize("schedule", ["* * * * *", {"kind": "interval", "every": "1s"}])
def test_every_slot_of_a_ten_year_outage_is_accounted_for(backend, schedule):
    backend.apply({"a": {"schedule": schedule, "retention": "3650d"}})
    backend.wait("5m")
    outage(backend, 3600 * DAY)
    backend.wait()
    period = MINUTE if isinstance(schedule, str) else SECOND
    (record,) = backend.runs("a", status="skipped")
    assert record.missed.count + len(backend.started) == (backend.now - START) // period
    assert record.missed.first_at == START + 5 * MINUTE + period
    assert record.missed.last_at == backend.now - 2 * MINUTE - period


def test_two_ticks_catching_up_at_once_leave_one_run_and_one_record(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    outage(backend, 5 * HOUR + 30 * MINUTE)
    before_next_commit(backend, lambda: tick.tick(backend.engine))
    backend.wait()
    assert slots(backend) == [(HOUR, "skipped"), (5 * HOUR, "succeeded")]


def test_a_late_claim_and_a_catch_up_cannot_both_have_a_slot(backend):
    backend.apply({"a": {"schedule": HOURLY, "catchUp": "none"}})
    backend.wait("59m30s")
    (hint,) = take_all(backend)
    backend.now = hint.at + 2 * MINUTE

    def declare_missed():
        backend.now += SECOND
        tick.tick(backend.engine)

    before_next_commit(backend, declare_missed)
    assert dispatch.dispatch(backend.engine, hint) is None
    assert slots(backend) == [(HOUR, "skipped")]


def test_dead_workers_under_a_live_tick_cause_no_replay(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    for _ in range(6 * 60 + 30):
        backend.now += MINUTE
        tick.tick(backend.engine)
        take_all(backend)
    backend.wait("20m")
    assert [attempt.scheduled_for for attempt in backend.started] == [START + 6 * HOUR]
    assert sum(run.missed.count for run in backend.runs("a", status="skipped")) == 5


def test_a_claim_whose_answer_is_lost_is_still_won(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    backend.wait("59m30s")
    (hint,) = take_all(backend)
    backend.now = hint.at
    lose_next_answer(backend)
    assert dispatch.dispatch(backend.engine, hint).attempt.scheduled_for == hint.at
    assert dispatch.dispatch(backend.engine, hint) is None


def test_an_early_hint_starts_nothing(backend):
    backend.apply({"a": {"schedule": "* * * * *"}})
    hint = take_all(backend)[0]
    backend.now = hint.at - 1
    assert dispatch.dispatch(backend.engine, hint) is None
    assert not backend.runs()


def test_one_bad_job_does_not_stop_the_tick(backend):
    backend.apply({"a": {"schedule": HOURLY}, "b": {"schedule": HOURLY}})
    backend.store._db.execute("UPDATE items SET body = '{' WHERE pk = 'cursor#a'")
    backend.wait("1h")
    assert [attempt.job for attempt in backend.started] == ["b"]


def test_a_clock_set_back_runs_no_slot_twice(backend):
    backend.apply({"a": {"schedule": "*/10 * * * *"}})
    backend.wait("1h")
    backend.now -= 45 * MINUTE
    tick.tick(backend.engine)
    backend.wait("65m")
    assert slots(backend) == [(n * 10 * MINUTE, "succeeded") for n in range(1, 9)]
    assert len(backend.started) == 8


def test_an_edit_starts_nothing_for_an_earlier_time(backend):
    backend.apply({"a": {"schedule": "0 12 * * *"}})
    backend.wait("61m")
    backend.apply({"a": {"schedule": "0 9 * * *"}})
    backend.wait("23h")
    assert not backend.runs()


def test_a_point_removed_after_its_hint_went_out_does_not_fire(backend):
    backend.apply({"a": {"schedule": [HOURLY, {"kind": "hourly", "minute": 1}]}})
    backend.wait("59m59s")
    backend.apply({"a": {"schedule": [{"kind": "hourly", "minute": 1}]}})
    backend.wait("5m")
    assert slots(backend) == [(MINUTE, "succeeded"), (HOUR + MINUTE, "succeeded")]


def test_a_new_point_fires_one_second_later(backend):
    backend.wait("59m59s")
    backend.apply({"a": {"schedule": HOURLY}})
    backend.wait("1s")
    assert slots(backend) == [(HOUR, "succeeded")]


def test_a_slot_due_before_an_edit_still_runs(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    backend.wait("59m30s")
    backend.now += 31 * SECOND
    backend.apply({"a": {}})
    backend.wait("2h")
    assert slots(backend) == [(HOUR, "succeeded")]


def test_a_slot_due_before_a_pause_waits_and_the_pause_has_no_slots(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    backend.wait("59m30s")
    backend.now += 31 * SECOND
    catalog.set_paused(backend.engine, "a", True)
    backend.apply({"a": {"schedule": HOURLY, "description": "a redeploy"}})
    backend.wait("5h")
    assert slots(backend) == [(HOUR, "queued")]
    catalog.set_paused(backend.engine, "a", False)
    backend.wait("1h")
    assert slots(backend) == [(HOUR, "succeeded"), (7 * HOUR, "succeeded")]


def test_an_interval_keeps_its_anchor_through_reordering_and_pauses(backend):
    points = [{"kind": "interval", "every": "25m"}, {"kind": "daily", "time": "3:00"}]
    backend.apply({"a": {"schedule": points}})
    backend.wait("30m")
    backend.apply({"a": {"schedule": points[::-1]}})
    catalog.set_paused(backend.engine, "a", True)
    backend.wait("30m")
    catalog.set_paused(backend.engine, "a", False)
    backend.wait("30m")
    assert slots(backend) == [(25 * MINUTE, "succeeded"), (75 * MINUTE, "succeeded")]


@pytest.mark.parametrize("edited_after", ["61m", "75m", "118m"])
@pytest.mark.parametrize("jitters", [("50m", "1s"), ("1s", "50m")])
def test_editing_jitter_neither_loses_nor_repeats_a_slot(backend, jitters, edited_after):
    backend.apply({"a": {"schedule": HOURLY, "jitter": jitters[0]}})
    backend.wait(edited_after)
    backend.apply({"a": {"schedule": HOURLY, "jitter": jitters[1]}})
    backend.run_until(START + 2 * HOUR + 55 * MINUTE)
    assert slots(backend) == [(HOUR, "succeeded"), (2 * HOUR, "succeeded")]


def test_a_recreated_job_starts_clean(backend):
    job = {"a": {"schedule": "* * * * *", "minDelay": "1h"}}
    backend.apply(job)
    backend.wait("90s")
    catalog.set_paused(backend.engine, "a", True)
    catalog.delete(backend.engine, "a")
    backend.apply(job)
    assert not backend.runs("a")
    backend.wait("30s")
    assert slots(backend) == [(2 * MINUTE, "succeeded")]


def test_a_backfill_runs_the_slots_without_a_success_and_children_follow(backend):
    backend.apply(
        {"a": {"schedule": HOURLY}, "b": {"schedule": {"kind": "afterParent", "parent": "a"}}}
    )
    backend.wait("1h")
    backend.started.clear()
    ask = (backend.engine, "a", START - HOUR, START + 5 * HOUR)
    assert backfills.start(*ask, every_slot=False, dry_run=False)[:2] == ([START - HOUR, START], 1)
    backend.wait()
    for job in "ab":
        assert [one.scheduled_for for one in backend.started if one.job == job] == [
            START - HOUR,
            START,
        ]
    assert backfills.start(*ask, every_slot=False, dry_run=True)[:2] == ([], 3)
    assert len(backfills.start(*ask, every_slot=True, dry_run=True).slots) == 3


@pytest.mark.parametrize(("hours", "status"), [(2, "succeeded"), (4, "skipped")])
def test_the_window_holds_when_only_the_workers_are_down(backend, hours, status):
    backend.apply({"a": {"schedule": "0 9 * * *", "catchUpWindow": "3h"}})
    outage(backend, HOUR + 5 * MINUTE)
    tick.tick(backend.engine)
    assert slots(backend) == [(HOUR, "queued")]
    outage(backend, hours * HOUR)
    backend.wait("1h")
    assert slots(backend) == [(HOUR, status)]


def test_cancelling_a_backfills_run_stops_the_backfill(backend):
    backend.apply({"a": {"schedule": HOURLY}})
    backend.outcomes["a"] = None
    backfills.start(backend.engine, "a", START - DAY, START, every_slot=False, dry_run=False)
    backend.wait()
    control.cancel(backend.engine, backend.held[0].run.id)
    backend.finish("cancelled")
    assert [run.status for run in backend.runs()] == ["cancelled"]


def test_a_slot_range_that_outlives_a_slots_record_does_not_run_that_slot_again(backend):
    backend.apply({"a": {"schedule": "* * * * *", "catchUp": "all"}})
    _, second = take_all(backend)
    backend.now = second.at
    backend.work(dispatch.dispatch(backend.engine, second))
    outage(backend, 3 * MINUTE + SECOND)
    tick.tick(backend.engine)
    expiry = Change()
    expiry.deletes.append(backend.store.get(second.key))
    backend.store.commit(expiry)
    backend.wait()
    assert sorted(one.scheduled_for - START for one in backend.started) == [
        minute * MINUTE for minute in range(1, 6)
    ]


def test_a_rename_on_a_clock_that_was_set_back_runs_no_slot_twice(backend):
    backend.apply({"a": {"schedule": "* * * * *"}})
    backend.wait("5m")
    backend.now -= 4 * MINUTE
    backend.apply({"b": {"schedule": "* * * * *", "renamedFrom": "a"}})
    backend.wait("8m")
    assert len(backend.started) == len({one.scheduled_for for one in backend.started}) == 9
