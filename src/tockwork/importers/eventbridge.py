"""Reads EventBridge Scheduler's schedules and EventBridge's rules, as the AWS CLI prints them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import msgspec

from tockwork.errors import ScheduleError, TockworkError
from tockwork.importers import eventbridge_rules as rules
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
        expression = entry.get("ScheduleExpression") or ""
        line = next(lines, None) if "ScheduleExpression" in entry else None
        source = Source(line, f"{entry.get('Name', '')} {expression}".strip())
        with _refusing(source, entry, output):
            if rules.is_rule(entry):
                _read_rule(entry, source, output)
            else:
                _read_schedule(entry, source, output, with_group=names[str(entry.get("Name"))] > 1)


@contextmanager
def _refusing(source: Source, entry: dict[str, Any], output: Output) -> Iterator[None]:
    try:
        yield
    except (NoEquivalent, ScheduleError, msgspec.ValidationError, RecursionError) as reason:
        output.refuse(source, reason, json.dumps(entry))


def _read_rule(rule: dict[str, Any], source: Source, output: Output) -> None:
    targets = rules.targets_of(rule)
    for target in targets:
        with _refusing(source, rule | {"Targets": [target]}, output):
            schedule = rules.as_schedule(rule, target, alone=len(targets) == 1)
            _read_schedule(schedule, source, output, with_group=False)


def _read_schedule(
    entry: dict[str, Any], source: Source, output: Output, *, with_group: bool
) -> None:
    if not entry.get("ScheduleExpression"):
        raise NoEquivalent(
            "it has no ScheduleExpression; export each with `aws scheduler get-schedule`"
        )
    schedule = msgspec.convert(entry, Schedule, strict=False)
    warnings = [f"{key} has no equivalent" for key in unread_keys(entry)]
    _add(schedule, output, warnings, with_group=with_group)
    for warning in warnings:
        output.warn(source, warning)


def _entries(content: str) -> list[dict[str, Any]]:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        hint = "; join several schedules with `jq -s .`" if "Extra data" in str(error) else ""
        raise TockworkError(f"the file is not valid JSON: {error}{hint}") from None
    return [entry for item in _objects(data) for entry in _unpacked(item)]


def _objects(data: Any) -> list[dict[str, Any]]:
    items = data if isinstance(data, list) else [data]
    if not all(isinstance(item, dict) for item in items):
        raise TockworkError("expected a JSON array of EventBridge schedules or rules")
    return items


def _unpacked(item: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries of a listing, or the item itself. A rule's targets may stand beside it."""
    targets = item.get("Targets")
    if "Rules" in item:
        by_name = targets if isinstance(targets, dict) else {}
        found = _objects(item["Rules"])
        if len(found) == 1 and isinstance(targets, list):
            by_name = {str(found[0].get("Name")): targets}
        return [{"Targets": by_name.get(str(rule.get("Name"))), **rule} for rule in found]
    if isinstance(item.get("Rule"), dict):
        return [{"Targets": targets, **item["Rule"]}]
    return _objects(item.get("Schedules", item))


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
                "`role` is the one that EventBridge assumed; let it trust Tockwork's "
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
