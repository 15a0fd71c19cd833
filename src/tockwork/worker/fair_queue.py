"""The server's queue: jobs with due work take turns, so no backlog holds up the rest."""

from collections import deque
from collections.abc import Hashable
from typing import Protocol

from tockwork.engine.changes import Hint
from tockwork.worker.timer_queue import Entry, TimerQueue


class Room(Protocol):
    def refuse(self, hint: Hint, /) -> Hashable | None:
        """None if there is room for its work. Otherwise the line in which it should wait."""

    def first_line(self, partition: str, is_slot: bool, /) -> Hashable:
        """Where a job stands when its work has just come due."""

    def key_of(self, hint: Hint, /) -> str | None:
        """Its run's key, which is empty if it has none. None if it only leads to bookkeeping."""


class FairQueue(TimerQueue):
    """A job's keys take turns, and otherwise its hints keep their order. Jobs stand in lines,
    which take turns. A line whose first job finds no room is closed until `reopen`, so thousands
    can wait at no cost.

    Only the thread that takes may use the lines."""

    def __init__(self) -> None:
        super().__init__()
        self.room: Room | None = None
        self._queues: dict[str, deque[Entry]] = {}
        """What is due, by partition."""
        self._backlogs: dict[tuple[str, str], deque[Entry]] = {}
        """By partition and key. Only the first of each stands in its partition's queue."""
        self._keys: dict[Entry, str] = {}
        """Of those first ones."""
        self._lines: dict[Hashable, deque[str]] = {}
        self._open: deque[Hashable] = deque()
        self._slots: deque[Entry] = deque()
        """Those that have come due, oldest first. Some have been taken since."""
        self._sorted_through = 0

    def first(self) -> Hint | None:
        """Leaves out what waits for room."""
        return self.head_of(self._open[0]) if self._open else super().first()

    def has_any(self, through: int) -> bool:
        """Whether anything is due by then, be there room for it or not."""
        first = super().first()
        return bool(self._queues) or (first is not None and first.at <= through)

    def head_of(self, line: Hashable) -> Hint | None:
        names = self._lines.get(line)
        return self._waiting[self._queues[names[0]][0]] if names else None

    def reopen(self) -> None:
        """Those that were not reached last time stay in front."""
        ahead = set(self._open)
        self._open += (line for line in self._lines if line not in ahead)

    def take(self, through: int) -> Hint | None:
        heap = self._heap  # Other threads only add to it.
        if through != self._sorted_through or (heap and heap[0][0] <= through):
            self._sort_due(through)
        while self._open:
            line = self._open[0]
            names = self._lines[line]
            name = names[0]
            queue = self._queues[name]
            hint = self._waiting[queue[0]]
            refused = self.room.refuse(hint) if self.room else None
            self._open.popleft()
            if refused == line:
                continue
            names.popleft()
            if refused is not None:
                self._lines.setdefault(refused, deque()).append(name)
            else:
                with self._lock:
                    del self._waiting[entry := queue.popleft()]
                if self._keys and (key := self._keys.pop(entry, None)):
                    self._pass_turn(name, key)
                if queue:
                    names.append(name)
                else:
                    del self._queues[name]
            if names:
                self._open.append(line)
            else:
                del self._lines[line]
            if refused is None:
                # A line that was served goes last, in the next turn too.
                if names and len(self._lines) > 1:
                    self._lines[line] = self._lines.pop(line)
                return hint
        return None

    def waiting_slots(self, through: int, most: int) -> list[Hint]:
        """Slots that were due by then and are not taken yet. Each is given once."""
        found: list[Hint] = []
        slots = self._slots
        while slots and len(found) < most:
            if hint := self._waiting.get(slots[0]):
                if hint.at > through:
                    break
                found.append(hint)
            slots.popleft()
        return found

    def _pass_turn(self, name: str, key: str) -> None:
        backlog = self._backlogs[name, key]
        backlog.popleft()
        if backlog:
            self._keys[backlog[0]] = key
            self._queues[name].append(backlog[0])
        else:
            del self._backlogs[name, key]

    def _sort_due(self, through: int) -> None:
        with self._lock:
            if through < self._sorted_through:  # The clock was set back.
                self._heap[:] = sorted(self._waiting)
                self._backlogs, self._keys = {}, {}
                self._queues, self._lines, self._open, self._slots = {}, {}, deque(), deque()
            self._sorted_through = through
            due = self._pop_due(through)
        for entry in due:
            self._line_up(entry)

    def _line_up(self, entry: Entry) -> None:
        name, room = entry[1][0], self.room
        if entry[2]:
            self._slots.append(entry)
        elif name in self._queues and room:
            if (key := room.key_of(self._waiting[entry])) is None:
                name += " ended"  # What follows a run need not wait behind its job's backlog.
            elif key:
                backlog = self._backlogs.setdefault((name, key), deque())
                backlog.append(entry)
                if len(backlog) > 1:
                    return None
                self._keys[entry] = key
        if name in self._queues:
            return self._queues[name].append(entry)
        self._queues[name] = deque([entry])
        line = room.first_line(name, bool(entry[2])) if room else ()
        if line not in self._lines:
            self._lines[line] = deque()
            self._open.append(line)
        return self._lines[line].append(name)
