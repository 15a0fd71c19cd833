"""When records expire, and which jobs an apply deletes."""

from collections.abc import Collection, Container
from pathlib import PurePath

from tockwork.engine.records import Run
from tockwork.jobs.spec import Origin
from tockwork.schedule.instants import DAY

MIN_RETENTION = 15 * DAY
"""A record outlives every message about it (SQS keeps one for 14 days), whatever its job's
`retention`, so that a late repeat finds it."""


def let_expire(run: Run) -> None:
    """Nothing is left to do for this run, so it may expire."""
    assert run.finished_at is not None and run.shown_until_at is not None
    run.due_at = run.followed = None
    kept_until = run.finished_at + max(MIN_RETENTION, run.root_retention)
    run.expires_at = max(run.shown_until_at, kept_until, run.expires_at or 0)


def pruned_by_apply(origin: Origin, applied_by: str, files: Container[str]) -> bool:
    """For a job that is no longer in `files`. A deploy spares jobs applied from other files."""
    return applied_by in ("apply", origin.applied_by) or origin.file in files


def pruned_by_serve(origin: Origin, roots: Collection[PurePath], files: Container[str]) -> bool:
    """For a job that is no longer in `files`, which were found below `roots`."""
    if origin.applied_by != "serve":
        return origin.file in files
    return any(map(PurePath(origin.file).is_relative_to, roots))
