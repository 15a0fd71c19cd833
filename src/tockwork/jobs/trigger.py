"""Validates a job's `trigger` by the fields of its kind."""

import hashlib
from typing import Annotated, Any

from pydantic import Field

from tockwork import triggers
from tockwork.jobs.model import keys_of
from tockwork.jobs.spec import Trigger
from tockwork.jobs.steps import validate_kind
from tockwork.jobs.validation import ExpressionWithoutSecrets, Findings, Model
from tockwork.parsing.fields import Check
from tockwork.schedule.durations import Duration
from tockwork.schedule.instants import MINUTE, SECOND

_PATH = ("trigger",)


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


def shared_keys(kind: triggers.TriggerKind[Any]) -> type[TriggerKeys]:
    return WatcherKeys if isinstance(kind, triggers.PolledKind) else TriggerKeys


def compile_trigger(job: str, written: Any, backend: str, found: Findings) -> Trigger | None:
    if not (name := found.kind(written, triggers.KINDS, _PATH)):
        return None
    kind = triggers.kind(name)
    model = shared_keys(kind)
    shared = keys_of(model)
    fields = validate_kind(kind, written, shared, _PATH, found)
    keys = found.validate(model, {key: written[key] for key in shared if key in written}, _PATH)
    if fields is None or keys is None:
        return None
    try:
        kind.check_backend(fields, backend)
    except ValueError as error:
        found.error(_PATH, str(error))
    if isinstance(kind, triggers.PushedKind):
        return Trigger(name, fields, keys.when)
    assert isinstance(keys, WatcherKeys)
    watched = hashlib.sha256(kind.source(job, fields).encode()).hexdigest()[:32]
    return Trigger(name, fields, keys.when, keys.every, f"{name}.{watched}")
