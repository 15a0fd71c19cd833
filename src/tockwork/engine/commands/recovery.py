"""What a server does on starting, when it knows that it is the only writer and has no workers."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from tockwork.actions.attempt import Finished
from tockwork.engine.changes import Change
from tockwork.engine.commands import settle, wait_queue
from tockwork.engine.core import Engine
from tockwork.engine.queries import indexes
from tockwork.engine.queries.damage import UnreadableItem, read_around
from tockwork.engine.records import Item, Job, Notice, Run, Watch
from tockwork.engine.rules import transitions
from tockwork.schedule.instants import NEVER, SECOND


def recover(engine: Engine, *, are_stopping: bool = False) -> list[Run]:
    """Ends every lease at once. If actions `are_stopping`, each run's lasts for its job's grace
    instead, and those runs are given back."""
    stopping = []
    for item in _in_flight(engine):
        if isinstance(item, Run) and item.claim:
            with suppress(UnreadableItem):
                if are_stopping and (job := engine.job_of(item)):
                    item.due_at = engine.now() + job.spec.grace + SECOND
                    engine.commit(Change(item))
                    stopping.append(item)
                else:
                    interrupt(engine, item)
        elif isinstance(item, Watch | Notice):
            item.claim, item.due_at = None, engine.now()
            engine.commit(Change(item))
    return stopping


def interrupt(engine: Engine, run: Run) -> None:
    with suppress(UnreadableItem):
        settle.interrupt(engine, run, "the server stopped while it ran")


def release_claims(engine: Engine, tokens: Collection[str]) -> None:
    """Queues again the runs whose actions are known never to have begun."""
    for run in _in_flight(engine):
        if isinstance(run, Run) and run.claim in tokens:
            with suppress(UnreadableItem):
                _release(engine, run)


def store_outcomes(engine: Engine, ended: Mapping[str, tuple[int, Finished]]) -> None:
    """Ends the runs that are known to have ended. `ended` has when and how, by claim token."""
    runs = [run for run in _in_flight(engine) if isinstance(run, Run) and run.claim in ended]
    for run in sorted(runs, key=lambda run: ended[run.claim or ""][0]):
        at, outcome = ended[run.claim or ""]
        at = min(max(at, run.started_at or 0), engine.now())
        with suppress(UnreadableItem):
            settle.store_outcome(engine, run, None, outcome, at)


def release_claim(engine: Engine, claimed: Run) -> None:
    """The same for a worker's own claim."""
    if (run := engine.read(Run, claimed.key)) and run.claim == claimed.claim:
        _release(engine, run)


def _release(engine: Engine, run: Run) -> None:
    if run.stop_reason or (job := engine.job_of(run)) is None:
        run.reason = run.stop_reason or "deleted"
        engine.commit(settle.ending(engine, run, "cancelled", engine.now()))
        return
    engine.commit(_unclaimed(engine, run, job, engine.now()))
    wait_queue.promote(engine, run, job)  # An older run may have waited behind it.


def _in_flight(engine: Engine) -> Iterator[Item]:
    """A damaged item must not keep the server from starting. It stays due, so the tick names it."""
    for page in list(indexes.due_pages(engine, "running", NEVER)):
        yield from read_around(engine.store, [key for key, _ in page]).items


def _unclaimed(engine: Engine, run: Run, job: Job, now: int) -> Change:
    run.claim, run.due_at = None, now
    change = Change()
    if not run.repeatable:
        settle.leave_limits(engine, change, run, now)
    if "progress" in run.data:
        change.puts.append(run)  # Only this segment is still to begin.
        return change

    related = settle.read_related(engine, run, job)
    run.status, run.started_at = "queued", None
    if related.semaphore and run.holds_semaphore:
        transitions.release_semaphore(run, related.semaphore, now)
        related.semaphore.last_left = None  # No follow-up that has been stored sees this room.
        transitions.write_semaphore(change, related.semaphore, job.spec, now)
    run.holds_semaphore = False
    transitions.enqueue(change, run, job, now)
    return change
