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
_RETIRE_IDLE_FROM = 0.8
_FREED_WITHIN_SECONDS = 0.2


class MemoryGuard:
    """`retire_idle` lets the processes go that are only kept warm."""

    def __init__(self, machine: Machine, retire_idle: Callable[[], None]) -> None:
        self._machine, self._retire_idle = machine, retire_idle
        self._runs = 0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around each run. One that is alone may have all the memory, and is left to the kernel."""
        self._runs += 1
        if self._runs > 1 and self._timer is None:
            self._look_after(_LOOK_EVERY_SECONDS)
        try:
            yield
        finally:
            self._runs -= 1
            if self._runs < 2 and self._timer:
                self._timer.cancel()
                self._timer = None

    def _look_after(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look)

    def _look(self) -> None:
        machine = self._machine
        most = machine.memory - _MARGIN
        machine.survey()
        if machine.used > _RETIRE_IDLE_FROM * most:
            self._retire_idle()
        killed = machine.used > most and self._kill_largest(most)
        self._look_after(_FREED_WITHIN_SECONDS if killed else _LOOK_EVERY_SECONDS)

    def _kill_largest(self, most: int) -> bool:
        # A survey counts what forked processes share once for each, so it is only a first sign.
        used, trees = self._machine.weigh()
        if used <= most or not trees:
            return False
        largest = max(trees, key=lambda tree: sum(tree.values()))
        logger.warning("out of memory: killed a run that had %d MB", sum(largest.values()) // MB)
        for pid in largest:
            kill_tree(pid)
        return True
