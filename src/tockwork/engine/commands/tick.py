"""The tick: sends a hint for all that falls due soon, and again for all that is overdue."""

import logging
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from tockwork.engine.changes import Change, Hint
from tockwork.engine.commands import cursors, rewinding, schedules, waiting_slots
from tockwork.engine.core import Engine
from tockwork.engine.ids import is_run_key, job_of
from tockwork.engine.ports import Due
from tockwork.engine.queries import installation
from tockwork.engine.queries.damage import NewerItem, UnreadableItem, read_around
from tockwork.engine.queries.indexes import due_pages
from tockwork.engine.records import LANES, TICK_KEY, Cursor, Key, Tick, job_key
from tockwork.engine.rules import clock, holds, slots
from tockwork.engine.stored_names import Lane
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.schedule.timetable import Slot

logger = logging.getLogger(__name__)

_FIRST_RESEND = 20 * SECOND
_SLOWEST_RESEND = 15 * MINUTE
_RECORDS_PER_READ = 100
_DAMAGED_NAMED = 5
_REASON_CHARACTERS = 300


class Window(NamedTuple):
    now: int
    horizon: int
    last_tick: int
    sent: int
    """The last tick's horizon: hints up to here have gone out once."""
    held_until: int = 0


class Page(NamedTuple):
    lane: Lane
    entries: list[Due]


@dataclass
class _Findings:
    """What came of one page."""

    hints: list[Hint] = field(default_factory=list)
    damaged: dict[Key, str] = field(default_factory=dict)
    late: list[Key] = field(default_factory=list)
    """The keys of jobs, and of other items, whose hints have so far led to nothing."""
    missed_by: list[str] = field(default_factory=list)
    failure: Unavailable | None = None


def tick(engine: Engine, *, afresh: bool = False) -> None:
    """A whole tick. A back end that spreads the work takes the same four steps itself."""
    window = begin(engine, afresh=afresh)
    for page in pages(engine, window):
        plan(engine, window, page)
    finish(engine, window)


def begin(engine: Engine, *, afresh: bool = False) -> Window:
    """`afresh`: every hint sent so far is known to be lost."""
    last, now = _last_tick(engine), engine.now()
    held_until = holds.slots_held_until(engine.hold(), now)
    if last is None or not last.ticked_at:
        return Window(now, now + engine.look_ahead, 0, 0, held_until)
    afresh = afresh or last.ticked_at > now + _FIRST_RESEND
    if clock.note_jump(last, now):
        with engine.store.batch():
            if last.reached_at > now + clock.JUMP:
                rewinding.rewind(engine, now, last.reached_at - now)
                clock.restart_from(last, now)
                afresh = True
            engine.commit(Change(last))
    if afresh:
        return Window(now, now + engine.look_ahead, 0, 0, held_until)
    return Window(now, now + engine.look_ahead, last.ticked_at, last.horizon_at, held_until)


def pages(engine: Engine, window: Window, size: int = 100) -> Iterator[Page]:
    for lane in LANES:
        for entries in due_pages(engine, lane, window.horizon, size):
            yield Page(lane, entries)


def plan(engine: Engine, window: Window, page: Page) -> None:
    """Sends one page's hints. A damaged item is noted for `status`, and holds up no other. If the
    store fails this raises Unavailable, and the tick must not be finished."""
    found = _Findings()
    if page.lane == "clock":
        _plan_cursors(engine, window, page.entries, found)
    else:
        found.hints = [Hint(at, key) for key, at in page.entries if _should_send(at, window)]
        # Only the oldest, since a backlog may be long, and what is stuck soon is the oldest.
        late = [hint.key for hint in found.hints if _resends(window.now - hint.at)]
        for key in late[:_DAMAGED_NAMED]:
            found.late += [key, job_key(job_of(key))] if is_run_key(key) else [key]
    if found.hints:
        engine.queue.send(found.hints)
    if found.failure:
        raise found.failure
    if found.late:
        found.damaged |= read_around(engine.store, found.late, consistent=False).damaged
    if found.damaged or found.missed_by:
        _update_mark(engine, lambda mark: _note(mark, found, window.now))


def finish(engine: Engine, window: Window) -> Tick:
    """Records the tick as complete. If it dies before this, the next one covers its window too."""

    def complete(mark: Tick) -> bool:
        # Not every tick comes across every damaged item, so the known ones are read again.
        unmet = [key for key, _, at in mark.damaged if at != window.now]
        still = read_around(engine.store, unmet).damaged if unmet else {}
        mark.damaged = tuple(one for one in mark.damaged if one[0] in still or one[0] not in unmet)
        clock.note_tick(mark, window.now, window.horizon)
        return True

    return _update_mark(engine, complete)


