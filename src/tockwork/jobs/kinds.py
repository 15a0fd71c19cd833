"""Validates a job's `trigger`, and its `action` or `steps`, each by the fields of its kind."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, PydanticUserError
from typing_extensions import is_typeddict

from tockwork import actions, limits, triggers
from tockwork.expressions import check_template
from tockwork.expressions.template import templates_in
from tockwork.jobs.model import JOB_KEYS, Span, keys_of
from tockwork.jobs.paths import Path
from tockwork.jobs.sources import source_of
from tockwork.jobs.spec import Trigger
from tockwork.jobs.validation import (
    Expression,
    ExpressionWithoutSecrets,
    Findings,
    Model,
    Word,
    adapter,
)
from tockwork.parsing.fields import Check
from tockwork.parsing.registry import Registry, UnusableKind
from tockwork.parsing.spelling import nearest, shown, suggestion
from tockwork.schedule.durations import Duration
from tockwork.schedule.instants import DAY, MINUTE, SECOND

Step = dict[str, Any]


class Until(Model):
    """Waits for work that outlives a worker, by polling."""

    action: Any = Field(description="The poll. $started is the outer action's output.")
    when: Expression = Field(description="The wait ends when this is true of the poll's $result.")
    fail_when: Expression | None = Field(None, description="The run fails when this is true.")
    every: Span = Field(default_factory=lambda: 30 * SECOND, description="By default 30s.")
    timeout: Span = Field(default_factory=lambda: DAY, description="By default 24h.")


class StepKeys(Model):
    """What any action may have beside the fields of its kind."""

    name: Annotated[Word, Field(min_length=1, max_length=100)] | None = Field(
        None, description="Later steps read this one's output as $steps.NAME."
    )
    until: Until | None = None


def _check_period(every: int) -> None:
    if every < SECOND:
        raise ValueError("must be 1s or more")


class TriggerKeys(Model):
    """What any trigger may have beside the fields of its kind."""

    when: ExpressionWithoutSecrets | None = Field(
        None, description="Events of which this is not true are skipped."
    )


class WatcherKeys(TriggerKeys):
    every: Annotated[Duration, Check(_check_period)] = Field(
        default_factory=lambda: MINUTE, description="The polling period. By default 1m."
    )


_TRIGGER = ("trigger",)
_STEP_KEYS = keys_of(StepKeys)
_STEP_REFERENCE = re.compile(r"\$steps\.(\w+(?:-\w+)*)")


def compile_steps(definition: Mapping[str, Any], found: Findings) -> tuple[Step, ...]:
    steps: list[Step] = []
    names: set[str] = set()
    for path, written in _written_steps(definition, found):
        step = _compile_step(written, path, names, found)
        if "name" in step:
            if step["name"] in names:
                found.error((*path, "name"), "an earlier step has this name")
            names.add(step["name"])
        if "kind" in step:
            _check_pauses(step, steps, path, found)
        steps.append(step)
    return tuple(steps)


def shared_keys(kind: triggers.TriggerKind[Any]) -> type[TriggerKeys]:
    return WatcherKeys if isinstance(kind, triggers.PolledKind) else TriggerKeys


def compile_trigger(job: str, written: Any, backend: str, found: Findings) -> Trigger | None:
    if not (name := _usable_kind(written, triggers.KINDS, _TRIGGER, found)):
        return None
    kind = triggers.kind(name)
    model = shared_keys(kind)
    shared = keys_of(model)
    fields = _validate_kind(kind, written, shared, _TRIGGER, found)
    keys = found.validate(model, {key: written[key] for key in shared if key in written}, _TRIGGER)
    if fields is None or keys is None:
        return None
    try:
        kind.check_backend(fields, backend)
    except ValueError as error:
        found.error(_TRIGGER, str(error))
    if isinstance(kind, triggers.PushedKind):
        return Trigger(name, fields, keys.when)
    assert isinstance(keys, WatcherKeys)
    return Trigger(name, fields, keys.when, keys.every, source_of(job, name, fields))


def _usable_kind(written: Any, kinds: Registry, path: Path, found: Findings) -> str | None:
    if not (name := found.kind(written, kinds, path)):
        return None
    try:
        if not is_typeddict(fields := kinds.load(name).fields):
            raise UnusableKind(f"the fields of the kind '{name}' are no TypedDict")
        adapter(fields)
    except UnusableKind as error:
        found.error((*path, "kind"), str(error))
    except PydanticUserError as error:
        found.error(
            (*path, "kind"), f"the fields of the kind '{name}' are unusable: {error.message}"
        )
    else:
        return name
    return None


def _validate_kind(
    kind: actions.ActionKind[Any] | triggers.TriggerKind[Any],
    written: Step,
    shared: list[str],
    path: Path,
    found: Findings,
) -> dict[str, Any] | None:
    """The fields of an action or a trigger, less `kind` and the keys that all kinds share."""
    own = {key: value for key, value in written.items() if key != "kind" and key not in shared}
    fields: dict[str, Any] | None = found.validate(kind.fields, own, path, beside=shared)
    if fields is not None:
        try:
            kind.check(fields)
        except ValueError as error:
            found.error(path, str(error))
            return None
    return fields


def _check_pauses(step: Step, earlier: list[Step], path: Path, found: Findings) -> None:
    for action in (step, step["until"].get("action", {})) if "until" in step else ():
        if "kind" in action and actions.kind(action["kind"]).pause:
            found.error((*path, "until"), f"cannot go with a {action['kind']} action")
    if actions.takes_answer(step) and any(map(actions.takes_answer, filter(None, earlier))):
        found.error(path, f"a job can have only one {step['kind']}")


def _written_steps(definition: Mapping[str, Any], found: Findings) -> list[tuple[Path, Any]]:
    action, steps = definition.get("action"), definition.get("steps")
    if action is not None and steps is not None:
        found.error(("steps",), "a job has either 'action' or 'steps', not both")
    elif isinstance(action, list):
        found.error(("action",), "is one action; a list of them goes under 'steps'")
    elif action is not None:
        return [(("action",), action)]
    elif steps is None:
        # A misspelled key has been reported as such.
        if not any(nearest(key, JOB_KEYS) in ("action", "steps") for key in definition):
            found.error(("action",), "is required, unless the job has 'steps'")
    elif not isinstance(steps, list):
        found.error(("steps",), f"expected a list of actions, not {shown(steps)}")
    elif not 1 <= len(steps) <= limits.STEPS:
        found.error(("steps",), f"must have from 1 to {limits.STEPS} actions")
    else:
        return [(("steps", index), step) for index, step in enumerate(steps)]
    return []


def _compile_step(written: Any, path: Path, earlier: set[str], found: Findings) -> Step:
    step = _compile_action(written, _STEP_KEYS, path, earlier, found)
    if not isinstance(written, dict):
        return step
    if not (shared := {key: written[key] for key in _STEP_KEYS if key in written}):
        return step
    keys = found.validate(StepKeys, shared, path)
    if keys:
        step |= keys.model_dump(by_alias=True, exclude_none=True, exclude={"until": {"action"}})
    if isinstance(until := shared.get("until"), dict) and "action" in until:
        poll = _compile_action(until["action"], [], (*path, "until", "action"), earlier, found)
        step.setdefault("until", {})["action"] = poll
    return step


def _compile_action(
    written: Any, shared: list[str], path: Path, earlier: set[str], found: Findings
) -> Step:
    if not (kind := _usable_kind(written, actions.KINDS, path, found)):
        return {}
    fields = _validate_kind(actions.kind(kind), written, shared, path, found) or {}
    for inner, template in templates_in(fields, path):
        try:
            check_template(template)
        except ValueError as error:
            found.error(inner, str(error))
        for name in _STEP_REFERENCE.findall(template):
            if name not in earlier:
                found.warn(inner, f"no earlier step is named '{name}'{suggestion(name, earlier)}")
    return {"kind": kind, **fields}
