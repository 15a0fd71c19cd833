"""Claiming a run: the one write that lets an attempt start."""

from typing import cast

import msgspec

from tockwork import actions
from tockwork.actions.attempt import Attempt
from tockwork.engine import payloads
from tockwork.engine.changes import Change, Hint
from tockwork.engine.commands import handovers, settle
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of, job_of, time_of
from tockwork.engine.records import (
    Cursor,
    Job,
    Missed,
    QueueEntry,
    Run,
    cursor_key,
    job_key,
    run_key,
    wait_queue_of,
)
from tockwork.engine.rules import slots, transitions
from tockwork.engine.rules.admission import Refuse, Wait, admit
from tockwork.engine.rules.transitions import Related
from tockwork.errors import NotFound
from tockwork.schedule.instants import NEVER, SECOND

LEASE_MARGIN = 45 * SECOND
"""Beyond its timeout and grace, for a run to be settled before it is given up for dead."""

CALLBACKS = "/hooks/callbacks/"

_STOPPED_AT_ONCE = 50


class NoTime(Exception):
    """The caller has less time left than the run may take. Nothing was written."""


def claim(engine: Engine, hint: Hint, run: Run | None, deadline: int | None) -> Claim | None:
    """Starts the hint's run, or its next segment, unless it must wait or is refused. `run` is None
    for a slot, which is taken to have no record until a write says otherwise."""
    token = engine.token()
    attempt = None
    for losses in engine.tries():
        if losses:
            run = engine.read(Run, hint.key)
            if run and attempt and run.claim == token:
                return Claim(run, attempt)  # The write had succeeded, and its answer was lost.
        now = engine.now()
        job = engine.read(Job, job_key(job_of(hint.key)))
        guard = None
        if run is None:
            if (
                job is None
                or job.schedule_version != hint.schedule_version
                or not 0 <= now - hint.at <= slots.MISSED_AFTER
            ):
                return None
            slot_at = time_of(hint.key)
            run = slots.run_of(job, id_of(hint.key), slot_at, hint.at - slot_at)
            if now - hint.at > slots.FRESH_SLOT:
                guard = engine.read(Cursor, cursor_key(job.name))
                if (
                    guard is None
                    or guard.schedule_version != hint.schedule_version
                    or guard.passed_at >= slot_at
                ):
                    return None
        elif not _is_ready(run, now):
            return None

        change, attempt = _decide(engine, run, job, token, now)
        ends_at = now + attempt.timeout + attempt.grace if attempt and not run.handover else 0
        if deadline is not None and attempt and ends_at > deadline:
            raise NoTime
        if guard:
            change.puts.append(guard)
        if engine.commit(change):
            return Claim(run, attempt) if attempt else None
    return None


def _is_ready(run: Run, now: int) -> bool:
    if run.due_at is None or run.due_at > now:
        return False
    return run.status == "queued" or (run.status == "running" and (not run.claim or run.repeatable))


def _decide(
    engine: Engine, run: Run, job: Job | None, token: str, now: int
) -> tuple[Change, Attempt | None]:
    if job and job.incarnation != run.incarnation:
        job = None
    if run.status == "running":
        if job is None or run.stop_reason:
            run.reason = run.stop_reason or "deleted"
            return settle.ending(engine, run, "cancelled", now), None
        return _start(engine, run, Related(job), token, now)

    related = settle.read_related(engine, run, job)
    verdict = admit(run, job, related.semaphore, _wait_queue(engine, job), now)
    if isinstance(verdict, Refuse):
        run.reason = verdict.reason
        if verdict.reason == "missed":
            run.missed = Missed(1, run.scheduled_for, run.scheduled_for)
        if verdict.status == "failed":
            return settle.ending(engine, run, "failed", now), None
        return transitions.end(run, verdict.status, related, now), None
    if isinstance(verdict, Wait):
        return _wait(engine, run, related, verdict, now), None
    return _start(engine, run, related, token, now)


def _wait_queue(engine: Engine, job: Job | None) -> list[QueueEntry]:
    if job is None or not job.spec.uses_wait_queue:
        return []
    entries = engine.store.partition(
        wait_queue_of(job.name, job.incarnation),
        reverse=job.spec.overlap == "replace",
        limit=job.spec.concurrency + 1,
    )
    return cast("list[QueueEntry]", entries)


def _wait(engine: Engine, run: Run, related: Related, verdict: Wait, now: int) -> Change:
    job, semaphore, entry, _ = related
    assert job is not None
    change = Change(run)
    if verdict.until is None:
        run.due_at = NEVER
        transitions.join_wait_queue(change, run)
        # Only a later edit or release wakes it, so none may slip in before this is stored.
        change.checks.append((job.key, job.version))
        if semaphore:
            change.checks.append((semaphore.key, semaphore.version))
    else:
        run.due_at = verdict.until
        if not run.run_now or job.active:
            transitions.leave_wait_queue(change, run, entry)
    # If this run is itself a holder, a duplicate hint has claimed it, and this write will fail.
    holders = engine.read_many(Run, [run_key(one) for one in verdict.replacing if one != run.id])
    going = [holder for holder in holders if holder.holds_semaphore and not holder.stop_reason]
    for holder in going[:_STOPPED_AT_ONCE]:
        change.puts.append(settle.ask_to_stop(holder, "replaced", now))
    return change


def _start(
    engine: Engine, run: Run, related: Related, token: str, now: int
) -> tuple[Change, Attempt | None]:
    job, semaphore, entry, _ = related
    assert job is not None
    spec = job.spec
    try:
        # Read before the claim, so that a storage fault delays the run instead of costing it.
        data = {name: payloads.load(engine.blobs, one) for name, one in run.data.items()}
        steps = tuple(msgspec.json.decode(data.pop("steps"))) if "steps" in data else spec.steps
        secrets = handovers.choose_worker(engine, run, spec, steps, now)
    except NotFound as error:
        run.error = str(error)
        return settle.ending(engine, run, "failed", now), None

    change = Change(run)
    if run.started_at is None:
        run.started_at, run.revision = now, job.revision
        if any(map(actions.takes_answer, spec.steps)):
            run.callback_token = "".join(engine.token() for _ in range(3))
        if (entry and not spec.uses_wait_queue) or (semaphore and not semaphore.version):
            # If the job has just become a queue, others wait behind this run for its release.
            # If it has just been deleted, its semaphore went with it.
            change.checks.append((job.key, job.version))
        transitions.leave_wait_queue(change, run, entry)
        if semaphore and spec.uses_semaphore:
            run.holds_semaphore = True
            semaphore.holders += (run.id,)
            change.puts.append(semaphore)
    run.status = "running"
    run.claim = token
    lease = handovers.LEASE if run.handover else spec.timeout + spec.grace + LEASE_MARGIN
    run.due_at = now + lease
    return change, Attempt(
        run_id=run.id,
        job=run.job,
        attempt=run.attempt,
        trigger=run.trigger,
        scheduled_for=run.scheduled_for,
        started_at=run.started_at,
        first_run_id=run.first_run or run.id,
        parent_run=run.parent_run,
        zone=spec.timetable.zone,
        folder=spec.folder,
        steps=steps,
        timeout=spec.timeout,
        data=data,
        grace=spec.grace,
        root=run.root_id,
        callback_url=run.callback_token and callback_url(engine, run),
        secrets=secrets,
    )


def callback_url(engine: Engine, run: Run) -> str:
    return f"{engine.url().rstrip('/')}{CALLBACKS}{run.id}?token={run.callback_token}"