def _last_tick(engine: Engine) -> Tick | None:
    """The record only saves work: without it, a tick sends every hint again."""
    try:
        return engine.read(Tick, TICK_KEY)
    except NewerItem:
        raise
    except UnreadableItem as error:
        logger.error("replaced the tick's record: %s", error)
        engine.store.discard(TICK_KEY)
        engine.commit(Change(Tick(ticked_at=0, horizon_at=0, replaced_at=engine.now())))
        return None


def _update_mark(engine: Engine, update: Callable[[Tick], bool]) -> Tick:
    for _ in engine.tries():
        mark = engine.read(Tick, TICK_KEY) or Tick(ticked_at=0, horizon_at=0)
        if not update(mark) or engine.commit(Change(mark)):
            break
    return mark


def _note(mark: Tick, found: _Findings, now: int) -> bool:
    """False if there is no news, so that the pages of a large tick do not contend for the item."""
    before = mark.damaged, mark.missed_at
    damaged = {key: (key, reason, at) for key, reason, at in mark.damaged}
    for key, reason in found.damaged.items():
        if key not in damaged:
            logger.error("left out of the schedule: %s", reason)
        damaged[key] = key, reason[:_REASON_CHARACTERS], now
    mark.damaged = tuple(damaged.values())[:_DAMAGED_NAMED]
    if found.missed_by:
        mark.missed_at, mark.missed_by = now, found.missed_by[0]
    return (mark.damaged, mark.missed_at) != before


def _should_send(due: int, window: Window) -> bool:
    if due > window.sent:
        return True
    return _resends(window.now - due) > _resends(window.last_tick - due)


def _resends(overdue: int) -> int:
    """How many resends are owed by this age. They thin out, so ticks do not multiply a backlog."""
    if overdue < _FIRST_RESEND:
        return 0
    doublings = (min(overdue, _SLOWEST_RESEND) // _FIRST_RESEND).bit_length()
    return doublings + overdue // _SLOWEST_RESEND


def _plan_cursors(engine: Engine, window: Window, entries: Sequence[Due], found: _Findings) -> None:
    # Stale reads cost half. At worst they lead to a spare hint, or to a write that is refused.
    items, found.damaged = read_around(engine.store, [key for key, _ in entries], consistent=False)
    read = [item for item in items if isinstance(item, Cursor)]
    due = schedules.follow_jobs(engine, read, window.now, found.damaged)
    seen = _records_seen(engine, due, window.now) if window.held_until <= window.now else set()
    busy = cache(partial(installation.workers_are_busy, engine))

    def plan_one(cursor: Cursor) -> list[Hint]:
        try:
            return _plan_cursor(engine, window, cursor, seen, busy, found)
        except Unavailable as error:
            found.failure = error  # The other jobs' hints still go out.
        except Exception as error:
            found.damaged[cursor.key] = f"{cursor.job} cannot be planned: {error}"
        return []

    found.hints = [hint for hints in engine.each(plan_one, due) for hint in hints]


def _records_seen(engine: Engine, cursors: Sequence[Cursor], now: int) -> set[Key]:
    """A stale read proves that a record exists, and serves many cursors at half the price."""

    def existing(keys: Sequence[Key]) -> list[Key]:
        return [item.key for item in engine.store.get_many(keys, consistent=False) if item]

    try:
        due = [
            slots.key_of(one, slot) for one in cursors for slot in slots.worth_checking(one, now)
        ]
        reads = [due[at : at + _RECORDS_PER_READ] for at in range(0, len(due), _RECORDS_PER_READ)]
        return {key for keys in engine.each(existing, reads) for key in keys}
    except Exception:
        return set()  # Each cursor then reads for itself, and reports what it meets.


def _plan_cursor(
    engine: Engine,
    window: Window,
    cursor: Cursor,
    seen: Container[Key],
    busy: Callable[[], bool],
    found: _Findings,
) -> list[Hint]:
    now = window.now
    pending: list[Slot] = []
    # The slots of a hold are left until it has ended, so that they are caught up together.
    if cursor.due_at is not None and cursor.due_at <= now and window.held_until <= now:
        # The last tick found any late slot due, so it is the workers that have not taken it.
        were_sent = now - window.last_tick < slots.MISSED_AFTER
        were_sent &= window.held_until < window.last_tick
        for _ in engine.tries():
            if not were_sent or waiting_slots.queue_late(engine, cursor, now, seen, busy):
                change, pending = cursors.plan_slots(
                    engine, cursor, now, window.horizon, seen, window.held_until
                )
                if change is None:
                    break
                if engine.commit(change):
                    if len(change) > 1 and were_sent:
                        found.missed_by.append(cursor.job)
                    break
            if (fresh := engine.read(Cursor, cursor.key)) is None:
                return []
            cursor = fresh
    overdue = [slots.hint(cursor, slot) for slot in pending]
    resent = [hint for hint in overdue if _should_send(hint.at, window)]
    if any(_resends(now - hint.at) for hint in resent):
        found.late.append(job_key(cursor.job))
    return [*resent, *slots.hints(cursor, max(now, window.sent), window.horizon)]
