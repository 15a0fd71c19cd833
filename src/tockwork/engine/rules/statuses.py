"""Which runs a status stands for, in a filter."""

from tockwork.engine.records import FAILURES, UNFINISHED, Run


def has_status(run: Run, status: str | None) -> bool:
    if status == "failed":
        return run.status in FAILURES
    if status == "completed":
        return run.status != "skipped" and run.status not in UNFINISHED
    return status is None or run.status == status
