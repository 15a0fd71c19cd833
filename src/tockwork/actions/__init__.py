"""The kinds of action. Each is a module that exports one `ActionKind`, as `KIND`.

An installed package adds its own through the entry points `tockwork.actions`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Struct

from tockwork.parsing.registry import Registry

if TYPE_CHECKING:
    from tockwork.actions.step import Step
    from tockwork.net.aws_clients import Grant

F = TypeVar("F")

PYTHON = "python"
_BUILT_IN = {
    PYTHON: "tockwork.actions.python",
    "shell": "tockwork.actions.shell",
    "http": "tockwork.actions.http",
    "lambda": "tockwork.actions.lambda_",
    "aws": "tockwork.actions.aws",
    "switch": "tockwork.actions.switch",
    "value": "tockwork.actions.value",
    "wait": "tockwork.actions.wait",
    "callback": "tockwork.actions.callback",
}


class Needs(Enum):
    """What an action occupies while it runs."""

    NOTHING = auto()
    CONNECTION = auto()
    """And the thread that blocks on it."""
    COMMAND_PROCESS = auto()
    PYTHON_PROCESS = auto()


class ActionKind(Struct, Generic[F], frozen=True):
    name: str
    fields: type[F]
    """A TypedDict. A job is validated against it when it is saved."""
    run: Callable[[F, Step], Awaitable[Any]]
    """Returns JSON or raises `ActionFailed`, and stops its work when it is cancelled."""
    needs: Needs
    check: Callable[[F], None] = lambda _: None
    """Raises ValueError for fields that are valid one by one, but not together."""
    python_modules: Callable[[F], Iterable[str]] = lambda _: ()
    """What its Python process will import, so that a worker can import it ahead of the run."""
    grants: Callable[[F], Iterable[Grant]] = lambda _: ()
    """What a worker on AWS must be allowed to do."""
    branches: Callable[[F], Iterable[str]] = lambda _: ()
    """The branches that it can choose, starting with its default."""
    conditions: Callable[[F], Iterable[object]] = lambda _: ()
    """Those of its fields that are expressions without `{{ }}`."""
    secrets: Callable[[F], Iterable[str]] = lambda _: ()
    """The secrets that it reads by name, outside expressions."""
    pause: Callable[[F, int, str], int] | None = None
    """For a kind that raises `Pause`: how long `simulate` waits, given the time and the zone."""
    takes_answer: bool = False
    uses_scope: Callable[[F], bool] = lambda _: True
    """If not, `run` evaluates nothing and is given an empty scope."""


KINDS = Registry("tockwork.actions", _BUILT_IN, (ActionKind,))


def kind(name: str) -> ActionKind[Any]:
    """Imports the kind on first use, so that a job pays only for the kinds that it has."""
    found: ActionKind[Any] = KINDS.load(name)
    return found


def usable_kind(name: str) -> ActionKind[Any] | None:
    """A stored job may have a kind that is gone or broken. That must fail only its own runs."""
    found: ActionKind[Any] | None = KINDS.find(name)
    return found


def python_modules(steps: Iterable[dict[str, Any]]) -> list[str]:
    """The modules that these steps import in a Python process."""
    known = (step for step in steps if usable_kind(step["kind"]))
    return [module for step in known for module in kind(step["kind"]).python_modules(step)]


def with_polls(steps: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The steps, and the actions with which their `until` polls."""
    polled = [(step, step["until"]["action"]) if step.get("until") else (step,) for step in steps]
    return [action for group in polled for action in group]


def branches(step: dict[str, Any]) -> list[str]:
    """The branches that the step can choose, each once, starting with its default."""
    named = kind(step["kind"]).branches(step) if usable_kind(step["kind"]) else ()
    return list(dict.fromkeys(named))


def takes_answer(step: dict[str, Any]) -> bool:
    return bool((found := usable_kind(step["kind"])) and found.takes_answer)
