"""Storing how a run ended. Nothing that follows from it happens here: see `followups`."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tockwork.actions.attempt import Attempt, Outcome, Suspended
from tockwork.engine import payloads
from tockwork.engine.changes import SKEW, Change
from tockwork.engine.commands import grants, limit_queues, memories
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    LIMIT_QUEUE,
    Job,
    Key,
    Message,
    Payload,
    QueueEntry,
    Run,
    Semaphore,
    Status,
    Stored,
    health_key,
    job_key,
    semaphore_key,
)
from tockwork.engine.rules import shared_limits, transitions
from tockwork.engine.rules.health import notices
from tockwork.engine.rules.transitions import Related

_BETWEEN_SEGMENTS = ("progress", "steps")


class Claim(msgspec.Struct, gc=False):
    run: Run
    attempt: Attempt


def settle(engine: Engine, claim: Claim, outcome: Outcome) -> Run | None:
    """Gives the run as stored, or None if the claim had been lost. May be repeated."""
    return store_outcome(engine, claim.run, claim.attempt, outcome, engine.now())


def store_outcome(
    engine: Engine, claimed: Run, attempt: Attempt | None, outcome: Outcome, now: int
) -> Run | None:
    """Only a run that has finished can do without its `attempt`, which saves on storage."""
    token = claimed.claim
    results = _keep_results(engine, claimed, attempt, outcome)
    run: Run | None = replace(claimed)
    for losses in engine.tries():
        if losses:
            run = engine.read(Run, claimed.key)
        if run is None or run.claim != token:
            return None
        run.data, run.step = run.data | results, outcome.step
        forgotten = successor = None
        if isinstance(outcome, Suspended) and not run.stop_reason:
            run.claim, run.repeatable, run.due_at = None, outcome.repeatable, now + outcome.wait
            change = Change(run)
            if not outcome.repeatable and (outcome.wait or outcome.for_answer):
                leave_limits(engine, change, run, now)
            if outcome.for_answer:
                assert attempt is not None
                _ask_for_answer(engine, change, run, attempt, now)
        # Nothing follows an unnoticed run, so a success would hide that its children never ran.
        elif isinstance(outcome, Suspended) or outcome.status == "cancelled" or run.unnoticed:
            run.reason = run.stop_reason
            change = ending(engine, run, "cancelled", now)
        else:
            run.error, run.branch = outcome.error, outcome.branch
            # With several steps, a worker may have saved the number of a slow one.
            one_step = attempt is not None and len(attempt.steps) == 1
            run.silent = one_step and not outcome.log and "progress" not in run.data
            related = _before_the_end(engine, run)
            if run.holds_semaphore:
                successor = related.successor = grants.successor(engine, run, related)
            change = transitions.end(run, outcome.status, related, now, outcome.retry_after)
            if run.recall and outcome.status == "succeeded":
                forgotten = memories.remember(engine, change, run)
        if engine.commit(change):
            if successor:
                grants.remove_entry(engine, successor.entry)
            for spent in claimed.data.get("progress"), forgotten:
                if type(spent) is Stored:
                    payloads.discard(engine, spent)
            return run
    return None


def leave_limits(engine: Engine, change: Change, run: Run, now: int) -> None:
    """For a run that goes on later, and then takes its turn again."""
    if run.limits:
        limits = limit_queues.read(engine, (use.name for use in run.limits))
        shared_limits.release(change, limits, run, now)


def _ask_for_answer(engine: Engine, change: Change, run: Run, attempt: Attempt, now: int) -> None:
    if "answer" in run.data:
        run.due_at = now  # It came while the earlier steps ran.
        return
    run.answer_by_at = run.due_at
    if job := engine.job_of(run):
        message = Message("waiting", run.job, now, attempt.zone, run.id, url=attempt.callback_url)
        change.puts += notices(job, message, f"waiting {run.id}", now)


def interrupt(engine: Engine, run: Run, cause: str) -> None:
    """Gives up a run whose worker is gone. One that was only polling polls again."""
    token = run.claim
    current: Run | None = run
    for losses in engine.tries():
        if losses:
            current = engine.read(Run, run.key)
        if current is None or current.claim != token:
            return
        now = engine.now()
        if current.repeatable:
            current.claim, current.due_at = None, now
            change = Change(current)
        else:
            current.error, current.step = cause, None
            change = ending(engine, current, "interrupted", now)
        if engine.commit(change):
            return


def asked_to_stop(engine: Engine, keys: Sequence[Key]) -> list[str]:
    """Which of a worker's runs it should stop."""
    runs = engine.store.get_many(keys, consistent=False)
    return [run.id for run in runs if isinstance(run, Run) and run.stop_reason]


