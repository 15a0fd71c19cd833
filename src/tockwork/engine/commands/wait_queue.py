"""Waking the runs that are in a job's wait queue."""

from typing import cast

from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.ids import stamp
from tockwork.engine.records import (
    Job,
    Key,
    QueueEntry,
    Reconciliation,
    Run,
    Semaphore,
    run_key,
    semaphore_key,
    wait_queue_of,
)
from tockwork.schedule.instants import HOUR

_PAGE = 100
_REPLACED_AT_ONCE = 10


def promote(engine: Engine, job: Job) -> None:
    """After a run has made room, wakes as many of the oldest queue entries as may now start."""
    semaphore = engine.read(Semaphore, semaphore_key(job.name, job.incarnation))
    room = job.spec.concurrency - (len(semaphore.holders) if semaphore else 0)
    if job.spec.overlap == "replace":
        # Those that cannot start must still cancel an older run, or give way to a newer one.
        room = job.spec.concurrency + _REPLACED_AT_ONCE
    if room > 0 and job.active:
        for entry in engine.store.partition(wait_queue_of(job.name, job.incarnation), limit=room):
            _wake(engine, run_key(cast("QueueEntry", entry).run), job.incarnation, cancel=False)


def reconcile(engine: Engine, task: Reconciliation) -> None:
    """One page: wakes the waiting runs, or cancels them if their job has been deleted."""
    deleted = engine.job_of(task) is None
    items = engine.store.partition(task.partitions[0], above=task.after, limit=_PAGE)
    keys = [
        run_key(item.run) if isinstance(item, QueueEntry) else item.key
        for item in items
        if not isinstance(item, Run) or item.status == "queued"
    ]
    engine.each(lambda key: _wake(engine, key, task.incarnation, cancel=deleted), keys)

    task.due_at = engine.now()
    if len(items) == _PAGE:
        task.after = items[-1].key[1]
    else:
        # The second partition is a deleted job's history, whose newest part holds its retries
        # and reminders. Any older queued run is cancelled when a worker meets it.
        task.partitions, task.after = task.partitions[1:], stamp(task.due_at - HOUR)
    change = Change()
    (change.puts if task.partitions else change.deletes).append(task)
    engine.commit(change)


def _wake(engine: Engine, key: Key, incarnation: str, *, cancel: bool) -> None:
    for _ in engine.tries():
        run = engine.read(Run, key)
        if run is None or run.incarnation != incarnation or run.status != "queued":
            return
        now = engine.now()
        if cancel:
            run.reason = "deleted"
            change = settle.ending(engine, run, "cancelled", now)
        else:
            # Written even if it is already due, so that a worker which has just decided, on an
            # older reading, to make it wait must decide again.
            run.due_at = max(now, run.ready_at)
            change = Change(run)
        if engine.commit(change):
            return
