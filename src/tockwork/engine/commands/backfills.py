"""Backfills: each past slot gets a pipeline run, or has the one that it has repaired."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.changes import Change
from tockwork.engine.commands import reruns, slot_ranges
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest, run_id
from tockwork.engine.queries import old_runs, pipeline_views, run_views
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import (
    FAILURES,
    Job,
    Receipt,
    Run,
    SlotRange,
    receipt_key,
    run_key,
    slot_range_key,
)
from tockwork.engine.rules import pipelines, slots, transitions
from tockwork.engine.rules.retention import MIN_RETENTION
from tockwork.engine.rules.tree import Tree
from tockwork.errors import NotFound, TockworkError, TooLarge
from tockwork.schedule.instants import DAY
from tockwork.schedule.timetable import Slot, through_all_time

MOST_PARALLEL = 40
"""One transaction subscribes to all that is in flight."""

_TAKEN_AT_ONCE = 15
_SHOWN_FOR = 30 * DAY
_RECOUNTED_RECORDS = 20_000
"""So that a list of backfills does not time out, failures beyond these stay as they were."""


class Plan(NamedTuple):
    slots: list[int]
    """Those that run or are repaired, oldest first."""
    succeeded: int
    running: int
    """How many are left out, for either reason."""
    record: SlotRange | None


def start(
    engine: Engine,
    name: str,
    first_at: int,
    last_at: int,
    *,
    every_slot: bool = False,
    dry_run: bool = False,
    parallel: int = 1,
) -> Plan:
    """Both ends count. Slots in the future are left to the schedule."""
    job, now = engine.job(name), engine.now()
    if not job.spec.timetable.points:
        above = "; backfill the scheduled jobs that lead to it" if job.spec.parents else ""
        raise TockworkError(f"{name} has no clock points, so it has no slots to backfill{above}")
    if first_at > last_at:
        raise TockworkError("the start of the range is later than its end")
    timetable = through_all_time(job.spec.timetable)
    last_at = min(last_at, now - timetable.jitter)

    def remaining(left_out: list[int]) -> list[int]:
        found = slots.remaining(timetable, first_at, last_at, left_out)
        return [slot.at for slot, _ in islice(found, limits.BACKFILL_SLOTS + 1)]

    if len(every := remaining([])) > limits.BACKFILL_SLOTS:
        raise TooLarge(f"that range has more than {limits.BACKFILL_SLOTS:,} slots; split it")
    by_status: dict[str, list[int]] = defaultdict(list)
    broken: dict[int, list[str]] = defaultdict(list)
    unmatched = Counter(every)
    for root, status in _pipeline_runs(engine, job, first_at, last_at):
        # After `--all` a slot has several pipeline runs, and the newest counts.
        unmatched[root.scheduled_for] -= 1
        if unmatched[root.scheduled_for] < 0 and status != "running":
            continue
        by_status[status].append(root.scheduled_for)
        if status in ("failed", "incomplete") and not every_slot:
            broken[root.scheduled_for].append(root.id)
    succeeded = [] if every_slot else by_status["succeeded"]
    left_out = sorted(succeeded + by_status["running"])
    chosen, unfinished = remaining(left_out), len(remaining(succeeded))
    record = None
    if chosen and not dry_run:
        folder = f"series.{(range_id := engine.token())}"
        record = SlotRange(
            job=name,
            former_names=job.former_names,
            incarnation=job.incarnation,
            id=range_id,
            trigger="backfill",
            timetable=timetable,
            created_at=now,
            first_at=chosen[0],
            next_at=chosen[0],
            last_at=last_at,
            total=len(chosen),
            parallel=parallel,
            every_slot=every_slot,
            left_out=payloads.keep_json(engine.blobs, f"{folder}/left-out", left_out),
            roots=payloads.keep_json(engine.blobs, f"{folder}/roots", broken),
            due_at=now,
        )
        if not engine.commit(Change(record)):
            engine.announce([record])  # The write had succeeded, and its answer was lost.
    return Plan(chosen, len(every) - unfinished, unfinished - len(chosen), record)


def cancel(engine: Engine, name: str, range_id: str) -> SlotRange:
    """No further slot starts, and the pipeline runs in flight are cancelled."""
    for _ in engine.tries():
        record = find(engine, name, range_id)
        if record.expires_at is not None:
            return record
        record.cancelled, record.due_at = True, engine.now()
        if engine.commit(Change(record)):
            break
    for root in engine.read_many(Run, list(map(run_key, record.in_flight))):
        reruns.cancel_pipeline(engine, root)
    return record


def find(engine: Engine, name: str, range_id: str) -> SlotRange:
    key = slot_range_key(engine.job(name).first_name, range_id)
    record = engine.read(SlotRange, key) if range_id.isalnum() else None
    if record is None or record.trigger != "backfill":
        raise NotFound(f"{name} has no backfill {range_id!r}")
    return with_progress(engine, record)


def with_progress(engine: Engine, record: SlotRange) -> SlotRange:
    """Format 1 kept no progress, so a backfill that it began counts from its slot in flight."""
    if record.created_at or record.expires_at or not (job := engine.job_of(record)):
        return record
    history = run_views.history(engine, job) if record.taken else ()
    own = (run for run in history if run.slot_range == record.id)
    last = next((run for run in own if run.scheduled_for == record.next_at), None)
    record.created_at = last.ready_at if last else engine.now()
    record.first_at, record.in_flight = record.next_at, (last.root_id,) if last else ()
    record.total = len(record.in_flight) + sum(1 for _ in slot_ranges.take(engine, replace(record)))
    return record


def advance(engine: Engine, record: SlotRange) -> bool:
    """Counts the pipeline runs that have ended, and starts others. False after a lost race."""
    job, now, change = engine.job_of(record), engine.now(), Change(with_progress(engine, record))
    if record.repairing and not record.cancelled:
        reruns.repair(engine, engine.run(record.repairing), record.id, backfill=True)
    record.repairing = record.due_at = None
    in_flight = []
    for root in engine.read_many(Run, list(map(run_key, record.in_flight))):
        scan = Scan(engine, root)
        if awaited := scan.first_unfinished():
            in_flight.append(root.id)
            pipelines.subscribe(change, awaited, record.key, now)
        else:
            _count(change, record, scan.tree, root, now)
    record.in_flight = tuple(in_flight)

    if job and not record.cancelled:
        coming = slot_ranges.take(engine, record)
        for taken in range(_TAKEN_AT_ONCE + 1):
            if len(record.in_flight) >= record.parallel:
                break
            if taken == _TAKEN_AT_ONCE or record.repairing:
                record.due_at = now
                break
            if (slot := next(coming, None)) is None:
                break
            _begin(engine, change, record, job, slot)
    if record.repairing:
        record.due_at = now
    elif not record.in_flight and record.due_at is None:
        record.expires_at = now + _SHOWN_FOR
    return engine.commit(change)


def _begin(engine: Engine, change: Change, record: SlotRange, job: Job, slot: Slot) -> None:
    """A receipt names the slot's pipeline run, so that two backfills cannot both start one."""
    now = engine.now()
    name = digest(job.incarnation, "slot", slot.at, record.taken, size=16)
    receipt = engine.read(Receipt, receipt_key(job.first_name, name))
    known = msgspec.json.decode(
        payloads.load(engine.blobs, record.roots), type=dict[int, list[str]]
    )
    earlier = (
        receipt.run if receipt else next(iter(known.get(slot.at, [])[record.taken - 1 :]), None)
    )
    root = engine.read(Run, run_key(earlier)) if earlier else None
    status = pipeline_views.pipeline(engine, root).status if root else None
    if status == "running" or (status == "succeeded" and not record.every_slot):
        record.total -= 1
    elif root and not record.every_slot:
        record.repairing = root.id
        record.in_flight += (root.id,)
    else:
        new_id = run_id(job.name, now, digest(record.id, slot.at, record.taken))
        run = transitions.new_run(job, new_id, "backfill", slot.at)
        run.ready_at, run.slot_range, run.backfill = now, record.id, True
        run.repair = record.id if record.every_slot else None
        transitions.enqueue(change, run, job, now)
        receipt = receipt or Receipt(job=job.first_name, id=name, run="")
        receipt.run, receipt.expires_at = run.id, now + max(MIN_RETENTION, job.spec.retention)
        change.puts.append(receipt)
        record.in_flight += (run.id,)


