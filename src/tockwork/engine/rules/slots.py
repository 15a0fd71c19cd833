"""Which of a job's slots are on time, which are missed, and how far its cursor moves."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from tockwork.engine.changes import Change, Hint
from tockwork.engine.ids import run_id, slot_run_id, slot_tail
from tockwork.engine.records import (
    Cursor,
    Item,
    Job,
    Key,
    Missed,
    Run,
    SlotRange,
    run_key,
    slot_range_key,
)
from tockwork.engine.rules import clock, transitions
from tockwork.schedule.instants import HOUR, MINUTE, NEVER, SECOND
from tockwork.schedule.timetable import Slot, Timetable, count_slots, last_slot, slots_after

MISSED_AFTER = 2 * MINUTE

FRESH_SLOT = MINUTE
"""A slot this fresh is claimed with one plain write: it cannot be declared missed meanwhile. An
older one is claimed together with the cursor, so that only one of the two verdicts is stored."""

CURSOR_LAG = 10
"""A cursor that the next tick reads anyway moves only once in so many slots, to save writes."""

CYCLES = frozenset(
    [count * MINUTE for count in (5, 10, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 24)]
)
"""What a cursor's `cycle` may be. Removing one would hide the cursors that have it."""

LOOK_BACK = 30 * SECOND
"""A tick looks for cursors with a `cycle` from this long before the last complete tick. So that
one must have taken the `cycle` from any cursor that it left further overdue."""

_TIME_TO_ENTER = 210 * SECOND
"""A cursor is given a `cycle` only this long before it is due, since an index may lag."""

_HINTED_PAST_A_GAP = 10 * MINUTE
"""No hint is sent further than this beyond a slot without a record, so no record lies there."""

_FOUND_LATE_WITHIN = 5 * MINUTE
"""Of its time, by ticks that come at most two minutes apart."""

_MOST_REMEMBERED = 10_000


class Survey(NamedTuple):
    checked: dict[Slot, Key]
    """Due slots in order, with the keys of their records."""
    following: Slot | None
    """The next slot after them."""


class Plan(NamedTuple):
    change: Change | None
    pending: list[Slot]
    """Due and still on time, with no record yet."""


def key_of(cursor: Cursor | SlotRange, slot: Slot) -> Key:
    return run_key(slot_run_id(cursor, slot))


def run_of(of: Job | Cursor | SlotRange, slot_run: str, slot_at: int, jitter: int) -> Run:
    run = transitions.new_run(of, slot_run, "schedule", slot_at)
    run.ready_at += jitter
    if not isinstance(of, Job) and of.schedule:
        run.schedule = of.schedule.key
        if of.schedule.input is not None:
            run.data["input"] = of.schedule.input
    return run


def queued(cursor: Cursor, slot: Slot, now: int) -> Run:
    slot_run = slot_run_id(cursor, slot)
    run = run_of(cursor, slot_run, slot.at, cursor.timetable.jitter)
    run.due_at = now
    return run


def last_record(cursor: Cursor, slot: Slot, due: Survey, held_until: int, now: int) -> Run:
    """For a recent slot of a cursor that is being replaced. One of a hold follows `catchUp`."""
    run = queued(cursor, slot, now)
    is_latest = cursor.catch_up == "latest" and slot == next(reversed(due.checked))
    if run.ready_at >= held_until or is_latest:
        return run
    run.missed = Missed(1, slot.at, slot.at)
    return transitions.skipped(run, "missed", cursor.retention, now)


def move(cursor: Cursor, passed_at: int) -> None:
    _move_before(cursor, passed_at, next(slots_after(cursor.timetable, passed_at), None))


def _move_before(cursor: Cursor, passed_at: int, following: Slot | None) -> None:
    cursor.passed_at, cursor.cycle = passed_at, None
    cursor.due_at = following.at + cursor.timetable.jitter if following else None


def cycle_to_enter(cursor: Cursor, now: int) -> int | None:
    """The time between its next two slots, if that can be its `cycle`."""
    if cursor.due_at is None or cursor.due_at <= now + _TIME_TO_ENTER:
        return None
    first = cursor.due_at - cursor.timetable.jitter
    second = next(slots_after(cursor.timetable, first), None)
    cycle = second.at - first if second else 0
    return cycle if cycle in CYCLES and cursor.due_at <= now + cycle else None


def is_left_behind(cursor: Cursor, now: int) -> bool:
    """Whether the next tick would not find it."""
    return cursor.cycle is not None and (cursor.due_at or 0) <= now - LOOK_BACK


def last_stop(job: Job) -> range:
    """The instants at which the job was last paused or disabled."""
    return range((job.stopped_at or 0) + 1, (job.restarted_at or 0) + 1 if job.active else NEVER)


def stops(job: Job) -> list[range]:
    """Oldest first."""
    return [*(range(since + 1, until + 1) for since, until in job.earlier_stops), last_stop(job)]


