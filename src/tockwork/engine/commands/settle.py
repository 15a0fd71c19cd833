"""Storing how a run ended. Nothing that follows from it happens here: see `followups`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tockwork.actions.attempt import Attempt, Outcome, Suspended
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    Job,
    Key,
    Message,
    Payload,
    Run,
    Semaphore,
    Status,
    Stored,
    health_key,
    job_key,
    semaphore_key,
    wait_queue_of,
)
from tockwork.engine.rules import transitions
from tockwork.engine.rules.health import notices
from tockwork.engine.rules.transitions import Related

_BETWEEN_SEGMENTS = ("progress", "steps")


class Claim(NamedTuple):
    run: Run
    attempt: Attempt


def settle(engine: Engine, claim: Claim, outcome: Outcome) -> Run | None:
    """Gives the run as stored, or None if the claim had been lost. May be repeated."""
    token = claim.run.claim
    now = engine.now()
    results = _keep_results(engine, claim, outcome)
    run: Run | None = replace(claim.run)
    for losses in engine.tries():
        if losses:
            run = engine.read(Run, claim.run.key)
        if run is None or run.claim != token:
            return None
        run.data, run.step = run.data | results, outcome.step
        if isinstance(outcome, Suspended) and not run.stop_reason:
            run.claim, run.repeatable, run.due_at = None, outcome.repeatable, now + outcome.wait
            change = Change(run)
            if outcome.for_answer:
                _ask_for_answer(engine, change, run, claim.attempt, now)
        # Nothing follows an unnoticed run, so a success would hide that its children never ran.
        elif isinstance(outcome, Suspended) or outcome.status == "cancelled" or run.unnoticed:
            run.reason = run.stop_reason
            change = ending(engine, run, "cancelled", now)
        else:
            run.error, run.branch = outcome.error, outcome.branch
            # With several steps, a worker may have saved the number of a slow one.
            one_step = len(claim.attempt.steps) == 1
            run.silent = one_step and not outcome.log and "progress" not in run.data
            change = ending(engine, run, outcome.status, now, outcome.retry_after)
        if engine.commit(change):
            if isinstance(spent := claim.run.data.get("progress"), Stored):
                payloads.discard(engine, spent)
            return run
    return None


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


def ending(
    engine: Engine, run: Run, status: Status, now: int, retry_after: int | None = 0
) -> Change:
    """The job is read afresh: a child that was added while the run went on must fire."""
    job: Any
    health: Any
    job, health = engine.store.get_many([job_key(run.job), health_key(run.job)])
    if job and job.incarnation != run.incarnation:
        job = None
    related = read_related(engine, run, job)
    if health:
        related = related._replace(health=health)
    if "progress" in run.data:
        run.data = {name: one for name, one in run.data.items() if name not in _BETWEEN_SEGMENTS}
    return transitions.end(run, status, related, now, retry_after)


def read_related(engine: Engine, run: Run, job: Job | None) -> Related:
    """Reads the semaphore and the run's wait queue entry, if it has them."""
    if not (run.holds_semaphore or run.in_wait_queue or (job and job.spec.uses_semaphore)):
        return Related(job)
    keys = [semaphore_key(run.job, run.incarnation)]
    if run.in_wait_queue:
        keys.append((wait_queue_of(run.job, run.incarnation), run.key[1]))
    found: list[Any] = engine.store.get_many(keys)
    semaphore = found[0]
    if semaphore is None and job and job.spec.uses_semaphore:
        semaphore = Semaphore(job=run.job, incarnation=run.incarnation)
    return Related(job, semaphore, found[1] if run.in_wait_queue else None)


def _keep_results(engine: Engine, claim: Claim, outcome: Outcome) -> dict[str, Payload]:
    run, attempt = claim
    blobs = engine.blobs
    results: dict[str, Payload] = {}
    if isinstance(outcome, Suspended):
        results["progress"] = payloads.keep(
            blobs, f"{run.id}/progress.{run.claim}", outcome.progress
        )
        if "steps" not in run.data:
            # Its progress is a position in these steps, whatever the job is changed to meanwhile.
            steps = msgspec.json.encode(attempt.steps).decode()
            results["steps"] = payloads.keep(blobs, f"{run.id}/steps", steps)
    elif outcome.output is not None and outcome.output != "null":
        results["output"] = payloads.keep(blobs, f"{run.id}/output", outcome.output)
    if outcome.log and outcome.log != attempt.data.get("log"):
        results["log"] = payloads.keep(blobs, payloads.live_log(run.id), outcome.log)
    return results
