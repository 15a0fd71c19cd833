"""Claiming a run: the one write that lets an attempt start."""

from typing import Any

import msgspec
from msgspec.structs import replace

from tockwork import actions
from tockwork.actions.attempt import Attempt
from tockwork.engine import payloads
from tockwork.engine.changes import Change, Hint
from tockwork.engine.commands import (
    cursors,
    debouncing,
    grants,
    handovers,
    keys,
    leases,
    limit_queues,
    memories,
    settle,
    slot_order,
    wait_queue,
    waiting,
)
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import job_of
from tockwork.engine.queries import step_views
from tockwork.engine.records import (
    HOLD_KEY,
    Hold,
    Job,
    Key,
    Missed,
    Run,
    health_key,
    job_key,
)
from tockwork.engine.rules import holds, slots, transitions
from tockwork.engine.rules.admission import (
    NO_TURNS,
    Refuse,
    Wait,
    admit,
    awaits_grants,
    takes_turns,
)
from tockwork.engine.rules.transitions import Related
from tockwork.errors import NotFound
from tockwork.jobs.spec import Spec
from tockwork.schedule.instants import SECOND

LEASE_MARGIN = 45 * SECOND
"""Beyond its timeout and grace, for a run to be settled before it is given up for dead."""

CALLBACKS = "/hooks/callbacks/"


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
        job: Any
        hold: Any
        job, hold = engine.store.get_many([job_key(job_of(hint.key)), HOLD_KEY])
        guard = None
        if run is None:
            if not 0 <= now - hint.at <= slots.MISSED_AFTER:
                return None
            if hold and hint.at < holds.held_until(hold):
                return None  # The tick catches up on it after the hold.
            guarded = now - hint.at > slots.FRESH_SLOT
            if (found := cursors.slot_run(engine, hint, job, guarded=guarded)) is None:
                return None
            job, run, guard = found
        elif not _is_ready(run, now):
            return None

        granted_due_at = run.due_at if run.has_grant else None
        run.unindexed, run.was_due_at = False, None  # Each decision makes that choice anew.
        change, attempt = _decide(engine, run, job, hold, token, now)
        if change is None:
            continue
        ends_at = now + attempt.timeout + attempt.grace if attempt and not run.handover else 0
        if deadline is not None and attempt and ends_at > deadline:
            raise NoTime
        if attempt and engine.admits and not engine.admits(run, attempt):
            return None
        if attempt:
            leases.leave_out(engine, run, granted_due_at, now)
        if guard:
            change.puts.append(guard)
        if engine.commit(change):
            return Claim(run, attempt) if attempt else None
    return None


def keys_read(hint: Hint) -> list[Key]:
    """What claiming and settling a hint's run will read, for a store that can fetch it early."""
    job = job_of(hint.key)
    read = [job_key(job), health_key(job)]
    if hint.schedule_version is None:
        read.append(hint.key)
    elif schedule := cursors.schedule_of(hint.schedule_version):
        read.append(schedule)
    return read


def _is_ready(run: Run, now: int) -> bool:
    if run.due_at is None or run.due_at > now:
        return False
    return run.status == "queued" or (run.status == "running" and (not run.claim or run.repeatable))


def _decide(
    engine: Engine, run: Run, job: Job | None, hold: Hold | None, token: str, now: int
) -> tuple[Change | None, Attempt | None]:
    """No change means that it must be decided again."""
    if job is None or job.incarnation != run.incarnation:
        job = engine.job_of(run)
    if job and job.former_names:
        run.follow_rename(job.name)
    if run.stop_reason or (job is None and run.status == "running"):
        run.reason = run.stop_reason or "deleted"
        return settle.ending(engine, run, "cancelled", now), None
    if job and run.status == "queued" and not run.error:
        if run.gave_back:
            wait_queue.promote(engine, run, job)
            run.gave_back = run.makes_way = False
        lacks_key = transitions.lacks_key(run, job) and not run.holds_semaphore
        if lacks_key and (change := _give_key(engine, run, job, now)):
            return change, None
        if change := debouncing.count_triggers(engine, run, job, now):
            return change, None
        if run.has_grant and (change := grants.review(engine, run, job, hold, now)):
            return change, None
    if job and hold and not run.error:
        if hold.since_at is not None:
            return waiting.for_release(engine, run, job, hold, now), None
        run.was_held |= holds.elapsed(hold, run.ready_at, run.ready_at + 1) == 0

    # A run that polls, or goes straight on to its next step, is still in flight under its limits.
    limits = limit_queues.names_for(engine, job) if job and not run.limits else ()
    related = settle.read_related(engine, run, job, limits)
    if related.limits:
        now = engine.now()  # A start must not count from before the moment that had room for it.
    if run.status == "running":
        if job and job.awaits_return:
            return waiting.for_its_return(run, related, now), None
        return _start(engine, run, related, token, now)
    if job and job.had_runs_to_key and keys.may_pass_an_older_run(engine, run, job):
        return waiting.for_older_runs(run, related, now), None
    semaphore, turns, rivals = related.semaphore, NO_TURNS, []
    seen = semaphore
    if job and semaphore and not run.holds_semaphore:
        turns = wait_queue.turns(engine, run, job, semaphore, hold)
        rivals = wait_queue.rivals(engine, run, job, semaphore)
        seen = wait_queue.with_holders_named(engine, job, semaphore)
    verdict = admit(run, job, seen, rivals, turns, now)
    if job and seen and awaits_grants(job, seen, verdict):
        run.due_at = now + SECOND
        return Change(run), None
    if isinstance(verdict, Refuse):
        run.reason = verdict.reason
        if verdict.reason == "missed":
            run.missed = Missed(1, run.scheduled_for, run.scheduled_for)
        if verdict.status == "failed":
            return settle.ending(engine, run, "failed", now), None
        return transitions.end(run, verdict.status, related, now), None
    if isinstance(verdict, Wait):
        return waiting.for_its_job(engine, run, related, verdict, now), None
    assert job is not None
    if (order := slot_order.queue_earlier_slots(engine, run, job, hold, now)) == "queue changed":
        return None, None
    if order == "up to the tick":
        return waiting.for_older_runs(run, related, now), None
    if order == "catching up":
        return waiting.for_missed_slots(engine, run, related, now), None
    if semaphore:
        semaphore.has_turns = any(one.run != run.id for one in turns.entries)
        run.in_wait_queue &= not run.has_grant
    return _start(engine, run, related, token, now)


