"""What an operator asks for: Run now, reminders, cancelling, reruns and backfills."""

from itertools import islice
from typing import Any, NamedTuple

import msgspec

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, run_id
from tockwork.engine.queries import job_views, run_views
from tockwork.engine.records import UNFINISHED, Job, Receipt, Run, SlotRange, receipt_key, run_key
from tockwork.engine.rules import children, slots, transitions
from tockwork.errors import Conflict, NotFound, TockworkError, TooLarge
from tockwork.schedule.instants import DAY
from tockwork.schedule.timetable import through_all_time

_KEY_OUTLIVES_ITS_RUN = 90 * DAY


class Backfill(NamedTuple):
    slots: list[int]
    """Those that run, oldest first."""
    succeeded: int
    """How many are left out for having a successful run."""


def run_now(engine: Engine, name: str, given: Any = None) -> Run:
    job, now = engine.job(name), engine.now()
    run = _manual(engine, job, now, given)
    run.run_now = True
    return _add(engine, job, run, now)


def run_at(engine: Engine, name: str, at: int, given: Any = None, key: str | None = None) -> Run:
    """A reminder. It replaces the waiting one that has the same key."""
    job, now = engine.job(name), engine.now()
    run = _manual(engine, job, max(at, now), given)
    if key is None:
        return _add(engine, job, run, now)
    addition = Change()
    transitions.enqueue(addition, run, job, now)
    for losses in engine.tries():
        if losses and engine.read(Run, run.key):
            engine.announce([run])  # The write had succeeded, and its answer was lost.
            break
        receipt, earlier = _reminder(engine, job, key)
        change = _withdrawal(engine, earlier, "replaced", now) if earlier else Change()
        receipt.run, receipt.expires_at = run.id, run.ready_at + _KEY_OUTLIVES_ITS_RUN
        change.puts += [*addition.puts, receipt]
        if engine.commit(change):
            break
    return run


def cancel_reminder(engine: Engine, name: str, key: str) -> Run:
    job = engine.job(name)
    for _ in engine.tries():
        _receipt, run = _reminder(engine, job, key)
        if run is None:
            break
        if engine.commit(_withdrawal(engine, run, "requested", engine.now())):
            return run
    raise NotFound(f"{name} has no waiting run with the key {key!r}")


def cancel(engine: Engine, cancelled_id: str) -> Run:
    """A run that is executing stays `running` until its worker has stopped it."""
    for losses in engine.tries():
        run, now = engine.run(cancelled_id), engine.now()
        if run.status not in UNFINISHED:
            if losses or run.status == "cancelled":
                break
            retry = f"; its retry is {run.next_attempt}" if run.next_attempt else ""
            raise Conflict(f"{run.id} has already finished ({run.status}){retry}")
        if run.claim:
            change = Change(settle.ask_to_stop(run, "requested", now))
        else:
            run.reason = "requested"
            change = settle.ending(engine, run, "cancelled", now)
        if engine.commit(change):
            break
    return run


def rerun(engine: Engine, original_id: str) -> Run:
    """Run now, with what that run was given."""
    original = engine.run(original_id)
    job, now = engine.job(original.job), engine.now()
    if original.missed and original.missed.count > 1:
        raise Conflict(f"this record stands for {original.missed.count:,} slots; use backfill")
    run = _manual(engine, job, now, None)
    run.run_now, run.rerun_of = True, original.id
    run.scheduled_for, run.parent_run = original.scheduled_for, original.parent_run
    copies = payloads.Copies(engine)
    run.data = copies.hand(run.id, children.given(original))
    copies.make()
    return _add(engine, job, run, now)


def backfill(
    engine: Engine, name: str, first_at: int, last_at: int, *, every_slot: bool, dry_run: bool
) -> Backfill:
    """Both ends count. Slots in the future are left to the schedule."""
    job, now = engine.job(name), engine.now()
    if not job.spec.timetable.points:
        raise TockworkError(f"{name} has no clock points, so it has no slots to backfill")
    if first_at > last_at:
        raise TockworkError("the start of the range is later than its end")
    timetable = through_all_time(job.spec.timetable)
    last_at = min(last_at, now - timetable.jitter)
    every = list(
        islice(slots.remaining(timetable, first_at, last_at, ()), limits.BACKFILL_SLOTS + 1)
    )
    if len(every) > limits.BACKFILL_SLOTS:
        raise TooLarge(f"that range has more than {limits.BACKFILL_SLOTS:,} slots; split it")
    succeeded = [] if every_slot else _successes(engine, job, first_at, last_at)
    chosen = [slot.at for slot, _ in slots.remaining(timetable, first_at, last_at, succeeded)]
    if chosen and not dry_run:
        range_id = engine.token()
        left_out = msgspec.json.encode(succeeded).decode()
        task = SlotRange(
            job=name,
            incarnation=job.incarnation,
            id=range_id,
            trigger="backfill",
            timetable=timetable,
            next_at=chosen[0],
            last_at=last_at,
            left_out=payloads.keep(engine.blobs, f"series.{range_id}/succeeded", left_out),
            due_at=now,
        )
        engine.commit(Change(task))
    return Backfill(chosen, len(every) - len(chosen))


def _successes(engine: Engine, job: Job, first_at: int, last_at: int) -> list[int]:
    # A retry, rerun or earlier backfill of a slot may lie anywhere after it in the history.
    return sorted(
        run.scheduled_for
        for run in run_views.history(engine, job, since=first_at)
        if run.status == "succeeded" and first_at <= run.scheduled_for <= last_at
    )


def _manual(engine: Engine, job: Job, at: int, given: Any) -> Run:
    run = transitions.new_run(job, run_id(job.name, at, engine.token()), "manual", at)
    if given is not None:
        text = payloads.encode(given, "the input")
        run.data["input"] = payloads.keep(engine.blobs, f"{run.id}/input", text)
    return run


def _add(engine: Engine, job: Job, run: Run, now: int) -> Run:
    change = Change()
    transitions.enqueue(change, run, job, now)
    # Its id is new, so only this very write, repeated after a lost answer, can be in the way.
    if not engine.commit(change):
        engine.announce([run])
    return run


def _reminder(engine: Engine, job: Job, key: str) -> tuple[Receipt, Run | None]:
    name = digest(job.incarnation, "key", key, size=16)
    receipt = engine.read(Receipt, receipt_key(job.name, name))
    if receipt is None:
        return Receipt(job=job.name, id=name, run=""), None
    run = engine.read(Run, run_key(receipt.run))
    return receipt, run if run and run.status == "queued" else None


def _withdrawal(engine: Engine, run: Run, reason: str, now: int) -> Change:
    run.reason, run.unnoticed = reason, True
    return settle.ending(engine, run, "cancelled", now)


def run_at_start(engine: Engine) -> None:
    """Queues the `@reboot` jobs."""
    for job in job_views.all_jobs(engine):
        if job.spec.at_start and job.active:
            now = engine.now()
            run = transitions.new_run(job, run_id(job.name, now, engine.token()), "start", now)
            _add(engine, job, run, now)
