"""A queue in memory, from which each hint can be taken once its time has come."""

import heapq
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence

from tockwork.engine.changes import Cancel, Hint

Entry = tuple[int, tuple[str, str], str]
"""A hint in a form that sorts."""

_POPS_PER_SORT = 10
"""Once more than one hint in so many is due, it is likely to be quicker to sort them all."""


class TimerQueue:
    """Any thread may send; one takes. A hint that is already waiting is not added again."""

    def __init__(self) -> None:
        self.on_earlier: Callable[[], None] = lambda: None
        """Called when a message arrives that should be taken before all the others."""
        self._lock = threading.Lock()
        self._heap: list[Entry] = []
        self._waiting: dict[Entry, Hint] = {}
        self.cancellations: list[Cancel] = []

    def send(self, messages: Sequence[Hint | Cancel]) -> None:
        with self._lock:
            first = self._heap[0] if self._heap else None
            for message in messages:
                if isinstance(message, Cancel):
                    self.cancellations.append(message)
                elif (entry := (message.at, message.key, message[2] or "")) not in self._waiting:
                    self._waiting[entry] = message
                    heapq.heappush(self._heap, entry)
            earlier = self.cancellations or (self._heap and self._heap[0] is not first)
        if earlier:
            self.on_earlier()

    def first(self) -> Hint | None:
        with self._lock:
            return self._waiting[self._heap[0]] if self._heap else None

    def upcoming(self, through: int) -> list[Hint]:
        """In no order. It looks only at these, as a heap keeps them near its top."""
        with self._lock:
            heap, found, places = self._heap, [], [0]
            for place in places:
                if place < len(heap) and heap[place][0] <= through:
                    found.append(self._waiting[heap[place]])
                    places += (2 * place + 1, 2 * place + 2)
        return found

    def take(self, through: int) -> Hint | None:
        with self._lock:
            if not self._heap or self._heap[0][0] > through:
                return None
            return self._waiting.pop(heapq.heappop(self._heap))

    def take_cancellations(self) -> list[Cancel]:
        with self._lock:
            taken, self.cancellations = self.cancellations, []
        return taken

    def _pop_due(self, through: int) -> list[Entry]:
        """In order. The caller holds the lock."""
        heap, due = self._heap, list[Entry]()
        few = len(heap) // _POPS_PER_SORT + 1
        while heap and heap[0][0] <= through:
            if len(due) > few:
                heap.sort()  # It stays a heap.
                end = bisect_left(heap, (through + 1,))
                due += heap[:end]
                del heap[:end]
            else:
                due.append(heapq.heappop(heap))
        return due
