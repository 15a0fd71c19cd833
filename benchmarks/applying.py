"""`tockwork apply` of 10,000 new jobs from a YAML file, from its start to its exit."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import ROUNDS, local_server, peer
from benchmarks.rows import Row

JOBS = 10_000


def our_seconds() -> float:
    lines = [
        f"  job-{n}:\n    schedule: {n % 60} {n % 24} * * *\n"
        "    action: { kind: python, call: 'tasks:nothing' }\n"
        for n in range(JOBS)
    ]
    with local_server() as server:
        (server.folder / "jobs.yaml").write_text("jobs:\n" + "".join(lines))
        began = time.perf_counter()
        command = [sys.executable, "-m", "tockwork", "apply", "jobs.yaml"]
        subprocess.run(command, cwd=server.folder, check=True, capture_output=True)
        took = time.perf_counter() - began
        assert sum(1 for _ in server.client.jobs(recent=0)) == JOBS
    return took


def rows() -> Iterator[Row]:
    rounds = [
        (our_seconds(), peer("with_apscheduler", "add", JOBS, 10, "nothing")) for _ in range(ROUNDS)
    ]
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield Row(
        "Applying 10,000 jobs, against APScheduler adding them",
        theirs / ours,
        "x",
        f"{ours:.1f} s; {theirs:.1f} s",
        must=2,
        aim=4,
        higher_is_better=True,
    )
