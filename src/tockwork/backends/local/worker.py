"""The local server's worker: the driver, with this machine's processes and threads."""

import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from tockwork.actions.attempt import Outcome
from tockwork.actions.threads import in_thread
from tockwork.api.schemas import Signal
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.engine.commands import waiting_slots
from tockwork.engine.commands.dispatch import Task
from tockwork.engine.commands.settle import Claim
from tockwork.engine.commands.watching import Poll
from tockwork.engine.core import Engine
from tockwork.engine.ports import Secrets
from tockwork.schedule.instants import SECOND
from tockwork.worker import tasks
from tockwork.worker.capacity import CLAIMED_AHEAD, MOST_CLAIMED_AHEAD, PROCESSORS, Capacity
from tockwork.worker.driver import Begin, Driver
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.needs import NeedFinder
from tockwork.worker.processor_use import computing_by_job

logger = logging.getLogger(__name__)

UNHEALTHY_WAIT = 10 * SECOND
"""Work that has waited so long for room makes `status` unhealthy."""
_STORED_AFTER = SECOND
_STORED_AFTER_IN_A_BURST = 15 * SECOND
"""While slots are claimed as fast as they could be stored, storing them would only slow that."""
_STORED_PER_TURN = 100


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
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._engine, self._queue, self._executor, self._secrets = engine, queue, executor, secrets
        self._most_ahead = MOST_CLAIMED_AHEAD if journal.usable else CLAIMED_AHEAD
        self.draining = False
        """Nothing more is claimed."""
        self.needs = NeedFinder(engine)
        self.capacity = queue.room = Capacity(executor, self.needs, self._most_ahead, clock)
        self.driver = Driver(engine, queue, self, capacity=self, journal=journal, on_end=on_end)
        self.hold, self.release = self.capacity.hold, self.capacity.release
        self._last_burst = 0
        self._longest_wait: tuple[int, str, str] | None = None

    def reserve(self, in_flight: int, ended: int) -> int:
        now = self._engine.now()
        self._note_longest_wait()
        if ended >= CLAIMED_AHEAD:
            self._last_burst = now
        in_a_burst = self.in_a_burst()
        if self.capacity.lacking or in_a_burst:
            patience = _STORED_AFTER_IN_A_BURST if in_a_burst else _STORED_AFTER
            for hint in self._queue.waiting_slots(now - patience, _STORED_PER_TURN):
                waiting_slots.store_as_queued(self._engine, hint)
        else:
            self._queue.waiting_slots(0, 1)  # Forgets those that were taken.
        self.capacity.begin_turn()
        self._queue.reopen()
        return 0 if self.draining else min(max(CLAIMED_AHEAD, 2 * ended), self._most_ahead)

    def in_a_burst(self) -> bool:
        return 0 <= self._engine.now() - self._last_burst < SECOND

    def signal(self) -> Signal | None:
        """Says what is waiting for room, and who has that room. Any thread may ask."""
        if (longest := self._longest_wait) is None:
            return None
        since, waiter, lacking = longest
        waited, holders = self._engine.now() - since, self.capacity.holders(lacking)
        if waited < SECOND or not holders:
            return None
        message = f"{_name(waiter)} has waited {waited // SECOND} s for lack of room ({lacking})"
        if lacking == PROCESSORS:
            message += _who_computes(self.capacity.holders("Python processes"))
        else:
            holder, count = holders.most_common(1)[0]
            message += (
                f": {_name(holder)} holds {count:,} of the {holders.total():,} places in use."
            )
        return Signal(name="capacity", well=waited < UNHEALTHY_WAIT, message=message)

    def execute(self, claim: Claim, begin: Begin) -> Awaitable[Outcome]:
        return self._executor.execute(claim.attempt, begin)

    async def perform(self, task: Task) -> None:
        try:
            await in_thread(partial(tasks.perform, self._engine, task, self._secrets, None))
        except Exception as error:
            item = task.watch if isinstance(task, Poll) else task
            logger.error("could not store the result of %s: %s", item.key[0], error)

    def stop(self, run_id: str, status: Literal["cancelled"]) -> None:
        self._executor.stop(run_id, status)

    def _note_longest_wait(self) -> None:
        heads = ((self._queue.head_of(line), what) for line, what in self.capacity.lacking.items())
        waits = ((hint.at, hint.key[0], what) for hint, what in heads if hint)
        self._longest_wait = min(waits, default=None)


def _who_computes(functions: Counter[str]) -> str:
    """A job that only waits holds places, and no processor."""
    if not (computing := computing_by_job()):
        return "."
    job, count = computing.most_common(1)[0]
    who = f"{job} has" if job else "Python functions have"
    if not job and functions:
        owner, held = functions.most_common(1)[0]
        # So many are its own, even if all the other functions are computing.
        if (own := count - (functions.total() - held)) > 0:
            who, count = f"{_name(owner)} has", own
    return f": {who} {count:,} of the {computing.total():,} processes that are computing."


def _name(partition: str) -> str:
    kind, _, name = partition.partition("#")
    return "a watcher" if kind == "watch" else name
