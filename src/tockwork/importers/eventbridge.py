"""Reads what `aws scheduler get-schedule` prints: one schedule, or an array of them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from tockwork.errors import ScheduleError, TockworkError
from tockwork.importers.eventbridge_export import RetryPolicy, Schedule, unread_keys
from tockwork.importers.eventbridge_targets import action_for
from tockwork.importers.eventbridge_times import timings_for
from tockwork.importers.output import NoEquivalent, Output, Source
from tockwork.jobs.model import Retry
from tockwork.schedule.durations import format_duration
from tockwork.schedule.instants import DAY, MINUTE, SECOND

_EXPRESSION_KEY = re.compile(r'"ScheduleExpression"\s*:')


def is_export(content: str) -> bool:
    """True also with other text above the JSON, so that the error is about that text."""
    has_key = re.search(rf"(?m)^[ \t]*{_EXPRESSION_KEY.pattern}", content)
    return content.lstrip().startswith(("[", "{")) or bool(has_key)


def read(content: str, output: Output) -> None:
    entries = _entries(content)
    lines = _expression_lines(content)
    names = Counter(str(entry.get("Name")) for entry in entries)
    for entry in entries:
        expression = entry.get("ScheduleExpression", "")
        line = next(lines, None) if "ScheduleExpression" in entry else None
        source = Source(line, f"{entry.get('Name', '')} {expression}".strip())
        try:
            if not expression:
                raise NoEquivalent(
                    "it has no ScheduleExpression; export each with `aws scheduler get-schedule`"
                )
            schedule = msgspec.convert(entry, Schedule, strict=False)
            warnings = [f"{key} has no equivalent" for key in unread_keys(entry)]
            _add(schedule, output, warnings, with_group=names[schedule.name] > 1)
        except (NoEquivalent, ScheduleError, msgspec.ValidationError, RecursionError) as reason:
            output.refuse(source, reason, json.dumps(entry))
        else:
            for warning in warnings:
                output.warn(source, warning)


def _entries(content: str) -> list[dict[str, Any]]:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        hint = "; join several schedules with `jq -s .`" if "Extra data" in str(error) else ""
        raise TockworkError(f"the file is not valid JSON: {error}{hint}") from None
    entries = data.get("Schedules", [data]) if isinstance(data, dict) else data
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise TockworkError("expected a JSON array of EventBridge Scheduler schedules")
    return entries


def _expression_lines(content: str) -> Iterator[int]:
    breaks = (before.count("\n") for before in _EXPRESSION_KEY.split(content)[:-1])
    return (1 + total for total in accumulate(breaks))


def _add(schedule: Schedule, output: Output, warnings: list[str], *, with_group: bool) -> None:
    target, window = schedule.target, schedule.flexible_time_window
    policy = target.retry_policy
    grouped = schedule.group_name != "default"
    retries = _retries(policy)
    age = policy.maximum_event_age_in_seconds * SECOND
    flexible = window.mode.upper() == "FLEXIBLE"
    timings = timings_for(schedule, warnings)
    action = action_for(schedule, warnings)
    stem = f"{schedule.group_name}-{schedule.name}" if with_group and grouped else schedule.name

    for suffix, timing in timings.items():
        job = {
            "description": schedule.description or None,
            "tags": [schedule.group_name] if grouped else None,
            "enabled": None if schedule.state.upper() == "ENABLED" else False,
            **timing,
            "jitter": format_duration(window.maximum_window_in_minutes * MINUTE)
            if flexible
            else None,
            "catchUpWindow": None if age == DAY else format_duration(age),
            "retry": retries or None,
            "action": action,
        }
        name = output.add(stem + suffix, {k: v for k, v in job.items() if v is not None})
        if "role" in action:
            output.warn_once(
                name,
                "`role` is the one that EventBridge Scheduler assumed; let it trust Tockwork's "
                "worker and allow the worker sts:AssumeRole, or remove the key",
            )
        if retries < policy.maximum_retry_attempts:
            output.warn_once(
                name,
                "`retry` is lower than MaximumRetryAttempts, because Tockwork retries every "
                "failure and reports it only after the last attempt",
            )

    if target.dead_letter_config:
        warnings.append(
            "DeadLetterConfig has no equivalent; a failed run is kept for `tockwork rerun`, "
            "and `onFailure` or `notify` can report it"
        )
    if schedule.kms_key_arn:
        warnings.append("KmsKeyArn has no equivalent; move secrets in the input to `$secrets`")
    if schedule.action_after_completion.upper() == "DELETE":
        warnings.append("ActionAfterCompletion: the job stays after its last run, until deleted")


def _retries(policy: RetryPolicy) -> int:
    """As many of the default waits as the policy has room for."""
    waits = accumulate(Retry(count=None).delays)
    in_time = sum(wait <= policy.maximum_event_age_in_seconds * SECOND for wait in waits)
    return min(policy.maximum_retry_attempts, in_time)
