"""The server's queue: jobs with due work take turns, so no backlog holds up the rest."""

import heapq
from collections import deque
from collections.abc import Callable, Collection

from tockwork import actions
from tockwork.engine.changes import Hint
from tockwork.engine.core import Engine
from tockwork.engine.ids import is_run_key, job_of
from tockwork.engine.records import Job, Run, job_key
from tockwork.worker.timer_queue import Entry, TimerQueue, hint_of

Folder = str | None


class FairQueue(TimerQueue):
    """Each job's hints keep their order. Only the thread that takes sees the jobs' queues."""

    def __init__(self) -> None:
        super().__init__()
        self.full_folders: Callable[[], Collection[Folder]] = tuple
        """Where a Python action would have to wait for a process."""
        self.folders_needed: Callable[[Hint], Collection[Folder]] = lambda hint: ()
        self._queues: dict[str, deque[Entry]] = {}
        """What is due, by partition."""
        self._turns: deque[str] = deque()
        self._blocked: dict[Folder, deque[str]] = {}
        """The queues that wait for a full folder."""
        self._sorted_through = 0

    def first(self) -> Hint | None:
        if self._turns:
            return hint_of(self._queues[self._turns[0]][0])
        for folder, turns in self._blocked.items():
            if folder not in self.full_folders():
                return hint_of(self._queues[turns[0]][0])
        return super().first()

    def take(self, through: int) -> Hint | None:
        self._sort_due(through)
        full = self.full_folders()
        self._unblock(full)
        while self._turns:
            name = self._turns[0]
            queue = self._queues[name]
            hint = hint_of(queue[0])
            if full and (blocked := [one for one in self.folders_needed(hint) if one in full]):
                self._blocked.setdefault(blocked[0], deque()).append(self._turns.popleft())
                continue
            with self._lock:
                self._waiting.remove(queue.popleft())
            if queue:
                self._turns.rotate(-1)
            else:
                del self._queues[self._turns.popleft()]
            return hint
        return None

    def _sort_due(self, through: int) -> None:
        with self._lock:
            if through < self._sorted_through:  # The clock was set back.
                self._heap += (entry for queue in self._queues.values() for entry in queue)
                heapq.heapify(self._heap)
                self._queues, self._turns, self._blocked = {}, deque(), {}
            self._sorted_through = through
            while self._heap and self._heap[0][0] <= through:
                entry = heapq.heappop(self._heap)
                name = entry[1][0]
                if name not in self._queues:
                    self._queues[name] = deque()
                    self._turns.append(name)
                self._queues[name].append(entry)

    def _unblock(self, full: Collection[Folder]) -> None:
        """One queue at a time, since thousands may wait for the one process that has come free."""
        for folder in [folder for folder in self._blocked if folder not in full]:
            self._turns.append(self._blocked[folder].popleft())
            if not self._blocked[folder]:
                del self._blocked[folder]


def folders_needed(engine: Engine, hint: Hint) -> Collection[Folder]:
    """The folder in which the hint would start a Python action, if it would."""
    if not is_run_key(hint.key):
        return ()
    run, job = engine.read(Run, hint.key), engine.read(Job, job_key(job_of(hint.key)))
    if job is None or (run and run.status != "queued"):
        return ()
    return [job.spec.folder] if actions.python_modules(job.spec.steps) else ()
