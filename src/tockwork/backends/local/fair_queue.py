"""The server's queue: jobs with due work take turns, so no backlog holds up the rest."""

import heapq
from collections import deque
from collections.abc import Callable, Collection

from tockwork.backends.local.timer_queue import Entry, TimerQueue, hint_of
from tockwork.engine.changes import Hint
from tockwork.engine.core import Engine
from tockwork.engine.ids import is_run_key, job_of
from tockwork.engine.records import Job, Run, job_key

Folder = str | None


class FairQueue(TimerQueue):
    """Each job's hints keep their order. Only the thread that takes sees the lines."""

    def __init__(self) -> None:
        super().__init__()
        self.full_folders: Callable[[], Collection[Folder]] = tuple
        """Where a Python action would have to wait for a process."""
        self.folders_needed: Callable[[Hint], Collection[Folder]] = lambda hint: ()
        self._lines: dict[str, deque[Entry]] = {}
        """What is due, by partition."""
        self._turns: deque[str] = deque()
        self._aside: dict[Folder, deque[str]] = {}
        """The lines that wait for a full folder."""
        self._lined_up_through = 0

    def first(self) -> Hint | None:
        coming = super().first()
        if coming and not coming.at:
            return coming
        if self._turns:
            return hint_of(self._lines[self._turns[0]][0])
        for folder, turns in self._aside.items():
            if folder not in self.full_folders():
                return hint_of(self._lines[turns[0]][0])
        return coming

    def take(self, through: int) -> Hint | None:
        if (stop := super().take(0)) or not through:
            return stop
        self._line_up(through)
        full = self.full_folders()
        self._recall(full)
        while self._turns:
            name = self._turns[0]
            line = self._lines[name]
            hint = hint_of(line[0])
            if full and (blocked := [one for one in self.folders_needed(hint) if one in full]):
                self._aside.setdefault(blocked[0], deque()).append(self._turns.popleft())
                continue
            with self._lock:
                self._waiting.remove(line.popleft())
            if line:
                self._turns.rotate(-1)
            else:
                del self._lines[self._turns.popleft()]
            return hint
        return None

    def _line_up(self, through: int) -> None:
        with self._lock:
            if through < self._lined_up_through:  # The clock was set back.
                self._heap += (entry for line in self._lines.values() for entry in line)
                heapq.heapify(self._heap)
                self._lines, self._turns, self._aside = {}, deque(), {}
            self._lined_up_through = through
            while self._heap and 0 < self._heap[0][0] <= through:
                entry = heapq.heappop(self._heap)
                name = entry[1][0]
                if name not in self._lines:
                    self._lines[name] = deque()
                    self._turns.append(name)
                self._lines[name].append(entry)

    def _recall(self, full: Collection[Folder]) -> None:
        """One line at a time, since thousands may wait for the one process that has come free."""
        for folder in [folder for folder in self._aside if folder not in full]:
            self._turns.append(self._aside[folder].popleft())
            if not self._aside[folder]:
                del self._aside[folder]


def folders_needed(engine: Engine, hint: Hint) -> Collection[Folder]:
    """The folder in which the hint would start a Python action, if it would."""
    if not is_run_key(hint.key):
        return ()
    run, job = engine.read(Run, hint.key), engine.read(Job, job_key(job_of(hint.key)))
    if job is None or (run and run.status != "queued"):
        return ()
    return [job.spec.folder] if any(step["kind"] == "python" for step in job.spec.steps) else ()
