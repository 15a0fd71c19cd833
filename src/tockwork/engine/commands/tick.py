"""The tick: sends a hint for all that falls due soon, and again for all that is overdue."""

import logging
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from tockwork.engine.changes import Change, Hint
from tockwork.engine.core import Engine
from tockwork.engine.ports import Due
from tockwork.engine.queries.indexes import due_pages
from tockwork.engine.records import LANES, TICK_KEY, Cursor, Item, Key, Tick
from tockwork.engine.rules import slots
from tockwork.engine.stored_names import Lane
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.schedule.timetable import Slot

logger = logging.getLogger(__name__)

_FIRST_RESEND = 20 * SECOND
_SLOWEST_RESEND = 15 * MINUTE
_RECORDS_PER_READ = 100


class Window(NamedTuple):
    now: int
    horizon: int
    last_tick: int
    sent: int
    """The last tick's horizon: hints up to here have gone out once."""


class Page(NamedTuple):
    lane: Lane
    entries: list[Due]


def tick(engine: Engine, *, afresh: bool = False) -> None:
    """A whole tick. A back end that spreads the work takes the same four steps itself."""
    window = begin(engine, afresh=afresh)
    for page in pages(engine, window):
        plan(engine, window, page)
    finish(engine, window)


def begin(engine: Engine, *, afresh: bool = False) -> Window:
    """`afresh`: every hint sent so far is known to be lost."""
    now = engine.now()
    last = engine.read(Tick, TICK_KEY)
    clock_went_back = last is not None and last.ticked_at > now + _FIRST_RESEND
    if last is None or afresh or clock_went_back:
        return Window(now, now + engine.look_ahead, 0, 0)
    return Window(now, now + engine.look_ahead, last.ticked_at, last.horizon_at)


def pages(engine: Engine, window: Window, size: int = 100) -> Iterator[Page]:
    for lane in LANES:
        for entries in due_pages(engine, lane, window.horizon, size):
            yield Page(lane, entries)


def plan(engine: Engine, window: Window, page: Page) -> None:
    """Sends one page's hints. A job that cannot be planned is logged, and holds up no other."""
    if page.lane != "clock":
        hints = [Hint(at, key) for key, at in page.entries if _should_send(at, window)]
    else:
        hints = _plan_cursors(engine, window, page.entries)
    if hints:
        engine.queue.send(hints)


def finish(engine: Engine, window: Window) -> None:
    """Records the tick as complete. If it dies before this, the next one covers its window too."""
    mark = engine.read(Tick, TICK_KEY) or Tick(ticked_at=0, horizon_at=0)
    mark.ticked_at, mark.horizon_at = window.now, window.horizon
    engine.commit(Change(mark))


def plan_slots(
    engine: Engine, cursor: Cursor, now: int, horizon: int, seen: Container[Key] = ()
) -> slots.Plan:
    """Plans one cursor on consistent reads of all but the records already `seen`."""
    checked = slots.worth_checking(cursor, now)
    unseen = {slot: key for slot in checked if (key := slots.key_of(cursor, slot)) not in seen}
    records = dict(zip(unseen, engine.store.get_many(list(unseen.values())), strict=True))
    recorded = {slot for slot in checked if slot not in unseen or records[slot]}
    earlier = None
    if len(recorded) < len(checked) and (catch_up := slots.earlier_catch_up(cursor)):
        earlier = engine.store.get(catch_up)
    return slots.plan(cursor, checked, recorded, earlier, now, horizon)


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


def _plan_cursors(engine: Engine, window: Window, entries: Sequence[Due]) -> list[Hint]:
    # Stale reads cost half. At worst they lead to a spare hint, or to a write that is refused.
    cursors = [item for item in _read_undamaged(engine, entries) if isinstance(item, Cursor)]
    seen = _records_seen(engine, cursors, window.now)

    def plan_one(cursor: Cursor) -> list[Hint]:
        try:
            return _plan_cursor(engine, window, cursor, seen)
        except Exception:
            logger.exception("could not plan a job", extra={"job": cursor.job})
            return []

    return [hint for hints in engine.each(plan_one, cursors) for hint in hints]


def _read_undamaged(engine: Engine, entries: Sequence[Due]) -> list[Item | None]:
    try:
        return engine.store.get_many([key for key, _ in entries], consistent=False)
    except Exception:
        if len(entries) == 1:
            logger.exception("could not read an item", extra={"key": entries[0].key})
            return []
    return [item for entry in entries for item in _read_undamaged(engine, [entry])]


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
        return set()  # Each cursor then reads for itself, and the one at fault is reported.


def _plan_cursor(
    engine: Engine, window: Window, cursor: Cursor, seen: Container[Key]
) -> list[Hint]:
    now = window.now
    pending: list[Slot] = []
    if cursor.due_at is not None and cursor.due_at <= now:
        for _ in engine.tries():
            change, pending = plan_slots(engine, cursor, now, window.horizon, seen)
            if change is None or engine.commit(change):
                break
            if (fresh := engine.read(Cursor, cursor.key)) is None:
                return []
            cursor = fresh
    overdue = (slots.hint(cursor, slot) for slot in pending)
    return [
        *(hint for hint in overdue if _should_send(hint.at, window)),
        *slots.hints(cursor, max(now, window.sent), window.horizon),
    ]
