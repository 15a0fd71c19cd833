"""Replacing one job with its next state, together with everything that depends on that."""

from collections.abc import Callable, Iterable
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from tockwork import limits
from tockwork.engine.changes import Change
from tockwork.engine.commands import (
    cursors,
    deleted_jobs,
    expiry,
    holders,
    keys,
    leases,
    schedules,
    wait_queue,
)
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    LIMIT_QUEUE,
    Cursor,
    Health,
    Item,
    Job,
    Reconciled,
    Reconciliation,
    Semaphore,
    Watch,
    cursor_key,
    health_key,
    job_key,
    memories_of,
    pause_queue_of,
    schedules_of,
    semaphore_key,
    unless_vanished,
    wait_queue_of,
    watch_key,
)
from tockwork.engine.rules import health, slots
from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs.sources import source_of
from tockwork.jobs.spec import Edge, Spec
from tockwork.schedule.timetable import Point

P = TypeVar("P", Point, Edge)

_STOPS_REMEMBERED = 20


def dated(spec: Spec, job: Job | None, now: int) -> Spec:
    """Gives each point the time when it was first saved, so that no edit acts backwards. What
    depends on a name stays as it was before any rename."""
    earlier = job.spec if job else Spec(steps=())

    def date(points: Iterable[P], known: tuple[P, ...]) -> tuple[P, ...]:
        since = {point.id: point.since for point in known}
        in_order = sorted(points, key=lambda point: point.id)
        return tuple(replace(point, since=since.get(point.id, now)) for point in in_order)

    ids = {edge.id for edge in spec.edges}
    gone = {replace(edge, id="", since=0): edge for edge in earlier.edges if edge.id not in ids}
    kept = {edge.id for edge in earlier.edges}
    edges = (
        edge if edge.id in kept else gone.pop(replace(edge, id="", since=0), edge)
        for edge in spec.edges
    )
    points = date(spec.timetable.points, earlier.timetable.points)
    timetable, trigger = replace(spec.timetable, points=points), spec.trigger
    if job and job.former_names and trigger and trigger.source:
        trigger = replace(trigger, source=source_of(job.first_name, trigger.kind, trigger.fields))
    return replace(spec, timetable=timetable, edges=date(edges, earlier.edges), trigger=trigger)


Addition = Callable[[Change, Job | None, Job | None, int], bool]
"""Adds to an edit's commit, given the job before, the job after and the time. False: start over."""


def edit(
    engine: Engine,
    name: str,
    decide: Callable[[Job | None, int], Job | None],
    add: Addition = lambda change, old, new, now: True,
) -> Job | None:
    """`decide` gets the job and the time, and gives a changed copy, None to delete the job, or the
    job itself to leave it. It is asked again after a lost race."""
    recorded: list[Item] = []
    try:
        for _ in engine.tries():
            old = engine.read(Job, job_key(name))
            now = engine.now()
            new = decide(old, now)
            if new is old or _Edit(engine, old, new, now).store(recorded, add):
                return new
        return None
    finally:
        # Sent after the edit is stored, so that a slot due before a pause finds the job paused.
        engine.announce(recorded)


def _slot_settings(job: Job | None) -> tuple[object, ...] | None:
    if job is None or not job.active or not job.spec.timetable.points:
        return None
    spec = job.spec
    return spec.timetable, spec.catch_up, spec.catch_up_window, spec.retention


def _admission(job: Job | None) -> tuple[object, ...] | None:
    if job is None:
        return None
    spec = job.spec
    return job.active, job.awaits_return, spec.overlap, spec.concurrency, spec.per, spec.limits


def _may_have_room_for_keys(old: Job, new: Job) -> bool:
    is_looser = new.spec.overlap != old.spec.overlap or new.spec.concurrency > old.spec.concurrency
    return old.has_keys and old.spec.uses_semaphore and is_looser


def _shape(job: Job | None) -> str | None:
    return schedules.shape_of(job).digest if job else None


def _semaphore_use(job: Job | None) -> tuple[object, ...]:
    """A new run falls asleep on a check of the semaphore alone, so its terms count too."""
    if job is None or not job.spec.uses_wait_queue:
        return bool(job and job.spec.uses_semaphore), None
    return True, _admission(job)


def _source(job: Job | None) -> str | None:
    return job.spec.trigger.source if job and job.spec.trigger else None


