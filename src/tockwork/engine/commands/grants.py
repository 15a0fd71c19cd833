"""Passing a place straight from a run that ends to the next in its queue.

As many places are taken as before, so the semaphore need not be written, nothing has to follow the
run that ended, and the next one is claimed with a single write. It starts only if the queue is as
simple as it looked. Otherwise it gives the place back, and is admitted like any other run.
"""

from contextlib import suppress
from typing import cast

from tockwork.engine.changes import Change
from tockwork.engine.commands import limit_queues
from tockwork.engine.core import Engine
from tockwork.engine.queries.damage import UnreadableItem
from tockwork.engine.records import Hold, Job, QueueEntry, Run, Semaphore, run_key, semaphore_key
from tockwork.engine.rules import holds, transitions
from tockwork.engine.rules.transitions import Related, Successor
from tockwork.errors import Unavailable

_ENTRIES_CONSULTED = 8
"""Runs that end together meet the entries of each other's successors."""


def successor(engine: Engine, run: Run, related: Related) -> Successor | None:
    """The first in the queue, if nothing but the end of this run keeps it asleep."""
    job, semaphore = related.job, related.semaphore
    if not (job and semaphore and _passes_places(engine, job)) or semaphore.has_turns:
        return None
    if semaphore.taken != job.spec.concurrency:
        return None
    # A damaged record in the queue must not cost the run that ends its outcome.
    with suppress(UnreadableItem):
        entries = engine.store.partition(transitions.entry_key(run)[0], limit=_ENTRIES_CONSULTED)
        for entry in cast("list[QueueEntry]", entries):
            first = engine.read(Run, run_key(entry.run))
            if first and not first.holds_semaphore:
                return Successor(first, entry) if _lacks_only_a_place(first) else None
    return None


def _lacks_only_a_place(run: Run) -> bool:
    return run.is_asleep and run.in_wait_queue and not (run.parked or run.calls)


def _passes_places(engine: Engine, job: Job) -> bool:
    return job.active and job.spec.is_plain_queue and not limit_queues.names_for(engine, job)


def remove_entry(engine: Engine, entry: QueueEntry) -> None:
    """After the grant, since a write outside a transaction costs half. If this fails, the run
    finds its entry and gives the place back."""
    change = Change()
    change.deletes.append(entry)
    with suppress(Unavailable):
        engine.commit(change)


def entries_ahead(engine: Engine, run: Run, semaphore: Semaphore, most: int) -> list[QueueEntry]:
    """The oldest entries before the run's. The entry of a granted run may not have been removed.
    The semaphore counts that run already, so it is left out."""
    queue, place = transitions.entry_key(run)
    spare = min(semaphore.granted, _ENTRIES_CONSULTED)
    found = cast("list[QueueEntry]", engine.store.partition(queue, below=place, limit=most + spare))
    if spare and len(found) >= most:
        runs = engine.read_many(Run, [run_key(one.run) for one in found[:_ENTRIES_CONSULTED]])
        placed = {one.id for one in runs if one.holds_semaphore}
        found = [one for one in found if one.run not in placed]
    return found[:most]


def review(engine: Engine, run: Run, job: Job, hold: Hold | None, now: int) -> Change | None:
    """None if the run may use the place that it was granted. Otherwise it gives it back."""
    entry = engine.read(QueueEntry, transitions.entry_key(run))
    # After the entry, so that it shows any room that was made while that still stood in the queue.
    semaphore = engine.read(Semaphore, semaphore_key(run.first_name, run.incarnation, run.per))
    is_as_granted = _passes_places(engine, job) and not (transitions.lacks_key(run, job) or entry)
    if semaphore and is_as_granted and not holds.is_held(hold):
        free = job.spec.concurrency - semaphore.taken
        if free > 0:
            # Whoever is just now deciding to wait behind the entry must decide again.
            engine.commit(Change(semaphore))
        # It must not pass an older run, nor leave a free place to one that its entry kept asleep.
        queue, place = transitions.entry_key(run)
        if free >= 0 and not engine.store.partition(queue, below="~" if free else place, limit=1):
            return None
    return transitions.give_back(run, Related(job, semaphore, entry), now)
