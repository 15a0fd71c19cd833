"""What the tick's record remembers of a clock that may jump."""

from tockwork.engine.changes import SKEW
from tockwork.engine.records import Tick
from tockwork.schedule.instants import HOUR, MINUTE, SECOND

JUMP = 10 * MINUTE
"""A clock that is set back by less is waited for. A longer gap between ticks may be a sleep, an
outage or a wrong clock, and nothing tells which."""

_NOTICED = 20 * SECOND
"""More than the clocks of two ticks differ by."""

_MISS_COUNTS_FOR = 5 * MINUTE

_AGEING_SPEED = 4
"""How much faster than time passes expiry makes up for a gap."""


def reached(mark: Tick) -> int:
    """The latest time at which anything is known to have been stored."""
    return max(mark.reached_at, mark.ticked_at)


def slots_stored_until(mark: Tick | None, now: int) -> int:
    """Later than now only if the clock was set back, and has to pass slots that have records."""
    latest = max(mark.unsettled_until_at, min(reached(mark), now + JUMP)) if mark else now
    return latest + MINUTE if latest > now + SKEW else now


def missed_lately(mark: Tick, now: int) -> bool:
    """Whether a slot was missed although a tick had sent its hint."""
    return mark.missed_at is not None and 0 <= now - mark.missed_at <= _MISS_COUNTS_FOR


def note_jump(mark: Tick, now: int) -> bool:
    """False if the clock has gone on steadily, and the record is unchanged."""
    latest = reached(mark)
    if now > latest + JUMP:
        mark.reached_at = mark.steady_from_at = now
        return True
    waited_for = latest - now <= JUMP
    if now >= (mark.ticked_at if waited_for else latest) - _NOTICED:
        return False
    mark.set_back_at, mark.set_back_by, mark.reached_at = now, latest - now, latest
    # Slots have records throughout the time that was ticked through, so none runs in it again.
    repeats = now >= mark.steady_from_at or waited_for
    mark.unsettled_until_at = latest if repeats else min(latest, now + HOUR)
    return True


def restart_from(mark: Tick, now: int) -> None:
    """Once all that was stored under the old clock has been moved to the new one."""
    mark.aged_to_at = mark.aged_to_at or mark.ticked_at
    mark.reached_at, mark.steady_from_at = now, min(mark.steady_from_at, now)
    mark.ticked_at, mark.horizon_at = min(mark.ticked_at, now), 0


def note_tick(mark: Tick, now: int, horizon: int) -> None:
    """Only time that was ticked through ages records, so a wrong clock cannot erase them."""
    passed = now - mark.ticked_at
    aged = mark.aged_to_at or mark.ticked_at or now
    gained = passed * _AGEING_SPEED if passed <= JUMP else 0
    mark.aged_to_at = max(aged, min(now, aged + gained))
    mark.steady_from_at = mark.steady_from_at or mark.ticked_at or now
    mark.reached_at = max(reached(mark), now)
    mark.ticked_at, mark.horizon_at = now, horizon
