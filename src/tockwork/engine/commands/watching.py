"""One poll at a time for each watched source: store the runs, then move the position."""

from typing import Any, NamedTuple

import msgspec

from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import events
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.queries.job_views import listeners, position_of
from tockwork.engine.records import Health, Job, Stored, Watch, health_key
from tockwork.engine.rules import health
from tockwork.jobs.spec import Trigger
from tockwork.schedule.instants import DAY, MINUTE
from tockwork.triggers.watching import Polled, PollFailed

LEASE = 10 * MINUTE
FAILED_POLLS = 3
"""So many in a row make the job count as failed, unless `notify.after` asks for more."""

_LONGEST_BACK_OFF = 15 * MINUTE
_NOTE_SHOWN = DAY


class Poll(NamedTuple):
    watch: Watch
    jobs: list[Job]
    position: Any
    """None until a baseline is stored."""
    started_at: int


def trigger_of(job: Job) -> Trigger:
    assert job.spec.trigger is not None
    return job.spec.trigger


def lease(engine: Engine, watch: Watch) -> Poll | None:
    now = engine.now()
    jobs = listeners(engine, watch)
    if not any(job.active for job in jobs):
        watch.claim = watch.due_at = None  # It keeps its place until a resume makes it due.
        engine.commit(Change(watch))
        return None
    position = position_of(engine, watch)
    watch.claim, watch.due_at = engine.token(), now + LEASE
    return Poll(watch, jobs, position, now) if engine.commit(Change(watch)) else None


def finish(engine: Engine, poll: Poll, result: Polled | PollFailed) -> None:
    watch = _still_leased(engine, poll)
    if watch is None:
        return
    jobs = listeners(engine, watch)
    error = str(result) if isinstance(result, PollFailed) else None
    # If every job was paused during the poll, its events are left for the resume.
    polled = result if isinstance(result, Polled) and any(job.active for job in jobs) else None
    position, position_digest = watch.position, watch.position_digest
    if polled:
        for job in jobs:
            if poll.position is None or job.name in watch.newcomers:
                continue
            wanted = [one for one in polled.events if one.jobs is None or job.name in one.jobs]
            events.deliver(engine, job, wanted)
        text = msgspec.json.encode(polled.position, order="deterministic").decode()
        if (position_digest := digest(text, size=16)) != watch.position_digest:
            position = payloads.keep(engine.blobs, f"{watch.blob_folder}/{watch.claim}", text)
    failures = watch.failures + 1 if error else 0
    for job in jobs:
        _note_health(engine, job, error, failures)

    every = min((trigger_of(job).every for job in jobs), default=MINUTE)
    for losses in engine.tries():
        if losses and (watch := _still_leased(engine, poll)) is None:
            return
        assert watch is not None
        now = engine.now()
        spent = watch.position if watch.position != position else None
        watch.position, watch.position_digest = position, position_digest
        watch.claim, watch.polled_at, watch.failures, watch.error = None, now, failures, error
        if isinstance(result, PollFailed):
            back_off = min(every << min(failures - 1, 20), max(every, _LONGEST_BACK_OFF))
            watch.due_at = now + max(back_off, min(result.retry_after, DAY))
        else:
            if result.note or now - (watch.noted_at or 0) > _NOTE_SHOWN:
                watch.note, watch.noted_at = result.note, now if result.note else None
            if polled and not result.more:
                watch.newcomers = tuple(sorted({*watch.newcomers} - {*poll.watch.newcomers}))
            watch.due_at = now if result.more else max(now, min(poll.started_at, now) + every)
        if engine.commit(Change(watch)):
            if isinstance(spent, Stored):
                payloads.discard(engine, spent)
            return


def _still_leased(engine: Engine, poll: Poll) -> Watch | None:
    watch = engine.read(Watch, poll.watch.key)
    return watch if watch and watch.claim == poll.watch.claim else None


def _note_health(engine: Engine, job: Job, error: str | None, failures: int) -> None:
    notify = job.spec.notify
    if 0 < failures < max(FAILED_POLLS, notify.after if notify else 0):
        return
    for _ in engine.tries():
        state = engine.read(Health, health_key(job.name)) or Health(
            job=job.name, incarnation=job.incarnation
        )
        if state.watcher_failing == bool(error):
            return
        if engine.commit(health.note_watcher(state, job, error, engine.now())):
            return
