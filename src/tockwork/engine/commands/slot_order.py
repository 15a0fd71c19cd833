"""Keeping the slots of an `overlap: queue` job in order, although their hints arrive in any.

A slot has no place in the wait queue until a worker takes its hint. So one that is about to start
first gives a place to the earlier ones that lack it.
"""

from collections.abc import Iterator
from typing import Literal, cast

from tockwork.engine.changes import TRANSACTION_ITEMS, Change
from tockwork.engine.commands import cursors, keys
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    Cursor,
    Hold,
    Job,
    Run,
    SlotRange,
    cursor_key,
    schedule_key,
    scope_of,
    slot_range_key,
)
from tockwork.engine.rules import holds, slots, transitions
from tockwork.schedule.timetable import Slot

_SLOTS_CONSULTED = (TRANSACTION_ITEMS - 1) // 2
"""They fit in one commit, with their entries and the cursor. The oldest of them looks further."""


def queue_earlier_slots(
    engine: Engine, run: Run, job: Job, hold: Hold | None, now: int
) -> Literal["in order", "queue changed", "up to the tick", "catching up"]:
    """For a run that has been admitted. It may start only if it is "in order"."""
    if job.spec.overlap != "queue" or job.spec.debounce or not _is_new_slot(run):
        return "in order"
    key = schedule_key(scope_of(run.incarnation, run.schedule)) if run.schedule else None
    cursor = engine.read(Cursor, key or cursor_key(job.name))
    if cursor is None or cursor.incarnation != run.incarnation:
        return "in order"

    # `$previous` passes from slot to slot, so those that were missed must go first too.
    follows_missed = job.spec.remember and cursor.catch_up == "all"
    if follows_missed and _is_catching_up(engine, cursor, run.scheduled_for):
        return "catching up"

    change, too_late, has_missed = Change(), [], False
    oldest = now - cursor.timetable.jitter - max(cursor.catch_up_window, slots.MISSED_AFTER)
    for slot, earlier in _since_the_last_start(engine, cursor, oldest, run.scheduled_for):
        if earlier is None:
            hint = slots.hint(cursor, slot)
            if slot.at <= cursor.passed_at or hint.at > now:
                continue
            if hint.at < holds.held_until(hold):
                has_missed = True
                continue
            if (found := cursors.slot_run(engine, hint, job)) is None:
                continue
            if now - hint.at > slots.MISSED_AFTER:
                too_late.append(slot)
                continue
            earlier = found[1]
        if _is_new_slot(earlier) and _lacks_a_place(earlier, now):
            keys.assign(engine, earlier, job)
            transitions.enqueue(change, earlier, job, earlier.due_at or earlier.ready_at)
    if change:
        # With the cursor, so that an edit or a tick cannot account for them too.
        change.puts.append(cursor)
        engine.commit(change)
        return "queue changed"
    if follows_missed and (has_missed or too_late):
        return "up to the tick"
    if too_late and not set(too_late).isdisjoint(slots.may_run_late(cursor, now)):
        return "up to the tick"
    return "in order"


def waiting_before(engine: Engine, catch_up: SlotRange) -> Run | None:
    """The last slot before the catch-up's next that was not missed, if it has yet to start. It may
    be outside the wait queue, as it waited for earlier missed slots."""
    for _, run in _since_the_last_start(engine, catch_up, 0, catch_up.next_at):
        if run and run.status == "queued" and not run.slot_range:
            return run
    return None


def _is_catching_up(engine: Engine, cursor: Cursor, before: int) -> bool:
    key = slots.earlier_catch_up(cursor)
    while key and isinstance(one := engine.store.get(key), SlotRange) and one.expires_at is None:
        if one.next_at <= before:
            return True
        key = slot_range_key(one.first_name, one.predecessor) if one.predecessor else None
    return False


def _is_new_slot(run: Run) -> bool:
    """Those of `catchUp: all` keep an order of their own."""
    if run.trigger != "schedule" or run.attempt > 1 or run.slot_range or run.rerun_of:
        return False
    return run.status == "queued" and (run.has_grant or not run.holds_semaphore)


def _lacks_a_place(run: Run, now: int) -> bool:
    return run.ready_at <= now and not (run.in_wait_queue or run.parked or run.error)


def _since_the_last_start(
    engine: Engine, of: Cursor | SlotRange, oldest: int, before: int
) -> Iterator[tuple[Slot, Run | None]]:
    """Newest first, with their records. A slot that has started has seen to those before it."""
    left = _SLOTS_CONSULTED
    while left and (together := slots.latest_between(of, oldest - 1, before - 1)[:left]):
        found = engine.store.get_many([slots.key_of(of, slot) for slot in together])
        runs = cast("list[Run | None]", found)
        yield from zip(together, runs, strict=True)
        if any(run and (run.started_at or run.status == "skipped") for run in runs):
            return
        left, before = left - len(together), together[0].at
