"""Firing a join with `match`, as its parents' runs arrive."""

from functools import partial

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import join_data, keys
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.queries import pipeline_views, places
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import (
    Job,
    LatestJoin,
    MatchedJoin,
    Run,
    join_key,
    run_key,
)
from tockwork.engine.rules import children, holds, joins, transitions
from tockwork.engine.rules.joins import Gathered
from tockwork.engine.rules.retention import MIN_RETENTION
from tockwork.engine.rules.tree import Link, keys_of
from tockwork.jobs.ancestry import PERIODS, period_of
from tockwork.jobs.spec import Edge
from tockwork.parsing.spelling import quoted


def arrive(engine: Engine, change: Change, run: Run, job: Job, edge: Edge, tail: str) -> Link:
    """Takes a parent's run to a join with `match`. Raises ExpressionError if it has no key."""
    assert run.finished_at is not None
    now, window = engine.now(), joins.window_of(edge)
    kept_until = run.finished_at + window + max(job.spec.retention, MIN_RETENTION)
    run.expires_at = max(run.expires_at or 0, kept_until)

    def read_or_make(match: str, *identity: object) -> MatchedJoin:
        join_id = digest(job.incarnation, *identity, size=10)
        stored = engine.read(MatchedJoin, join_key(job.first_name, join_id))
        return (stored and _follow_renames(engine, stored, job)) or MatchedJoin(
            job=job.first_name,
            incarnation=job.incarnation,
            id=join_id,
            match=match,
            parents=edge.parents,
            closes_at=(run.finished_at or 0) + window,
            due_at=(run.finished_at or 0) + window,
        )

    if edge.match is None and (old := pipeline_views.old_diamond(engine, run, job, edge)):
        join, met = read_or_make("latest", edge.id, old.anchor), old.arrivals
        if met is None or met == join.arrivals:
            return Link(job.first_name, "match", join.id)
        join.arrivals, fires = met, True
    elif edge.match in (None, "latest") and (earlier := _to_redo(engine, change, run, job, edge)):
        join, fires = earlier, True
        join.arrivals = join.arrivals | {run.job: run.id}
    elif edge.match in (None, "latest"):
        latest = _read_latest(engine, job, edge)
        join = read_or_make("latest", latest.point, latest.firings)
        latest.expires_at = max(latest.expires_at or 0, kept_until)
        change.puts.append(latest)
        if (met := joins.arrive_latest(latest, edge, run, engine.hold())) is None:
            return Link(job.first_name, "match", join.id)
        join.arrivals, fires = met, True
    else:
        key = _key(engine, run, job, edge)
        # Not by the edge's id, so that an edit of the point keeps what has arrived.
        twins = [one for one in job.spec.joins if one.parents == edge.parents and one.match]
        which: tuple[object, ...] = ()
        if len(job.spec.joins) > 1:
            which = tuple(sorted(map(engine.names().first, edge.parents))), twins.index(edge)
        join = read_or_make(quoted(key), *which, key)
        joins.take_parents(join, edge)
        if join.due_at is None and not join.results:
            # It closed without a record, since a rerun had replaced all that had arrived.
            join.due_at = join.closes_at = run.finished_at + window
        if join.fired and not run.repair:
            duplicate = children.child_of(run, job, tail)
            duplicate.error = f"it has already run for {join.match}"
            change.puts.append(transitions.skipped(duplicate, "duplicate", job.spec.retention, now))
            return children.link_to(run, job, "child", tail)
        counted = next((one for one in _arrived(engine, join) if one.job == run.job), None)
        fires = joins.arrive(join, edge, run, counted, engine.hold())

    join.expires_at = max(join.expires_at or 0, kept_until)
    change.puts.append(join)
    if fires:
        _fire(engine, change, join, run, job, edge)
    return Link(job.first_name, "match", join.id)


def _read_latest(engine: Engine, job: Job, edge: Edge) -> LatestJoin:
    """Without the arrivals that a rerun replaces."""
    blank = LatestJoin(job=job.first_name, point=digest(job.incarnation, edge.id, edge.since))
    latest = engine.read(LatestJoin, blank.key) or blank
    if latest.arrivals.keys() - set(edge.parents):
        present, arrivals = engine.names().present, latest.arrivals.items()
        latest.arrivals = {present(name, one.finished_at): one for name, one in arrivals}
    runs = engine.read_many(Run, [run_key(one.run) for one in latest.arrivals.values()])
    redone = {run.id for run in runs if places.is_redone(engine, run)}
    latest.arrivals = {name: one for name, one in latest.arrivals.items() if one.run not in redone}
    return latest


def _to_redo(engine: Engine, change: Change, run: Run, job: Job, edge: Edge) -> MatchedJoin | None:
    """Under `match: latest`, the firing that had the run which this one replaces, or lacks it."""
    root = engine.read(Run, run_key(run.root_id)) if run.repair and not run.fan_out else None
    if root is None:
        return None
    tree = Scan(engine, root, most_items=1).read_all()
    for old in tree.items.values():
        if not isinstance(old, Run) or old.job != run.job or old.id == run.id:
            continue
        links = tree.links.get(old.id, ())
        linked = [key for link in links if link.job == job.name for key in keys_of(old, link)]
        for join in engine.store.get_many(linked) if linked else ():
            if not isinstance(join, MatchedJoin) or join.match != "latest":
                continue
            is_own = old.id in join.joined or run.job not in join.arrivals
            is_current = (join.incarnation, join.parents) == (job.incarnation, edge.parents)
            is_taken = any(one.key == join.key for one in change.puts)  # By another point.
            if is_own and is_current and not is_taken and places.is_redone(engine, old):
                return join
    return None


