"""Counting the runs in flight under a limit or a key that an edit adds.

The edit's own commit adopts a few, so that the usual limit of one never has a gap. A task adopts
the others at once, and looks again later.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar, cast

from msgspec.structs import replace

from tockwork import limits
from tockwork.engine.changes import SKEW, TRANSACTION_ITEMS, Change
from tockwork.engine.commands import keys, limit_queues, memories, wait_queue
from tockwork.engine.core import Engine
from tockwork.engine.ids import job_of, stamp
from tockwork.engine.queries import indexes
from tockwork.engine.records import (
    Job,
    Key,
    Limit,
    LimitUse,
    Reconciliation,
    Run,
    Semaphore,
    limit_key,
    run_key,
    semaphore_key,
)
from tockwork.engine.rules import shared_limits, transitions
from tockwork.engine.rules.clock import JUMP
from tockwork.jobs.spec import Spec
from tockwork.schedule.instants import MINUTE, NEVER

S = TypeVar("S", Semaphore, Limit)

_RUNS_CONSULTED = 50
_ADOPTED_WITH_THE_EDIT = 10
_ITEMS_KEPT_FREE = 20
"""Of the edit's transaction: for one more run with its semaphores and limits, and for the rest."""
_MOST_NAMED = 2 * limits.CONCURRENCY
"""Holders of a shared limit, which is one item. It is full long before, so others can wait."""
_LOOK_AGAIN_AFTER = MINUTE
"""By then a worker that had read the job before the edit has stored its claim."""


def are_affected(old: Spec, new: Spec) -> bool:
    """Whether the edit adds anything that the runs in flight must count towards."""
    has_new_keys = new.per is not None and old.per is None
    has_new_semaphores = new.uses_semaphore and (has_new_keys or not old.uses_semaphore)
    return has_new_semaphores or not set(new.limits) <= set(old.limits)


def adopt_with_job(engine: Engine, change: Change, old: Spec, job: Job, now: int) -> None:
    """Adds to the commit that saves the job."""
    adoption, runs = _Adoption(engine, change, now), _recent(engine, job, now)
    if job.spec.uses_semaphore and not old.uses_semaphore:
        semaphore = adoption.semaphore(job, None)
        ends = [min(run.finished_at, now + SKEW) for run in runs if run.finished_at and not run.per]
        semaphore.last_finished_at = max(ends, default=semaphore.last_finished_at)
    adoption.add_first(_uncounted(runs, job), job)


def adopt_with_limit(engine: Engine, change: Change, limit: Limit, now: int) -> Reconciliation:
    """Adds to the commit that gives a shared limit a `concurrency`. Gives the task that it adds."""
    task = Reconciliation(
        job="",
        incarnation="",
        id=engine.token(),
        of="holders",
        partitions=(limit.name,),
        again=True,
        due_at=now,
    )
    change.puts.append(task)
    _Adoption(engine, change, now).add_first(_unnamed_under(engine, limit), None)
    return task


def reconcile(engine: Engine, task: Reconciliation) -> None:
    """The task is for a job, or else for the shared limits in its `partitions`."""
    job, now = engine.job_of(task) if task.job else None, engine.now()
    runs = _uncounted(_recent(engine, job, now), job) if job else []
    for limit in limit_queues.read(engine, task.partitions) if task.partitions else ():
        runs += _unnamed_under(engine, limit)
    left = [run for run in runs if not _adopt(engine, task, run.key)]
    if job and job.spec.per is not None and job.spec.uses_semaphore:
        _vacate_job_semaphore(engine, task, job)
    change = Change()
    (change.puts if task.again or left else change.deletes).append(task)
    task.again, task.due_at = False, now + _LOOK_AGAIN_AFTER
    engine.commit(change)


def _vacate_job_semaphore(engine: Engine, task: Reconciliation, job: Job) -> None:
    """A run that waits for a shared limit has a place too, but is not among the running."""
    semaphore = engine.read(Semaphore, semaphore_key(job.first_name, job.incarnation))
    if semaphore and semaphore.taken:
        for page in list(indexes.due_pages(engine, "queued", NEVER)):
            runs = engine.read_many(Run, [key for key, _ in page if job_of(key) in job.names])
            for run in _uncounted(runs, job):
                _adopt(engine, task, run.key)
    elif semaphore and semaphore.is_listed:
        wait_queue.unlist_if_empty(engine, semaphore)


def _recent(engine: Engine, job: Job, now: int) -> list[Run]:
    """Those that are running and the last that were admitted, newest first."""
    histories, present = {f"runs#{name}" for name in job.names}, stamp(now + SKEW)
    newest = partial(engine.store.partition, f"runs#{job.name}", reverse=True, spread=job.has_keys)
    found = [
        *indexes.running(engine, lambda key: key[0] in histories),
        *newest(below=present, limit=_RUNS_CONSULTED),
    ]
    if job.spec.min_delay:
        # The clock may have been set back. Read apart, since reminders could fill the page.
        found += newest(above=present, below=stamp(now + JUMP + SKEW), limit=_RUNS_CONSULTED)
    runs = {run.id: run for run in cast("list[Run]", found)}.values()
    own = [run for run in runs if run.incarnation == job.incarnation]
    admitted = [run for run in own if run.started_at or run.holds_semaphore]
    return sorted(admitted, key=lambda run: run.key[1], reverse=True)


