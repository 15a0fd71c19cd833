"""Which runs a status stands for, in a filter."""

from tockwork.engine.records import FAILURES, UNFINISHED, Run


def has_status(run: Run, status: str | None) -> bool:
    if status == "failed":
        return run.status in FAILURES
    if status == "completed":
        return run.status != "skipped" and run.status not in UNFINISHED
    return status is None or run.status == status


def was_withdrawn(run: Run) -> bool:
    """It was cancelled or replaced before it was due. For a reminder with a key that holds until
    it starts, as a hold or a pause may keep it waiting past its time."""
    if run.status != "cancelled" or run.started_at is not None:
        return False
    return run.reminder is not None or (run.finished_at or 0) < run.ready_at