def give_up(engine: Engine, join: MatchedJoin) -> bool:
    change, job, now = Change(join), engine.job_of(join), engine.now()
    join.due_at = None
    edge = job and _edge_of(_follow_renames(engine, join, job), job)
    if edge:
        window = joins.window_of(edge)
        join.due_at = holds.postponed(engine.hold(), join.closes_at - window, window, now)
    if job and edge and join.due_at is None:
        was_edited = joins.take_parents(join, edge)
        arrived = _arrived(engine, join)
        if was_edited and len(arrived) == len(join.parents):
            _fire(engine, change, join, max(arrived, key=joins.finish_of), job, edge)
        elif arrived:
            join.arrivals = {one.job: one.id for one in arrived}
            run = _result(join, job, arrived, now)
            run.error = joins.why_given_up(join)
            change.puts.append(transitions.skipped(run, "upstream", job.spec.retention, now))
            join.expires_at = max(join.expires_at or 0, run.expires_at or 0)
    return engine.commit(change)


def fire_if_complete(engine: Engine, join: MatchedJoin, repair: str) -> Run | None:
    """For a repair: fires a key whose last parent came too late."""
    job = engine.job_of(join)
    if (
        job is None
        or (edge := _edge_of(_follow_renames(engine, join, job), job)) is None
        or join.match == "latest"
    ):
        return None
    joins.take_parents(join, edge)
    if len(arrived := _arrived(engine, join)) < len(join.parents):
        return None
    change, last = Change(join), max(arrived, key=joins.finish_of)
    last.repair = repair
    _fire(engine, change, join, last, job, edge)
    return engine.run(join.results[-1]) if engine.commit(change) else None


def _follow_renames(engine: Engine, join: MatchedJoin, job: Job) -> MatchedJoin:
    if not job.spec.parents.issuperset(join.parents):
        present = partial(engine.names().present, at=0)
        known = {name: name if name in job.spec.parents else present(name) for name in join.parents}
        join.parents = tuple(sorted(known.values()))
        join.arrivals = {known.get(name, name): run for name, run in join.arrivals.items()}
    return join


def _edge_of(join: MatchedJoin, job: Job) -> Edge | None:
    edges = job.spec.joins
    found = (one for one in edges if one.parents == join.parents or (len(edges) == 1 and one.match))
    return next(found, None)


def _fire(
    engine: Engine, change: Change, join: MatchedJoin, last: Run, job: Job, edge: Edge
) -> None:
    arrived = [*_arrived(engine, join, but=last.id), last]
    found = {one.job: one for one in arrived}
    if len(found) < len(join.parents):
        join.arrivals = {
            one.job: one.id for one in arrived
        }  # Others have expired or been replaced.
        return
    assert last.finished_at is not None
    run = _result(join, job, arrived, last.finished_at)
    run.parent_run, run.repair = last.id, last.repair
    gathered = Gathered(dict(found), {one.id: one for one in arrived})
    run.data = join_data.given_to(engine, run, edge, gathered)
    run.joined = gathered.others_than(last.id)
    join.joined, join.due_at = tuple(one.id for one in arrived), None
    keys.assign(engine, run, job)
    transitions.trigger(change, run, job, engine.now())
    last.children = (*last.children, run.id)[: children.LISTED]


def _arrived(engine: Engine, join: MatchedJoin, but: str = "") -> list[Run]:
    """A key waits anew for a parent whose run a rerun has replaced, even from further up."""
    runs = engine.read_many(Run, [run_key(one) for one in join.arrivals.values() if one != but])
    parent_of = {run: parent for parent, run in join.arrivals.items()}
    for run in runs:
        run.follow_rename(parent_of[run.id])
    return [run for run in runs if not places.is_redone(engine, run)]


def _result(join: MatchedJoin, job: Job, arrived: list[Run], at: int) -> Run:
    latest = max(arrived, key=lambda one: (one.scheduled_for, joins.finish_of(one)))
    run = children.child_of(latest, job, digest(join.id, join.arrivals, join.results), at=at)
    run.anchors = run.fan_out = None
    run.backfill = any(one.backfill for one in arrived)
    join.results = (*join.results, run.id)[-joins.RESULTS_REMEMBERED :]
    return run


def _key(engine: Engine, run: Run, job: Job, edge: Edge) -> str:
    assert edge.match is not None
    if edge.match in PERIODS:
        return period_of(run.scheduled_for, edge.match, job.spec.timetable.zone)
    data = {"parent": payloads.load(engine.blobs, run.data.get("output", "null"))}
    return keys.key_from(edge.match, keys.scope_of(run, job, data))
