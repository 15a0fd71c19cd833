"""Whether a run whose time has come starts, waits, or never runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tockwork.engine.records import (
    DEBOUNCE_QUEUE,
    HOLD_QUEUE,
    LIMIT_QUEUE,
    Job,
    QueueEntry,
    Run,
    Semaphore,
)
from tockwork.engine.rules import debounce
from tockwork.engine.rules.slots import MISSED_AFTER
from tockwork.schedule.instants import SECOND

_LOOK_AGAIN = 5 * SECOND


class Start(NamedTuple):
    pass


class Refuse(NamedTuple):
    status: Literal["skipped", "cancelled", "failed"]
    reason: str | None


class Wait(NamedTuple):
    until: int | None = None
    """None means in the wait queue, until a release or an edit wakes it."""
    replacing: Sequence[str] = ()
    in_turn: bool = False
    """It keeps its place among the runs that take turns, even while it waits `until` a time."""


class Turns(NamedTuple):
    """The first of the runs that take turns although their job is no queue."""

    entries: Sequence[QueueEntry] = ()
    backlog_end: str = ""
    """The place in the queue at which the last hold ended, or the job stopped being a queue."""


NO_TURNS = Turns()
_START = Start()


def takes_turns(run: Run, job: Job) -> bool:
    """It is one of a backlog: what was held or queued, or many reruns. Under `replace` a rerun must
    not hold up newer work, so it stays out of the queue."""
    if job.spec.overlap == "queue":
        return False
    is_one_of_many = run.rerun_of is not None and run.attempt == 1 and not run.run_now
    if run.was_held or _was_queued(run, job):
        return True
    return is_one_of_many and job.spec.overlap != "replace"


def _was_queued(run: Run, job: Job) -> bool:
    """It was accepted into a queue, which an edit has since taken away."""
    return run.in_wait_queue and run.ready_at < job.queue_ended_at


def admit(
    run: Run,
    job: Job | None,
    semaphore: Semaphore | None,
    wait_queue: Sequence[QueueEntry],
    turns: Turns,
    now: int,
) -> Start | Refuse | Wait:
    """Under `overlap: queue`, `wait_queue` holds the older entries, up to one for each free place.
    Under `replace` it holds the newest, up to one more than the job's concurrency."""
    if job is None:
        return Refuse("cancelled", "deleted")
    if run.error:
        return Refuse("failed", None)
    if _is_past_its_window(run, job, now):
        return Refuse("skipped", "missed")
    if not job.active and not _passes_the_pause(run, job):
        return Wait()
    if semaphore is None or not job.spec.uses_semaphore or run.holds_semaphore:
        return _START
    # While the job is paused its wait queue stands still, and Run now goes past it.
    older = [one for one in turns.entries if job.active and one.key[1] < run.key[1]]
    if takes_turns(run, job) or any(one.run == run.id for one in turns.entries):
        return _take_turn(run, job, semaphore, len(older), now)
    ahead = [one.run for one in older if one.key[1] < turns.backlog_end]
    if ahead and job.spec.overlap == "replace" and not _waits_its_turn(run):
        # Were it to go first, older work would end last.
        if len(ahead) + semaphore.taken >= job.spec.concurrency:
            return Wait()
    elif ahead:
        semaphore = replace(semaphore, holders=(*semaphore.holders, *ahead))
    return _apply_min_delay(run, job, semaphore, now) or _apply_overlap(
        run, job, semaphore, wait_queue, now
    )


def awaits_grants(job: Job, semaphore: Semaphore, verdict: Start | Refuse | Wait) -> bool:
    """The job has just stopped being a plain queue. A run that was granted a place and has not
    been seen to start may give it back, so it can neither cause a skip nor be replaced yet."""
    if not semaphore.granted:
        return False
    if isinstance(verdict, Refuse):
        return verdict.reason in ("overlap", "minDelay")
    return isinstance(verdict, Wait) and job.active and job.spec.overlap == "replace"


