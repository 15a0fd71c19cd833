"""Turns a definition, as a user wrote it, into the Spec that the engine reads."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from tockwork import limits
from tockwork.errors import InvalidJobs, Problem
from tockwork.expressions.syntax import parse
from tockwork.jobs import flow, model
from tockwork.jobs.kinds import Step, compile_steps, compile_trigger
from tockwork.jobs.recipients import is_email
from tockwork.jobs.schedule import Schedule, compile_schedule
from tockwork.jobs.secret_names import secrets_denied
from tockwork.jobs.spec import Debounce, Draft, Notify, Origin, Overlap, Retry, Spec, Trigger
from tockwork.jobs.validation import Findings
from tockwork.jobs.workers import is_on_fargate, worker_for
from tockwork.parsing.spelling import quoted, shown, suggestion_or_choices
from tockwork.schedule.durations import format_duration
from tockwork.schedule.instants import MINUTE

Backend = Literal["local", "aws"]
AppliedBy = Literal["serve", "deploy", "apply"]

AWS_TIMEOUT = 14 * MINUTE
"""Lambda stops at 15 minutes, and the worker needs the rest to record the outcome."""
_USUAL = Spec(steps=())
_AWS_STOPPED = AWS_TIMEOUT + _USUAL.grace
_COMPILED_BYTES = limits.DEFINITION_BYTES + 16 * limits.KB
"""Compiling spells out defaults and gives points their ids."""
_KNOWN_AT_A_TRIGGER = {"input", "parent", "parents", "item", "failure", "failures", "run"}
_TOO_LARGE = f"the definition is larger than {limits.DEFINITION_BYTES // limits.KB} KB"


def compile_job(
    name: str,
    definition: Any,
    *,
    settings: Mapping[str, Any] | None,
    folder: str | os.PathLike[str] | None,
    backend: Backend,
    now: int,
) -> tuple[Draft, list[Problem]]:
    """The job ready to be saved, and warnings about it. Raises InvalidJobs with every error.
    `settings` is None if they have errors of their own. Nothing is then checked against them."""
    text = as_json(name, definition)
    found = Findings(name)
    try:
        model.check_job_name(name)
    except ValueError as error:
        found.error((), str(error))

    # A key with no value has its default.
    written = {k: v for k, v in definition.items() if v is not None or k not in model.JOB_KEYS}
    job = found.validate(model.Job, written)
    zoning = {"unknownTimezone": "fallback"} if settings is None else settings
    schedule = compile_schedule(written, job, found, settings=zoning, now=now)
    steps = compile_steps(written, found)
    trigger = None
    if "trigger" in written:
        trigger = compile_trigger(name, written["trigger"], backend, found)
        if schedule.edges or schedule.timetable.points or schedule.at_start:
            found.error(("schedule",), "a job with a trigger is always a root, with no schedule")
    if job:
        _check_together(job, schedule, found)
        _check_flow(job, schedule, found)
    if job and settings is not None:
        _check_limits(job, settings, found)
        check_sender(job, settings, found)
        _check_worker(job, settings, found)
        if backend == "aws":
            _check_for_aws(job, schedule, steps, settings, found)
    found.raise_errors()
    assert job is not None
    _check_secrets(job, steps, settings or {}, found)
    found.raise_errors()

    spec = _spec(job, schedule, steps, trigger, None if folder is None else os.fspath(folder))
    if len(msgspec.json.encode(spec)) > _COMPILED_BYTES:
        raise InvalidJobs([Problem(f"{_TOO_LARGE} once its defaults are filled in", name)])
    return Draft(name, text, spec), found.warnings


def origin_of(definition: Mapping[str, Any], file: str, applied_by: AppliedBy) -> Origin:
    digest = hashlib.sha256(msgspec.json.encode(definition, order="sorted")).hexdigest()
    return Origin(file, applied_by, digest[:32])


def as_json(name: str, definition: Any) -> str:
    """Refuses what is too large or too deep before anything has to walk through it."""
    if not isinstance(definition, dict):
        message = f"a job is a mapping of keys such as 'action', not {shown(definition)}"
        raise InvalidJobs([Problem(message, name)])
    too_deep = Problem(f"the definition is nested more than {limits.NESTING} deep", name)
    try:
        text = msgspec.json.encode(definition)
    except RecursionError:
        raise InvalidJobs([too_deep]) from None
    except (TypeError, ValueError) as error:
        raise InvalidJobs([Problem(f"the definition is not JSON: {error}", name)]) from None
    if len(text) > limits.DEFINITION_BYTES:
        raise InvalidJobs([Problem(_TOO_LARGE, name)])
    # In a file a job stands two levels down, and whatever is saved has to survive an export.
    room = limits.NESTING - 2
    if text.count(b"{") + text.count(b"[") > room and _depth(definition) > room:
        raise InvalidJobs([too_deep])
    return text.decode()


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level:
        depth += 1
        inner = (item for one in level for item in (one.values() if type(one) is dict else one))
        level = [item for item in inner if type(item) in (dict, list)]
    return depth


def _overlap(job: model.Job) -> Overlap:
    if job.remember and job.min_delay and not job.overlap:
        return "skip"  # minDelay skips a trigger that meets a run in flight anyway.
    return job.overlap or ("queue" if job.concurrency or job.remember else "allow")


def _check_together(job: model.Job, schedule: Schedule, found: Findings) -> None:
    if job.min_delay:
        if (overlap := _overlap(job)) in ("queue", "replace"):
            cause = f"'overlap: {overlap}'" if job.overlap else "'concurrency', which means a queue"
            found.error(("minDelay",), f"cannot go with {cause}: it would skip those runs")
        if any(edge.for_each for edge in schedule.edges):
            found.error(("minDelay",), "cannot go with 'forEach': it would skip all items but one")
    if job.overlap == "allow" and job.concurrency is not None:
        found.warn(("concurrency",), "has no effect with 'overlap: allow', which sets no limit")


def _check_limits(job: model.Job, settings: Mapping[str, Any], found: Findings) -> None:
    declared = settings.get("limits", {})
    for name in job.limits:
        if name not in declared:
            advice = suggestion_or_choices(name, declared) if declared else ""
            found.error(("limits",), f"settings.limits has no {quoted(name)}{advice}")


def _check_flow(job: model.Job, schedule: Schedule, found: Findings) -> None:
    if job.debounce and any(edge.for_each for edge in schedule.edges):
        found.error(("debounce",), "cannot go with 'forEach': it would skip all items but one")
    if job.remember and (job.overlap == "allow" or (job.concurrency or 1) > 1):
        found.error(("remember",), "needs one run at a time, so that each sees the one before it")
    if job.per is not None:
        names = parse(job.per).names
        if not names:
            found.error(("per",), "gives every run the same key; write one such as $input.customer")
        elif unknown := sorted(names - _KNOWN_AT_A_TRIGGER):
            found.error(("per",), f"${unknown[0]} is not known before the run starts")


def check_sender(job: model.Job, settings: Mapping[str, Any], found: Findings) -> None:
    if job.notify and not settings.get("mail") and any(map(is_email, job.notify.to)):
        found.warn(("notify",), "no e-mail can be sent until `settings.mail` names a sender")


def _check_worker(job: model.Job, settings: Mapping[str, Any], found: Findings) -> None:
    if job.worker is not None and job.worker not in (workers := settings.get("workers", {})):
        advice = suggestion_or_choices(job.worker, workers) if workers else ""
        found.error(("worker",), f"settings.workers has no {quoted(job.worker)}{advice}")


def _check_secrets(
    job: model.Job, steps: tuple[Step, ...], settings: Mapping[str, Any], found: Findings
) -> None:
    for index, name, worker in secrets_denied(job.worker, steps, settings.get("workers", {})):
        advice = f"add it to settings.workers.{worker}.secrets"
        path = ("action",) if job.steps is None else ("steps", index)
        found.error(path, f"its worker may not read the secret {name}; {advice}")


def _check_for_aws(
    job: model.Job,
    schedule: Schedule,
    steps: tuple[Step, ...],
    settings: Mapping[str, Any],
    found: Findings,
) -> None:
    if schedule.at_start:
        found.warn(("schedule",), "@reboot never fires on AWS, where no server starts")
    workers = settings.get("workers", {})
    worker = worker_for(job.worker, steps, workers)
    if worker and (worker not in workers or is_on_fargate(workers[worker])):
        if (job.timeout or _USUAL.timeout) + (job.grace or _USUAL.grace) > _AWS_STOPPED:
            job.worker = worker  # It cannot fall back on the shared worker if `default` goes.
    elif job.timeout and job.timeout > AWS_TIMEOUT:
        found.error(
            ("timeout",),
            "this job needs a worker without Lambda's time limit; give it a 'worker' with "
            f"'runsOn: fargate', set a timeout of at most {format_duration(AWS_TIMEOUT)}, "
            "or start the work elsewhere and wait for it with 'until'",
        )
    elif (job.timeout or _USUAL.timeout) + (job.grace or 0) > _AWS_STOPPED:
        message = f"on AWS, timeout and grace together are at most {format_duration(_AWS_STOPPED)}"
        found.error(("grace",), message)


def _spec(
    job: model.Job,
    schedule: Schedule,
    steps: tuple[Step, ...],
    trigger: Trigger | None,
    folder: str | None,
) -> Spec:
    return Spec(
        steps=steps,
        timetable=schedule.timetable,
        edges=schedule.edges,
        trigger=trigger,
        at_start=schedule.at_start,
        enabled=job.enabled,
        min_delay=job.min_delay or None,
        overlap=_overlap(job),
        concurrency=job.concurrency or 1,
        per=job.per,
        limits=tuple(sorted(set(job.limits))),
        debounce=_debounce(job.debounce) if job.debounce else None,
        remember=job.remember,
        catch_up=job.catch_up,
        catch_up_window=_USUAL.catch_up_window
        if job.catch_up_window is None
        else job.catch_up_window,
        timeout=job.timeout or _USUAL.timeout,
        grace=_USUAL.grace if job.grace is None else job.grace,
        retry=_retry(job.retry) if job.retry else None,
        on_failure=job.on_failure,
        notify=_notify(job.notify) if job.notify else None,
        expect_success_every=job.expect_success_every,
        retention=job.retention or _USUAL.retention,
        renamed_from=job.renamed_from,
        description=job.description,
        tags=tuple(dict.fromkeys(job.tags)),
        folder=folder,
        worker=job.worker,
    )


def _debounce(debounce: flow.Debounce) -> Debounce:
    return Debounce(debounce.pause, debounce.at_most or 10 * debounce.pause)


def _retry(retry: model.Retry) -> Retry | None:
    count = len(retry.delays) if retry.count is None else retry.count
    return Retry(count, tuple(retry.delays)) if count else None


def _notify(notify: model.Notify) -> Notify:
    usual = Notify(tuple(dict.fromkeys(notify.to)), after=notify.after)
    return replace(usual, on=tuple(dict.fromkeys(notify.on))) if notify.on else usual
