"""What the engine hands to a worker for one attempt, and the outcome that it gets back."""

from typing import Any, Literal

from msgspec import Struct

from tockwork.schedule.instants import DAY


class Attempt(Struct, gc=False):
    """A claimed run, or the next segment of one that has waited."""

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
    `item`, `failure`, `failures`, `answer`, `key` and `previous`. A later segment also has
    `progress`, and `log` as plain text."""
    grace: int = 0
    """Between asking it to stop and killing it."""
    root: str | None = None
    """The first run of its pipeline run."""
    callback_url: str | None = None
    secrets: tuple[str, ...] | None = None
    """On a named worker, the only secrets that it may read. A name may end in `*`."""


class Finished(Struct, gc=False):
    status: Literal["succeeded", "failed", "timedOut", "interrupted", "cancelled"]
    output: str | None = None
    """JSON text, within the limit for data, with secrets masked as in `error` and `log`."""
    error: str | None = None
    step: str | None = None
    branch: str | None = None
    log: str = ""
    retry_after: int | None = 0
    """A retry waits at least this long. None forbids one."""


class Suspended(Struct, gc=False):
    """The run goes on after `wait`, holding no worker until then."""

    wait: int
    progress: str
    """Handed back in the next segment's data."""
    repeatable: bool
    """The next segment only polls, so it may be run again if its worker dies."""
    log: str = ""
    for_answer: bool = False
    """An answer to its callback ends the wait."""
    step: str | None = None
    """The step that waits."""


Outcome = Finished | Suspended


def step_record(run_id: str) -> str:
    """The name under which a worker saves, as it would a log, the number of a run's slow step."""
    return f"{run_id}/step"


USUAL_ANSWER_TIMEOUT = 7 * DAY


class Answer(Struct):
    """To a callback."""

    value: Any
    rejected: bool
    by: str
