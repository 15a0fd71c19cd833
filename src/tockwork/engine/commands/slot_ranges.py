"""Slots that run one at a time, oldest first: backfills, and `catchUp: all`."""

import msgspec

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, run_id, slot_run_id
from tockwork.engine.records import Job, Run, SlotRange, run_key, slot_range_key
from tockwork.engine.rules import slots, transitions
from tockwork.engine.rules.slots import remaining


def advance(engine: Engine, slot_range: SlotRange) -> None:
    """Queues the next slot. The slot range then waits until that run's last attempt has settled."""
    now = engine.now()
    job, change = engine.job_of(slot_range), Change(slot_range)
    run = job and _take_next(engine, slot_range, now)
    if job and run:
        run.slot_range, slot_range.due_at = slot_range.id, None
        transitions.enqueue(change, run, job, now)
    else:
        _close(slot_range, now)
        if slot_range.successor and (
            then := engine.read(SlotRange, (slot_range.key[0], slot_range.successor))
        ):
            then.due_at = now
            change.puts.append(then)
    engine.commit(change)


def is_under_way(engine: Engine, job: Job, first_at: int, last_at: int) -> bool:
    """Whether a slot range has still to finish with some of this stretch of time."""
    after = ""
    while page := engine.store.partition(slot_range_key(job.name, "")[0], above=after, limit=100):
        for one in page:
            assert isinstance(one, SlotRange)
            overlaps = one.next_at <= last_at and first_at <= one.last_at
            if overlaps and one.incarnation == job.incarnation and one.expires_at is None:
                return True
        after = page[-1].key[1]
    return False


def go_on_after(engine: Engine, change: Change, run: Run, now: int) -> None:
    if run.slot_range and (
        slot_range := engine.read(SlotRange, slot_range_key(run.job, run.slot_range))
    ):
        if run.trigger == "backfill" and run.reason == "requested":
            _close(slot_range, now)  # Cancelling a backfill's run is the way to stop the backfill.
        else:
            slot_range.due_at = now
        change.puts.append(slot_range)


def _close(slot_range: SlotRange, now: int) -> None:
    slot_range.due_at, slot_range.expires_at = None, now


def _take_next(engine: Engine, slot_range: SlotRange, now: int) -> Run | None:
    succeeded = msgspec.json.decode(
        payloads.load(engine.blobs, slot_range.left_out), type=list[int]
    )
    timetable = slot_range.timetable
    for slot, taken in remaining(
        timetable, slot_range.next_at, slot_range.last_at, succeeded, slot_range.taken
    ):
        slot_range.next_at, slot_range.taken = slot.at, taken
        if slot_range.trigger == "backfill":
            new_id = run_id(slot_range.job, now, digest(slot_range.id, slot.at, taken))
            run = transitions.new_run(slot_range, new_id, "backfill", slot.at)
            run.ready_at = now
            return run
        slot_run = slot_run_id(slot_range.job, slot_range.incarnation, slot)
        if engine.store.get(run_key(slot_run)) is None:
            return slots.run_of(slot_range, slot_run, slot.at, timetable.jitter)
    return None
