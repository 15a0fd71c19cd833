"""The CPU time of a burst of shell jobs, against only starting their commands."""

import os
import subprocess
from collections.abc import Iterator
from statistics import median

from benchmarks.burst_timing import of_jobs
from benchmarks.harness import ROUNDS
from benchmarks.rows import Row

JOBS = 2000


def bare_loop() -> float:
    before = sum(os.times()[:4])
    for _ in range(JOBS):
        subprocess.run(["/bin/sh", "-c", "true"], check=True)
    return sum(os.times()[:4]) - before


def rows() -> Iterator[Row]:
    action = {"kind": "shell", "command": "true"}
    rounds = [(of_jobs(JOBS, action).cpu, bare_loop()) for _ in range(ROUNDS)]
    ours, bare = (1000 * median(one) / JOBS for one in zip(*rounds, strict=True))
    yield Row(
        "2,000 `shell` jobs: CPU per run, against a bare loop that starts `sh -c true`",
        ours / bare,
        "x",
        f"{ours:.2f} ms; {bare:.2f} ms",
        must=1.5,
        aim=1.2,
    )
