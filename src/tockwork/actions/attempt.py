"""What the engine hands to a worker for one attempt, and the outcome that it gets back."""

from typing import Any, Literal

from msgspec import Struct


class Attempt(Struct, gc=False):
    """A claimed run, or the next segment of one that waits with `until`."""

    run_id: str
    job: str
    attempt: int
    trigger: str
    scheduled_for: int
    started_at: int
    first_run_id: str
    """The first attempt's id, which its retries share."""
    parent_run: str | None
    zone: str
    folder: str | None
    steps: tuple[dict[str, Any], ...]
    timeout: int
    data: dict[str, str]
    """JSON texts, present only where the run has them: `input`, `parent`, `parents.NAME`,
    `item` and `failure`. A later segment also has `progress`, and `log` as plain text."""


class Finished(Struct, gc=False):
    status: Literal["succeeded", "failed", "timedOut", "interrupted", "cancelled"]
    output: str | None = None
    """JSON text, within the limit for data, with secrets masked as in `error` and `log`."""
    error: str | None = None
    step: str | None = None
    branch: str | None = None
    log: str = ""


class Suspended(Struct, gc=False):
    """The run goes on after `wait`, holding no worker until then."""

    wait: int
    progress: str
    """Handed back in the next segment's data."""
    repeatable: bool
    """The next segment only polls, so it may be run again if its worker dies."""
    log: str = ""


Outcome = Finished | Suspended
