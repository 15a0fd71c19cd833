"""Running again: one run, or all that is broken in a pipeline run. Also cancelling all of one."""

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import (
    followups,
    keys,
    matching,
    memories,
    replacing,
    requests,
)
from tockwork.engine.commands.requests import Request
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, numbered, run_id
from tockwork.engine.queries import pipeline_views, places
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import Job, Join, MatchedJoin, Run, job_key, run_key
from tockwork.engine.rules import children, joins, pipelines, transitions
from tockwork.engine.rules.tree import is_unfinished, keys_of
from tockwork.errors import Conflict


def rerun(engine: Engine, original_id: str, request: Request | None = None) -> Run:
    """Run now, with what that run was given. Everything below it then runs again."""
    original = engine.names().follow(engine.run(original_id))
    job = engine.job(original.job)
    if earlier := requests.answered(engine, job, request):
        return earlier
    if original.missed and original.missed.count > 1:
        raise Conflict(f"this record stands for {original.missed.count:,} slots; use backfill")
    if pipelines.has_nothing_to_run(original):
        raise Conflict(f"this join has no data to run with ({original.error}); rerun its parent")
    if not places.still_counts(engine, original):
        raise Conflict(
            f"a rerun further up has replaced {original.id}; "
            f"`tockwork show {original.root_id}` has the runs that count now"
        )
    again = _again(engine, original, job, engine.token(), run_now=True, request=request)
    if again is None:
        raise Conflict(f"{original.id} has already been rerun, or the run above it has expired")
    return again


def rerun_in_turn(engine: Engine, last: Run, job: Job, token: str, position: int) -> Run | None:
    """One of many reruns, which wait as retries do and start in the order of their positions.
    None if someone else has just rerun it."""
    return _again(engine, last, job, token, only_last=True, position=position)


def repair(engine: Engine, root: Run, token: str, *, backfill: bool = False) -> list[Run]:
    """Reruns what is broken. With the same token, it goes on where it stopped."""
    tree = Scan(engine, root).read_all()
    broken = [run for run in pipelines.to_repair(tree, root.id) if run.repair != token]
    names = sorted({run.job for run in broken})
    jobs = {job.name: job for job in engine.read_many(Job, list(map(job_key, names)))}

    def again(run: Run) -> Run | None:
        job = jobs.get(run.job)
        # A backfill would wait for a paused job for ever.
        if job is None or (backfill and not job.active) or (run.missed and run.missed.count > 1):
            return None
        return _again(engine, run, job, token, backfill=backfill, only_last=True)

    # The others fire when the run that replaces their parent's arrives.
    replaced = pipelines.replaced_by_repair(tree, root.id)
    open_keys = [
        one
        for one in tree.items.values()
        if isinstance(one, MatchedJoin)
        if not one.fired and replaced.isdisjoint(one.arrivals.values())
    ]
    with engine.store.batch():
        late = [matching.fire_if_complete(engine, key, token) for key in open_keys]
        return list(filter(None, late + engine.each(again, broken)))


def cancel_pipeline(engine: Engine, root: Run) -> list[Run]:
    """Gives the runs that it cancelled. Nothing follows them, not even `on: completed`."""
    cancelled: list[Run] = []

    def mark(join: Join) -> None:
        if not join.pending:
            join.pending, join.due_at = True, engine.now()
        join.cancelled = True

    for _ in engine.tries():
        tree = Scan(engine, engine.run(root.id)).read_all()
        items = tree.items.values()
        going_on = [one for one in items if isinstance(one, Run) and is_unfinished(one)]
        runs = [run for run in going_on if not run.unnoticed]
        # Even a join that has decided decides again when a rerun ends.
        reopens = any(run.repair or run.retrigger for run in runs)
        if outdated := joins.outdated_join(tree):
            reopens |= not outdated.cancelled  # The rerun ended while the tree was being read.
        open_joins = [
            one
            for one in items
            if isinstance(one, Join) and (one.pending or reopens) and not one.cancelled
        ]
        if not runs and not open_joins:
            break
        stopped, left = replacing.stop(engine, open_joins, mark, runs, "requested")
        cancelled += stopped
        replacing.follow_up_ended(engine, left, followups.follow_up)
    return cancelled


def _again(
    engine: Engine,
    original: Run,
    job: Job,
    token: str,
    *,
    run_now: bool = False,
    backfill: bool = False,
    only_last: bool = False,
    position: int | None = None,
    request: Request | None = None,
) -> Run | None:
    """With `only_last`, a run that someone else has just rerun is left alone."""
    if original.started_at is None and (original.error or "").startswith(("forEach:", "match:")):
        return _retrigger(engine, original, token)
    now = engine.now()
    tail = digest(token, original.id, size=6) if position is None else numbered(token, position)
    new_id = run_id(job.name, now, tail)
    run = children.in_place_of(original, new_id, "backfill" if backfill else "manual", now)
    run.incarnation, run.rerun_of, run.repair = job.incarnation, original.id, token
    run.job, run.renamed_from = job.name, job.first_name if job.former_names else None
    run.run_now, run.backfill = run_now, backfill or original.backfill
    run.stops = job.stops if run_now else 0
    if run.parent_run is None:
        run.anchors = None  # The graph may have changed since.
    given, copies = children.given(original), payloads.Copies(engine)
    if job.spec.remember:
        given |= memories.prepare_rerun(engine, run, original)
    run.data = copies.hand(run.id, given)
    copies.make()
    addition = Change()
    keys.assign(engine, run, job)
    transitions.enqueue(addition, run, job, now)
    requests.add_receipt(addition, job, request, run, now)
    for losses in engine.tries():
        if losses and engine.read(Run, run.key):
            engine.announce([run])  # The write had succeeded, and its answer was lost.
            break
        if losses and (earlier := requests.answered(engine, job, request)):
            return earlier
        last = places.runs_in_place_of(engine, original)[-1]
        if only_last and last.id != original.id:
            return None
        last.rerun_by = run.id
        if engine.commit(Change(last, *addition.puts)):
            break
    # Not before: a failure in between would have stopped it with nothing to take its place.
    replacing.stop_replaced(engine, last, bool(job.children), followups.follow_up)
    replacing.stop_if_overtaken(engine, run, followups.follow_up)
    return run


def _retrigger(engine: Engine, failed: Run, token: str) -> Run | None:
    """A bad `forEach` or `match` is tried again on the parent's output, as it is now written.
    Gives the first run that comes of it, or else the parent."""
    assert failed.parent_run is not None
    for _ in engine.tries():
        parent = engine.read(Run, run_key(failed.parent_run))
        if parent and parent.due_at is not None:
            followups.follow_up(engine, parent)
            continue
        links = pipeline_views.links_of(engine, parent) if parent else []
        kept = [one for one in links if parent and failed.key not in keys_of(parent, one)]
        if parent is None or parent.rerun_by or kept == links:
            return None
        parent.data["links"] = payloads.keep_json(engine.blobs, f"{parent.id}/links", kept)
        parent.retrigger, parent.children = (failed.job, token), ()
        parent.retriggers += 1
        parent.due_at, parent.expires_at = engine.now(), None
        if engine.commit(Change(parent)):
            followups.follow_up(engine, parent)
            replacing.stop_if_overtaken(engine, parent, followups.follow_up)
            break
    parent = engine.run(failed.parent_run)
    return engine.run(parent.children[0]) if parent.children else parent
