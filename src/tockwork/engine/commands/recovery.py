"""Taking back claims whose actions are known never to have begun."""

from collections.abc import Collection

from tockwork.engine.changes import Change
from tockwork.engine.commands import (
    settle,
    wait_queue,
)
from tockwork.engine.core import Engine
from tockwork.engine.queries import indexes
from tockwork.engine.records import (
    Job,
    Notice,
    Run,
    Watch,
    job_key,
)
from tockwork.engine.rules import transitions
from tockwork.schedule.instants import NEVER


def release_claims(engine: Engine, tokens: Collection[str]) -> None:
    """For a back end that is starting, and so has no other writer."""
    for entries in list(indexes.due_pages(engine, "running", NEVER)):
        for item in engine.store.get_many([key for key, _ in entries]):
            if isinstance(item, Run) and item.claim in tokens:
                job = engine.read(Job, job_key(item.job))
                if job and job.incarnation == item.incarnation and not item.stop_reason:
                    engine.commit(_unclaimed(engine, item, job, engine.now()))
                    if job.spec.uses_wait_queue:
                        wait_queue.promote(engine, job)  # An older run may have waited behind it.


def _unclaimed(engine: Engine, run: Run, job: Job, now: int) -> Change:
    run.claim, run.due_at = None, now
    if "progress" in run.data:
        return Change(run)  # Only this segment is still to begin.

    around = settle.surroundings(engine, run, job)
    change = Change()
    run.status, run.started_at = "queued", None
    if around.semaphore and run.holds_semaphore:
        around.semaphore.holders = tuple(one for one in around.semaphore.holders if one != run.id)
        change.puts.append(around.semaphore)
    run.holds_semaphore = False
    transitions.enqueue(change, run, job, now)
    return change


def recover(engine: Engine) -> list[Run]:
    """Ends every lease at once, for a back end that knows all its workers to be gone."""
    ended = []
    for entries in list(indexes.due_pages(engine, "running", NEVER)):
        for item in engine.store.get_many([key for key, _ in entries]):
            if isinstance(item, Run) and item.claim:
                ended.append(settle.interrupt(engine, item, "the server stopped while it ran"))
            elif isinstance(item, Watch | Notice):
                item.claim, item.due_at = None, engine.now()
                engine.commit(Change(item))
    return [run for run in ended if run and run.status == "interrupted"]
