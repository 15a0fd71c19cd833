"""A segment in progress: its timeout, and the way to stop it."""

import asyncio
import math
import time

from tockwork.worker.processor_use import seconds_starved
from tockwork.worker.segment import Segment, Stop

_LAST_LOOK_SECONDS = (0.01, 1.0)
"""The least and the most time that results get to arrive once a timeout has passed."""


class Execution:
    """It is stopped by cancelling its task, which each action obeys."""

    __slots__ = ("_starved", "_timer", "reviews", "segment", "task", "why")

    def __init__(self, segment: Segment) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.task = task
        self.why: Stop | None = None
        self.segment = segment
        self.reviews = 0
        self._starved: tuple[int, float] | None = None
        """Its function's process, and the `seconds_starved` of it that are made up for."""
        self._timer: asyncio.TimerHandle | None = None

    def stop(self, why: Stop) -> None:
        if self.why is None:
            self.why = why
            self.task.cancel()
        elif why == "cancelled":
            self.why = why  # Any other reason could lead to a retry, or to another poll.

    def set_timer(self) -> None:
        if self._timer is None:
            self._time_out()

    def watch(self, pid: int) -> None:
        """Short calls share few processes, but all of those may be given a heavy one at once."""
        is_new = self._starved is None or self._starved[0] != pid
        if is_new and (starved := seconds_starved(pid)) is not None:
            self._starved = pid, starved

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _time_out(self) -> None:
        segment, loop = self.segment, self.task.get_loop()
        if self._starved and segment.pid == (pid := self._starved[0]):
            lost = (seconds_starved(pid) or -math.inf) - self._starved[1]
            if lost > _LAST_LOOK_SECONDS[0]:
                segment.postpone(lost, math.inf)
                self._starved = pid, self._starved[1] + lost
        # uvloop counts from the start of its turn, so after a long turn it calls too early.
        left = segment.deadline - (segment.waiting_since or time.monotonic())
        if left > 0:
            self._timer = loop.call_later(left + _LAST_LOOK_SECONDS[0], self._time_out)
        else:
            # If this is late, the server stood still, and the result may be waiting to be read.
            least, most = _LAST_LOOK_SECONDS
            self._timer = loop.call_later(min(least - left, most), self.stop, "timedOut")
