"""Routes that look across jobs: the installation's health, the graph and the timeline."""

from collections.abc import Iterator
from functools import cache
from importlib import metadata
from itertools import islice
from typing import Annotated

from msgspec import Meta

from tockwork.api import schemas
from tockwork.api.backend import Backend
from tockwork.api.flow import hold_json
from tockwork.api.lookup import job_named, zone_of
from tockwork.api.presenting import iso, jobs_json, notice_json, unhealthy_reasons
from tockwork.engine.queries import installation, job_views, timeline
from tockwork.engine.records import Job
from tockwork.errors import TooLarge
from tockwork.schedule.durations import format_duration
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, to_iso

MOST_NODES = 1000
MOST_BUCKETS = 1000

_SILENT_FOR = 3 * MINUTE
"""A tick may come anywhere in its minute, and one may be lost."""
_WAITING_FOR = 5 * MINUTE
_MISS_COUNTS_FOR = 5 * MINUTE
_JUMP_SHOWN_FOR = 7 * DAY


@cache
def version() -> str:
    try:
        return metadata.version("tockwork")
    except metadata.PackageNotFoundError:  # A Lambda bundle may hold only the package's files.
        return "unknown"


def get_status(backend: Backend) -> schemas.Status:
    """Say whether the scheduler is healthy, and which jobs are failing or overdue."""
    now, seen = backend.engine.now(), installation.overview(backend.engine)
    signals = [_tick(seen, now), _backlog(seen, now), _notices(seen)]
    signals += [*_incidents(seen, now), *backend.signals()]
    hold = hold_json(backend.engine.hold())
    if hold["held"]:
        by = f" by {hold['by']}" if hold["by"] else ""
        message = f"Held{by} since {hold['since']}. Nothing starts until `tockwork release`."
        signals.insert(0, {"name": "hold", "well": True, "message": message})
    reasons = [signal["message"] for signal in signals if not signal["well"]]
    return {
        "well": not reasons,
        "reasons": reasons,
        "signals": signals,
        "troubledJobs": {health.job: unhealthy_reasons(health) for health in seen.unhealthy},
        "unsentNotices": list(map(notice_json, seen.unsent)),
        "home": backend.kind,
        "stack": backend.stack,
        "version": version(),
        "timezone": zone_of(backend, None),
        "now": to_iso(now),
        "tickedAt": iso(seen.ticked_at),
        "hold": hold,
    }


def get_graph(
    backend: Backend,
    *,
    job: Annotated[str, Meta(description="Only the pipeline that this job is part of.")] = "",
    all: Annotated[bool, Meta(description="Also the jobs that have no edge.")] = False,
) -> schemas.Graph:
    """Show which jobs start which, each with its state."""
    engine = backend.engine
    if job:
        found = job_views.pipeline(engine, job_named(backend, job))
    else:
        found = job_views.linked_jobs(engine, unlinked_too=all)
    jobs = list(islice(found, MOST_NODES + 1))
    shown = sorted(jobs[:MOST_NODES], key=lambda one: one.name)
    names = {one.name for one in shown}
    edges = (edge for one in shown for edge in _edges(one))
    return {
        "nodes": jobs_json(engine, shown, recent=1),
        "edges": [edge for edge in edges if edge["source"] in names and edge["target"] in names],
        "truncated": len(jobs) > MOST_NODES,
    }


def get_timeline(
    backend: Backend,
    *,
    hours: Annotated[int, Meta(ge=1, le=168, description="Both back and ahead.")] = 24,
    bucket_minutes: Annotated[int, Meta(ge=1, le=1440)] = 15,
    search: Annotated[str, Meta(description="Part of the name, in any letter case.")] = "",
    rows: Annotated[int, Meta(ge=0, le=200)] = 50,
) -> schemas.Timeline:
    """Count past and planned runs in buckets of time, in all and by job."""
    if 2 * hours * 60 > bucket_minutes * MOST_BUCKETS:
        raise TooLarge(f"that is more than {MOST_BUCKETS:,} buckets; make them longer")
    now = backend.engine.now()
    grid = timeline.Grid.around(now, hours * HOUR, bucket_minutes * MINUTE)
    seen = timeline.count(backend.engine, grid, now, search=search, rows=rows)
    return {
        "start": to_iso(grid.start),
        "end": to_iso(grid.end),
        "now": to_iso(now),
        "bucketSeconds": grid.width // SECOND,
        "total": _counts(seen.total),
        "rows": [{"job": name, **_counts(row)} for name, row in seen.rows.items()],
        "jobs": seen.jobs,
        "completeFrom": to_iso(seen.complete_from),
        "plannedComplete": seen.planned_complete,
    }


