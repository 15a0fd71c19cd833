"""Routes that the console draws from: the grid, steps, planned runs and second routes."""

from collections import Counter, defaultdict
from typing import Annotated, Any

from msgspec import Meta

from tockwork.api import console_schemas as schemas
from tockwork.api.backend import Backend
from tockwork.api.lookup import instant, job_named, shown_run, zone_of
from tockwork.api.routing import Body, Limit, PageToken
from tockwork.engine import ids
from tockwork.engine.queries import grid_views, installation, job_views, step_views, timeline
from tockwork.engine.queries.indexes import Page
from tockwork.engine.records import FAILURES, Run, run_key
from tockwork.engine.rules import pipelines
from tockwork.engine.rules.tree import Tree
from tockwork.errors import TockworkError, TooLarge
from tockwork.jobs.overlaps import new_second_routes
from tockwork.jobs.spec import Edge
from tockwork.schedule.instants import DAY, to_iso

MOST_COLUMNS = 100
MOST_ROOTS = 20
MOST_PLANNED = 200

_MOST_URGENT_FIRST = [*sorted(FAILURES), "running", "queued", "cancelled", "succeeded", "skipped"]


class Points(Body):
    """`schedule` is as in a job file."""

    schedule: Any = None


def get_grid(
    backend: Backend,
    job: str,
    *,
    roots: Annotated[
        str, Meta(description="Only these, separated by commas, and with all their fan-outs.")
    ] = "",
    limit: Limit = MOST_COLUMNS,
    after: PageToken = "",
) -> schemas.Grid:
    """Show the pipeline runs that a job has started, newest first, with a cell for each job."""
    engine, found = backend.engine, job_named(backend, job)
    if roots:
        named = roots.split(",")
        if len(named) > MOST_ROOTS:
            raise TooLarge(f"`roots` holds up to {MOST_ROOTS} runs")
        runs = engine.read_many(Run, [run_key(one) for one in named if ids.is_run_id(one)])
        page = Page([run for run in runs if run.incarnation == found.incarnation], None)
    else:
        page = grid_views.roots(engine, found, limit=min(limit, MOST_COLUMNS), after=after)
    trees = grid_views.trees(engine, page.items, whole=bool(roots))
    return {
        "jobs": grid_views.jobs_below(engine, found),
        "timezone": zone_of(backend, found),
        "items": list(map(_column_json, page.items, trees)),
        "next": page.next,
    }


def get_steps(backend: Backend, run: str) -> schemas.Steps:
    """List the steps that a run started with, each with its outcome so far."""
    found = step_views.steps(backend.engine, shown_run(backend, run))
    return {"items": [{"name": one.name, "kind": one.kind, "status": one.status} for one in found]}


def get_planned(
    backend: Backend, *, since: str = "", until: str = "", search: str = ""
) -> schemas.Planned:
    """Count each job's planned runs in a period of up to a day, by default from now on."""
    zone = zone_of(backend, None)
    first = instant("since", since, zone) if since else backend.engine.now()
    last = instant("until", until, zone, end_of_day=True) if until else first + DAY
    if not 0 <= last - first <= DAY:
        raise TockworkError("`until` must be after `since`, by no more than a day")
    counts = timeline.planned(backend.engine, first, last, search)
    most = sorted(counts, key=lambda name: (-counts[name], name))[:MOST_PLANNED]
    return {"jobs": len(counts), "counts": {name: counts[name] for name in most}}


def find_second_routes(backend: Backend, job: str, body: Points) -> schemas.SecondRoutes:
    """List the jobs that could newly run twice for one run above, if this job had this schedule."""
    from tockwork.jobs.preview import edges_of

    engine = backend.engine
    edges = edges_of(job, body.schedule, settings=installation.settings(engine), now=engine.now())
    graph: dict[str, tuple[Edge, ...]] = {}
    for name in (job, *(parent for edge in edges for parent in edge.parents)):
        if name not in graph and (one := job_views.find_job(engine, name)):
            graph |= {linked.name: linked.spec.edges for linked in job_views.pipeline(engine, one)}
    return {
        "items": [
            {"job": found.job, "ancestor": found.ancestor, "parents": list(found.parents)}
            for found in new_second_routes(graph, job, edges)
        ]
    }


def _column_json(root: Run, tree: Tree) -> schemas.Column:
    runs: dict[str, list[Run]] = defaultdict(list)
    for node in pipelines.walk(tree, root.id):
        runs[node.job] += [node.run] if node.run else []
    cells = {job: _cell_json(own) for job, own in runs.items()}
    for job in tree.unread:
        cells[job] = {"run": None, "status": "unread", "counts": {}}
    return {
        "root": root.id,
        "scheduledFor": to_iso(root.scheduled_for),
        "trigger": root.trigger,
        "status": None if tree.unread else pipelines.status(tree, root.id),
        "cells": cells,
    }


def _cell_json(runs: list[Run]) -> schemas.Cell:
    if not runs:
        return {"run": None, "status": "waiting", "counts": {}}
    run = min(runs, key=lambda one: _MOST_URGENT_FIRST.index(one.status))
    asks = run.status == "running" and run.answer_by_at is not None and not run.answered_by
    counts = Counter(one.status for one in runs)
    return {"run": run.id, "status": "waiting" if asks else run.status, "counts": dict(counts)}
