"""Gets ready for the slots of the next seconds: reads what they need, and imports their code."""

import math
from collections import Counter
from contextlib import suppress

from tockwork.engine.changes import Hint
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.needs import Need, NeedFinder

_AHEAD = 2 * SECOND
_HINTS_PER_STEP = 250


class Warmer:
    def __init__(self, queue: FairQueue, needs: NeedFinder, executor: Executor) -> None:
        self._queue, self._needs, self._executor = queue, needs, executor
        self._through = 0
        self._unread: list[Hint] = []
        self._runs = Counter[Need]()

    def step(self, now: int) -> float:
        """Does a short part of the work, and gives the seconds until there is more."""
        horizon = now + _AHEAD
        if not self._unread and abs(horizon - self._through) >= SECOND // 2:
            after = self._through if self._through < horizon else now
            hints = self._queue.upcoming(horizon)
            self._unread = [hint for hint in hints if hint.schedule_version and hint.at > after]
            self._through = horizon
        part, self._unread = self._unread[:_HINTS_PER_STEP], self._unread[_HINTS_PER_STEP:]
        with suppress(Unavailable):  # The next turn will meet it too, and report it.
            self._runs.update(filter(None, map(self._needs.of_hint, part)))
        if self._unread:
            return 0
        for need, runs in self._runs.items():
            self._executor.warm(need.source, need.modules, runs)
        self._runs.clear()
        return math.inf
