"""The bounds on time and memory for filling in one field."""

import time
from typing import Any

from tockwork import limits
from tockwork.expressions.errors import ExpressionError
from tockwork.expressions.hurry import HURRIED_VALUE, Hurry, require_time_for

CPU_SECONDS = 2.0
VALUE_SIZE = 2 * limits.DATA_BYTES
"""One value on the way to a result: room for the largest data in Base64."""
TOTAL_SIZE = 8 * VALUE_SIZE
NUMBER_BITS = 4096


class Budget:
    """Sizes count about one for each character of a value's JSON."""

    __slots__ = ("_cpu_deadline", "_earliest_deadline", "_left", "_result_left", "hurry")

    def __init__(self, hurry: Hurry | None = None) -> None:
        self.hurry = hurry
        self._left = TOTAL_SIZE
        self._result_left = VALUE_SIZE
        self._earliest_deadline = self._cpu_deadline = 0.0

    def check_time(self) -> None:
        if self.hurry:
            self.hurry.check_time()
            return
        # Processor time decides, so that a busy machine fails no run. It is slower to read.
        if time.monotonic() < self._earliest_deadline:
            return
        if not self._cpu_deadline:
            self._cpu_deadline = time.thread_time() + CPU_SECONDS
            self._earliest_deadline = time.monotonic() + CPU_SECONDS
        elif time.thread_time() > self._cpu_deadline:
            raise ExpressionError(f"it takes over {CPU_SECONDS:g} seconds; use a python action")

    def spend(self, value: Any) -> None:
        """Charges a new value to the budget. A part counts each time that it appears, so that
        turning the value into text later cannot take much more."""
        size, most = 0, HURRIED_VALUE if self.hurry else VALUE_SIZE
        waiting = [value]
        while waiting:
            part = waiting.pop()
            size += 2
            if isinstance(part, str):
                size += len(part)
            elif isinstance(part, dict):
                waiting += part
                waiting += part.values()
            elif isinstance(part, list | tuple):
                waiting += part
            elif isinstance(part, int):
                size += part.bit_length() // 4
            elif part is not None:
                # Jinja's stand-in for a missing name raises its error when it is used.
                bool(part)
            if size > most:
                break
        require_room(size)
        self._left -= size
        if self._left < 0:
            raise ExpressionError("it works through too much data; use a python action")
        self.check_time()

    def spend_on_result(self, size: int) -> None:
        self._result_left -= size
        _refuse_over_limit(VALUE_SIZE - self._result_left)


def require_room(size: float) -> None:
    """Called with the size of a value before it is made, where that can far exceed its parts."""
    if size > HURRIED_VALUE:
        _refuse_over_limit(size)
        require_time_for(size)


def _refuse_over_limit(size: float) -> None:
    if size > VALUE_SIZE:
        raise ExpressionError(f"it makes a value of over {VALUE_SIZE // limits.MB} MB")
