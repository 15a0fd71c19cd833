"""The real engine in memory, on a clock that jumps from one event to the next."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count

from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import tick
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.records import LANES, Item
from tockwork.errors import NotFound
from tockwork.schedule.instants import MINUTE, NEVER
from tockwork.worker.driver import Driver, Runtime
from tockwork.worker.timer_queue import TimerQueue


class MemoryBlobs:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}

    def put(self, name: str, content: bytes) -> None:
        self.contents[name] = content

    def get(self, name: str) -> bytes | None:
        return self.contents.get(name)

    def copy(self, source: str, target: str) -> None:
        if source not in self.contents:
            raise NotFound(f"the stored data {source} is gone")
        self.contents[target] = self.contents[source]

    def delete(self, name: str) -> None:
        self.contents.pop(name, None)

    def delete_folder(self, folder: str) -> None:
        for name in [name for name in self.contents if name.startswith(f"{folder}/")]:
            del self.contents[name]


class MemoryBackend:
    """The runtime's coroutines must not wait for anything, since there is no event loop."""

    def __init__(
        self,
        now: int,
        runtime: Runtime,
        on_durable: Callable[[list[Item]], None] = lambda items: None,
    ) -> None:
        self.now = now
        self.store = SqliteStore(None, on_durable)
        self.timer_queue = TimerQueue()
        numbers = count()
        self.engine = Engine(
            self.store,
            MemoryBlobs(),
            self.timer_queue,
            lambda: self.now,
            token=lambda: f"{next(numbers):06x}{digest(self.now, size=3)}",
        )
        self._driver = Driver(self.engine, self.timer_queue, runtime)
        self._next_tick = now

    def run_until(self, end: int) -> None:
        """Does all that falls due up to and including `end`, each at its own time."""
        while True:
            if not self._next_tick - MINUTE <= self.now < self._next_tick:
                tick.tick(self.engine)
                self._next_tick = self.now + MINUTE
            while self._has_work():
                self._turn()
            if self.now >= end:
                return
            first = self.timer_queue.first()
            self.now = min(end, first.at if first else NEVER, self._next_useful_tick())

    def _has_work(self) -> bool:
        first = self.timer_queue.first()
        return self._driver.has_outcomes or (first is not None and first.at <= self.now)

    def _turn(self) -> None:
        turn = self._driver.turn()
        for execution in self._driver.start(turn):
            with suppress(StopIteration):
                execution.send(None)
        if turn.errors:
            raise turn.errors[0]

    def _next_useful_tick(self) -> int:
        """Ticks that would find nothing are left out, so an idle year passes at once."""
        firsts = [due.at for lane in LANES for due in self.store.due(lane, NEVER, limit=1)]
        return max(self._next_tick, min(firsts, default=NEVER) - MINUTE)
