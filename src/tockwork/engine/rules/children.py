"""The runs that a settled run leads to."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from tockwork import limits
from tockwork.engine.changes import SKEW
from tockwork.engine.ids import digest, numbered, run_id, unnumbered
from tockwork.engine.records import FAILURES, Job, Message, Payload, Run, name_at
from tockwork.engine.rules.transitions import GIVEN, new_run
from tockwork.engine.rules.tree import Link, LinkKind
from tockwork.jobs.spec import Edge

LISTED = 12
"""How many of its children a run names for people to follow."""


def given(run: Run) -> dict[str, Payload]:
    return {name: one for name, one in run.data.items() if name.startswith(GIVEN)}


def retry_of(run: Run) -> Run:
    assert run.next_attempt is not None and run.retry_at is not None
    retry = in_place_of(run, run.next_attempt, run.trigger, run.retry_at)
    retry.attempt, retry.first_run = run.attempt + 1, run.first_run or run.id
    retry.rerun_of, retry.slot_range = run.rerun_of, run.slot_range
    retry.fixes_failure = run.fixes_failure
    return retry


def in_place_of(run: Run, new_id: str, trigger: str, ready_at: int) -> Run:
    """A retry or a rerun, without its data."""
    again = new_run(run, new_id, trigger, run.scheduled_for)
    again.ready_at, again.parent_run, again.depth = ready_at, run.parent_run, run.depth
    again.per, again.schedule, again.reminder = run.per, run.schedule, run.reminder
    again.joined = run.joined
    again.recall = run.recall if run.repeats_success else None
    _inherit(again, run)
    return again


def _inherit(run: Run, source: Run) -> None:
    run.root = None if source.lacks_root else source.root_id
    run.root_retention, run.anchors = source.root_retention, source.anchors
    run.fan_out, run.backfill, run.repair = source.fan_out, source.backfill, source.repair


def existed(edge: Edge, parent: Run, now: int) -> bool:
    """A new child ignores a parent that had already finished."""
    assert parent.finished_at is not None
    # An edge that seems to be from the future is an old one, on a clock that was set back.
    return not parent.finished_at < edge.since <= now + SKEW


def is_met(edge: Edge, parent: Run) -> bool:
    if parent.job not in edge.parents:
        return False
    if edge.branch is not None and edge.branch != parent.branch:
        return False
    if edge.on == "failed":
        return parent.status in FAILURES
    return edge.on == "completed" or parent.status == "succeeded"


def tail_of(parent: Run, job: Job, cause: str) -> str:
    return digest(parent.id, job.incarnation, cause)


def link_to(parent: Run, job: Job, kind: LinkKind, tail: str, items: int = 1) -> Link:
    return Link(name_at(job.former_names, job.name, parent.finished_at or 0), kind, tail, items)


def child_of(parent: Run, job: Job, tail: str, position: int = 0, at: int | None = None) -> Run:
    """A child shares its parent's `scheduledFor`, so a backfilled chain works on one slot.
    It is ready at `at`, or else when its parent finished."""
    assert parent.finished_at is not None and parent.shown_until_at is not None
    at = parent.finished_at if at is None else at
    child_id = run_id(name_at(job.former_names, job.name, at), at, numbered(tail, position))
    child = new_run(job, child_id, "parent", parent.scheduled_for)
    child.ready_at, child.parent_run, child.depth = at, parent.id, parent.depth + 1
    _inherit(child, parent)
    retention = max(parent.root_retention, parent.shown_until_at - parent.finished_at)
    child.root_retention = retention if retention > job.spec.retention else 0
    if child.depth > limits.CHAIN_DEPTH:
        child.error = f"this chain of runs is longer than {limits.CHAIN_DEPTH:,}"
    return child


def items_of(parent: Run, job: Job, tail: str, positions: range) -> Iterator[tuple[int, Run]]:
    """The runs of a `forEach`, without their data. They differ only in their ids."""
    model = child_of(parent, job, tail)
    model.fan_out, (stem, _) = parent.fan_out or parent.id, unnumbered(model.id)
    for position in positions:
        yield position, replace(model, id=numbered(stem, position), data={})


def inheritance(parent: Run) -> dict[str, Payload]:
    """What a child is given."""
    data = {"parent": parent.data.get("output", "null")}
    if parent.status in FAILURES:
        data["failure"] = msgspec.json.encode(failure_of(parent)).decode()
    return data


def failure_of(run: Run) -> dict[str, str | None]:
    return {
        "job": run.job,
        "run": run.id,
        "status": run.status,
        "step": run.step,
        "error": run.error,
    }


def message_about(run: Run, job: Job, log: str) -> Message:
    assert run.finished_at is not None and job.spec.notify is not None
    (occasion,), zone = run.occasions, job.spec.timetable.zone
    message = Message(occasion, run.job, run.finished_at, zone, run.id, run.status, run.step)
    message.error = run.error
    if "output" in job.spec.notify.on:
        message.log = _tail(log, limits.NOTICE_OUTPUT_BYTES)
    elif occasion == "failed":
        message.log = _tail(log, limits.NOTICE_LOG_BYTES)
    return message


def _tail(log: str, size: int) -> str | None:
    content = log.encode()
    return (log if len(content) <= size else "…" + content[-size:].decode(errors="ignore")) or None
