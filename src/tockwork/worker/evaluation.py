"""Where a run's expressions are evaluated: on the event loop if they are quick, or else aside."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, Protocol

from tockwork.actions import ActionKind
from tockwork.actions.step import Step
from tockwork.expressions import Scope, TooSlow, aside, evaluate, hurried

_SECRET_SECONDS = 120
"""A helper waits no longer for a secret, in case the event loop has stopped for good."""


class UnreadSecret(BaseException):
    """An expression needs a secret that has yet to be read, which the event loop must not wait
    for. Like TooSlow it is no failure, and the evaluation is repeated."""

    def __init__(self, name: str) -> None:
        self.name = name


class Evaluator(Protocol):
    """A run, whose timeout stands still while `waiting_since` is set."""

    deadline: float
    waiting_since: float | None

    def start_clock(self) -> None: ...

    async def read_secret(self, name: str) -> str | None: ...


async def run_action(
    kind: ActionKind[Any], fields: dict[str, Any], step: Step, run: Evaluator
) -> Any:
    """An action fills in all its fields before it does anything, so it can be started over."""
    while True:
        try:
            with hurried():
                return await kind.run(fields, step)
        except (TooSlow, UnreadSecret) as obstacle:
            await _overcome(obstacle, run)
            step.deadline = run.deadline


async def evaluate_condition(expression: str, scope: Scope, run: Evaluator) -> bool:
    while True:
        try:
            with hurried():
                return bool(evaluate(expression, scope))
        except (TooSlow, UnreadSecret) as obstacle:
            await _overcome(obstacle, run)


def _overcome(obstacle: TooSlow | UnreadSecret, run: Evaluator) -> Awaitable[object]:
    if isinstance(obstacle, UnreadSecret):
        return run.read_secret(obstacle.name)
    return _evaluate_aside(obstacle, run)


async def _evaluate_aside(slow: TooSlow, run: Evaluator) -> None:
    loop = asyncio.get_running_loop()

    def secret(name: str) -> str | None:
        return asyncio.run_coroutine_threadsafe(run.read_secret(name), loop).result(_SECRET_SECONDS)

    def on_turn() -> None:
        loop.call_soon_threadsafe(run.start_clock)

    run.waiting_since = time.monotonic()
    try:
        await asyncio.wrap_future(aside.submit(slow, secret=secret, on_turn=on_turn))
    finally:
        run.start_clock()
