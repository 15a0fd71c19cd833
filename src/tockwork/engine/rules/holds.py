"""Time during which the installation was held, which counts toward no deadline."""

from tockwork.engine.records import Hold
from tockwork.schedule.instants import MINUTE, NEVER, SECOND

SLOWEST_WRITE = 80 * SECOND
"""A hold or a release may be slow to be stored, and so may a claim that did not see it."""


def is_held(hold: Hold | None) -> bool:
    return hold is not None and hold.since_at is not None


def held_until(hold: Hold | None) -> int:
    """The end of the last hold: NEVER while it lasts, and 0 if there has been none."""
    if is_held(hold):
        return NEVER
    return hold.past[-1][1] if hold and hold.past else 0


def slots_held_until(hold: Hold | None, now: int) -> int:
    """The same for the tick, which must not give up a slot that a worker may still be claiming."""
    return NEVER if claims_may_go_on(hold, now) else held_until(hold)


def claims_may_go_on(hold: Hold | None, now: int) -> bool:
    """Whether the last hold began so lately that a worker may be claiming a slot in spite of it."""
    starts = [hold.since_at, *(since for since, _ in hold.past[-1:])] if hold else []
    return any(since is not None and 0 <= now - since < SLOWEST_WRITE for since in starts)


def elapsed(hold: Hold | None, start: int, end: int) -> int:
    """The time between two instants, less that of holds."""
    windows = [] if hold is None else [*hold.past, (hold.since_at or NEVER, NEVER)]
    return end - start - sum(max(0, min(end, to) - max(start, since)) for since, to in windows)


def postponed(hold: Hold | None, start: int, length: int, now: int) -> int | None:
    """For a timer that has come due: when to look again, or None if its time really is up."""
    left = length - elapsed(hold, start, now)
    if is_held(hold):
        return now + max(left, MINUTE)
    return now + left if hold and left > 0 else None
