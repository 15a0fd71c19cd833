"""Routes that cancel or rerun many runs. A GET lists the runs, so that the caller can say how many
there are, and POSTs then name a few of those at a time."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from msgspec import Meta

from tockwork.api import schemas
from tockwork.api.backend import Backend
from tockwork.api.bulk_schemas import RUNS_PER_REQUEST, RunCount, RunIds
from tockwork.api.lookup import instant, job_named, zone_of
from tockwork.api.routing import READ, Body, PageToken, Route
from tockwork.engine import ids
from tockwork.engine.commands import bulk
from tockwork.engine.queries import run_views
from tockwork.engine.records import UNFINISHED, Job, Key, Run, run_key
from tockwork.errors import TockworkError
from tockwork.parsing.spelling import quoted
from tockwork.schedule.instants import SECOND

_RUNS_PER_PAGE = 1000
_RUNS_PER_STEP = 10
_TIME_TO_ACT = 5 * SECOND


class ListedRuns(Body):
    """Runs that the GET listed for this `status`. One that no longer matches is left alone."""

    status: schemas.StatusFilter
    runs: Annotated[list[str], Meta(max_length=RUNS_PER_REQUEST)]


def list_to_cancel(
    backend: Backend,
    job: str,
    *,
    status: schemas.StatusFilter = "queued",
    since: str | None = None,
    until: str | None = None,
    future: bool = False,
    after: PageToken = "",
) -> RunIds:
    """List the runs to cancel, newest first. `future` adds the reminders that are not yet due."""
    wanted, now = _unfinished(status), backend.engine.now()

    def takes(run: Run) -> bool:
        return bulk.can_cancel(run, wanted, now, future=future)

    return _page(backend, job_named(backend, job), wanted, since, until, after, takes)


def cancel_runs(backend: Backend, job: str, body: ListedRuns) -> RunCount:
    """Cancel these runs and no others. A backfill goes on with its remaining slots."""
    found, status = job_named(backend, job), _unfinished(body.status)
    cancel = partial(bulk.cancel, backend.engine, found, status=status)
    return _in_time(backend, cancel, _keys(found, body.runs))


def list_to_rerun(
    backend: Backend,
    job: str,
    *,
    status: schemas.StatusFilter = "failed",
    since: str | None = None,
    until: str | None = None,
    after: PageToken = "",
) -> RunIds:
    """List the last attempts that have no successful or unfinished rerun, newest first."""
    found, wanted = job_named(backend, job), _finished(status)
    takes = bulk.Rerunning(backend.engine, found, wanted).takes
    return _page(backend, found, wanted, since, until, after, takes)


def rerun_runs(backend: Backend, job: str, body: ListedRuns) -> RunCount:
    """Rerun these runs, in this order. Each waits its turn, as a retry does."""
    found = job_named(backend, job)
    rerunning = bulk.Rerunning(backend.engine, found, _finished(body.status))
    return _in_time(backend, rerunning.rerun, _keys(found, body.runs))


def _in_time(backend: Backend, act: Callable[[list[Key]], int], keys: list[Key]) -> RunCount:
    """API Gateway gives up after 30 seconds, and the runs of a queue are taken one at a time."""
    step = _RUNS_PER_STEP if backend.kind == "aws" else RUNS_PER_REQUEST
    count, deadline = 0, backend.engine.now() + _TIME_TO_ACT
    while keys:
        count, keys = count + act(keys[:step]), keys[step:]
        if backend.engine.now() >= deadline:
            break
    return {"count": count, "remaining": len(keys)}


def _unfinished(status: str) -> str:
    if status not in UNFINISHED:
        raise TockworkError("the status of the runs to cancel must be queued or running")
    return status


def _finished(status: str) -> str:
    if status in UNFINISHED:
        raise TockworkError(
            "the status of the runs to rerun must be a finished one, such as failed"
        )
    return status


def _keys(job: Job, runs: list[str]) -> list[Key]:
    for run in runs:
        if not ids.is_run_id(run) or ids.job_of(run_key(run)) not in job.names:
            raise TockworkError(f"{quoted(run)} is not a run of {job.name}")
    return list(map(run_key, runs))


def _page(
    backend: Backend,
    job: Job,
    status: str,
    since: str | None,
    until: str | None,
    after: str,
    takes: Callable[[Run], bool],
) -> RunIds:
    zone = zone_of(backend, job)
    page = run_views.runs(
        backend.engine,
        limit=_RUNS_PER_PAGE,
        name=job.name,
        status=status,
        since=instant("since", since, zone) if since else None,
        until=instant("until", until, zone, end_of_day=True) if until else None,
        after=after,
    )
    taken = zip(page.items, backend.engine.each(takes, page.items), strict=True)
    return {"items": [run.id for run, is_taken in taken if is_taken], "next": page.next}


ROUTES = (
    Route("GET", "/v1/jobs/{job}/bulk-cancel", list_to_cancel, READ),
    Route("POST", "/v1/jobs/{job}/bulk-cancel", cancel_runs),
    Route("GET", "/v1/jobs/{job}/bulk-rerun", list_to_rerun, READ),
    Route("POST", "/v1/jobs/{job}/bulk-rerun", rerun_runs),
)
