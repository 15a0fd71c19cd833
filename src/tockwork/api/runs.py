"""Routes that start, read and stop runs."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tockwork import limits
from tockwork.actions.attempt import Answer
from tockwork.api import schemas
from tockwork.api.backend import Backend
from tockwork.api.lookup import instant, job_named, shown_run, zone_of
from tockwork.api.presenting import data_of, run_json
from tockwork.api.routing import Body, Limit, PageToken
from tockwork.engine import payloads
from tockwork.engine.commands import control, reruns
from tockwork.engine.commands.requests import Request
from tockwork.engine.ids import digest
from tockwork.engine.queries import run_views
from tockwork.engine.records import Run
from tockwork.errors import NotFound, TockworkError
from tockwork.parsing.spelling import quoted

MOST_RUNS = 200
"""Even if every run has inline input, output and an error, a page fits in Lambda's response."""

Key = Annotated[str, Meta(min_length=1, max_length=limits.KEY_CHARACTERS)]


class Start(Body):
    """Without `at` it is Run now. With `key`, it replaces the waiting run that has the same key.
    With `now`, the job's `debounce` does not apply."""

    input: Any = None
    at: str | None = None
    key: Key | None = None
    now: bool = False


class Withdrawal(Body):
    key: Key


class Reply(Body):
    input: Any = None
    reject: bool = False


def start_run(backend: Backend, job: str, body: Start, idempotency_key: str | None) -> schemas.Run:
    """Start a run, now or at a later time."""
    engine, found = backend.engine, job_named(backend, job)
    request = _request(idempotency_key, body)
    if body.at is not None:
        at = instant("at", body.at, zone_of(backend, found))
        run = control.run_at(
            engine, job, at, body.input, body.key, debounced=not body.now, request=request
        )
    elif body.key is not None:
        raise TockworkError("a key names a run that waits, so it goes with `at`")
    else:
        run = control.run_now(engine, job, body.input, debounced=not body.now, request=request)
    return run_json(engine, run if run.finished_at is None else _without_results(run))


def _without_results(run: Run) -> Run:
    """For a repeated request. Whoever may start runs may not be allowed to read them."""
    given = {name: one for name, one in run.data.items() if name == "input"}
    return replace(run, data=given, error=None, branch=None, step=None, children=())


def _request(idempotency_key: str | None, content: Any) -> Request | None:
    if not idempotency_key:
        return None
    payloads.encode(content.input if isinstance(content, Start) else None, "the input")
    return Request(idempotency_key, digest(msgspec.json.encode(content, order="sorted"), size=8))


def cancel_reminder(backend: Backend, job: str, body: Withdrawal) -> schemas.Run:
    """Cancel the waiting run that has this key."""
    run = control.cancel_reminder(backend.engine, job_named(backend, job).name, body.key)
    return run_json(backend.engine, run)


def list_runs(
    backend: Backend,
    *,
    job: str | None = None,
    search: Annotated[str, Meta(description="Part of the job's name, in any letter case.")] = "",
    key: Key | None = None,
    status: schemas.StatusFilter | None = None,
    since: str | None = None,
    until: str | None = None,
    by: run_views.PeriodBy | None = None,
    limit: Limit = 50,
    after: PageToken = "",
) -> schemas.RunPage:
    """List runs, newest first. Input and output of 4 KB or more are left out. The period goes by
    `slot`, which is `scheduledFor`, with a `job`, and otherwise by when each run was `due`."""
    found = job_named(backend, job) if job else None
    if key is not None and not found:
        raise TockworkError("a key belongs to one job, so it goes with `job`")
    zone = zone_of(backend, found) if since or until else "UTC"
    page = run_views.runs(
        backend.engine,
        limit=min(limit, MOST_RUNS),
        name=job,
        search=search,
        key=key,
        status=status,
        since=instant("since", since, zone) if since else None,
        until=instant("until", until, zone, end_of_day=True) if until else None,
        by=by,
        after=after,
    )
    return {"items": [run_json(backend.engine, run) for run in page.items], "next": page.next}


def get_run(backend: Backend, run: str) -> schemas.Run:
    """Show a run. Its input is left out only if input and output together exceed 4 MB."""
    return run_json(backend.engine, shown_run(backend, run), room=limits.DATA_BYTES)


def get_data(backend: Backend, run: str, name: str) -> Any:
    """Read one piece of a run's data, by a name from its `sizes`."""
    payload = data_of(shown_run(backend, run)).get(name)
    if payload is None:
        raise NotFound(f"{run} has no data named {quoted(name)}")
    return msgspec.Raw(payloads.load(backend.engine.blobs, payload))


def get_log(backend: Backend, run: str) -> str:
    """Read a run's log, as far as it has come."""
    return run_views.log(backend.engine, shown_run(backend, run))


def cancel_run(backend: Backend, run: str) -> schemas.Run:
    """Cancel a run. One that is executing is `stopping` until its worker has stopped it."""
    return run_json(backend.engine, control.cancel(backend.engine, run))


def rerun(backend: Backend, run: str, idempotency_key: str | None) -> schemas.Run:
    """Run the current definition with that run's input, parent and `scheduledFor`."""
    original, request = shown_run(backend, run), _request(idempotency_key, run)
    return run_json(backend.engine, reruns.rerun(backend.engine, original.id, request))


def answer(backend: Backend, run: str, body: Reply, caller: str) -> schemas.Run:
    """Answer a run's callback. `input` becomes the step's output."""
    given = Answer(body.input, body.reject, caller)
    return run_json(backend.engine, control.answer(backend.engine, run, given))
