"""Waking the runs that are in wait queues."""

from typing import cast

from tockwork.engine.changes import Change
from tockwork.engine.commands import deleted_jobs, settle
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
_LET_GO_AT_ONCE = 10
"""From the queue of a key whose job no longer has one. Each of them lets as many go again."""


def promote(engine: Engine, run: Run, job: Job | None) -> None:
    """After a run has made room, wakes as many of the oldest queue entries as may now start."""
    if job and run.makes_way and job.spec.uses_semaphore:
        room = job.spec.concurrency
    elif job and job.spec.uses_wait_queue:
        key = semaphore_key(run.first_name, run.incarnation, run.per)
        semaphore = engine.read(Semaphore, key)
        room = job.spec.concurrency - (len(semaphore.holders) if semaphore else 0)
        if job.spec.overlap == "replace":
            # Those that cannot start must still cancel an older run, or give way to a newer one.
            room = job.spec.concurrency + _REPLACED_AT_ONCE
    else:
        room = _LET_GO_AT_ONCE if run.per is not None or run.makes_way else 0
    # A resume cannot find a key's queue, so its first runs move to the pause's queue meanwhile.
    if room > 0 and (run.per is not None or (job and job.active)):
        queue = wait_queue_of(run.first_name, run.incarnation, run.per)
        for entry in cast("list[QueueEntry]", engine.store.partition(queue, limit=room)):
            _wake(engine, run_key(entry.run), run.incarnation, cancel=False)


def reconcile(engine: Engine, task: Reconciliation) -> None:
    """About a page: wakes the waiting runs, or cancels them if their job has been deleted."""
    deleted = bool(task.job) and engine.job_of(task) is None

    def wake(item: QueueEntry | Run) -> None:
        key = run_key(item.run) if isinstance(item, QueueEntry) else item.key
        _wake(engine, key, item.incarnation, cancel=deleted)

    while task.partitions:
        if task.partitions[0].startswith(deleted_jobs.IN_FLIGHT):
            deleted_jobs.cancel_waiting(engine, task)
            return
        is_history = task.partitions[0].startswith("runs#")
        # The newest part of a deleted job's history holds its retries and reminders. Any older
        # queued run is cancelled when a worker meets it.
        after = task.after or (stamp(engine.now() - HOUR) if is_history else "")
        page = engine.store.partition(
            task.partitions[0], above=after, limit=_PAGE, spread=is_history
        )
        own = [
            item
            for item in cast("list[QueueEntry | Run]", page)
            if task.incarnation in ("", item.incarnation)
        ]
        engine.each(
            wake, [one for one in own if not isinstance(one, Run) or one.status == "queued"]
        )
        if len(page) == _PAGE:
            task.after = page[-1].key[1]
            break
        task.partitions, task.after = task.partitions[1:], ""
    task.due_at, change = engine.now(), Change()
    (change.puts if task.partitions else change.deletes).append(task)
    engine.commit(change)


def _wake(engine: Engine, key: Key, incarnation: str, *, cancel: bool) -> None:
    for _ in engine.tries():
        run = engine.read(Run, key)
        if run is None or run.incarnation != incarnation:
            return
        if run.status != "queued" and not run.parked:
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