def _give_key(engine: Engine, run: Run, job: Job, now: int) -> Change | None:
    """Gives a change if the run must first leave the queue that it joined before it had a key."""
    change, keeps_turn = None, False
    if run.in_wait_queue:
        change, run.due_at = Change(run), now
        keeps_turn = job.spec.uses_wait_queue or takes_turns(run, job)
        transitions.leave_wait_queue(change, run, settle.read_related(engine, run, job).entry)
    keys.assign(engine, run, job)
    if change and keeps_turn and not run.error:
        transitions.join_wait_queue(change, run)
    return change


def _start(
    engine: Engine, run: Run, related: Related, token: str, now: int
) -> tuple[Change, Attempt | None]:
    job = related.job
    assert job is not None
    spec, change, is_first_segment = job.spec, Change(run), run.started_at is None
    if is_first_segment and not run.holds_semaphore and (related.semaphore or run.in_wait_queue):
        _pass_semaphore(change, run, related)
    if related.limits and not run.limits:
        if not limit_queues.enter(engine, change, run, related, now):
            if (job.key, job.version) not in change.checks:
                change.checks.append((job.key, job.version))  # An edit of `limits` must find it.
            return change, None
    elif run.parked:
        transitions.unpark(change, run, related, now)
    try:
        if is_first_segment and spec.remember:
            memories.recall(engine, run)
        # Read before the claim, so that a storage fault delays the run instead of costing it.
        data = {}
        for name, payload in run.data.items():
            if name != "steps":
                data[name] = payloads.load(engine.blobs, payload)
        steps = step_views.to_execute(engine, run, spec)
        secrets = handovers.choose_worker(engine, run, spec, steps, now)
    except NotFound as error:
        run.error = str(error)
        return _failure(engine, run, now), None

    if is_first_segment:
        run.started_at, run.revision = now, job.revision
        if any(map(actions.takes_answer, spec.steps)):
            run.callback_token = "".join(engine.token() for _ in range(3))
    if spec.edges and any(name.startswith("parents.") for name in data):
        _use_present_names(engine, spec, data)
    if (key := run.shown_key) is not None:
        data["key"] = msgspec.json.encode(key).decode()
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
        started_at=run.started_at or now,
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


def _pass_semaphore(change: Change, run: Run, related: Related) -> None:
    job, semaphore, entry = related.job, related.semaphore, related.entry
    assert job is not None
    spec = job.spec
    is_new = semaphore and not semaphore.version and run.per is None
    if (entry and not spec.uses_wait_queue) or is_new:
        # If the job has just become a queue, others wait behind this run for its release.
        # If it has just been deleted, its semaphore went with it.
        change.checks.append((job.key, job.version))
    transitions.leave_wait_queue(change, run, entry)
    if semaphore and entry and run.per is not None:
        # Its end moves the key's queue on, even if the job is no longer a queue.
        semaphore.uses_wait_queue = True
        transitions.take_semaphore(change, run, semaphore, spec)
    elif semaphore and (spec.uses_semaphore or semaphore.has_turns):
        transitions.take_semaphore(change, run, semaphore, spec)


def _use_present_names(engine: Engine, spec: Spec, data: dict[str, str]) -> None:
    """A join that fired before a parent was renamed runs the definition that has the new name."""
    given = {name.removeprefix("parents.") for name in data if name.startswith("parents.")}
    for old in sorted(given - spec.parents):
        data[f"parents.{engine.names().present(old, 0)}"] = data.pop(f"parents.{old}")


def _failure(engine: Engine, admitted: Run, now: int) -> Change:
    """From the run as it is stored, since what it has been given meanwhile is not written."""
    run = engine.read(Run, admitted.key) if admitted.version else None
    run = run or replace(admitted, holds_semaphore=False, limits=())
    run.error, run.version = admitted.error, admitted.version
    return settle.ending(engine, run, "failed", now)


def callback_url(engine: Engine, run: Run) -> str:
    return f"{engine.url().rstrip('/')}{CALLBACKS}{run.id}?token={run.callback_token}"
