"""Firing a join by ancestry, once all that it awaits has ended."""

from collections.abc import Mapping

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import join_data, keys, renewing, replacing
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.queries import pipeline_views
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import (
    Job,
    Join,
    Run,
    join_key,
    run_key,
)
from tockwork.engine.rules import children, joins, pipelines, transitions
from tockwork.engine.rules.joins import Gathered
from tockwork.engine.rules.retention import MIN_RETENTION
from tockwork.jobs.spec import Edge

_WOKEN_AT_ONCE = 40


def create(
    engine: Engine, anchor: Run, job: Job, edge: Edge, routes: Mapping[str, list[str]]
) -> Join:
    join_id = _id_of(anchor, job, edge.id)
    return Join(
        job=job.name,
        incarnation=job.incarnation,
        id=join_id,
        anchor=anchor.id,
        edge=edge.id,
        routes=payloads.keep_json(engine.blobs, f"join.{join_id}/routes", routes),
        due_at=engine.now(),
    )


def _id_of(anchor: Run, job: Job, edge_id: str) -> str:
    return digest(anchor.id, job.incarnation, edge_id, size=10)


def advance(engine: Engine, join: Join) -> bool:
    """Waits for one more run, or decides. False after a lost race."""
    now, change = engine.now(), Change(join)
    if join.pending and not join.replaced and (anchor := engine.read(Run, run_key(join.anchor))):
        names = engine.names()
        routes = pipeline_views.routes_of(engine, join, names)
        jobs = {job for route in routes.values() for job in route}
        scan = Scan(engine, anchor, jobs, names=names)
        if awaited := scan.first_unfinished():
            if not renewing.keep_below(engine, anchor, now):
                return False
            return _await(engine, change, join, awaited)
        gathered = joins.gather(scan.tree, anchor, routes)
        if any(one.replaced for one in gathered.joins):
            # That one no longer follows its parents' reruns, so its result may not match theirs.
            join.replaced, join.signature = True, None
        elif gathered.signature != join.signature and not (join.signature and scan.tree.has_gaps):
            if _follow_edit(engine, join, anchor, routes):
                return engine.commit(change)
            if awaited := _stop_last_result(engine, join):
                return _await(engine, change, join, awaited)
            _decide(engine, change, join, anchor, gathered)
        join.expires_at = max(
            anchor.expires_at or 0, now + max(anchor.root_retention, MIN_RETENTION)
        )
    join.pending, join.cancelled, join.awaiting = False, False, None
    woken, join.awaited_by = join.awaited_by[:_WOKEN_AT_ONCE], join.awaited_by[_WOKEN_AT_ONCE:]
    for subscriber in engine.store.get_many(woken) if woken else ():
        pipelines.wake(change, subscriber, now)
    join.due_at = now if join.awaited_by else None
    join.expires_at = join.expires_at or now + MIN_RETENTION
    return engine.commit(change)


def _await(engine: Engine, change: Change, join: Join, awaited: Run | Join) -> bool:
    now = engine.now()
    pipelines.subscribe(change, awaited, join.key, now)
    join.awaiting, join.due_at, join.expires_at = awaited.id, now + renewing.EVERY, None
    return engine.commit(change)


def _stop_last_result(engine: Engine, join: Join) -> Run | Join | None:
    """Before the join fires again. Gives what must end first."""
    if not join.results or not (last := engine.read(Run, run_key(join.results[-1]))):
        return None
    replacing.stop_from(engine, last)
    return Scan(engine, engine.run(last.id)).first_unfinished()


def _follow_edit(engine: Engine, join: Join, anchor: Run, routes: Mapping[str, list[str]]) -> bool:
    """A join whose parents were edited while it waited goes on with the new ones."""
    job = engine.job_of(join)
    if job is None or len(job.spec.joins) != 1:
        return False
    (edge,) = job.spec.joins
    siblings = [one for one in pipeline_views.links_of(engine, anchor) if one.job == job.name]
    if set(edge.parents) == routes.keys() or sum(one.kind == "join" for one in siblings) > 1:
        return False
    ancestry = pipeline_views.ancestry_above(engine, [job])
    if anchor.job not in ancestry.anchors(edge):
        return False
    name = f"join.{join.id}/routes.{digest(edge.id)}"
    join.routes = payloads.keep_json(engine.blobs, name, ancestry.routes(edge, anchor.job))
    join.edge, join.due_at = edge.id, engine.now()
    return True


def reopen_above(engine: Engine, run: Run) -> None:
    """After a rerun, has the joins that awaited the run in its place decide again."""
    first = run.id if run.retrigger else run.parent_run
    above = engine.read(Run, run_key(first)) if first else None
    changed = run.retrigger[0] if run.retrigger else run.job
    while above:
        for link in pipeline_views.links_of(engine, above):
            if link.kind == "join":
                _reopen(engine, join_key(link.job, link.tail), changed, run)
        above = engine.read(Run, run_key(above.parent_run)) if above.parent_run else None


def _reopen(engine: Engine, key: tuple[str, str], changed: str, rerun: Run) -> None:
    for _ in engine.tries():
        join, now = engine.read(Join, key), engine.now()
        if join is None:
            return
        awaiting = join.awaiting if pipelines.is_asleep(join, now) else None
        if awaiting and awaiting.startswith(f"{changed}.") and awaiting != rerun.rerun_of:
            return  # It waits for another item, and looks at all of them afterwards.
        join.pending, join.due_at = True, now
        if engine.commit(Change(join)):
            return


def _decide(engine: Engine, change: Change, join: Join, anchor: Run, gathered: Gathered) -> None:
    job, now, runs = engine.job_of(join), engine.now(), gathered.runs
    join.signature = gathered.signature
    if job is None:
        return
    same = [
        edge
        for edge in job.spec.joins
        if not edge.match and set(edge.parents) == gathered.parents.keys()
    ]
    # An edit of `on` or `within` gives the point another id, but it is still the same join.
    edge = next((one for one in same if one.id == join.edge), same[0] if len(same) == 1 else None)
    fires = edge is not None and (edge.on == "completed" or not gathered.causes)
    if not job.spec.joins or (join.skipped and not fires):
        return

    passed = gathered.passed.values()
    at = max(run.finished_at or 0 for run in passed)
    run = children.child_of(anchor, job, digest(join.id, join.signature, join.results), at=at)
    run.parent_run = max(runs, key=joins.finish_of, default=anchor).id
    run.joined = gathered.others_than(run.parent_run)
    run.backfill = any(one.backfill for one in passed)
    run.repair = max(passed, key=lambda one: (one.repair is not None, joins.finish_of(one))).repair
    join.results, join.skipped = (*join.results, run.id)[-joins.RESULTS_REMEMBERED :], not fires
    if edge is None:
        run.error = "its parents were edited while it waited"
    elif fires:
        run.data = join_data.given_to(engine, run, edge, gathered)
        run.error = run.error or joins.too_far_apart(
            edge, runs, engine.hold() if edge.within else None
        )
    else:
        others = len(gathered.causes) - 1
        run.error = gathered.causes[0] + (f", and {others:,} more" if others else "")
        # Its cause says how the pipeline run fared, unless that is a parent which an edit added.
        run.harmless = join.id == _id_of(anchor, job, join.edge) or bool(gathered.failures)
    if fires and join.cancelled:
        change.puts.append(
            transitions.skipped(run, "requested", job.spec.retention, now, "cancelled")
        )
    elif run.error:
        change.puts.append(transitions.skipped(run, "upstream", job.spec.retention, now))
    else:
        keys.assign(engine, run, job)
        transitions.trigger(change, run, job, now)