class _Edit:
    def __init__(self, engine: Engine, old: Job | None, new: Job | None, now: int) -> None:
        self.engine, self.old, self.new, self.now = engine, old, new, now
        self.job = cast("Job", new or old)
        self.change = Change(new) if new else Change()
        if new is None:
            self.change.deletes.append(self.job)

    def store(self, recorded: list[Item], add: Addition) -> bool:
        if _slot_settings(self.old) != _slot_settings(self.new) and not self._replace_cursor(
            recorded
        ):
            return False
        self._set_keys()
        self._link_parents()
        self._set_health()
        if self.old and self.old.spec.overlap == "queue" != self.job.spec.overlap:
            self.job.queue_ended_at = self.now
        self._set_semaphore()
        self._set_watches()
        if self.old and _admission(self.old) != _admission(self.new):
            self._add_reconciliation()
        if self.old and self.new and holders.are_affected(self.old.spec, self.new.spec):
            holders.adopt_with_job(self.engine, self.change, self.old.spec, self.new, self.now)
            self._reconcile_later("holders", (), again=True)
        if not add(self.change, self.old, self.new, self.now) or not self.engine.commit(
            self.change
        ):
            return False

        engine = self.engine
        for item in self.change.puts:
            if isinstance(item, Cursor):
                cursors.send_first_hints(engine, item, self.now)
            elif isinstance(item, Reconciliation) and item.of == "queues":
                wait_queue.reconcile(engine, item)
            elif isinstance(item, Reconciliation) and item.of == "inFlight":
                deleted_jobs.cancel_waiting(engine, item)
            elif isinstance(item, Reconciliation) and item.of == "holders":
                holders.reconcile(engine, item)
        expiry.delete_blobs(engine, (item.blob_folder for item in self.change.deletes))
        return True

    def _replace_cursor(self, recorded: list[Item]) -> bool:
        """Records the slots that are already due, and starts a new cursor behind them."""
        job, now = self.job, self.now
        old = self.engine.read(Cursor, cursor_key(job.name)) if _slot_settings(self.old) else None
        if old and not cursors.record_due_slots(self.engine, old, now, recorded):
            return False
        if old and (task := leases.after_replacing(self.engine, job, old, now)):
            self.change.puts.append(task)
        job.schedule_version = self.engine.token()
        catch_up_range = (old or job).catch_up_range
        if _slot_settings(self.new) is None:
            job.catch_up_range = catch_up_range
            self.change.deletes += [old] if old else []
            return True
        spec, job.catch_up_range = job.spec, None
        cursor = Cursor(
            version=old.version if old else 0,
            job=job.name,
            incarnation=job.incarnation,
            schedule_version=job.schedule_version,
            timetable=spec.timetable,
            passed_at=now,
            catch_up=spec.catch_up,
            catch_up_window=spec.catch_up_window,
            retention=spec.retention,
            former_names=job.former_names,
            catch_up_range=catch_up_range if spec.catch_up == "all" else None,
        )
        if old:
            cursor.rewound_from_at, cursor.rewound_to_at = old.rewound_from_at, old.rewound_to_at
            cursor.passed_at = max(old.passed_at, now - old.timetable.jitter)
        elif self.old and not self.old.active:
            # A pause drops only the runs that were to start during it.
            cursor.passed_at = now - spec.timetable.jitter
        slots.move(cursor, cursor.passed_at)
        if self.engine.store.bills_indexes:
            cursor.cycle = slots.cycle_to_enter(cursor, now)
        self.change.puts.append(cursor)
        return True

    def _set_keys(self) -> None:
        old, new = self.old, self.new
        if new:
            new.has_keys |= new.spec.per is not None
            if old and new.spec.per is not None and (old.spec.per is None or old.had_runs_to_key):
                new.had_runs_to_key = bool(keys.first_without_key(self.engine, new))
            else:
                new.had_runs_to_key = False
            if old and (new.paused > old.paused or new.active < old.active):
                new.stops = old.stops + 1
            if old and old.active != new.active:
                if old.has_keys and old.active and old.restarted_at:
                    last = old.stopped_at or 0, old.restarted_at
                    new.earlier_stops = (*old.earlier_stops, last)[-_STOPS_REMEMBERED:]
                new.restarted_at = self.now if new.active else None
                new.stopped_at = old.stopped_at if new.active else self.now
        groups: tuple[str, ...] = ()
        if old and old.has_keys and _shape(old) != _shape(new):
            groups += (schedules_of(old.incarnation),)
        if old and new is None and (old.has_keys or old.spec.remember):
            groups += (memories_of(old.incarnation),)
        if groups:
            self._reconcile_later("schedules", groups)

    def _link_parents(self) -> None:
        name = self.job.name
        before, after = (
            job.spec.parents if job else set() for job in map(unless_vanished, (self.old, self.new))
        )
        if before == after:
            return
        found = self.engine.read_many(Job, [job_key(parent) for parent in sorted(before ^ after)])
        parents = list(filter(unless_vanished, found))
        for gone in sorted(after - before - {parent.name for parent in parents}):
            raise InvalidJobs([Problem(f"there is no job named {gone!r}", name, "schedule")])
        if sum(len(msgspec.json.encode(parent)) for parent in parents) > limits.RELINKED_BYTES:
            message = (
                "the parents that this adds or removes are together larger than "
                f"{limits.RELINKED_BYTES // limits.MB} MB; change a few at a time"
            )
            raise InvalidJobs([Problem(message, name, "schedule")])
        for parent in parents:
            others = set(parent.children) - {name}
            parent.children = tuple(sorted(others | {name} if parent.name in after else others))
            if len(parent.children) > limits.CHILDREN:
                message = f"{parent.name} already has {limits.CHILDREN:,} children, the limit"
                raise InvalidJobs([Problem(message, name, "schedule")])
            self.change.puts.append(parent)

    def _set_health(self) -> None:
        def concerns(job: Job | None) -> tuple[object, ...]:
            period = job and job.spec.expect_success_every
            return period, period and job and job.active, _source(job)

        job = self.job
        if self.old and self.new and concerns(self.old) == concerns(self.new):
            return
        state = self.engine.read(Health, health_key(job.name))
        if state and (
            self.new is None or (state.incarnation != job.incarnation and not concerns(job)[0])
        ):
            self.change.deletes.append(state)
        elif self.new and (state or job.spec.expect_success_every):
            state = health.of_this_incarnation(state, job)
            state.watcher_failing &= _source(self.old) == _source(job)
            health.expect_from(state, job, state.expected_since_at or self.now)
            self.change.puts.append(state)

    def _set_semaphore(self) -> None:
        job, old = self.job, self.old
        if self.new and _semaphore_use(old) == _semaphore_use(job):
            return
        semaphore = (
            self.engine.read(Semaphore, semaphore_key(job.first_name, job.incarnation))
            if old
            else None
        )
        if self.new is None:
            self.change.deletes += [semaphore] if semaphore else []
            return
        semaphore = semaphore or Semaphore(job=job.first_name, incarnation=job.incarnation)
        semaphore.uses_wait_queue = job.spec.uses_wait_queue
        self.change.puts.append(semaphore)

    def _set_watches(self) -> None:
        name = self.job.name
        before, after = _source(self.old), _source(self.new)
        if before and before != after and (left := self.engine.read(Watch, watch_key(before))):
            left.jobs = tuple(job for job in left.jobs if job != name)
            (self.change.puts if left.jobs else self.change.deletes).append(left)
        if after:
            watch = self.engine.read(Watch, watch_key(after))
            watch = watch or Watch(source=after, incarnation=self.engine.token(), jobs=())
            if watch.jobs and name not in watch.jobs:
                watch.newcomers = tuple(sorted({*watch.newcomers, name}))
            watch.jobs = tuple(sorted({*watch.jobs, name}))
            if watch.claim is None:
                watch.due_at = self.now
            self.change.puts.append(watch)

    def _add_reconciliation(self) -> None:
        job = self.job
        has_returned = self.old and self.old.awaits_return and not job.awaits_return
        if self.new and not self.new.active and not has_returned:
            return
        partitions = [
            wait_queue_of(job.first_name, job.incarnation),
            pause_queue_of(job.incarnation),
        ]
        dropped = set(self.old.spec.limits if self.old else ())
        dropped -= set(self.new.spec.limits if self.new else ())
        histories = [] if self.new else [f"runs#{name}" for name in job.names]
        partitions += [*histories, *(LIMIT_QUEUE + name for name in sorted(dropped))]
        self._reconcile_later("queues", tuple(partitions))
        if self.old and self.new and _may_have_room_for_keys(self.old, self.new):
            self._reconcile_later("keys", ())
        if histories:
            self._reconcile_later("inFlight", tuple(histories))

    def _reconcile_later(
        self, of: Reconciled, partitions: tuple[str, ...], *, again: bool = False
    ) -> None:
        self.change.puts.append(
            Reconciliation(
                job=self.job.name,
                incarnation=self.job.incarnation,
                id=self.engine.token(),
                of=of,
                partitions=partitions,
                again=again,
                due_at=self.now,
            )
        )