def _unnamed_under(engine: Engine, limit: Limit) -> Iterator[Run]:
    """The runs of any job that started while the limit had only a rate."""
    for run in indexes.running(engine, lambda key: key[0].startswith("runs#")):
        if isinstance(run, Run) and limit.name in _uses(run) and run.id not in limit.holders:
            yield run


def _uncounted(runs: Iterable[Run], job: Job) -> list[Run]:
    """Those that have not started come last, oldest first, and get the places that are left."""
    own = (run for run in runs if run.incarnation == job.incarnation)
    found = [run for run in own if _lacks_its_place(run, job) or _limits_lacked(run, job)]
    waiting = sorted((run for run in found if run.status == "queued"), key=lambda run: run.key[1])
    return [run for run in found if run.status == "running"] + waiting


def _lacks_its_place(run: Run, job: Job) -> bool:
    """A run that has only been granted a place gives that back by itself."""
    if not job.spec.uses_semaphore:
        return False
    if run.holds_semaphore:
        return transitions.lacks_key(run, job) and not run.has_grant
    return run.status == "running"


def _limits_lacked(run: Run, job: Job) -> set[str]:
    """A run at a `wait` or a `callback`, or in a limit's queue, takes its turn as usual."""
    polls = run.repeatable and not (run.parked or run.calls)
    is_in_flight = run.status == "running" and (run.claim or run.limits or polls)
    return set(job.spec.limits) - _uses(run) if is_in_flight else set()


def _uses(run: Run) -> set[str]:
    return {use.name for use in run.limits}


def _adopt(engine: Engine, task: Reconciliation, key: Key) -> bool:
    """False if a limit has no room to name it yet."""
    for _ in engine.tries():
        run, change = engine.read(Run, key), Change()
        job = engine.job_of(task) if task.job else None
        adoption = _Adoption(engine, change, engine.now())
        if run:
            adoption.add(run, job)
        if change and job:
            change.checks.append((job.key, job.version))
        if not change or engine.commit(change):
            break
    return adoption.is_complete


class _Adoption:
    """Adds runs to a change, in which they share their semaphores and limits."""

    def __init__(self, engine: Engine, change: Change, now: int) -> None:
        self.engine, self.change, self.now = engine, change, now
        self.is_complete = True

    def add_first(self, runs: Iterable[Run], job: Job | None) -> None:
        for run in list(islice(runs, _ADOPTED_WITH_THE_EDIT)):
            if len(self.change) + _ITEMS_KEPT_FREE <= TRANSACTION_ITEMS:
                self.add(run, job)

    def add(self, run: Run, job: Job | None) -> None:
        """Without its job, only under the limits that the run knows of."""
        part = Change()
        if job and _lacks_its_place(run, job):
            self._give_place(part, run, job)
        lacked = _limits_lacked(run, job) if job else _uses(run)
        for name in sorted(lacked):
            self._count_under(part, run, name)
        for item in [*part.puts, run] if part else ():
            if all(item is not other for other in self.change.puts):
                self.change.puts.append(item)

    def semaphore(self, job: Job, per: str | None) -> Semaphore:
        blank = Semaphore(job=job.first_name, incarnation=job.incarnation, per=per)
        return self._added(Semaphore, blank.key) or self.engine.read(Semaphore, blank.key) or blank

    def _give_place(self, part: Change, run: Run, job: Job) -> None:
        if transitions.lacks_key(run, job):
            keys.assign(self.engine, keyed := replace(run), job)
            if keyed.per is None:
                return  # It was admitted without one, so it does not fail for the lack of one.
            if run.holds_semaphore:
                # The edit itself wakes whatever waited behind it.
                transitions.release_semaphore(run, left := self.semaphore(job, None), self.now)
                part.puts.append(left)
                run.holds_semaphore = False
            run.per = keyed.per
            memories.disown(run)
        semaphore = self.semaphore(job, run.per)
        if run.status == "queued" and semaphore.taken >= job.spec.concurrency:
            return  # It is admitted anew, like any run of its key.
        transitions.take_semaphore(part, run, semaphore, job.spec)
        semaphore.holders = tuple(sorted(semaphore.holders, key=lambda one: run_key(one)[1]))

    def _count_under(self, part: Change, run: Run, name: str) -> None:
        """Not against a rate, since its start is past."""
        limit = self._added(Limit, limit_key(name)) or limit_queues.read(self.engine, [name])[0]
        is_unnamed = bool(limit.concurrency) and run.id not in limit.holders
        if is_unnamed and len(limit.holders) >= _MOST_NAMED:
            self.is_complete = False
        elif is_unnamed or name not in _uses(run):
            if is_unnamed:
                limit.holders += (run.id,)
            if name not in _uses(run):
                run.limits += (LimitUse(name),)
            # Even without a `concurrency`: an edit that is adding one must find this run.
            shared_limits.write(part, limit, self.now)

    def _added(self, kind: type[S], key: Key) -> S | None:
        return next((one for one in self.change.puts if type(one) is kind and one.key == key), None)