def was_stopped(job: Job, at: int) -> bool:
    if job.restarted_at is None and job.active:
        return False
    return any(at in stop for stop in stops(job))


def rewind(cursor: Cursor, passed_at: int) -> None:
    """For a clock that was set back. Slots that have a record will still not run again."""
    cursor.rewound_from_at = max(cursor.passed_at, cursor.rewound_from_at or 0)
    cursor.rewound_to_at = passed_at
    # These are for slots that now lie ahead, and nothing may wait behind them.
    cursor.catch_up_run = cursor.catch_up_range = None
    move(cursor, passed_at)


def undo_rewind(cursor: Cursor, now: int) -> None:
    """If the clock leaps back to where it was, the earlier time was the wrong one, and the slots
    in between are not missed: they had their records before."""
    before = cursor.rewound_from_at
    if before is None or now - cursor.timetable.jitter < before - clock.JUMP:
        return
    cursor.rewound_from_at = None
    if cursor.passed_at - cursor.rewound_to_at < before - clock.JUMP - cursor.passed_at:
        move(cursor, before)


def hints(cursor: Cursor, after: int, through: int) -> list[Hint]:
    """For the slots that start in this stretch of time."""
    if cursor.due_at is None or cursor.due_at > through:
        return []
    jitter = cursor.timetable.jitter
    upcoming = _between(cursor, max(after - jitter, cursor.passed_at), through - jitter)
    return [hint(cursor, slot) for slot in upcoming]


def hint(cursor: Cursor, slot: Slot) -> Hint:
    return Hint(slot.at + cursor.timetable.jitter, key_of(cursor, slot), cursor.schedule_version)


def worth_checking(cursor: Cursor, now: int) -> Survey:
    """The due slots whose records `plan` must know of. After an outage of any length these are
    a few at its start, the last ones missed, and those still on time."""
    checked: dict[Slot, Key] = {}
    if cursor.due_at is None or cursor.due_at > now:
        return Survey(checked, None)
    timetable = cursor.timetable
    present, last_hinted = now - timetable.jitter, NEVER
    coming = slots_after(timetable, cursor.passed_at)
    while (slot := next(coming, None)) and slot.at <= present:
        if slot.at > last_hinted:
            coming, last_hinted = _latest(timetable, max(checked).at, present), NEVER
            continue
        checked[slot] = key_of(cursor, slot)
        if len(checked) == CURSOR_LAG + 1:
            last_hinted = slot.at + _HINTED_PAST_A_GAP
    return Survey(checked, slot)


def _latest(timetable: Timetable, after: int, present: int) -> Iterator[Slot]:
    """From the last two instants that are missed."""
    resume = present - MISSED_AFTER - 1
    for _ in range(2):
        latest = last_slot(timetable, after, resume)
        resume = latest.at - 1 if latest else after
    return slots_after(timetable, resume)


def may_run_late(cursor: Cursor, now: int) -> list[Slot]:
    """The slots that have lately become too old to be claimed, unless their job would rather miss
    them. After a longer gap they follow `catchUp`, together with the older ones."""
    present = now - cursor.timetable.jitter
    if cursor.catch_up == "none" or cursor.rewound_from_at is not None:
        return []
    if cursor.due_at is None or cursor.due_at >= now - MISSED_AFTER:
        return []
    oldest = present - min(cursor.catch_up_window, _FOUND_LATE_WITHIN)
    checked = worth_checking(cursor, now).checked
    return [slot for slot in checked if oldest <= slot.at < present - MISSED_AFTER]


def earlier_catch_up(cursor: Cursor) -> Key | None:
    if cursor.catch_up_range:
        return slot_range_key(cursor.first_name, cursor.catch_up_range)
    return run_key(cursor.catch_up_run) if cursor.catch_up_run else None


def plan(
    cursor: Cursor,
    survey: Survey,
    recorded: Collection[Slot],
    earlier: Item | None,
    now: int,
    horizon: int,
    held_until: int = 0,
    *,
    cycles: bool = False,
) -> Plan:
    """Accounts for the missed slots and moves the cursor, in one change. Only with `cycles` does
    the moved cursor have a `cycle`."""
    checked, following = survey
    present, behind = now - cursor.timetable.jitter, len(checked)
    missed: list[Slot] = []
    pending: list[Slot] = []
    if len(recorded) < len(checked):
        cutoff = max(present - MISSED_AFTER - 1, held_until - cursor.timetable.jitter - 1)
        unrecorded = [slot for slot in checked if slot not in recorded]
        missed = [slot for slot in unrecorded if slot.at <= cutoff]
        pending = unrecorded[len(missed) :]
    passed_at = pending[0].at - 1 if pending else present
    if pending:
        following, behind = pending[0], sum(slot.at <= passed_at for slot in checked)
    if not behind:
        return Plan(None, pending)

    change = Change(cursor)
    if missed:
        is_overtaken = missed[-1].at < next(reversed(checked)).at
        _catch_up(change, cursor, missed, recorded, earlier, now, is_overtaken)
    cycle, was_due_at = cursor.cycle, cursor.due_at or 0
    _move_before(cursor, passed_at, following)
    if cycles and cursor.due_at is not None and cursor.due_at > now:
        stays = cycle and (cursor.due_at - was_due_at) == cycle
        cursor.cycle = cycle if stays else cycle_to_enter(cursor, now)
    read_again_anyway = not cycle and cursor.due_at is not None and cursor.due_at <= horizon
    if not missed and read_again_anyway and behind < CURSOR_LAG:
        return Plan(None, pending)
    return Plan(change, pending)


