"""A scheduled EventBridge rule, as one EventBridge Scheduler schedule for each of its targets."""

import json
import re
from typing import Any

import msgspec

from tockwork.importers.eventbridge_targets import default_event
from tockwork.importers.output import NoEquivalent

Entry = dict[str, Any]

_WITHOUT_EFFECT = {"EventBusName", "CreatedBy", "Tags", "Targets", "RoleArn"}
_DEFAULT_RETRIES = {"MaximumRetryAttempts": 185}
_STRING_OR_VARIABLE = re.compile(r'"(?:[^"\\]|\\.)*"|<[\w.-]+>')
_VARIABLE = re.compile(r"<([\w.-]+)>")


class _Transformer(msgspec.Struct, rename="pascal"):
    input_template: str
    input_paths_map: dict[str, str] = {}


def is_rule(entry: Entry) -> bool:
    return bool({"Targets", "EventBusName"} & entry.keys()) or ":rule/" in str(entry.get("Arn"))


def targets_of(rule: Entry) -> list[Entry]:
    if "Name" not in rule:
        raise NoEquivalent("these targets name no rule; put them in their rule, as its Targets")
    if not rule.get("ScheduleExpression"):
        raise NoEquivalent("the rule fires on events, not on a schedule")
    if (targets := rule.get("Targets")) is None:
        raise NoEquivalent(
            "its targets are missing; add to each rule the Targets that "
            "`aws events list-targets-by-rule` prints"
        )
    if isinstance(targets, dict):
        targets = targets.get("Targets")
    if targets == []:
        raise NoEquivalent("the rule has no targets, so it does nothing")
    return msgspec.convert(targets, list[Entry])


def as_schedule(rule: Entry, target: Entry, *, alone: bool) -> Entry:
    """Keys that are not known here are passed on, to be warned about."""
    arn = str(rule.get("Arn") or "")
    event = default_event(arn, str(target.get("Arn"))) | {"source": "aws.events", "detail": {}}
    own = {"RoleArn": rule.get("RoleArn"), "RetryPolicy": _DEFAULT_RETRIES, **target}
    suffix = own.pop("Id", "")
    if path := own.pop("InputPath", None):
        own["Input"] = json.dumps(_at(event, str(path)))
    if transformer := own.pop("InputTransformer", None):
        own["Input"] = _transformed(msgspec.convert(transformer, _Transformer), event, rule)
    # These take their input as overrides, and do without the event.
    if own.get("Input") is None and not re.search(":(ecs|codebuild|batch):", str(own.get("Arn"))):
        own["Input"] = json.dumps(event)
    if ":kinesis:" in str(own.get("Arn")):
        kinesis = msgspec.convert(own.get("KinesisParameters", {}), dict[str, str])
        own["KinesisParameters"] = {
            "PartitionKey": _at(event, kinesis.get("PartitionKeyPath", "$.id"))
        }

    schedule = {key: value for key, value in rule.items() if key not in _WITHOUT_EFFECT}
    if str(schedule.get("State")).startswith("ENABLED"):
        schedule["State"] = "ENABLED"
    if not alone:
        schedule["Name"] = f"{rule.get('Name')}-{suffix}"
    return schedule | {"Target": own}


def _at(event: Entry, path: str) -> Any:
    value: Any = event
    try:
        for step in re.findall(r"[^$.\[\]]+", path):
            value = value[int(step) if isinstance(value, list) else step]
    except (LookupError, TypeError, ValueError):
        raise NoEquivalent(f"a scheduled event has nothing at {path}") from None
    return value


def _transformed(transformer: _Transformer, event: Entry, rule: Entry) -> str:
    values = {
        "aws.events.rule-arn": rule.get("Arn"),
        "aws.events.rule-name": rule.get("Name"),
        "aws.events.event.ingestion-time": event["time"],
        "aws.events.event": {key: value for key, value in event.items() if key != "detail"},
        "aws.events.event.json": event,
    } | {name: _at(event, path) for name, path in transformer.input_paths_map.items()}

    def within_text(variable: re.Match[str]) -> str:
        value = values.get(variable[1], variable[0])
        return value if isinstance(value, str) else json.dumps(value).replace('"', "")

    def fill(found: re.Match[str]) -> str:
        """A variable that stands for a whole JSON value gets its quotes."""
        if found[0].startswith('"'):
            return _VARIABLE.sub(within_text, found[0])
        name = found[0][1:-1]
        return json.dumps(values[name]) if name in values else found[0]

    template = transformer.input_template
    if template.lstrip().startswith(("{", "[", "<")):
        return _STRING_OR_VARIABLE.sub(fill, template)
    return _VARIABLE.sub(within_text, template)
