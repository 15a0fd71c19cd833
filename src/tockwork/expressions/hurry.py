"""Evaluating where others wait: on the event loop, or while the store is locked."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from tockwork.limits import KB

SLICE = 0.002
"""Seconds of processor time. A hurried block gets two slices, so that one pause that is not an
expression's fault, such as a garbage collection, does not count."""
HURRIED_VALUE = 32 * KB
"""One step cannot be interrupted, but on a value of this size it takes only milliseconds."""
HURRIED_DATA = 256 * KB
"""The JSON text that can be parsed in that time."""


class TooSlow(BaseException):
    """An evaluation did not fit into a `hurried` block. Pass this to `aside.submit`, wait, and
    repeat the block with the same scope, which by then remembers the result.

    It is no failure, so it passes through `except Exception`, as a cancellation does.
    """

    function: Callable[..., Any]
    template: Any
    scope: Any


class Hurry:
    """The time that the evaluations of one block share."""

    __slots__ = ("_cpu_deadline", "_earliest_deadline", "_left", "_overruns", "_token", "active")

    def __init__(self) -> None:
        self._left = SLICE
        self._overruns = 0
        self.active = False
        """An evaluation is under way."""

    def __enter__(self) -> None:
        self._token = current.set(self)

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)

    def start_clock(self) -> None:
        self._cpu_deadline = time.thread_time() + self._left
        self._earliest_deadline = time.monotonic() + self._left

    def stop_clock(self) -> None:
        left = self._earliest_deadline - time.monotonic()
        self._left = left if left > SLICE / 2 else self._cpu_deadline - time.thread_time()

    def check_time(self) -> None:
        if time.monotonic() < self._earliest_deadline or time.thread_time() < self._cpu_deadline:
            return
        self._overruns += 1
        if self._overruns > 1:
            raise TooSlow
        self._left = SLICE
        self.start_clock()


current: ContextVar[Hurry | None] = ContextVar("hurry", default=None)


def hurried() -> Hurry:
    """Inside this block, evaluations raise TooSlow once they have taken a few milliseconds in all,
    or before they touch data that is too large for that."""
    return Hurry()


def require_time_for(size: float, most: int = HURRIED_VALUE) -> None:
    if size > most and (hurry := current.get()) and hurry.active:
        raise TooSlow
