"""The runs that a settled run leads to."""

from collections.abc import Mapping

import msgspec

from tockwork import limits
from tockwork.engine.changes import SKEW
from tockwork.engine.ids import digest, numbered, run_id
from tockwork.engine.records import FAILURES, Job, Message, Payload, Run
from tockwork.engine.rules.transitions import GIVEN, new_run
from tockwork.jobs.spec import Edge


def given(run: Run) -> dict[str, Payload]:
    return {name: one for name, one in run.data.items() if name.startswith(GIVEN)}


def retry_of(run: Run) -> Run:
    assert run.next_attempt is not None and run.retry_at is not None
    return Run(
        id=run.next_attempt,
        job=run.job,
        incarnation=run.incarnation,
        status="queued",
        trigger=run.trigger,
        scheduled_for=run.scheduled_for,
        ready_at=run.retry_at,
        attempt=run.attempt + 1,
        first_run=run.first_run or run.id,
        parent_run=run.parent_run,
        rerun_of=run.rerun_of,
        slot_range=run.slot_range,
        depth=run.depth,
    )


def fires(edge: Edge, parent: Run, now: int) -> bool:
    assert parent.finished_at is not None
    # An edge that seems to be from the future is an old one, on a clock that was set back.
    if parent.job not in edge.parents or parent.finished_at < edge.since <= now + SKEW:
        return False
    if edge.branch is not None and edge.branch != parent.branch:
        return False
    if edge.on == "failed":
        return parent.status in FAILURES
    return edge.on == "completed" or parent.status == "succeeded"


def child_of(parent: Run, job: Job, cause: str, position: int = 0, trigger: str = "parent") -> Run:
    """A child shares its parent's `scheduledFor`, so a backfilled chain works on one slot."""
    assert parent.finished_at is not None
    tail = numbered(digest(parent.id, job.incarnation, cause), position)
    child = new_run(job, run_id(job.name, parent.finished_at, tail), trigger, parent.scheduled_for)
    child.ready_at, child.parent_run, child.depth = parent.finished_at, parent.id, parent.depth + 1
    if child.depth > limits.CHAIN_DEPTH:
        child.error = f"this chain of runs is longer than {limits.CHAIN_DEPTH:,}"
    return child


def inheritance(parent: Run, others: Mapping[str, Run] | None = None) -> dict[str, Payload]:
    """What a child is given. `others` are the runs that met in a join, by job."""
    data = {"parent": parent.data.get("output", "null")}
    for name, run in (others or {}).items():
        data[f"parents.{name}"] = run.data.get("output", "null")
    if parent.status in FAILURES:
        failure = {
            "job": parent.job,
            "run": parent.id,
            "status": parent.status,
            "step": parent.step,
            "error": parent.error,
        }
        data["failure"] = msgspec.json.encode(failure).decode()
    return data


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
