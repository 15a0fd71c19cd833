"""Ends the run that has the most memory when its worker is about to run out.

The kernel would pick the largest single process, which is a neighbour's if the culprit has many
small ones, and only once the whole worker has ground to a halt.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tockwork.limits import MB
from tockwork.worker.machine import Machine
from tockwork.worker.process.process_tree import kill_tree

logger = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 0.025
_MARGIN = 64 * MB
"""What may be filled between two looks."""
_IDLE_MARGIN = 2 * _MARGIN
_FREED_WITHIN_SECONDS = 0.1


class MemoryGuard:
    """`kill_idle` ends the processes that are only kept warm, and says whether there were any."""

    def __init__(self, machine: Machine, kill_idle: Callable[[], bool]) -> None:
        self._machine, self._kill_idle = machine, kill_idle
        self._runs = 0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around each run."""
        self._runs += 1
        if self._runs == 1:
            self._look_after(_LOOK_EVERY_SECONDS)
        try:
            yield
        finally:
            self._runs -= 1
            if not self._runs and self._timer:
                self._timer.cancel()

    def _look_after(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look)

    def _look(self) -> None:
        self._look_after(_FREED_WITHIN_SECONDS if self._make_room() else _LOOK_EVERY_SECONDS)

    def _make_room(self) -> bool:
        machine = self._machine
        machine.survey()
        if machine.used > machine.memory - _IDLE_MARGIN and self._kill_idle():
            return True
        most = machine.memory - _MARGIN
        # A run that is alone may have all the memory, and is left to the kernel.
        if self._runs == 1 or machine.used <= most:
            return False
        # A survey counts what forked processes share once for each, so it is only a first sign.
        used, trees = machine.weigh()
        if used <= most or not trees:
            return False
        largest = max(trees, key=lambda tree: sum(tree.values()))
        logger.warning("out of memory: killed a run that had %d MB", sum(largest.values()) // MB)
        for pid in largest:
            kill_tree(pid)
        return True
