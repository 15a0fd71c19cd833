"""Times a burst on a real server, with all the work that it leads to."""

import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import UTC, datetime
from statistics import median
from typing import Any, NamedTuple

from benchmarks.harness import apply, cpu_seconds, local_server, seconds
from testbed.server import Server
from testbed.waiting import eventually
from tockwork.backends import wall_clock
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.core import Engine
from tockwork.schedule.instants import SECOND
from tockwork.worker.timer_queue import TimerQueue

CPU_FROM = 3
"""Seconds before the burst. A server begins to get ready two seconds ahead."""
_READING_SECONDS = 0.1
"""For reading the CPU time of all processes before the burst begins."""


class Burst(NamedTuple):
    """All in seconds."""

    recorded: float
    """From when the runs were due until the last had ended."""
    outside: float
    """The CPU time of getting ready before that, and of what was left to do after it."""
    cpu: float
    """Of all processes, the outside work included."""

    @property
    def whole(self) -> float:
        return self.recorded + self.outside


def medians(bursts: Iterable[Burst]) -> Burst:
    return Burst(*map(median, zip(*bursts, strict=True)))


def once(due: int) -> dict[str, str]:
    return {"kind": "once", "at": datetime.fromtimestamp(due, UTC).isoformat()}


def of_jobs(count: int, action: dict[str, Any]) -> Burst:
    with local_server() as server:
        due = _soon(count)
        apply(server, {f"job-{n}": {"schedule": once(due), "action": action} for n in range(count)})
        return _watch(server, due, count)


def of_seeded(count: int, jobs: dict[str, Any], seed: Callable[[Engine, int], object]) -> Burst:
    """`seed` is given the instant when the runs are due. It stores them past the API, for speed."""
    with local_server(jobs) as server:
        server.stop()
        due, folder = _soon(count), StateFolder(server.state)
        with closing(SqliteStore(folder.database)) as store, store.batch():
            seed(Engine(store, FileBlobs(folder.blobs), TimerQueue(), wall_clock), due * SECOND)
        return _watch(server.start(), due, count)


def _soon(count: int) -> int:
    """Leaves time to store so many, and more on a busy machine."""
    crowding = max(1, os.getloadavg()[0] / (os.cpu_count() or 1))
    return math.ceil(time.time() + CPU_FROM + (2 + count / 2500) * crowding)


def _watch(server: Server, due: int, count: int) -> Burst:
    """Reads the database, since asking the server would add to its CPU time."""
    assert time.time() < due - CPU_FROM, "the burst was not stored in time"
    time.sleep(max(0, due - CPU_FROM - time.time()))
    before = cpu_seconds(server.process.pid)
    time.sleep(max(0, due - _READING_SECONDS - time.time()))
    ahead = cpu_seconds(server.process.pid) - before
    time.sleep(max(0, due - time.time()))
    samples: list[tuple[float, float]] = []
    with closing(sqlite3.connect(f"file:{server.state}/tockwork.db?mode=ro", uri=True)) as db:

        def nothing_is_left() -> bool:
            left = db.execute("SELECT 1 FROM items WHERE due_at IS NOT NULL LIMIT 1").fetchall()
            samples.append((time.time(), cpu_seconds(server.process.pid)))
            return not left

        eventually(nothing_is_left, 600, what="the burst", sleep=lambda _: time.sleep(0.1))
    runs = server.runs()
    assert len(runs) >= count and {run["status"] for run in runs} == {"succeeded"}, runs[:1]
    end, after = max(seconds(run["finishedAt"]) for run in runs), samples[-1][1]
    at_the_end = next(cpu for at, cpu in samples if at >= end)
    return Burst(end - due, ahead + after - at_the_end, after - before)
