"""The local server's tick and expiry, done in short steps between the driver's turns."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import expiry, tick
from tockwork.engine.core import Engine
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.worker import tasks
from tockwork.worker.fair_queue import FairQueue

_TICK_SECONDS = 15.0
_TICKS_PER_HEARTBEAT = 4
_TICK_PATIENCE_SECONDS = 5.0
"""A tick gives way to due runs for this long. After that it takes a step in every turn."""
_CLOCK_JUMP_SECONDS = 2.0
_PAGE = 40
_QUIET_BEFORE_A_HINT = 20


class Ticker:
    def __init__(self, engine: Engine, store: SqliteStore, queue: FairQueue) -> None:
        self._engine, self._store, self._queue = engine, store, queue
        self._ticks = 0
        self._clock_offset = self._read_clock_offset()
        self._ticked = time.monotonic()
        self._tick: Iterator[None] | None = self._tick_steps(afresh=True)

    def step(self) -> None:
        """Begins a tick if it is time, and does one short part of it."""
        offset, moment = self._read_clock_offset(), time.monotonic()
        jumped = abs(offset - self._clock_offset) > _CLOCK_JUMP_SECONDS
        self._clock_offset = offset
        if jumped or (self._tick is None and moment - self._ticked >= _TICK_SECONDS):
            self._ticked, self._tick = moment, self._tick_steps(afresh=jumped)
        if self._tick and self.has_work:
            steps, self._tick = self._tick, None
            if next(steps, False) is None:
                self._tick = steps

    @property
    def has_work(self) -> bool:
        if self._tick is None:
            return False
        first = self._queue.first()
        quiet = first is None or first.at > self._engine.now() + _QUIET_BEFORE_A_HINT
        return quiet or time.monotonic() - self._ticked > _TICK_PATIENCE_SECONDS

    def _tick_steps(self, *, afresh: bool) -> Iterator[None]:
        """A tick and the removal of what has expired, in steps short enough to delay no run."""
        engine = self._engine
        window = tick.begin(engine, afresh=afresh)
        for page in tick.pages(engine, window, _PAGE):
            with self._store.batch():
                tick.plan(engine, window, page)
            yield
        tick.finish(engine, window)
        if self._ticks % _TICKS_PER_HEARTBEAT == 0:
            threading.Thread(target=self._call_heartbeat, daemon=True).start()
        self._ticks += 1
        while time.monotonic() - self._ticked < _TICK_SECONDS:
            if not (expired := self._store.expired(engine.now(), _PAGE)):
                return
            expiry.delete(engine, expired)
            yield

    def _call_heartbeat(self) -> None:
        with suppress(Unavailable):
            tasks.call_heartbeat(self._engine)

    def _read_clock_offset(self) -> float:
        return self._engine.now() / SECOND - time.monotonic()
