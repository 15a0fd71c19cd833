"""What this machine has to give, and how much of it our processes are using."""

import math
import os
import re
import resource
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tockwork.limits import KB, MB

SURVEY_SECONDS = 0.01
_SURVEY_SHARE = 0.1
"""Of the server's time, at most."""
_WATCHED_SECONDS = 0.5
"""A process that is new, or was computing, is looked at in every survey for this long."""
_OTHERS_PER_SURVEY = 32
_FORGET_SECONDS = 60.0
"""After so long without a survey, a process id may belong to another process."""
_PAGE_BYTES = resource.getpagesize()
_OWN_SHARE = re.compile(rb"Pss_(?:Anon|Shmem): +(\d+)")


@dataclass(slots=True)
class _Process:
    watched_until: float
    root: str | None
    """The action's process that it is, or descends from. None for the worker's own helpers."""
    memory: int = 0
    ticks: int = 0
    computing: bool = False


class Machine:
    """`computing` and `used` are as of the last `survey`. They stay 0 where there is no /proc."""

    dedicated = False
    """Nothing else runs on it, so memory that we leave free is wasted."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._proc = str(root / "proc")
        self.cores = _cores(root)
        self.memory = _memory(root)
        if megabytes := os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"):
            # No control group shows Lambda's limit.
            self.memory, self.dedicated = int(megabytes) * MB, True
        self.descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.computing = 0
        """How many of our descendants are on a processor, or waiting for one."""
        self.still_computing = 0
        """Those of them that were the time before too."""
        self.computing_actions: set[int] = set()
        """The processes of the actions that they belong to."""
        self.used = 0
        """Bytes of memory, in this process and its descendants."""
        self.surveys = 0
        self._ours: dict[str, _Process] = {}
        self._rotation: deque[str] = deque()
        self._seen: set[str] = set()
        self._next_survey = 0.0

    @property
    def most_computing(self) -> int:
        """Enough to keep every core busy, and few enough that each goes at half speed."""
        return 2 * self.cores

    @property
    def memory_taken(self) -> float:
        """As a share of what we allow ourselves, which is half of a shared machine's."""
        return (1 if self.dedicated else 2) * self.used / self.memory

    def survey(self) -> None:
        """Does nothing if the last one is recent."""
        now, effort = time.monotonic(), time.thread_time()
        if now < self._next_survey:
            return
        if now > self._next_survey + _FORGET_SECONDS:
            self._ours, self._seen, self._rotation = {}, set(), deque()
        with suppress(OSError):
            self._find(now)
            self._measure(now)
        effort = time.thread_time() - effort
        self._next_survey = now + max(SURVEY_SECONDS, min(effort / _SURVEY_SHARE, 0.1))
        self.surveys += 1

    def weigh(self) -> tuple[int, list[dict[int, int]]]:
        """The bytes in use, and for each action those of its processes by id. It is slower than a
        survey, and divides shared pages among the processes that share them."""
        used = self._weight_of("self")
        trees: dict[str, dict[int, int]] = {}
        for pid, process in self._ours.items():
            used += (weight := self._weight_of(pid))
            if process.root:
                trees.setdefault(process.root, {})[int(pid)] = weight
        return used, list(trees.values())

    def _weight_of(self, pid: str) -> int:
        shares = _OWN_SHARE.findall(self._read(pid, "smaps_rollup"))
        return sum(map(int, shares)) * KB if shares else self._memory_of(pid)

    def _find(self, now: float) -> None:
        present = set(os.listdir(self._proc))  # noqa: PTH208
        for pid in self._ours.keys() - present:
            del self._ours[pid]
        children: dict[str, list[str]] = {}
        for pid in filter(str.isdigit, present - self._seen):
            if status := self._status(pid):
                children.setdefault(status[1].decode(), []).append(pid)
        self._seen = present
        parents = [pid for pid in children if pid in self._ours or int(pid) == os.getpid()]
        for parent in parents:
            for pid in children.pop(parent, ()):
                # Actions are the children of the fork server and of the supervisor.
                root = (self._ours[parent].root or pid) if parent in self._ours else None
                self._ours[pid] = _Process(now + _WATCHED_SECONDS, root)
                self._rotation.append(pid)
                parents.append(pid)

    def _measure(self, now: float) -> None:
        due = {pid for pid, process in self._ours.items() if process.watched_until > now}
        for _ in range(min(_OTHERS_PER_SURVEY, len(self._rotation))):
            if (pid := self._rotation.popleft()) in self._ours:
                self._rotation.append(pid)
                due.add(pid)
        self.computing = self.still_computing = 0
        self.computing_actions = set()
        for pid in due:
            process = self._ours[pid]
            if status := self._status(pid):
                ticks, threads = int(status[11]) + int(status[12]), int(status[17])
                before = process.computing
                # The state is only that of the main thread.
                process.computing = status[0] == b"R" or (threads > 1 and ticks > process.ticks)
                if process.computing:
                    self.computing += 1
                    self.still_computing += before
                    self.computing_actions.add(int(process.root or pid))
                    process.watched_until = now + _WATCHED_SECONDS
                process.ticks, process.memory = ticks, self._memory_of(pid)
        self.used = self._memory_of("self") + sum(one.memory for one in self._ours.values())

    def _status(self, pid: str) -> list[bytes]:
        """The fields of proc_pid_stat(5), from the state on."""
        return self._read(pid, "stat").rpartition(b")")[2].split()

    def _memory_of(self, pid: str) -> int:
        """What is resident and not backed by a file."""
        pages = self._read(pid, "statm").split()
        return (int(pages[1]) - int(pages[2])) * _PAGE_BYTES if pages else 0

    def _read(self, pid: str, name: str) -> bytes:
        try:
            file = os.open(f"{self._proc}/{pid}/{name}", os.O_RDONLY)
            try:
                return os.read(file, 1024)
            finally:
                os.close(file)
        except OSError:  # It has ended, or is not ours to see.
            return b""


def _cores(root: Path) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        share = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(share) == 2:
            cores.append(math.ceil(share[0] / share[1]))
    return min(cores)


def _memory(root: Path) -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES]
    for group in _control_groups(root, "memory"):
        sizes += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(sizes)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Ours and all above it, in either version of cgroups: each of their limits applies."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for level in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / controllers / level


def _numbers(folder: Path, *names: str) -> list[int]:
    """Leaves out `max` and -1, which mean that there is no limit."""
    words: list[str] = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
