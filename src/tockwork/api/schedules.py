"""Routes for the schedules that are made at run time, such as one for each customer."""

from typing import Annotated, Any

import msgspec

from tockwork import limits
from tockwork.api import flow_schemas
from tockwork.api.backend import Backend
from tockwork.api.lookup import job_named
from tockwork.api.routing import READ, RUN, Body, Limit, PageToken, Route
from tockwork.engine import payloads
from tockwork.engine.commands import schedules
from tockwork.engine.queries import installation
from tockwork.engine.records import Cursor, KeyedSchedule
from tockwork.errors import InvalidJobs, TooLarge
from tockwork.jobs.schedule_text import describe_schedule
from tockwork.jobs.spec import Spec
from tockwork.schedule.instants import to_iso
from tockwork.schedule.preview import coming_starts
from tockwork.schedule.timetable import Timetable

_MOST_LISTED = 100
_NEXT_RUNS = 5

Key = Annotated[
    str,
    msgspec.Meta(
        description="Replaces the path's key, in which API Gateway decodes `%2F` and its like."
    ),
]


class Wanted(Body):
    """`schedule` is clock points or schedule text. `timezone` is by default the job's."""

    schedule: Any
    timezone: str | None = None
    input: Any = None


def put_schedule(
    backend: Backend, job: str, named: str, body: Wanted, *, key: Key = ""
) -> flow_schemas.KeyedSchedule:
    """Create or replace one of a job's run-time schedules."""
    engine, found, key = backend.engine, job_named(backend, job), key or named
    if len(key) > limits.KEY_CHARACTERS:
        raise TooLarge(f"a key is at most {limits.KEY_CHARACTERS:,} characters")
    written = _small(body.schedule, "the schedule")
    given = None if body.input is None else _small(body.input, "the input")
    timetable = _timetable(backend, job, body, found.spec.timetable.zone)
    cursor = schedules.put(engine, job, timetable, KeyedSchedule(key, written, given, engine.now()))
    return _json(cursor, schedules.shape_of(found), engine.now())


def get_keyed_schedule(
    backend: Backend, job: str, named: str, *, key: Key = ""
) -> flow_schemas.KeyedSchedule:
    """Show one run-time schedule."""
    found = job_named(backend, job)
    cursor = schedules.find(backend.engine, found, key or named)
    return _json(cursor, schedules.shape_of(found), backend.engine.now())


def delete_schedule(backend: Backend, job: str, named: str, *, key: Key = "") -> None:
    """Delete a run-time schedule. Its runs that are already due go on."""
    schedules.delete(backend.engine, job_named(backend, job).name, key or named)


def list_schedules(
    backend: Backend, job: str, *, limit: Limit = _MOST_LISTED, after: PageToken = ""
) -> flow_schemas.KeyedSchedulePage:
    """List a job's run-time schedules, by key."""
    found, now = job_named(backend, job), backend.engine.now()
    page = schedules.page(backend.engine, found, after=after, limit=min(limit, _MOST_LISTED))
    shape = schedules.shape_of(found)
    return {"items": [_json(one, shape, now) for one in page.items], "next": page.next}


def _small(value: Any, what: str) -> str:
    text = payloads.encode(value, what)
    if len(text.encode()) > limits.SCHEDULE_INPUT_BYTES:
        raise TooLarge(f"{what} is larger than {limits.SCHEDULE_INPUT_BYTES // limits.KB} KB")
    return text


def _timetable(backend: Backend, job: str, body: Wanted, usual_zone: str) -> Timetable:
    from tockwork.jobs.model import Timing
    from tockwork.jobs.schedule import compile_schedule
    from tockwork.jobs.validation import Findings

    found, engine = Findings(job), backend.engine
    written = {"schedule": body.schedule, "timezone": body.timezone or usual_zone}
    timetable, edges, at_start = compile_schedule(
        written,
        Timing.model_validate({}),
        found,
        settings=installation.settings(engine),
        now=engine.now(),
    )
    # A program reads no warning, so a line that would be ignored is refused.
    if ignored := [one for one in found.warnings if "ignor" in one.message]:
        raise InvalidJobs(ignored)
    found.raise_errors()
    if edges or at_start or not timetable.points:
        found.error(("schedule",), "give clock points, such as '0 9 * * *', and no others")
    found.raise_errors()
    return timetable


def _json(cursor: Cursor, shape: schedules.Shape, now: int) -> flow_schemas.KeyedSchedule:
    schedule = cursor.schedule
    assert schedule is not None
    timetable = schedules.timetable_of(shape, cursor.timetable, schedule.key)
    coming = coming_starts(timetable, now, _NEXT_RUNS) if shape.job.active else []
    return {
        "job": shape.job.name,
        "key": schedule.key,
        "schedule": msgspec.Raw(schedule.written),
        "description": describe_schedule(Spec(steps=(), timetable=timetable)),
        "timezone": timetable.zone,
        "input": msgspec.Raw(schedule.input or "null"),
        "nextRuns": list(map(to_iso, coming)),
        "updatedAt": to_iso(schedule.updated_at),
    }


ROUTES = (
    Route("GET", "/v1/jobs/{job}/schedules", list_schedules, READ + RUN),
    Route("GET", "/v1/jobs/{job}/schedules/{key}", get_keyed_schedule, READ + RUN),
    Route("PUT", "/v1/jobs/{job}/schedules/{key}", put_schedule, RUN),
    Route("DELETE", "/v1/jobs/{job}/schedules/{key}", delete_schedule, RUN),
)
