"""Where a run's expressions are evaluated: on the event loop if they are quick, or else aside."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol

from tockwork.actions import ActionKind
from tockwork.actions.step import Step
from tockwork.expressions import Scope, TooSlow, aside, evaluate, hurried

_SECRET_SECONDS = 120
"""A helper waits no longer for a secret, in case the event loop has stopped for good."""


class Clock(Protocol):
    """A run's timeout, which stands still while `waiting_since` is set."""

    deadline: float
    waiting_since: float | None

    def start_clock(self) -> None: ...


async def run_action(
    kind: ActionKind[Any], fields: dict[str, Any], step: Step, clock: Clock
) -> Any:
    """An action fills in all its fields before it does anything, so it can be started over."""
    while True:
        try:
            with hurried():
                return await kind.run(fields, step)
        except TooSlow as slow:
            await _evaluate_aside(slow, clock)
            step.deadline = clock.deadline


async def evaluate_condition(expression: str, scope: Scope, clock: Clock) -> bool:
    while True:
        try:
            with hurried():
                return bool(evaluate(expression, scope))
        except TooSlow as slow:
            await _evaluate_aside(slow, clock)


async def _evaluate_aside(slow: TooSlow, clock: Clock) -> None:
    loop = asyncio.get_running_loop()
    read: Callable[[str], str | None] = slow.scope.secret

    async def read_on_the_loop(name: str) -> str | None:
        return read(name)

    def secret(name: str) -> str | None:
        return asyncio.run_coroutine_threadsafe(read_on_the_loop(name), loop).result(
            _SECRET_SECONDS
        )

    def on_turn() -> None:
        loop.call_soon_threadsafe(clock.start_clock)

    clock.waiting_since = time.monotonic()
    try:
        await asyncio.wrap_future(aside.submit(slow, secret=secret, on_turn=on_turn))
    finally:
        clock.start_clock()