def _counts(row: timeline.Row) -> schemas.Counts:
    return {"runs": row.runs, "failed": row.failed, "skipped": row.skipped, "planned": row.planned}


def _edges(job: Job) -> Iterator[schemas.Edge]:
    for edge in job.spec.edges:
        for parent in edge.parents:
            yield {
                "source": parent,
                "target": job.name,
                "kind": "afterAll" if edge.is_join else "afterParent",
                "on": edge.on,
                "branch": edge.branch,
                "forEach": edge.for_each,
            }
    if handler := job.spec.on_failure:
        yield {
            "source": job.name,
            "target": handler,
            "kind": "handler",
            "on": "failed",
            "branch": None,
            "forEach": None,
        }


def _tick(seen: installation.Installation, now: int) -> schemas.Signal:
    if seen.ticked_at is None:
        return {"name": "tick", "well": False, "message": "The scheduler has not ticked yet."}
    age = now - seen.ticked_at
    message = f"The scheduler last ticked {_roughly(age)} ago."
    if age < -_SILENT_FOR:
        message = f"The scheduler has not ticked since the clock was set back by {_roughly(-age)}."
    return {"name": "tick", "well": abs(age) <= _SILENT_FOR, "message": message}


def _incidents(seen: installation.Installation, now: int) -> Iterator[schemas.Signal]:
    """The signals that are listed only when there is something to tell."""
    mark = seen.mark
    for reason in seen.damaged:
        yield {"name": "damaged", "well": False, "message": f"Left out of the schedule: {reason}"}
    if mark.missed_at is not None and 0 <= now - mark.missed_at <= _MISS_COUNTS_FOR:
        message = f"{mark.missed_by} has missed a slot, because no worker started it in time."
        yield {"name": "missed", "well": False, "message": message}
    if mark.replaced_at is not None and 0 <= now - mark.replaced_at <= _JUMP_SHOWN_FOR:
        message = f"The tick's record was damaged, and was replaced at {to_iso(mark.replaced_at)}."
        yield {"name": "damaged", "well": now - mark.replaced_at > HOUR, "message": message}
    if mark.set_back_at is not None:
        unsettled = now < mark.unsettled_until_at
        if unsettled or now - mark.set_back_at <= _JUMP_SHOWN_FOR:
            message = (
                f"The clock was set back by {_roughly(mark.set_back_by)}, "
                f"to {to_iso(mark.set_back_at)}. Slots that have a record do not run again."
            )
            yield {"name": "clock", "well": not unsettled, "message": message}


def _backlog(seen: installation.Installation, now: int) -> schemas.Signal:
    age = 0 if seen.oldest_due_at is None else now - seen.oldest_due_at
    message = "No work is waiting for a worker."
    if age >= SECOND:
        message = f"Work has been waiting for a worker for {_roughly(age)}."
    return {"name": "backlog", "well": age <= _WAITING_FOR, "message": message}


def _notices(seen: installation.Installation) -> schemas.Signal:
    # An abandoned notice is listed but not counted, since nothing could ever clear the signal.
    failing = [notice for notice in seen.unsent if notice.due_at is not None]
    message = "No notice is waiting to be sent again."
    if failing:
        message = f"A notice about {failing[0].job} could not be sent: {failing[0].error}"
    return {"name": "notices", "well": not failing, "message": message}


def _roughly(age: int) -> str:
    unit = MINUTE if age >= 2 * MINUTE else SECOND
    return format_duration(max(age, 0) // unit * unit)