def _catch_up(
    change: Change,
    cursor: Cursor,
    missed: list[Slot],
    recorded: Collection[Slot],
    earlier: Item | None,
    now: int,
    is_overtaken: bool,
) -> None:
    """`is_overtaken`: a newer slot has run or is on time. Under `latest` it stands for them all."""
    timetable = cursor.timetable
    window_start = now - timetable.jitter - cursor.catch_up_window
    first, newest = missed[0], missed[-1]

    def missed_through(last: int) -> int:
        slots = count_slots(timetable, cursor.passed_at, last)
        return slots - sum(slot.at <= last for slot in recorded)

    lost = Missed(missed_through(newest.at), first.at, newest.at)
    if cursor.catch_up == "all" and newest.at >= window_start:
        start = max(first.at, window_start)
        slot_range = SlotRange(
            job=cursor.job,
            incarnation=cursor.incarnation,
            id=slot_tail(cursor.schedule, cursor.incarnation, first.at, newest.at),
            trigger="schedule",
            timetable=timetable,
            next_at=start,
            last_at=newest.at,
            left_out=_already_run(missed, recorded, start),
            schedule=cursor.schedule,
            former_names=cursor.former_names,
            due_at=now,
        )
        change.puts.append(slot_range)
        cursor.catch_up_range = slot_range.id
        if isinstance(earlier, SlotRange) and earlier.expires_at is None:
            # While the workers are down each tick finds more, and all must run in one order.
            earlier.successor, slot_range.due_at = slot_range.id, None
            slot_range.predecessor = earlier.id
            change.puts.append(earlier)
        too_old = last_slot(timetable, first.at - 1, start - 1)
        if too_old is None:
            return
        lost = Missed(missed_through(too_old.at), first.at, too_old.at)
    elif cursor.catch_up == "latest" and newest.at >= window_start:
        if not is_overtaken:
            run = queued(cursor, newest, now)
            change.puts.append(run)
            cursor.catch_up_run = run.id
            lost = Missed(lost.count - 1, first.at, missed[max(len(missed) - 2, 0)].at)
        if isinstance(earlier, Run) and _is_unseen(earlier):
            # The workers are down but the tick is not: it must not pile up one run per tick.
            last_at = lost.last_at if lost.count else earlier.scheduled_for
            earlier.missed = Missed(lost.count + 1, earlier.scheduled_for, last_at)
            change.puts.append(transitions.skipped(earlier, "missed", cursor.retention, now))
            return
    if lost.count:
        tail = slot_tail(cursor.schedule, cursor.incarnation, "missed", newest.at)
        record = run_of(cursor, run_id(cursor.job, first.at, tail), first.at, timetable.jitter)
        record.missed = lost
        change.puts.append(transitions.skipped(record, "missed", cursor.retention, now))


def _is_unseen(run: Run) -> bool:
    """No worker has dealt with it, so it has no place in any queue, semaphore or debounce."""
    return run.status == "queued" and not (run.in_wait_queue or run.was_parked or run.past_debounce)


def _already_run(missed: list[Slot], recorded: Collection[Slot], start: int) -> str:
    """A slot range may be held up until these records have expired, so it remembers them itself."""
    unfinished = {slot.at for slot in missed}
    among = [at for at, _ in recorded if start <= at <= missed[-1].at and at not in unfinished]
    return str(sorted(among)[:_MOST_REMEMBERED])


def _between(cursor: Cursor | SlotRange, after: int, through: int) -> Iterator[Slot]:
    return takewhile(lambda slot: slot.at <= through, slots_after(cursor.timetable, after))


def latest_between(cursor: Cursor | SlotRange, after: int, through: int) -> list[Slot]:
    """The slots of the last instant that has any in this stretch of time."""
    latest = last_slot(cursor.timetable, after, through)
    return list(_between(cursor, latest.at - 1, latest.at)) if latest else []


def remaining(
    timetable: Timetable, first_at: int, last_at: int, succeeded: Iterable[int], taken: int = 0
) -> Iterator[tuple[Slot, int]]:
    """Each slot still to run, with the number of its instant's slots dealt with once it has."""
    left_out = Counter(succeeded)
    left_out[first_at] = max(left_out[first_at], taken)
    for at, together in groupby(slots_after(timetable, first_at - 1), key=lambda slot: slot.at):
        if at > last_at:
            return
        for number, slot in enumerate(together, 1):
            if number > left_out[at]:
                yield slot, number
