"""The kinds of trigger. Each is a module that exports a `PushedKind` or `PolledKind`, as `KIND`.

An installed package adds its own through the entry points `tockwork.triggers`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from tockwork.parsing.registry import Registry

if TYPE_CHECKING:
    from tockwork.net.aws_clients import Grant
    from tockwork.triggers.calls import Receive
    from tockwork.triggers.watching import Polled, Request

F = TypeVar("F")

_BUILT_IN = {
    "webhook": "tockwork.triggers.webhook",
    "folder-watch": "tockwork.triggers.folder",
    "inbox": "tockwork.triggers.inbox",
    "calendar-watch": "tockwork.triggers.calendar",
    "telegram-watch": "tockwork.triggers.telegram",
    "sheet-watch": "tockwork.triggers.sheet",
    "hostaway-watch": "tockwork.triggers.hostaway",
}


class TriggerKind(Struct, Generic[F], frozen=True, kw_only=True):
    name: str
    fields: type[F]
    """A TypedDict. A job is validated against it when it is saved."""
    check: Callable[[F], None] = lambda _: None
    """Raises ValueError for fields that are valid one by one, but not together."""
    check_backend: Callable[[F, str], None] = lambda *_: None
    """Raises ValueError for fields that cannot work on the named back end."""
    grants: Callable[[F], Iterable[Grant]] = lambda _: ()
    """What a worker on AWS must be allowed to do."""


class PushedKind(TriggerKind[F], frozen=True, kw_only=True):
    """The source calls the job's URL."""

    receive: Receive


class PolledKind(TriggerKind[F], frozen=True, kw_only=True):
    """A watcher: a worker asks the source what is new."""

    source: Callable[[str, F], str]
    """Names what is watched, given the job's name and fields. Equal sources share one poll."""
    poll: Callable[[Request], Polled]
    """Blocks. Raises `PollFailed`."""


KINDS = Registry("tockwork.triggers", _BUILT_IN, (PushedKind, PolledKind))


def kind(name: str) -> PushedKind[Any] | PolledKind[Any]:
    """Imports the kind on first use, so that a job pays only for the kind that it has."""
    found: PushedKind[Any] | PolledKind[Any] = KINDS.load(name)
    return found


def pushed_kind(name: str | None) -> PushedKind[Any] | None:
    """The kind of this name, if there is one and it is pushed."""
    found = KINDS.find(name) if name else None
    return found if isinstance(found, PushedKind) else None
