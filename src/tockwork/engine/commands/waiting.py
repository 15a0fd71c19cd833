"""What is stored when a run whose time has come does not start yet."""

from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    HOLD_QUEUE,
    Hold,
    Job,
    Run,
    Semaphore,
    pause_queue_of,
    run_key,
)
from tockwork.engine.rules import shared_limits, transitions
from tockwork.engine.rules.admission import Wait
from tockwork.engine.rules.transitions import Related
from tockwork.schedule.instants import MINUTE, NEVER, SECOND

_STOPPED_AT_ONCE = 50
_LOOK_AGAIN = 5 * SECOND
_WAITS_PER_LOOK = 20
_LONGEST_SLEEP = 5 * MINUTE


def for_its_job(engine: Engine, run: Run, related: Related, verdict: Wait, now: int) -> Change:
    """For a resume, or for the job's other runs."""
    job, semaphore, entry = related.job, related.semaphore, related.entry
    assert job is not None
    change = Change(run)
    _give_up_turns(change, run, related, now)
    if verdict.in_turn:
        run.due_at = verdict.until or NEVER
        transitions.unpark(change, run, related, now)
        _stand_in_turn(change, run, related, now)
    elif verdict.until is not None:
        run.due_at = verdict.until
        transitions.unpark(change, run, related, now)
        if job.active:
            transitions.leave_wait_queue(change, run, entry)
            if entry and semaphore:
                # Whoever is just now deciding to wait behind this run must decide again.
                transitions.write_semaphore(change, semaphore, job.spec, now)
    else:
        # Only a later edit or release wakes it, so none may slip in before this is stored.
        run.due_at = NEVER
        change.checks.append((job.key, job.version))
        if not job.active and (run.per is not None or run.holds_semaphore or run.was_parked):
            place = pause_queue_of(job.incarnation), run.key[1]
            transitions.park(change, run, related, place, now)
            if semaphore and run.holds_semaphore and job.spec.is_plain_queue:
                # It had been waiting for a shared limit. Run now would find its place taken.
                transitions.release_semaphore(run, semaphore, now)
                run.holds_semaphore, run.gave_back, semaphore.last_left = False, True, None
                transitions.write_semaphore(change, semaphore, job.spec, now)
            if job.spec.uses_wait_queue and not run.holds_semaphore:
                transitions.join_wait_queue(change, run)
        else:
            transitions.unpark(change, run, related, now)
            transitions.join_wait_queue(change, run)
            if semaphore and run.per is not None and not semaphore.uses_wait_queue:
                semaphore.uses_wait_queue = True
                transitions.write_semaphore(change, semaphore, job.spec, now)
            elif semaphore and sleep_unindexed(engine, run, job, semaphore):
                change.puts.append(semaphore)
            elif semaphore:
                change.checks.append((semaphore.key, semaphore.version))
    # If this run is itself a holder, a duplicate hint has claimed it, and this write will fail.
    holders = engine.read_many(Run, [run_key(one) for one in verdict.replacing if one != run.id])
    going = [holder for holder in holders if holder.holds_semaphore and not holder.stop_reason]
    for holder in going[:_STOPPED_AT_ONCE]:
        change.puts.append(settle.ask_to_stop(holder, "replaced", now))
    return change


def sleep_unindexed(engine: Engine, run: Run, job: Job, semaphore: Semaphore) -> bool:
    """Leaves a run that falls asleep out of the due index, if its queue can be listed instead.
    True if the semaphore must be written for that, and otherwise it must be unchanged."""
    is_behind_a_holder = job.active and job.spec.is_plain_queue and semaphore.taken > 0
    # A search would have to read every key's queue, and most of those are short.
    run.unindexed = engine.store.bills_indexes and is_behind_a_holder and run.per is None
    if run.unindexed and not semaphore.is_listed:
        semaphore.is_listed = True
        return True
    return False


def for_older_runs(run: Run, related: Related, now: int) -> Change:
    """It keeps its place until they have joined its queue, or are known not to: earlier slots that
    a tick has yet to store or give up, or runs that have yet to get their keys."""
    if run.has_grant:
        return transitions.give_back(run, related, now)
    change, run.due_at = Change(run), now + _LOOK_AGAIN
    _give_up_turns(change, run, related, now)
    transitions.unpark(change, run, related, now)
    transitions.join_wait_queue(change, run)
    return change


def for_missed_slots(engine: Engine, run: Run, related: Related, now: int) -> Change:
    """Outside the wait queue, where it would stand in the way of their retries."""
    if run.has_grant:
        return transitions.give_back(run, related, now)
    # Many slots can come due during a long catch-up, so each looks less often as it waits.
    until = now + min(max(_LOOK_AGAIN, (now - run.ready_at) // _WAITS_PER_LOOK), _LONGEST_SLEEP)
    run.gave_back = run.was_parked = True
    return for_its_job(engine, run, related, Wait(until), now)


def for_its_return(run: Run, related: Related, now: int) -> Change:
    """A run that is between two steps or polls, whose job has vanished from its file."""
    job, change = related.job, Change(run)
    assert job is not None
    _give_up_turns(change, run, related, now)
    transitions.park(change, run, related, (pause_queue_of(job.incarnation), run.key[1]), now)
    change.checks.append((job.key, job.version))
    return change


def for_release(engine: Engine, run: Run, job: Job, hold: Hold, now: int) -> Change:
    change, run.was_held = Change(run), True
    related = settle.read_related(engine, run, job)
    if job.spec.uses_semaphore and run.status == "queued" and not run.holds_semaphore:
        _stand_in_turn(change, run, related, now)
    _give_up_turns(change, run, related, now)
    transitions.park(change, run, related, (HOLD_QUEUE, run.order), now)
    change.checks.append((hold.key, hold.version))
    return change


def _stand_in_turn(change: Change, run: Run, related: Related, now: int) -> None:
    """Whoever makes room then wakes the oldest, although the job may be no queue."""
    job, semaphore = related.job, related.semaphore
    assert job is not None and semaphore is not None
    transitions.join_wait_queue(change, run)
    change.checks.append((job.key, job.version))
    if semaphore.has_turns:
        change.checks.append((semaphore.key, semaphore.version))
    else:
        semaphore.has_turns = True
        transitions.write_semaphore(change, semaphore, job.spec, now)


def _give_up_turns(change: Change, run: Run, related: Related, now: int) -> None:
    """What it now waits for may itself be waiting for the room that is kept for it."""
    for limit in related.limits:
        if limit.name in run.calls:
            shared_limits.drop_call(change, limit, run, now)
