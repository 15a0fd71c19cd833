"""Whether backup and restore need no more memory for 1,000,000 runs than for 100,000, and how
long the bulk commands take."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.rows import Row
from benchmarks.seed import add_failures, copy_of_history, seed
from benchmarks.start_up import TOCKWORK
from testbed.server import Server
from tockwork.limits import KB, MB

BULK_RUNS = 100_000
JOB = "stage-000"


class Used(NamedTuple):
    megabytes: float
    cpu_seconds: float


def command(*words: object) -> Used:
    process = subprocess.Popen([TOCKWORK, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, words
    return Used(usage.ru_maxrss * KB / MB, usage.ru_utime + usage.ru_stime)


def round_trip(runs: int) -> tuple[Used, Used, float]:
    """With no server, so that one process does the work of both sides."""
    with tempfile.TemporaryDirectory() as name:
        state, file = Path(name, "state"), Path(name, "archive")
        copy_of_history(state, runs)
        saved = command("backup", file, "--state", state)
        restored = command("restore", file, "--state", Path(name, "restored"))
        return saved, restored, file.stat().st_size / MB


def archive_rows() -> Iterator[Row]:
    *small, _ = round_trip(100_000)
    *large, size = round_trip(1_000_000)
    for name, few, many in zip(("backup", "restore"), small, large, strict=True):
        detail = (
            f"{many.megabytes:.0f} MB; {few.megabytes:.0f} MB. "
            f"{many.cpu_seconds:.0f} s of CPU, and an archive of {size:.0f} MB"
        )
        measure = f"Memory of `{name}`, at 1,000,000 runs against 100,000"
        yield Row(measure, many.megabytes / few.megabytes, "x", detail, must=1.5, aim=1.1)


def bulk_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        server = Server(Path(name), paths=())
        seed(server.state, jobs=1, runs=0)
        add_failures(server.state, JOB, BULK_RUNS)
        with server:
            server.client.pause(JOB)
            process = psutil.Process(server.process.pid)
            for verb, status in (("rerun", "failed"), ("cancel", "queued")):
                before = sum(process.cpu_times()[:2])
                used = command(
                    verb, "--job", JOB, "--status", status, "--yes", "--state", server.state
                )
                seconds = sum(process.cpu_times()[:2]) - before + used.cpu_seconds
                detail = "the server and the command together"
                yield Row(f"CPU time to {verb} {BULK_RUNS:,} runs", seconds, " s", detail)
            assert len(server.runs(JOB, "cancelled")) == BULK_RUNS


def rows() -> Iterator[Row]:
    yield from archive_rows()
    yield from bulk_rows()
