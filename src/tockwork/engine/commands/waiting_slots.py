"""A slot that has to wait for room is stored as queued, so that it is never taken for missed."""

from tockwork.engine.changes import Change, Hint
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of, job_of, time_of
from tockwork.engine.records import Job, job_key
from tockwork.engine.rules import slots, transitions


def store_as_queued(engine: Engine, hint: Hint) -> None:
    """For the only worker, in the tick's own thread. Does nothing if the slot has a record."""
    job, now = engine.read(Job, job_key(job_of(hint.key))), engine.now()
    if job is None or job.schedule_version != hint.schedule_version:
        return
    if 0 <= now - hint.at <= slots.MISSED_AFTER:
        slot_at, change = time_of(hint.key), Change()
        run = slots.run_of(job, id_of(hint.key), slot_at, hint.at - slot_at)
        transitions.enqueue(change, run, job, hint.at)
        engine.commit(change)
