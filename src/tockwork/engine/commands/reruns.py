"""Running again: one run, or all that is broken in a pipeline run. Also cancelling all of one."""

from functools import partial

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import followups, joining, replacing, settle
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, run_id
from tockwork.engine.queries import pipeline_views
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import UNFINISHED, Job, Join, MatchedJoin, Run, job_key, run_key
from tockwork.engine.rules import children, joins, pipelines, transitions
from tockwork.engine.rules.tree import is_unfinished, keys_of
from tockwork.errors import Conflict


def rerun(engine: Engine, original_id: str) -> Run:
    """Run now, with what that run was given. Everything below it then runs again."""
    original = engine.run(original_id)
    job = engine.job(original.job)
    if original.missed and original.missed.count > 1:
        raise Conflict(f"this record stands for {original.missed.count:,} slots; use backfill")
    if pipelines.has_nothing_to_run(original):
        raise Conflict(f"this join has no data to run with ({original.error}); rerun its parent")
    if not _still_counts(engine, original):
        raise Conflict(
            f"a rerun further up has replaced {original.id}; "
            f"`tockwork show {original.root_id}` has the runs that count now"
        )
    again = _again(engine, original, job, engine.token(), run_now=True)
    if again is None:
        raise Conflict(f"{original.id} has already been rerun, or the run above it has expired")
    return again


def _still_counts(engine: Engine, run: Run) -> bool:
    root = engine.read(Run, run_key(run.root)) if run.root and run.parent_run else None
    if root is None:
        return True
    tree = Scan(engine, root).read_all()
    last = _last_in_place_of(engine, run)
    counting = (node.run.id for node in pipelines.walk(tree, root.id) if node.run)
    return tree.has_gaps or last.key not in tree.items or last.id in counting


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

    keys = [one for one in tree.items.values() if isinstance(one, MatchedJoin) and not one.fired]
    with engine.store.batch():
        late = [joining.fire_if_complete(engine, key, token) for key in keys if not broken]
        return list(filter(None, late + engine.each(again, broken)))


def cancel_pipeline(engine: Engine, root: Run) -> list[Run]:
    """Gives the runs that it cancelled. Nothing follows them, not even `on: completed`."""
    cancelled: dict[str, Run] = {}

    def cancel(run: Run) -> None:
        if run.status not in UNFINISHED:
            followups.follow_up(engine, run)  # The next round cancels what that stores.
            return
        run.unnoticed = True
        if engine.commit(settle.cancellation(engine, run, engine.now())):
            cancelled[run.id] = run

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
        # The joins first, or the end of their parents could fire them.
        with engine.store.batch():
            engine.each(partial(_cancel_join, engine), open_joins)
        with engine.store.batch():
            engine.each(cancel, runs)
    return list(cancelled.values())


def _cancel_join(engine: Engine, found: Join) -> None:
    for losses in engine.tries():
        join = engine.read(Join, found.key) if losses else found
        if join is None:
            return
        if not join.pending:
            join.pending, join.due_at = True, engine.now()
        join.cancelled = True
        if engine.commit(Change(join)):
            return


def _again(
    engine: Engine,
    original: Run,
    job: Job,
    token: str,
    *,
    run_now: bool = False,
    backfill: bool = False,
    only_last: bool = False,
) -> Run | None:
    """With `only_last`, a run that someone else has just rerun is left alone."""
    if original.started_at is None and (original.error or "").startswith(("forEach:", "match:")):
        return _retrigger(engine, original, token)
    now = engine.now()
    new_id = run_id(job.name, now, digest(token, original.id, size=6))
    run = children.in_place_of(original, new_id, "backfill" if backfill else "manual", now)
    run.incarnation, run.rerun_of, run.repair = job.incarnation, original.id, token
    run.run_now, run.backfill = run_now, backfill or original.backfill
    if run.parent_run is None:
        run.anchors = None  # The graph may have changed since.
    copies = payloads.Copies(engine)
    run.data = copies.hand(run.id, children.given(original))
    copies.make()
    addition = Change()
    transitions.enqueue(addition, run, job, now)
    for losses in engine.tries():
        if losses and engine.read(Run, run.key):
            engine.announce([run])  # The write had succeeded, and its answer was lost.
            break
        last = _last_in_place_of(engine, original)
        if only_last and last.id != original.id:
            return None
        last.rerun_by = run.id
        if engine.commit(Change(last, *addition.puts)):
            break
    # Not before: a failure in between would have stopped it with nothing to take its place.
    if not only_last:
        _stop_what_is_replaced(engine, last, job)
    return run


def _stop_what_is_replaced(engine: Engine, last: Run, job: Job) -> None:
    """What a failure started goes on. So does a run in flight that nothing follows."""
    awaits_retry = last.next_attempt or (last.attempt > 1 and last.status == "queued")
    leads_on = job.children and (last.status in UNFINISHED or last.status == "succeeded")
    for _ in engine.tries() if awaits_retry or leads_on else ():
        if not (left := replacing.stop_from(engine, engine.run(last.id), but=last.rerun_by)):
            break
        for run in engine.read_many(Run, [one.key for one in left if isinstance(one, Run)]):
            if run.status not in UNFINISHED:
                followups.follow_up(engine, run)


def _last_in_place_of(engine: Engine, original: Run) -> Run:
    """From its first attempt, which may have been rerun while its retries went on."""
    first = engine.read(Run, run_key(original.first_run)) if original.first_run else None
    run = first or engine.run(original.id)
    while (later := run.rerun_by or run.next_attempt) and (
        found := engine.read(Run, run_key(later))
    ):
        run = found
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
        if parent is None or kept == links:
            return None
        parent.data["links"] = payloads.keep_json(engine.blobs, f"{parent.id}/links", kept)
        parent.retrigger, parent.children = (failed.job, token), ()
        parent.due_at, parent.expires_at = engine.now(), None
        if engine.commit(Change(parent)):
            followups.follow_up(engine, parent)
            break
    parent = engine.run(failed.parent_run)
    return engine.run(parent.children[0]) if parent.children else parent
