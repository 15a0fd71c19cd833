"""Joining, reading and waking wait queues."""

from collections.abc import Iterator
from typing import Any, cast
from zlib import crc32

from msgspec.structs import replace

from tockwork.engine.changes import SKEW, TRANSACTION_ITEMS, Change
from tockwork.engine.commands import grants, limit_queues, settle, waiting
from tockwork.engine.core import Engine
from tockwork.engine.ids import job_of, stamp
from tockwork.engine.queries import indexes
from tockwork.engine.records import (
    HOLD_KEY,
    Hold,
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
from tockwork.engine.rules import holds
from tockwork.engine.rules.admission import NO_TURNS, Turns, takes_turns
from tockwork.schedule.instants import HOUR, NEVER

_PAGE = 100
_REPLACED_AT_ONCE = 10
_LET_GO_AT_ONCE = 10
"""From the queue of a key whose job no longer has one. Each of them lets as many go again."""
_WAKES_PER_END = 2


def commit_new(engine: Engine, change: Change, job: Job) -> bool:
    """Commits new runs. Those that find every place taken are stored asleep, which spares each a
    hint and a second transaction. That is tried once, since the semaphore may be busy."""
    if job.spec.is_plain_queue and job.active:
        asleep, checks = _behind_full_semaphores(engine, change, job)
        if asleep and len(change) + len(checks) <= TRANSACTION_ITEMS:
            due_times, checked = [run.due_at for run, _ in asleep], Change(*change.puts)
            for run, semaphore in asleep:
                run.due_at = NEVER
                if waiting.sleep_unindexed(engine, run, job, semaphore):
                    checked.puts.append(semaphore)
                    checks.remove((semaphore.key, semaphore.version))
            checked.deletes, checked.checks = change.deletes, change.checks + checks
            if engine.commit(checked):
                return True
            for (run, _), due_at in zip(asleep, due_times, strict=True):
                run.due_at, run.unindexed = due_at, False
    return limit_queues.commit_new(engine, change, job) or engine.commit(change)


def _behind_full_semaphores(
    engine: Engine, change: Change, job: Job
) -> tuple[list[tuple[Run, Semaphore]], list[tuple[Key, int]]]:
    """The runs with their semaphores, and what must be unchanged for them to sleep."""
    new = [
        (run, semaphore_key(job.first_name, job.incarnation, run.per))
        for run in change.puts
        if isinstance(run, Run) and run.in_wait_queue and not (run.version or run.error)
    ]
    keys = {key for _, key in new} - {item.key for item in change.puts}
    full = {
        one.key: one
        for one in engine.read_many(Semaphore, sorted(keys))
        if one.uses_wait_queue and one.taken >= job.spec.concurrency
    }
    if not full:
        return [], []
    # After the semaphore, which any later edit that would wake these runs also writes.
    found: list[Any] = engine.store.get_many([job.key, HOLD_KEY])
    if found[0] is None or found[0].version != job.version or holds.is_held(found[1]):
        return [], []
    checks = [(key, one.version) for key, one in full.items()]
    if any(one.per is not None for one in full.values()):
        checks.append((job.key, job.version))  # No edit writes a key's semaphore.
    return [(run, full[key]) for run, key in new if key in full], checks


def rivals(engine: Engine, run: Run, job: Job, semaphore: Semaphore) -> list[QueueEntry]:
    """The entries that `admit` must know of."""
    if not job.spec.uses_wait_queue:
        return []
    queue, places = wait_queue_of(job.first_name, job.incarnation, run.per), job.spec.concurrency
    if job.spec.overlap == "replace":
        newest = engine.store.partition(queue, reverse=True, limit=places + 1)
        return cast("list[QueueEntry]", newest)
    free = places - semaphore.taken
    return grants.entries_ahead(engine, run, semaphore, free) if free > 0 else []


def turns(engine: Engine, run: Run, job: Job, semaphore: Semaphore, hold: Hold | None) -> Turns:
    if job.spec.overlap == "queue" or not (semaphore.has_turns or takes_turns(run, job)):
        return NO_TURNS
    released_at, replaces = holds.held_until(hold), job.spec.overlap == "replace"
    end = stamp(max(released_at + SKEW, job.queue_ended_at))
    # Runs go on being held for as long as the release takes to be stored.
    surely_after = max(end, stamp(released_at + holds.SLOWEST_WRITE))
    found = engine.store.partition(
        wait_queue_of(job.first_name, job.incarnation, run.per),
        below=surely_after if replaces else "~",
        limit=job.spec.concurrency + 1,
    )
    entries = cast("list[QueueEntry]", found)
    if doubtful := [run_key(one.run) for one in entries if end <= one.key[1] < surely_after]:
        held = (one for one in engine.read_many(Run, doubtful) if one.was_held)
        end = max((f"{one.key[1]}~" for one in held), default=end)
    # Under `replace` every new run joins the queue. Otherwise only those that waited are in it.
    return Turns([one for one in entries if one.key[1] < end] if replaces else entries, end)


def with_holders_named(engine: Engine, job: Job, semaphore: Semaphore) -> Semaphore:
    """A copy for `admit`, which names the running holders from before an edit of the job."""
    has_grants = semaphore.granted and not job.spec.is_plain_queue
    if not (has_grants or (semaphore.unnamed and job.spec.overlap == "replace")):
        return semaphore
    names = job.names
    found = [
        run
        for run in indexes.running(engine, lambda key: job_of(key) in names)
        if isinstance(run, Run) and run.status == "running"
        if run.holds_semaphore and run.id not in semaphore.holders
        if (run.incarnation, run.per) == (semaphore.incarnation, semaphore.per)
    ]
    holders = {*semaphore.holders, *(run.id for run in found)}
    granted = sum(run.granted_at is not None for run in found)
    return replace(
        semaphore,
        holders=tuple(sorted(holders, key=lambda one: run_key(one)[1])),
        unnamed=max(0, semaphore.unnamed - len(found) + granted),
        granted=max(0, semaphore.granted - granted),
    )


def promote(engine: Engine, run: Run, job: Job | None) -> None:
    """After a run has made room, wakes as many of the oldest queue entries as may now start."""
    semaphore = None
    if job and run.makes_way and job.spec.uses_semaphore:
        room = job.spec.concurrency
    elif job and job.spec.uses_wait_queue:
        key = semaphore_key(run.first_name, run.incarnation, run.per)
        semaphore = engine.read(Semaphore, key)
        room = job.spec.concurrency - (semaphore.taken if semaphore else 0)
        if job.spec.overlap == "replace":
            # Those that cannot start must still cancel an older run, or give way to a newer one.
            room = job.spec.concurrency + _REPLACED_AT_ONCE
        if semaphore and _leaves_it_to_a_later_end(run, semaphore, room):
            return
    else:
        room = _LET_GO_AT_ONCE if run.per is not None or run.makes_way else 0
    # A resume cannot find a key's queue, so its first runs move to the pause's queue meanwhile.
    if room > 0 and (run.per is not None or (job and job.active)):
        queue = wait_queue_of(run.first_name, run.incarnation, run.per)
        entries = cast("list[QueueEntry]", engine.store.partition(queue, limit=room))
        if semaphore and semaphore.is_listed and not (semaphore.taken or entries):
            # Behind no holder, no run can be about to fall asleep unindexed.
            semaphore.is_listed = False
            engine.commit(Change(semaphore))
        for entry in entries:
            # Two runs that gave their places back would make each other lose every race.
            _wake(engine, run_key(entry.run), run.incarnation, even_if_due=not run.gave_back)


def unlist_if_empty(engine: Engine, semaphore: Semaphore) -> None:
    """For a semaphore without holders, behind which no run can be about to fall asleep."""
    queue = wait_queue_of(semaphore.job, semaphore.incarnation, semaphore.per)
    if not engine.store.partition(queue, limit=1):
        semaphore.is_listed = False
        engine.commit(Change(semaphore))


def _leaves_it_to_a_later_end(run: Run, semaphore: Semaphore, room: int) -> bool:
    """When many runs end together, each would wake all the same entries. The last one must. A few
    of the others do too, or a steady stream of ends would keep the queue from moving."""
    if semaphore.last_left in (None, run.id) or room <= 0:
        return False
    return crc32(run.id.encode()) % room >= _WAKES_PER_END


def reconcile(engine: Engine, task: Reconciliation) -> None:
    """About a page: wakes the waiting runs, or cancels them if their job has been deleted."""
    deleted = bool(task.job) and engine.job_of(task) is None

    def wake(item: QueueEntry | Run) -> None:
        key = run_key(item.run) if isinstance(item, QueueEntry) else item.key
        _wake(engine, key, item.incarnation, cancel=deleted)

    while task.partitions:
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


def wake_keys(engine: Engine, task: Reconciliation) -> None:
    """Wakes the front of each key's queue. Those are found by the runs that they wait behind."""
    if job := engine.job_of(task):
        histories = {f"runs#{name}" for name in job.names}
        running = cast("Iterator[Run]", indexes.running(engine, lambda key: key[0] in histories))
        most = job.spec.concurrency + _REPLACED_AT_ONCE if job.spec.uses_semaphore else _PAGE

        def wake(per: str) -> None:
            queue = wait_queue_of(job.first_name, job.incarnation, per)
            for entry in cast("list[QueueEntry]", engine.store.partition(queue, limit=most)):
                _wake(engine, run_key(entry.run), job.incarnation)

        engine.each(wake, sorted({run.per for run in running if run.per is not None}))
    change = Change()
    change.deletes.append(task)
    engine.commit(change)


def _wake(
    engine: Engine, key: Key, incarnation: str, *, cancel: bool = False, even_if_due: bool = True
) -> None:
    for _ in engine.tries():
        run = engine.read(Run, key)
        if run is None or run.incarnation != incarnation:
            return
        if run.status != "queued" and not run.parked:
            return
        now = engine.now()
        if not even_if_due and (run.due_at or 0) <= now + SKEW:
            return
        if cancel:
            run.reason = "deleted"
            change = settle.ending(engine, run, "cancelled", now)
        else:
            # Written even if it is already due, so that a worker which has just decided, on an
            # older reading, to make it wait must decide again.
            run.due_at, run.unindexed = max(now, run.ready_at), False
            change = Change(run)
        if engine.commit(change):
            return
