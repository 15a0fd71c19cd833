"""Leasing a notice to a worker, and storing whether it could be sent."""

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.records import Notice
from tockwork.engine.rules.retention import MIN_RETENTION
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND

LEASE = 2 * MINUTE
_WAITS = (15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, *[HOUR] * 24)


def lease(engine: Engine, notice: Notice) -> Notice | None:
    notice.claim, notice.due_at = engine.token(), engine.now() + LEASE
    notice.attempts += 1
    return notice if engine.commit(Change(notice)) else None


def finish(engine: Engine, notice: Notice, error: str | None, retry_after: int = 0) -> None:
    """A notice is retried for a day, or longer if its receiver asks for waits with `retry_after`.
    One that was never sent stays on its job as evidence."""
    change = Change()
    if error is None:
        change.deletes.append(notice)
    else:
        now = engine.now()
        notice.claim, notice.error = None, error
        if notice.attempts <= len(_WAITS):
            notice.due_at = now + max(_WAITS[notice.attempts - 1], min(retry_after, DAY))
        else:
            notice.due_at, notice.expires_at = None, now + MIN_RETENTION
        change.puts.append(notice)
    engine.commit(change)