def cancellation(engine: Engine, run: Run, now: int, reason: str = "requested") -> Change:
    """A run that is executing stays `running` until its worker has stopped it."""
    if run.claim:
        return Change(ask_to_stop(run, reason, now))
    run.reason = reason
    return ending(engine, run, "cancelled", now)


def ask_to_stop(run: Run, reason: str, now: int) -> Run:
    run.stop_reason = reason
    if run.claim is None or run.handover:
        run.due_at = now
    return run


def ending(engine: Engine, run: Run, status: Status, now: int) -> Change:
    return transitions.end(run, status, _before_the_end(engine, run), now)


def _before_the_end(engine: Engine, run: Run) -> Related:
    """The job is read afresh: a child that was added while the run went on must fire."""
    job: Any
    health: Any
    job, health = engine.store.get_many([job_key(run.job), health_key(run.job)])
    if job is None or job.incarnation != run.incarnation:
        job, health = engine.job_of(run), None
        if job:
            run.follow_rename(job.name)
            health = engine.store.get(health_key(job.name))
    related = read_related(engine, run, job)
    related.health = health
    if "progress" in run.data:
        run.data = {name: one for name, one in run.data.items() if name not in _BETWEEN_SEGMENTS}
    return related


def read_related(engine: Engine, run: Run, job: Job | None, names: Sequence[str] = ()) -> Related:
    """Reads the semaphore, queue entries and shared limits that the run has, and those named."""
    uses_semaphore = bool(job and job.spec.uses_semaphore and not transitions.lacks_key(run, job))
    semaphore = entry = parking = None
    if run.holds_semaphore or run.in_wait_queue or uses_semaphore:
        keys = [semaphore_key(run.first_name, run.incarnation, run.per)]
        keys += [transitions.entry_key(run)] if run.in_wait_queue else []
        found: list[Any] = engine.store.get_many(keys)
        semaphore, entry = found[0], found[1] if run.in_wait_queue else None
        if semaphore is None and (uses_semaphore or run.per is not None):
            semaphore = Semaphore(job=run.first_name, incarnation=run.incarnation, per=run.per)
        elif run.per is not None and (semaphore.last_finished_at or 0) > engine.now() + SKEW:
            semaphore.last_finished_at = None  # The clock was set back, and could not find it.
    if not (names or run.parked or run.calls or run.limits):
        return Related(job, semaphore, entry)
    names = [*names, *run.calls, *(use.name for use in run.limits)]
    if run.parked:
        parking = engine.read(QueueEntry, run.parked)
        if run.parked[0].startswith(LIMIT_QUEUE):
            names.append(run.parked[0].removeprefix(LIMIT_QUEUE))
    return Related(job, semaphore, entry, None, parking, limit_queues.read(engine, set(names)))


def _keep_results(
    engine: Engine, run: Run, attempt: Attempt | None, outcome: Outcome
) -> dict[str, Payload]:
    blobs = engine.blobs
    results: dict[str, Payload] = {}
    if isinstance(outcome, Suspended):
        assert attempt is not None
        results["progress"] = payloads.keep(
            blobs, f"{run.id}/progress.{run.claim}", outcome.progress
        )
        if "steps" not in run.data:
            # Its progress is a position in these steps, whatever the job is changed to meanwhile.
            steps = msgspec.json.encode(attempt.steps).decode()
            results["steps"] = payloads.keep(blobs, f"{run.id}/steps", steps)
    elif outcome.output is not None and outcome.output != "null":
        parent = run.data.get("parent")
        if isinstance(parent, Stored) and attempt and outcome.output == attempt.data["parent"]:
            results["output"] = parent  # Each item of a `switch` or a `wait` passes on the list.
        else:
            results["output"] = payloads.keep(blobs, f"{run.id}/output", outcome.output)
    if outcome.log and not (attempt and outcome.log == attempt.data.get("log")):
        results["log"] = payloads.keep(blobs, payloads.live_log(run.id), outcome.log)
    return results