def _passes_the_pause(run: Run, job: Job) -> bool:
    """Whoever asked for it knew that the job was paused or disabled."""
    return run.run_now and run.stops == job.stops and not job.awaits_return


def _take_turn(run: Run, job: Job, semaphore: Semaphore, ahead: int, now: int) -> Start | Wait:
    """Oldest first. It is not skipped, and replaces nothing."""
    delay = None if run.run_now else job.spec.min_delay
    if delay is None and job.spec.overlap == "allow" and not _was_queued(run, job):
        return _START
    if ahead + semaphore.taken >= (job.spec.concurrency if delay is None else 1):
        return Wait(None if job.active else now + SECOND, in_turn=True)
    if delay is not None and now < (cool_at := (semaphore.last_finished_at or 0) + delay):
        return Wait(cool_at, in_turn=True)
    return _START


def waits_for(run: Run) -> str | None:
    """`limit NAME`, `hold`, `pause` or `debounce`."""
    if run.parked is None or run.parked[0].startswith(DEBOUNCE_QUEUE):
        is_on_a_timer = run.status == "queued" and run.due_at == run.ready_at
        return "debounce" if is_on_a_timer and debounce.was_postponed(run) else None
    if run.parked[0].startswith(LIMIT_QUEUE):
        return f"limit {run.parked[0].removeprefix(LIMIT_QUEUE)}"
    return "hold" if run.parked[0] == HOLD_QUEUE else "pause"


def _is_past_its_window(run: Run, job: Job, now: int) -> bool:
    """The tick chose to catch up on this slot, but the workers were down for longer still."""
    if run.trigger != "schedule" or run.attempt > 1 or run.slot_range or run.in_wait_queue:
        return False
    if run.was_parked:
        return False
    was_missed = (run.due_at or 0) - run.ready_at > MISSED_AFTER
    return was_missed and now - run.ready_at > job.spec.catch_up_window


def _waits_its_turn(run: Run) -> bool:
    again = run.attempt > 1 or run.repair is not None
    return again or run.trigger == "backfill" or run.backfill


def _apply_min_delay(run: Run, job: Job, semaphore: Semaphore, now: int) -> Refuse | Wait | None:
    delay = job.spec.min_delay
    if delay is None or run.run_now:
        return None
    cool_at = 0 if semaphore.last_finished_at is None else semaphore.last_finished_at + delay
    if not _waits_its_turn(run):
        # Judged at the trigger's time, so that the verdict does not depend on a message's delay.
        return Refuse("skipped", "minDelay") if semaphore.taken or run.ready_at < cool_at else None
    if semaphore.taken:
        return Wait(now + max(delay, SECOND))
    return Wait(cool_at) if now < cool_at else None


def _apply_overlap(
    run: Run, job: Job, semaphore: Semaphore, wait_queue: Sequence[QueueEntry], now: int
) -> Start | Refuse | Wait:
    spec = job.spec
    free = spec.concurrency - semaphore.taken
    if spec.overlap == "allow":
        return _START
    if spec.overlap == "skip":
        if free > 0:
            return _START
        return Wait(now + _LOOK_AGAIN) if _waits_its_turn(run) else Refuse("skipped", "overlap")

    others = [one.key[1] for one in wait_queue if one.run != run.id] if job.active else []
    place = run.key[1]  # Not its id, which begins with a name that the job may no longer have.
    until = None if job.active else now + SECOND
    if spec.overlap == "queue":
        return _START if sum(other < place for other in others) < free else Wait(until)
    if _waits_its_turn(run):
        # A retry or a backfill is older work, which has no business cancelling newer work.
        return _START if free > len(others) else Wait(now + _LOOK_AGAIN)
    if sum(other > place for other in others) >= spec.concurrency:
        return Refuse("cancelled", "replaced")
    if free > 0:
        return _START
    wanted = min(len(others) + 1, spec.concurrency)
    return Wait(until, replacing=semaphore.holders[: wanted - free])
