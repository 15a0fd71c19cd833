"""A new `minDelay` or `overlap` counts the runs from before it, which did not write a semaphore."""

from functools import partial
from typing import cast

from tockwork.engine.changes import SKEW, Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.ids import stamp
from tockwork.engine.queries import indexes
from tockwork.engine.records import Job, Key, Reconciliation, Run, Semaphore, run_key
from tockwork.engine.rules import transitions
from tockwork.engine.rules.clock import JUMP
from tockwork.schedule.instants import MINUTE

_RUNS_CONSULTED = 50
_ADOPTED_WITH_THE_EDIT = 10
_LOOK_AGAIN_AFTER = MINUTE
"""By then a worker that had read the job before the edit has stored its claim."""


def adopt_newest(engine: Engine, change: Change, job: Job, semaphore: Semaphore, now: int) -> None:
    """Adds a few to the edit's own commit, so that the usual limit of one never has a gap."""
    runs = [run for run in _recent(engine, job, now) if run.per is None]
    finishes = [min(run.finished_at, now + SKEW) for run in runs if run.finished_at is not None]
    semaphore.last_finished_at = max(finishes, default=semaphore.last_finished_at)
    for run in reversed(list(filter(_is_uncounted, runs))[:_ADOPTED_WITH_THE_EDIT]):
        run.holds_semaphore = True
        semaphore.holders += (run.id,)
        change.puts.append(run)


def reconcile(engine: Engine, task: Reconciliation) -> None:
    """Counts all the others, each in its own key's semaphore."""
    job, now = engine.job_of(task), engine.now()
    if job and job.spec.uses_semaphore:
        for run in filter(_is_uncounted, _recent(engine, job, now)):
            _adopt(engine, job, run.key)
    change = Change()
    (change.puts if task.again else change.deletes).append(task)
    task.again, task.due_at = False, now + _LOOK_AGAIN_AFTER
    engine.commit(change)


def _recent(engine: Engine, job: Job, now: int) -> list[Run]:
    """Those in flight and the last that have started, newest first."""
    histories = {f"runs#{name}" for name in job.names}
    newest = partial(
        engine.store.partition, f"runs#{job.name}", reverse=True, limit=_RUNS_CONSULTED
    )
    present = stamp(now + SKEW)
    found = [*indexes.running(engine, lambda key: key[0] in histories), *newest(below=present)]
    if job.spec.min_delay:
        # The clock may have been set back. Read apart, since reminders could fill the page.
        found += newest(above=present, below=stamp(now + JUMP + SKEW))
    runs = {run.id: run for run in cast("list[Run]", found)}.values()
    own = [run for run in runs if run.incarnation == job.incarnation and run.started_at]
    return sorted(own, key=lambda run: run.key[1], reverse=True)


def _is_uncounted(run: Run) -> bool:
    return run.status == "running" and not run.holds_semaphore


def _adopt(engine: Engine, job: Job, key: Key) -> None:
    for _ in engine.tries():
        run = engine.read(Run, key)
        if run is None or not _is_uncounted(run):
            return
        if (semaphore := settle.read_related(engine, run, job).semaphore) is None:
            return
        change = Change(run)
        transitions.take_semaphore(change, run, semaphore, job.spec)
        semaphore.holders = tuple(sorted(semaphore.holders, key=lambda one: run_key(one)[1]))
        if engine.commit(change):
            return
