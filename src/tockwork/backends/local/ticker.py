"""The local server's tick and expiry, done in short steps between the driver's turns."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

from tockwork.api.schemas import Signal
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import expiry, tick
from tockwork.engine.core import Engine
from tockwork.errors import TockworkError, Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.worker import tasks
from tockwork.worker.fair_queue import FairQueue

logger = logging.getLogger(__name__)

_TICK_SECONDS = 15.0
_RETRY_SECONDS = 1.0
_TICKS_PER_HEARTBEAT = 4
_TICK_PATIENCE_SECONDS = 5.0
"""A tick gives way to due runs for this long. After that it takes a step in every turn."""
_CLOCK_JUMP_SECONDS = 2.0
_PAGE, _EXPIRY_PAGE = 128, 40
"""Each takes a few milliseconds, and a commit."""
_QUIET_BEFORE_A_HINT = 20


class Ticker:
    def __init__(
        self,
        engine: Engine,
        store: SqliteStore,
        queue: FairQueue,
        in_a_burst: Callable[[], bool],
    ) -> None:
        self._engine, self._store, self._queue = engine, store, queue
        self._in_a_burst = in_a_burst
        self._ticks = 0
        self._clock_offset = self._read_clock_offset()
        self._ticked = time.monotonic()
        self._tick: Iterator[None] | None = None
        self._afresh = True
        """Hints may have been lost since the last tick that was completed."""
        self._failure: str | None = None
        self._wait = 0.0

    def step(self) -> None:
        """Begins a tick if it is time, and does one short part of it."""
        offset, moment = self._read_clock_offset(), time.monotonic()
        jumped = abs(offset - self._clock_offset) > _CLOCK_JUMP_SECONDS
        self._clock_offset = offset
        try:
            if jumped or (self._tick is None and moment - self._ticked >= self._wait):
                self._ticked, self._wait, self._tick = moment, _TICK_SECONDS, None
                self._afresh |= jumped
                # Not left for a quiet moment: a jump must be on record before the clock returns.
                self._tick = self._tick_steps(tick.begin(self._engine, afresh=self._afresh))
            if self._tick and self.has_work:
                steps, self._tick = self._tick, None
                if next(steps, False) is None:
                    self._tick = steps
        except Exception as error:
            if self._failure is None:
                unforeseen = not isinstance(error, TockworkError)
                logger.error("The tick failed: %s", error, exc_info=unforeseen)
            self._failure = str(error) or type(error).__name__
            self._ticked, self._wait = time.monotonic(), _RETRY_SECONDS

    def signals(self) -> list[Signal]:
        """Any thread may ask."""
        if (failure := self._failure) is None:
            return []
        return [Signal(name="planning", well=False, message=f"The last tick failed: {failure}")]

    @property
    def has_work(self) -> bool:
        if self._tick is None:
            return False
        first, now = self._queue.first(), self._engine.now()
        quiet = first is None or first.at > now + _QUIET_BEFORE_A_HINT
        # Between two turns of a burst, the rest of it waits for room, and so is not `first`.
        # Once none is left, the rest may be what this tick has yet to find.
        quiet = quiet and not (self._in_a_burst() and self._queue.has_any(now))
        return quiet or time.monotonic() - self._ticked > _TICK_PATIENCE_SECONDS

    def _tick_steps(self, window: tick.Window) -> Iterator[None]:
        """A tick and the removal of what has expired, in steps short enough to delay no run."""
        engine = self._engine
        for page in tick.pages(engine, window, _PAGE):
            with self._store.batch():
                tick.plan(engine, window, page)
            yield
        tick.finish(engine, window)
        self._afresh, self._failure = False, None
        if self._ticks % _TICKS_PER_HEARTBEAT == 0:
            threading.Thread(target=self._call_heartbeat, daemon=True).start()
        self._ticks += 1
        try:
            yield from self._expiry_steps()
        except (OSError, Unavailable) as error:
            # The next tick tries again. The schedule does not depend on it.
            logger.error("Expired records could not be deleted: %s", error)

    def _expiry_steps(self) -> Iterator[None]:
        through = expiry.trusted_time(self._engine)
        while time.monotonic() - self._ticked < _TICK_SECONDS:
            if not (expired := self._store.expired(through, _EXPIRY_PAGE)):
                return
            expiry.delete(self._engine, expired)
            yield

    def _call_heartbeat(self) -> None:
        try:
            tasks.call_heartbeat(self._engine)
        except TockworkError as error:
            logger.warning("the heartbeat failed: %s", error)

    def _read_clock_offset(self) -> float:
        return self._engine.now() / SECOND - time.monotonic()
