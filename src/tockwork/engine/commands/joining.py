"""Firing joins: by ancestry once all that they await has ended, and by key as parents arrive."""

from collections.abc import Mapping
from functools import partial

import msgspec

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import keys, renewing, replacing
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.queries import pipeline_views, places
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import (
    Job,
    Join,
    LatestJoin,
    MatchedJoin,
    Payload,
    Run,
    Stored,
    join_key,
    run_key,
)
from tockwork.engine.rules import children, holds, joins, pipelines, transitions
from tockwork.engine.rules.joins import Found, Gathered
from tockwork.engine.rules.retention import MIN_RETENTION
from tockwork.engine.rules.tree import Link
from tockwork.jobs.ancestry import PERIODS, period_of
from tockwork.jobs.spec import Edge
from tockwork.parsing.data import is_placeholder, placeholder
from tockwork.parsing.spelling import quoted

_RESULTS_REMEMBERED = 10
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
    run.parent_run = max(runs, key=_finish, default=anchor).id
    run.backfill = any(one.backfill for one in passed)
    run.repair = max(passed, key=lambda one: (one.repair is not None, _finish(one))).repair
    join.results, join.skipped = (*join.results, run.id)[-_RESULTS_REMEMBERED:], not fires
    if edge is None:
        run.error = "its parents were edited while it waited"
    elif fires:
        run.data = _data(engine, run, edge, gathered)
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
    elif edge.match in (None, "latest"):
        blank = LatestJoin(job=job.first_name, point=digest(job.incarnation, edge.id, edge.since))
        latest = engine.read(LatestJoin, blank.key) or blank
        if latest.arrivals.keys() - set(edge.parents):
            present, arrivals = engine.names().present, latest.arrivals.items()
            latest.arrivals = {present(name, one.finished_at): one for name, one in arrivals}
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
            _fire(engine, change, join, max(arrived, key=_finish), job, edge)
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
    change, last = Change(join), max(arrived, key=_finish)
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
    run.data = _data(engine, run, edge, gathered)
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
    return [run for run in runs if join.match == "latest" or not places.is_redone(engine, run)]


def _result(join: MatchedJoin, job: Job, arrived: list[Run], at: int) -> Run:
    latest = max(arrived, key=lambda one: (one.scheduled_for, _finish(one)))
    run = children.child_of(latest, job, digest(join.id, join.arrivals, join.results), at=at)
    run.anchors = run.fan_out = None
    run.backfill = any(one.backfill for one in arrived)
    join.results = (*join.results, run.id)[-_RESULTS_REMEMBERED:]
    return run


def _key(engine: Engine, run: Run, job: Job, edge: Edge) -> str:
    assert edge.match is not None
    if edge.match in PERIODS:
        return period_of(run.scheduled_for, edge.match, job.spec.timetable.zone)
    data = {"parent": payloads.load(engine.blobs, run.data.get("output", "null"))}
    return keys.key_from(edge.match, keys.scope_of(run, job, data))


def _data(engine: Engine, run: Run, edge: Edge, gathered: Gathered) -> dict[str, Payload]:
    """`$parent` is the output of the parent that ended last."""
    copies = payloads.Copies(engine)
    data: dict[str, Payload] = {}
    last = next(iter(gathered.parents))
    for job, found in gathered.parents.items():
        name = f"parents.{job}"
        if isinstance(found, list):
            text = _as_list(engine, job, found)
            data[name] = payloads.keep(engine.blobs, f"{run.id}/{name}", text)
        else:
            data |= copies.hand(run.id, {name: _output(found)})
        if any(one.id == run.parent_run for one in joins.runs_in(found)):
            last = job
    if edge.on == "completed":
        failures = msgspec.json.encode(list(map(children.failure_of, gathered.failures))).decode()
        if len(failures.encode()) > limits.DATA_BYTES:
            failures = _too_large("the list of failures")
        data["failures"] = payloads.keep(engine.blobs, f"{run.id}/failures", failures)
    copies.make()
    data |= copies.hand(run.id, {"parent": data[f"parents.{last}"]})
    copies.make()
    return data


def _as_list(engine: Engine, job: str, found: list[Found]) -> str:
    outputs = [_output(run) for run in joins.runs_in(found)]
    if (
        sum(one.size if isinstance(one, Stored) else len(one) for one in outputs)
        > limits.DATA_BYTES
    ):
        return _too_large(f"the list of {job}'s outputs")
    stored = [one for one in outputs if isinstance(one, Stored)]
    texts = dict(
        zip(stored, engine.each(lambda one: payloads.load(engine.blobs, one), stored), strict=True)
    )
    if lost := next((one for one in outputs if isinstance(one, str) and is_placeholder(one)), None):
        return lost

    def text_of(one: Found) -> str:
        if isinstance(one, list):
            return f"[{','.join(map(text_of, one))}]"
        output = _output(one)
        return texts[output] if isinstance(output, Stored) else output

    text = text_of(found)
    return (
        text
        if len(text.encode()) <= limits.DATA_BYTES
        else _too_large(f"the list of {job}'s outputs")
    )


def _output(run: Run | None) -> Payload:
    return run.data.get("output", "null") if run and run.status == "succeeded" else "null"


def _too_large(what: str) -> str:
    return placeholder(f"{what} is larger than {limits.DATA_BYTES // limits.MB} MB")


def _finish(run: Run) -> int:
    return run.finished_at or 0
