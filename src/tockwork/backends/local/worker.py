"""The local server's worker: the driver, with this machine's processes and threads."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Literal

from tockwork.actions.attempt import Outcome
from tockwork.actions.threads import in_thread
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.engine.commands.dispatch import Task
from tockwork.engine.commands.settle import Claim
from tockwork.engine.commands.watching import Poll
from tockwork.engine.core import Engine
from tockwork.engine.ports import Secrets
from tockwork.worker import tasks
from tockwork.worker.driver import Begin, Driver
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue, folders_needed

logger = logging.getLogger(__name__)

MOST_IN_FLIGHT = 1024
CLAIMED_AHEAD = 16
"""How many runs are claimed while they have no process yet."""
MOST_CLAIMED_AHEAD = 256
"""When runs end as fast as they are claimed, up to this many are claimed in one commit. That needs
a usable claim journal: without one, killing the server would mark them all `interrupted`."""


class LocalWorker:
    """The driver's runtime and its capacity."""

    def __init__(
        self,
        engine: Engine,
        queue: FairQueue,
        executor: Executor,
        secrets: Secrets,
        journal: ClaimJournal,
        on_end: Callable[[], None],
    ) -> None:
        self._engine, self._executor, self._secrets = engine, executor, secrets
        self._most_ahead = MOST_CLAIMED_AHEAD if journal.usable else CLAIMED_AHEAD
        self.draining = False
        """Nothing more is claimed."""
        self.driver = Driver(engine, queue, self, capacity=self, journal=journal, on_end=on_end)
        queue.full_folders = executor.full_folders
        queue.folders_needed = partial(folders_needed, engine)

    def reserve(self, in_flight: int, ended: int) -> int:
        if self.draining:
            return 0
        ahead = min(max(CLAIMED_AHEAD, 2 * ended), self._most_ahead)
        return min(ahead - self._executor.waiting, MOST_IN_FLIGHT - in_flight)

    async def execute(self, claim: Claim, begin: Begin) -> Outcome:
        return await self._executor.execute(claim.attempt, begin)

    async def perform(self, task: Task) -> None:
        try:
            await in_thread(partial(tasks.perform, self._engine, task, self._secrets, None))
        except Exception as error:
            item = task.watch if isinstance(task, Poll) else task
            logger.error("could not store the result of %s: %s", item.key[0], error)

    def stop(self, run_id: str, status: Literal["cancelled"]) -> None:
        self._executor.stop(run_id, status)
