"""Which runs a status stands for, in a filter."""

from tockwork.engine.records import FAILURES, UNFINISHED, Run


def has_status(run: Run, status: str | None) -> bool:
    if status == "failed":
        return run.status in FAILURES
    if status == "completed":
        return run.status != "skipped" and run.status not in UNFINISHED
    return status is None or run.status == status


def was_withdrawn(run: Run) -> bool:
    """It was cancelled or replaced before it was due."""
    unstarted = run.status == "cancelled" and run.started_at is None
    return unstarted and run.finished_at is not None and run.finished_at < run.ready_at
