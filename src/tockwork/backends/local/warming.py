"""Gets ready for the runs of the next seconds: reads their records, and imports their code."""

import math
from collections import Counter
from contextlib import suppress

from tockwork.backends.local.store import SqliteStore
from tockwork.engine.changes import Hint
from tockwork.engine.commands import claims
from tockwork.engine.ids import is_run_key
from tockwork.errors import TockworkError
from tockwork.schedule.instants import SECOND
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.needs import Need, NeedFinder

AHEAD = 2 * SECOND
_HINTS_PER_STEP = 250


class Warmer:
    def __init__(
        self, store: SqliteStore, queue: FairQueue, needs: NeedFinder, executor: Executor
    ) -> None:
        self._store, self._queue, self._needs, self._executor = store, queue, needs, executor
        self._through = 0
        self._unread: list[Hint] = []
        self._runs = Counter[Need]()

    def step(self, now: int) -> float:
        """Does a short part of the work, and gives the seconds until there is more."""
        horizon = now + AHEAD
        if not self._unread and abs(horizon - self._through) >= SECOND // 2:
            after = self._through if self._through < horizon else now
            hints = self._queue.upcoming(horizon)
            self._unread = [hint for hint in hints if hint.at > after and is_run_key(hint.key)]
            self._through = horizon
        part, self._unread = self._unread[:_HINTS_PER_STEP], self._unread[_HINTS_PER_STEP:]
        if part:
            self._read(part)
        if self._unread:
            return 0
        for need, runs in self._runs.items():
            self._executor.warm(need.source, need.modules, runs)
        self._runs.clear()
        return math.inf

    def _read(self, hints: list[Hint]) -> None:
        self._store.keep_reads(True)
        # The turn that takes the hint will meet any fault too, and report it.
        with suppress(TockworkError), self._store.batch():
            self._store.fetch_ahead(key for hint in hints for key in claims.keys_read(hint))
            self._runs.update(filter(None, map(self._needs.of_hint, hints)))
