"""Runs that wait for a shared limit: joining its queue, and being called from it.

A call is only a turn. The run's own claim counts the start, so a late call cannot break the limit.
Whatever removes an entry also writes the limit, and whatever adds one checks that it is unchanged.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import cast

from tockwork.engine.changes import TRANSACTION_ITEMS, Change
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    LIMIT_QUEUE,
    Job,
    Limit,
    QueueEntry,
    Run,
    limit_key,
    run_key,
    scope_of,
)
from tockwork.engine.rules import debounce, holds, shared_limits, transitions
from tockwork.engine.rules.transitions import Related
from tockwork.errors import Unavailable
from tockwork.jobs.workers import worker_for

WORKER = "worker:"
"""Followed by its name, the limit on the runs that a named worker has in flight."""

_TURNS_REMEMBERED = 50


def names_for(engine: Engine, job: Job) -> tuple[str, ...]:
    if engine.hands_over and (workers := engine.workers):
        worker = worker_for(job.spec.worker, job.spec.steps, workers)
        if worker and workers.get(worker, {}).get("concurrency"):
            return *job.spec.limits, WORKER + worker
    return job.spec.limits


def read(engine: Engine, names: Iterable[str]) -> list[Limit]:
    wanted = sorted(names)
    found = cast("list[Limit | None]", engine.store.get_many(list(map(limit_key, wanted))))
    limits = [limit or Limit(name=name) for name, limit in zip(wanted, found, strict=True)]
    for limit in limits:
        if limit.name.startswith(WORKER):
            worker = (engine.workers or {}).get(limit.name.removeprefix(WORKER), {})
            limit.concurrency = worker.get("concurrency", limit.concurrency)
        shared_limits.forget_the_past(limit, engine.now())  # The read may have been slow.
    return limits


def enter(engine: Engine, change: Change, run: Run, related: Related, now: int) -> bool:
    """Takes room in all of the job's limits at once, or has the run wait for the first that has
    none. True if the run may start."""
    assert related.job is not None
    names = names_for(engine, related.job)
    limits = shared_limits.scarcest_first(one for one in related.limits if one.name in names)
    full = next((one for one in limits if not shared_limits.admits(one, run)), None)
    passed = limits[: limits.index(full)] if full else []
    for limit in related.limits:
        if limit in passed and limit.name in run.calls:
            shared_limits.keep_call(change, limit, run, now)
        elif full is None and limit.name in names:
            shared_limits.take(change, limit, run, now)
        elif limit.name in run.calls:
            shared_limits.drop_call(change, limit, run, now)
    if full is None:
        transitions.unpark(change, run, related, now)
        return True
    _join(engine, change, [run], related, full, now)
    return False


def commit_new(engine: Engine, change: Change, job: Job) -> bool:
    """Commits new runs that have only one limit to pass, each with its turn or its place in the
    queue. A flood of requests would otherwise start as many workers, only to store that they wait.
    It is tried once, since the limit may be busy, and leaves the runs as they were if it fails."""
    names = names_for(engine, job)
    if len(names) != 1 or job.spec.uses_semaphore or not job.active:
        return False
    now = engine.now()
    runs = [one for one in change.puts if isinstance(one, Run) and _is_next_at_limit(one, job, now)]
    if not runs or any(isinstance(one, Limit) for one in change.puts):
        return False
    (limit,) = read(engine, names)
    if len(limit.calls) + len(runs) > shared_limits.MOST_CALLS and not limit.waiting:
        return False  # The item would grow with the rate.
    if holds.is_held(engine.hold()):
        return False

    tried, due_times = Change(*change.puts), [run.due_at for run in runs]
    tried.deletes, tried.checks = change.deletes, [*change.checks]
    for run in runs:
        if shared_limits.admits(limit, run):
            shared_limits.call(limit, run, now)
            shared_limits.write(tried, limit, now)
    if waiting := [run for run in runs if not run.calls]:
        _join(engine, tried, waiting, Related(job), limit, now)
        tried.checks.append((job.key, job.version))  # An edit of `limits` must find them.
    with suppress(Unavailable):
        if len(tried) <= TRANSACTION_ITEMS and engine.commit(tried):
            return True
    for run, due_at in zip(runs, due_times, strict=True):
        run.due_at, run.calls, run.parked, run.was_parked = due_at, (), None, False
    return False


def _is_next_at_limit(run: Run, job: Job, now: int) -> bool:
    is_new = run.status == "queued" and not (run.version or run.error) and run.ready_at <= now
    return is_new and not (transitions.lacks_key(run, job) or debounce.applies(run, job))


def _join(
    engine: Engine, change: Change, runs: Iterable[Run], related: Related, limit: Limit, now: int
) -> None:
    queue = LIMIT_QUEUE + limit.name
    for run in runs:
        order = f"{run.job} {scope_of(run.incarnation, run.per)} {run.key[1]}"
        transitions.park(change, run, related, (queue, order), now)
    # Behind a run that can be called, they are sure to be found.
    is_sure = limit.waiting and not shared_limits.waiting_elsewhere(limit)
    if limit in change.puts or not (is_sure and engine.store.partition(queue, limit=1)):
        limit.waiting = True
        shared_limits.write(change, limit, now)
    else:
        change.checks.append((limit.key, limit.version))


def call_next(engine: Engine, name: str) -> bool:
    """Calls as many waiting runs as there is room for. False after a lost race."""
    (limit,), now, change = read(engine, [name]), engine.now(), Change()
    openings = shared_limits.openings(limit, now)
    entries = [entry for _, entry in zip(openings, _in_turn(engine, limit), strict=False)]
    runs = cast("list[Run | None]", engine.store.get_many([run_key(one.run) for one in entries]))
    for at, entry, run in zip(openings, entries, runs, strict=False):
        change.deletes.append(entry)
        if run and run.parked == entry.key:
            run.parked, run.due_at = None, at
            shared_limits.call(limit, run, at)
            change.puts.append(run)
    # Not once it has taken the last entries: another run may just be joining behind those.
    limit.waiting &= bool(entries or not openings)
    shared_limits.write(change, limit, now)
    return engine.commit(change)


def _in_turn(engine: Engine, limit: Limit) -> Iterator[QueueEntry]:
    """Jobs take turns, and so do the keys of each job. One key's runs come oldest first."""
    taken = {job: f"{job} ~" for job in shared_limits.waiting_elsewhere(limit)}
    """By job, or by job and key: the entry up to which there is nothing more to take."""

    def first(prefix: str, passed: str) -> QueueEntry | None:
        """The first that begins with `prefix`, going round from behind `passed`."""
        for above in dict.fromkeys([f"{prefix}{passed} ~" if passed else prefix, prefix]):
            while page := engine.store.partition(
                LIMIT_QUEUE + limit.name, above=above, below=f"{prefix}~", limit=1
            ):
                order = page[0].key[1]
                above = taken.get(order.partition(" ")[0]) or taken.get(
                    order.rpartition(" ")[0], ""
                )
                if order > above:
                    return cast("QueueEntry", page[0])
        return None

    while entry := first("", limit.turns[-1][0] if limit.turns else ""):
        turns = dict(limit.turns)
        if last_key := turns.pop(entry.job, None):
            entry = first(f"{entry.job} ", last_key) or entry
        job, key, _ = entry.key[1].split(" ")
        taken[f"{job} {key}"] = entry.key[1]
        limit.turns = (*turns.items(), (job, key))[-_TURNS_REMEMBERED:]
        yield entry
