"""When records expire, and which jobs an apply deletes."""

from tockwork.engine.records import Run
from tockwork.schedule.instants import DAY

MIN_RETENTION = 15 * DAY
"""A record outlives every message about it (SQS keeps one for 14 days), whatever its job's
`retention`, so that a late repeat finds it."""


def let_expire(run: Run) -> None:
    """Nothing is left to do for this run, so it may expire."""
    assert run.finished_at is not None and run.shown_until_at is not None
    run.due_at = run.followed = None
    run.expires_at = max(run.shown_until_at, run.finished_at + MIN_RETENTION, run.expires_at or 0)
