"""Validates a job's `trigger` by the fields of its kind."""

import hashlib
from types import ModuleType
from typing import Annotated, Any

from pydantic import Field

from tockwork import triggers
from tockwork.jobs.conditions import ExpressionWithoutSecrets
from tockwork.jobs.model import keys_of
from tockwork.jobs.spec import Trigger
from tockwork.jobs.steps import validate_kind
from tockwork.jobs.validation import Findings, Model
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


def shared_keys(module: ModuleType) -> type[TriggerKeys]:
    return WatcherKeys if hasattr(module, "poll") else TriggerKeys


def compile_trigger(name: str, written: Any, backend: str, found: Findings) -> Trigger | None:
    if not (kind := found.kind(written, triggers.KINDS, _PATH)):
        return None
    module = triggers.kind(kind)
    shared = keys_of(shared_keys(module))
    fields = validate_kind(module, written, shared, _PATH, found)
    keys = found.validate(
        shared_keys(module), {key: written[key] for key in shared if key in written}, _PATH
    )
    if fields is None or keys is None:
        return None
    if check_backend := getattr(module, "check_home", None):
        try:
            check_backend(fields, backend)
        except ValueError as error:
            found.error(_PATH, str(error))
    if not isinstance(keys, WatcherKeys):
        return Trigger(kind, fields, keys.when)
    watched = hashlib.sha256(module.source(name, fields).encode()).hexdigest()[:32]
    return Trigger(kind, fields, keys.when, keys.every, f"{kind}.{watched}")
