"""A server whose many jobs have nothing to do."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import psutil

from benchmarks.harness import apply, cpu_seconds, local_server, percentile, python
from benchmarks.rows import Row
from testbed.server import Server

STAMP = """
import time

def lateness(ctx):
    return time.time() - ctx.scheduled_for.timestamp()
"""


def idle_jobs(count: int) -> dict[str, Any]:
    """Daily jobs, none of which is due for hours."""
    hour = datetime.now(UTC).hour + 3
    return {
        f"job-{n}": {
            "schedule": f"{n % 60} {(hour + n // 60 % 18) % 24} * * *",
            "action": python("nothing"),
        }
        for n in range(count)
    }


def process_tree(server: Server) -> list[psutil.Process]:
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def rows() -> Iterator[Row]:
    with local_server(idle_jobs(10_000)) as server:
        server.finish("job-0")
        time.sleep(20)
        memory = sum(process.memory_full_info().pss for process in process_tree(server))
        yield Row(
            "Memory of all processes (PSS), 10,000 jobs, idle",
            memory / 1e6,
            " MB",
            "after applying them and one Python run",
            must=200,
            aim=100,
        )

    with local_server(idle_jobs(100_000)) as server:
        time.sleep(2)
        before = cpu_seconds(server.process.pid)
        time.sleep(45)
        share = (cpu_seconds(server.process.pid) - before) / 45
        yield Row("Idle CPU, 100,000 jobs", 100 * share, "%", "of one core, over 45 s", must=0.5)

        (server.folder / "stamp.py").write_text(STAMP)
        action = {"kind": "python", "call": "stamp:lateness"}
        apply(server, {"due": {"schedule": {"kind": "interval", "every": "1s"}, "action": action}})
        time.sleep(122)
        late = [1000 * run["output"] for run in server.runs("due", "succeeded")]
        assert len(late) >= 120 and min(late) >= 0, "a run was lost, or early"
        yield Row(
            "One due job among 100,000 idle ones: p99 lateness",
            percentile(late, 0.99),
            " ms",
            f"read inside the function; median {percentile(late, 0.5):.1f} ms; {len(late)} runs",
            must=20,
            aim=5,
        )
