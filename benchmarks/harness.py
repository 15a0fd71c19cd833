"""What the local benchmarks share: a real server with default settings, and the peers."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from testbed.server import Server
from testbed.waiting import eventually

ROUNDS = 3
"""Ours and the peer's take turns, and the medians are compared."""

_QUIET_SECONDS = 0.025

TASKS = """
import time

def nothing(ctx):
    pass

def nap(ctx):
    time.sleep(0.2)

def numbers(ctx):
    return list(range(ctx.input))
"""


def python(function: str) -> dict[str, str]:
    return {"kind": "python", "call": f"tasks:{function}"}


@contextmanager
def local_server(jobs: dict[str, Any] | None = None) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "tasks.py").write_text(TASKS)
        with Server(folder, paths=()) as server:
            if jobs:
                apply(server, jobs)
            yield server


def apply(server: Server, jobs: dict[str, Any]) -> None:
    server.write_jobs(jobs)
    server.client.apply(server.folder / "jobs.json")


def seconds(iso: str) -> float:
    return datetime.fromisoformat(iso).timestamp()


def finished(server: Server, count: int, job: str | None = None) -> list[Any]:
    """Waits, asking little of the server meanwhile, until so many runs have succeeded."""

    def all_runs() -> list[Any] | None:
        if any(any(server.client.runs(status=one, limit=1)) for one in ("running", "queued")):
            return None
        runs = server.runs(job)
        return runs if len(runs) >= count else None

    def rest(_: float = 0) -> None:
        time.sleep(0.3)
        until_quiet(server.process.pid)

    rest()
    runs = eventually(all_runs, 600, what="the runs to finish", sleep=rest)
    assert [run["status"] for run in runs] == ["succeeded"] * count, runs[0]
    return runs


def cpu_seconds(pid: int) -> float:
    """Of this process and all below it, those that have ended included."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def own_cpu_seconds(pid: int) -> float:
    """Of one process, to the nanosecond. The clock's id is as `clock_getcpuclockid` gives it."""
    return time.clock_gettime(~pid << 3 | 2)


def all_cpu_seconds(pid: int) -> float:
    """As `cpu_seconds`, but finer for the processes that have not ended."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess, OSError):
            total += own_cpu_seconds(process.pid) + sum(process.cpu_times()[2:4])
    return total


def until_quiet(pid: int) -> None:
    """Until none of its threads has been at work, or ready to work, for a moment."""
    spent = -1.0
    while spent < (spent := own_cpu_seconds(pid)) - _QUIET_SECONDS / 20 or _is_at_work(pid):
        time.sleep(_QUIET_SECONDS)


def _is_at_work(pid: int) -> bool:
    with suppress(FileNotFoundError, ProcessLookupError):
        states = [one.read_text() for one in Path(f"/proc/{pid}/task").glob("*/stat")]
        return any(state.rpartition(") ")[2][0] in "RD" for state in states)
    return True


def peer_figures(name: str, *arguments: object) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", f"benchmarks.peers.{name}", f"{scratch}/db"]
        output = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    return list(map(float, output.stdout.splitlines()[-1].split()))


def peer(name: str, *arguments: object) -> float:
    (figure,) = peer_figures(name, *arguments)
    return figure


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
