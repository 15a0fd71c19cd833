"""Routes for pipeline runs and backfills."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from tockwork.api import schemas
from tockwork.api.backend import Backend
from tockwork.api.lookup import instant, job_named, shown_run, zone_of
from tockwork.api.presenting import outcome_json, run_json
from tockwork.api.routing import Body, Limit, PageToken
from tockwork.api.runs import MOST_RUNS
from tockwork.engine.commands import backfills, reruns
from tockwork.engine.queries import job_views, pipeline_views, run_views
from tockwork.engine.queries.pipeline_views import Pipeline
from tockwork.engine.records import Run, SlotRange
from tockwork.engine.rules import pipelines
from tockwork.errors import Conflict
from tockwork.schedule.instants import to_iso


class Range(Body):
    """Both ends count. `all` includes the slots that have succeeded. `parallel` is how many
    pipeline runs are in flight at once."""

    first: str = msgspec.field(name="from")
    last: str = msgspec.field(name="to")
    all: bool = False
    parallel: Annotated[int, Meta(ge=1, le=backfills.MOST_PARALLEL)] = 1
    dry_run: bool = False


def list_pipelines(
    backend: Backend, *, job: str | None = None, limit: Limit = 20, after: PageToken = ""
) -> schemas.PipelinePage:
    """List pipeline runs, newest first: all, or those in which a job has a run."""
    name = job_named(backend, job).name if job else None
    page = pipeline_views.newest(
        backend.engine, name=name, limit=min(limit, MOST_RUNS), after=after
    )
    return {"items": list(map(_pipeline_json, page.items)), "next": page.next}


def get_pipeline(backend: Backend, run: str) -> schemas.PipelineDetail:
    """Show the pipeline run that a run belongs to, as a tree."""
    found = pipeline_views.pipeline(backend.engine, _root(backend, run))
    return {**_pipeline_json(found), "tree": list(_tree_json(found, backend.engine.now()))}


def repair_pipeline(backend: Backend, run: str) -> schemas.PipelineChange:
    """Rerun what failed or was skipped anywhere in a run's pipeline run."""
    root = _root(backend, run)
    return _change_json(backend, root, reruns.repair(backend.engine, root, backend.engine.token()))


def cancel_pipeline(backend: Backend, run: str) -> schemas.PipelineChange:
    """Cancel all that is unfinished in a run's pipeline run."""
    root = pipeline_views.root_of(backend.engine, backend.engine.run(run))
    return _change_json(backend, root, reruns.cancel_pipeline(backend.engine, root))


def backfill(backend: Backend, job: str, body: Range) -> schemas.Backfill:
    """Run or repair the past slots whose pipeline runs have not succeeded, oldest first."""
    found = job_named(backend, job)
    zone = zone_of(backend, found)
    first, last = instant("from", body.first, zone), instant("to", body.last, zone, end_of_day=True)
    for other in () if body.dry_run else job_views.slot_ranges(backend.engine, found):
        going_on = other.expires_at is None and not other.cancelled
        if going_on and other.next_at <= last and first <= other.last_at:
            raise Conflict(
                f"{job} is still working through slots in that range; wait for it, "
                f"or stop a backfill with `tockwork backfills {job} --cancel ID`"
            )
    plan = backfills.start(
        backend.engine,
        job,
        first,
        last,
        every_slot=body.all,
        dry_run=body.dry_run,
        parallel=body.parallel,
    )
    slots = list(map(to_iso, plan.slots))
    return {"slots": slots, "succeeded": plan.succeeded, "running": plan.running}


def list_backfills(backend: Backend, job: str) -> schemas.BackfillPage:
    """List a job's newest 200 backfills of the last 30 days, with their progress."""
    ranges = job_views.slot_ranges(backend.engine, job_named(backend, job))
    now = backend.engine.now()
    shown = [one for one in ranges if one.trigger == "backfill" and (one.expires_at or now) >= now]
    shown = [backfills.with_progress(backend.engine, one) for one in shown]
    shown.sort(key=lambda one: (one.created_at, one.expires_at is None), reverse=True)
    counted = backfills.with_repairs(backend.engine, shown[:MOST_RUNS])
    return {"items": list(map(_backfill_json, counted)), "next": None}


def cancel_backfill(backend: Backend, job: str, backfill: str) -> schemas.BackfillProgress:
    """Cancel a backfill: its pipeline runs in flight, and its remaining slots."""
    record = backfills.cancel(backend.engine, job_named(backend, job).name, backfill)
    return _backfill_json(next(backfills.with_repairs(backend.engine, [record])))


def _root(backend: Backend, run: str) -> Run:
    return pipeline_views.root_of(backend.engine, shown_run(backend, run))


def _pipeline_json(found: Pipeline) -> schemas.Pipeline:
    counts: dict[str, Counter[schemas.RunStatus]] = defaultdict(Counter)
    for node in pipelines.walk(found.tree, found.root.id):
        if node.run:
            counts[node.job][node.run.status] += 1
    return {
        "root": found.root.id,
        "job": found.root.job,
        "scheduledFor": to_iso(found.root.scheduled_for),
        "status": found.status,
        "counts": {job: dict(counted) for job, counted in counts.items()},
    }


@dataclass
class _Line:
    job: str
    depth: int
    fan_out: bool
    runs: list[Run] = field(default_factory=list)
    below: dict[tuple[str, bool], "_Line"] = field(default_factory=dict)


def _tree_json(found: Pipeline, now: int) -> Iterator[schemas.PipelineNode]:
    top = _Line("", -1, False)
    line_of: dict[str, _Line] = {}
    for node in pipelines.walk(found.tree, found.root.id):
        above = line_of[node.above] if node.above else top
        blank = _Line(node.job, above.depth + 1, above.fan_out or node.is_item)
        line = above.below.setdefault((node.job, node.is_item), blank)
        if node.run:
            line.runs.append(node.run)
            line_of[node.run.id] = line
    waiting = list(top.below.values())
    while waiting:
        line = waiting.pop()
        waiting += reversed(line.below.values())
        run = min(line.runs, key=lambda one: one.status == "succeeded", default=None)
        yield {
            "job": line.job,
            "depth": line.depth,
            "fanOut": line.fan_out,
            "counts": dict(Counter(one.status for one in line.runs)),
            "run": outcome_json(run) if run else None,
            "error": run.error if run and run_views.is_shown(run, now) else None,
        }


def _change_json(backend: Backend, root: Run, runs: list[Run]) -> schemas.PipelineChange:
    listed = [run_json(backend.engine, run) for run in runs[:MOST_RUNS]]
    return {"root": root.id, "count": len(runs), "runs": listed}


def _backfill_json(record: SlotRange) -> schemas.BackfillProgress:
    going_on = record.expires_at is None
    outcome: Literal["failed", "succeeded"] = "failed" if record.failures else "succeeded"
    return {
        "id": record.id,
        "job": record.job,
        "status": "cancelled" if record.cancelled else "running" if going_on else outcome,
        "createdAt": to_iso(record.created_at),
        "firstAt": to_iso(record.first_at),
        "lastAt": to_iso(record.last_at),
        "parallel": record.parallel,
        "total": record.total,
        "succeeded": record.successes,
        "failed": record.failures,
        "running": len(record.in_flight),
    }
