"""The local server's event loop: it decides when the driver takes a turn, and ticks in between."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from tockwork.api.schemas import Signal
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.local.ticker import Ticker
from tockwork.backends.local.warming import AHEAD, Warmer
from tockwork.backends.local.worker import LocalWorker
from tockwork.engine import payloads
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of, is_run_key
from tockwork.engine.ports import Secrets
from tockwork.engine.records import Key
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.worker.capacity import MEMORY, PROCESSORS
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.machine import SURVEY_SECONDS

LOOK_AHEAD = 45 * SECOND

_GATHER_SECONDS = 0.02
"""While claimed runs keep the processes busy, outcomes gather this long for one commit."""
_TIMER_SECONDS = 0.001
"""A timer may be early by this much."""
_LONGEST_SLEEP_SECONDS = 1.0
"""Timers stand still while a laptop sleeps, so the wall clock is looked at this often."""
_MEMORY_CHECK_SECONDS = 0.25
_FAULT_SHOWN_SECONDS = 300
_SETTLE_SECONDS = 5.0
"""After the longest grace, for the runs that were interrupted to be stored."""


class Loop:
    def __init__(
        self,
        engine: Engine,
        store: SqliteStore,
        queue: FairQueue,
        secrets: Secrets,
        journal: ClaimJournal,
        *,
        note: Callable[[str], None] = lambda message: None,
        held_open: Sequence[int] = (),
    ) -> None:
        self._engine, self._store, self._queue, self._note = engine, store, queue, note
        self._turned = 0.0
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        save_log = partial(payloads.save_live_log, engine.blobs)
        self.executor = Executor(
            secrets,
            save_log=save_log,
            now=engine.now,
            on_served=self._stop_gathering,
            held_open=held_open,
            journal=journal.shared,
        )
        self._worker = LocalWorker(engine, queue, self.executor, secrets, journal, self._wake)
        self._driver = self._worker.driver
        self._executions: dict[Key, asyncio.Task[None]] = {}
        self._idle = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._woken = self._gathering = self._closed = False
        self._storage_failing = False
        self._fault: tuple[float, Exception] | None = None
        self._warmer = Warmer(store, queue, self._worker.needs, self.executor)
        self.ticker = Ticker(engine, store, queue, self._worker.in_a_burst)
        queue.on_earlier = self._wake_from_anywhere
        self._wake()

    @property
    def running(self) -> int:
        return sum(map(is_run_key, self._driver.in_flight))

    def signals(self) -> list[Signal]:
        """What `status` says of the loop. Any thread may ask."""
        signals = [waiting] if (waiting := self._worker.signal()) else []
        if self._storage_failing:
            message = "The state folder cannot be written."
            signals.append(Signal(name="storage", well=False, message=message))
        if (fault := self._fault) and time.monotonic() - fault[0] < _FAULT_SHOWN_SECONDS:
            message = f"The worker could not go on with a run: {fault[1]!r}. The log has more."
            signals.append(Signal(name="worker", well=False, message=message))
        return signals

    async def drain(self) -> None:
        """Starts nothing more, and waits until what has started is stored. Runs that are
        claimed and still wait for a process are queued again."""
        await self._stop_claiming()
        self.executor.interrupt_unbegun()
        self._wake()
        await self._idle.wait()

    async def close(self) -> None:
        """Interrupts what still runs, and waits out its grace."""
        await self._stop_claiming()
        grace = self.executor.longest_grace / SECOND
        for key in filter(is_run_key, self._driver.in_flight):
            self.executor.stop(id_of(key), "interrupted")
        # What cannot be stored now is found at the next start.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.drain(), grace + _SETTLE_SECONDS)
        self._closed = True
        self._queue.on_earlier = lambda: None
        for task in self._executions.values():
            task.cancel()
        await self.executor.close()

    async def _stop_claiming(self) -> None:
        self._worker.draining = True
        await asyncio.sleep(0)  # What the last turn claimed reaches the executor.

    def _wake(self) -> None:
        if not self._woken and not self._storage_failing:
            self._woken = True
            # Only one turn may be pending. A second could run before the runs that the first
            # claimed have reached the executor, which would then miss a request to stop them.
            if self._timer:
                self._timer.cancel()
            self._loop.call_soon(self._turn)

    def _stop_gathering(self) -> None:
        if self._gathering:
            self._woken = self._gathering = False
        self._wake()

    def _wake_from_anywhere(self) -> None:
        if threading.get_ident() == self._thread:
            self._wake()
        else:
            self._loop.call_soon_threadsafe(self._wake)

    def _turn(self) -> None:
        if self._closed:
            return
        self._woken = True  # Hints sent from now on are seen at the end of the turn.
        left = self._turned + _GATHER_SECONDS - time.monotonic()
        self._gathering = left > _TIMER_SECONDS and self.executor.has_backlog
        if self._gathering:
            self._timer = self._loop.call_later(left, self._turn)
            return
        try:
            self._drive()
            if not self._worker.draining:
                self.ticker.step()
        except Unavailable as error:
            if not self._storage_failing:
                self._note(f"{error}. No run starts until that is fixed; none is lost.")
            self._storage_failing = True
        else:
            if self._storage_failing:
                self._note("Storage works again.")
            self._storage_failing = False
        finally:
            self._woken = False
            self._sleep()

    def _drive(self) -> None:
        self._store.keep_reads(True)
        turn = self._driver.turn()
        more_to_come = self._queue.has_any(self._engine.now() + AHEAD)
        self._store.keep_reads(more_to_come or self._worker.in_a_burst())
        self._turned = time.monotonic()
        for key in turn.ended:
            del self._executions[key]
        tasks = map(self._loop.create_task, self._driver.start(turn))
        self._executions.update(zip(turn.claimed, tasks, strict=True))
        for error in turn.errors:
            if isinstance(error, Unavailable):
                raise error
            self._fault = time.monotonic(), error

    def _sleep(self) -> None:
        if self._worker.draining and not self.running:
            self._idle.set()
        first, wait = self._queue.first(), _LONGEST_SLEEP_SECONDS
        if not self._storage_failing:
            ticking = not self._worker.draining and self.ticker.has_work
            if ticking or self._queue.cancellations:
                return self._wake()
            if not self._worker.draining:
                now = self._engine.now()
                if first and first.at <= now:
                    return self._wake()
                wait = min(wait, self._until_room(), self._warmer.step(now))
                if first:
                    wait = min(wait, max(0, first.at - self._engine.now()) / SECOND)
        self._timer = self._loop.call_later(wait, self._turn)
        return None

    def _until_room(self) -> float:
        """A place comes free when work ends, which wakes the loop. These two give no sign."""
        lacking = self._worker.capacity.lacking.values()
        if PROCESSORS in lacking:
            return SURVEY_SECONDS
        return _MEMORY_CHECK_SECONDS if MEMORY in lacking else _LONGEST_SLEEP_SECONDS
