"""Working through a range of slots, oldest first. `catchUp: all` runs them one at a time."""

from collections.abc import Iterator

import msgspec

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import slot_order
from tockwork.engine.core import Engine
from tockwork.engine.ids import slot_run_id
from tockwork.engine.records import Run, SlotRange, run_key, slot_range_key
from tockwork.engine.rules import pipelines, slots, transitions
from tockwork.schedule.timetable import Slot


def advance(engine: Engine, slot_range: SlotRange) -> bool:
    """Queues the next missed slot, whose last attempt wakes the range. False after a lost race."""
    now = engine.now()
    job, change = engine.job_of(slot_range), Change(slot_range)
    slot_range.due_at = None
    run = _next_run(engine, slot_range) if job else None
    keeps_order = run and job and job.spec.remember
    if keeps_order and (earlier := slot_order.waiting_before(engine, slot_range)):
        slot_range.taken -= 1
        if earlier.gave_back and not earlier.parked:
            earlier.due_at = now  # It would look again only later.
        pipelines.subscribe(change, earlier, slot_range.key, now)
    elif job and run:
        run.slot_range = slot_range.id
        transitions.enqueue(change, run, job, now)
    else:
        slot_range.expires_at = now
        successor = slot_range.successor and slot_range_key(
            slot_range.first_name, slot_range.successor
        )
        if successor and (then := engine.read(SlotRange, successor)):
            then.due_at = now
            change.puts.append(then)
    return engine.commit(change)


def take(engine: Engine, slot_range: SlotRange) -> Iterator[Slot]:
    """Moves the range past each slot as it gives it."""
    left_out = msgspec.json.decode(payloads.load(engine.blobs, slot_range.left_out), type=list[int])
    for slot, taken in slots.remaining(
        slot_range.timetable, slot_range.next_at, slot_range.last_at, left_out, slot_range.taken
    ):
        slot_range.next_at, slot_range.taken = slot.at, taken
        yield slot


def _next_run(engine: Engine, slot_range: SlotRange) -> Run | None:
    for slot in take(engine, slot_range):
        slot_run = slot_run_id(slot_range, slot)
        if engine.store.get(run_key(slot_run)) is None:
            return slots.run_of(slot_range, slot_run, slot.at, slot_range.timetable.jitter)
    return None
