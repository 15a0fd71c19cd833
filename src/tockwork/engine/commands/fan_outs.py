"""Counting a job's successes in one fan-out as one. Failures are counted as they come."""

from collections.abc import Iterator, Sequence

from tockwork.engine.changes import Change
from tockwork.engine.commands import renewing
from tockwork.engine.core import Engine
from tockwork.engine.queries import pipeline_views
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import FanOut, Health, Job, Run, fan_out_key, health_key, run_key
from tockwork.engine.rules import children, health, pipelines
from tockwork.engine.rules.retention import MIN_RETENTION


def expected(engine: Engine, anchor: Run, fanned: Sequence[Job]) -> Iterator[tuple[Job, FanOut]]:
    """For each job at or below these whose success will be news, in the order of first names.
    Waiting from the start keeps the records that it needs, however late the first item ends."""
    jobs = pipeline_views.downstream(engine, fanned)
    states = engine.read_many(Health, [health_key(job.name) for job in jobs])
    own = {state.incarnation: state for state in states}
    jobs = [job for job in jobs if health.success_is_news(anchor, job, own.get(job.incarnation))]
    ancestry = pipeline_views.ancestry_above(engine, jobs)
    for job in sorted(jobs, key=lambda job: job.first_name):
        route = ancestry.route((one.name for one in fanned), job.name)
        if route and _stored(engine, job, anchor.id) is None:
            yield job, _new(job, anchor.id, route, engine.now())


def report(engine: Engine, change: Change, run: Run, job: Job) -> None:
    """A success starts the wait for the others, if none was expected. A rerun starts it again."""
    assert run.fan_out is not None
    fan_out, now = _stored(engine, job, run.fan_out), engine.now()
    if fan_out is None:
        above, route = run, {run.job}
        while above.parent_run and above.parent_run != run.fan_out:
            if (parent := engine.read(Run, run_key(above.parent_run))) is None:
                return
            route.add((above := parent).job)
        change.puts.append(_new(job, run.fan_out, sorted(route), now))
    elif run.repair and not pipelines.is_asleep(fan_out, now):
        fan_out.pending, fan_out.due_at, fan_out.expires_at = True, now, None
        change.puts.append(fan_out)


def _new(job: Job, anchor: str, route: Sequence[str], now: int) -> FanOut:
    return FanOut(
        job=job.name, incarnation=job.incarnation, anchor=anchor, route=tuple(route), due_at=now
    )


def _stored(engine: Engine, job: Job, anchor: str) -> FanOut | None:
    """It stays under the name that its job had when it was made."""
    found = engine.read_many(FanOut, [fan_out_key(name, anchor) for name in sorted(set(job.names))])
    own = (one for one in found if one.incarnation == job.incarnation or one.job == job.name)
    return next(own, None)


def advance(engine: Engine, fan_out: FanOut) -> bool:
    """Waits for one more run, or notes the success. False after a lost race."""
    change, now, job = Change(fan_out), engine.now(), engine.job_of(fan_out)
    fan_out.due_at = None
    if job and (anchor := engine.read(Run, run_key(fan_out.anchor))):
        names, at = engine.names(), anchor.finished_at or 0
        scan = Scan(engine, anchor, (names.present(one, at) for one in fan_out.route), names=names)
        if awaited := scan.first_unfinished():
            pipelines.subscribe(change, awaited, fan_out.key, now)
            fan_out.due_at = now + renewing.EVERY
            return renewing.keep_below(engine, anchor, now) and engine.commit(change)
        runs = [
            run
            for run in scan.tree.items.values()
            if isinstance(run, Run) and run.job == job.name and run.fan_out == anchor.id
            if not (run.rerun_by or run.next_attempt or run.status == "skipped")
        ]
        if not runs:
            # None came this way. One that comes by another starts a wait of its own.
            change.puts, change.deletes = [], [fan_out]
        elif all(run.status == "succeeded" for run in runs):
            last = max(runs, key=lambda run: run.finished_at or 0)
            stored = engine.read(Health, health_key(job.name))
            state = stored and health.of_this_incarnation(stored, job)
            last.occasions = (health.note_success(change, last, job, state, now),)
            if job.spec.notify:
                message = children.message_about(last, job, "")
                change.puts += health.notices(job, message, f"{last.id} {fan_out.version}", now)
    fan_out.pending, fan_out.expires_at = False, now + MIN_RETENTION
    return engine.commit(change)