def _count(change: Change, record: SlotRange, tree: Tree, root: Run, now: int) -> None:
    """A receipt names each pipeline run that failed, since a rerun may yet repair it."""
    broken = (
        node.run
        for node in pipelines.walk(tree, root.id)
        if node.run and pipelines.is_broken(node.run)
    )
    if pipelines.status(tree, root.id) == "succeeded":
        record.successes += 1
    elif not record.cancelled or any(run.status in FAILURES for run in broken):
        name = _failure_name(record, record.failures)
        expires_at = max(root.expires_at or 0, now + _SHOWN_FOR)
        change.puts.append(
            Receipt(job=record.first_name, id=name, run=root.id, expires_at=expires_at)
        )
        record.failures += 1


def _failure_name(record: SlotRange, position: int) -> str:
    return digest(record.id, "failure", position, size=16)


def with_repairs(engine: Engine, records: Sequence[SlotRange]) -> Iterator[SlotRange]:
    """For showing only: a failed slot that has since been repaired counts as succeeded."""
    room, old, names = _RECOUNTED_RECORDS, old_runs.Reruns(engine), engine.names()
    for record in records:
        positions = range(min(record.failures, room))
        keys = [receipt_key(record.first_name, _failure_name(record, one)) for one in positions]
        roots = [run_key(receipt.run) for receipt in engine.read_many(Receipt, keys)]
        repaired = 0
        for root in engine.read_many(Run, roots):
            if room <= 0:
                break
            found = pipeline_views.pipeline(engine, root, old, names)
            repaired += found.status == "succeeded"
            room -= len(found.tree.items)
        yield replace(
            record, successes=record.successes + repaired, failures=record.failures - repaired
        )


def _pipeline_runs(
    engine: Engine, job: Job, first_at: int, last_at: int
) -> Iterator[tuple[Run, str]]:
    """Those of the slots in this range, newest first. A backfill may lie anywhere after its slot.
    A slot that was skipped has nothing to repair, unless it has been rerun."""
    roots = [
        run
        for run in run_views.history(engine, job, since=first_at)
        if run.root is None and run.parent_run is None and first_at <= run.scheduled_for <= last_at
        if run.status != "skipped" or run.rerun_by
        if (run.trigger != "manual" or run.rerun_of) and run.attempt == 1 and not run.schedule
    ]
    old, names = old_runs.Reruns(engine), engine.names()
    statuses = engine.each(
        lambda root: pipeline_views.pipeline(engine, root, old, names).status, roots
    )
    return zip(roots, statuses, strict=True)
