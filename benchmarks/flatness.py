"""Small pieces of work, which should cost the same when there is ten times as much around them."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.harness import (
    TASKS,
    all_cpu_seconds,
    apply,
    local_server,
    own_cpu_seconds,
    python,
    until_quiet,
)
from benchmarks.rows import Row
from testbed.server import Server
from testbed.waiting import eventually

ITEMS, JOBS = 5000, 10_000
_TIMES = 5
_WRITING_SECONDS = 5

_MORE_TASKS = """
def report(ctx):
    return {"day": "Monday", "rows": [{"id": n, "text": "x" * 100} for n in range(ctx.input)]}

def day(ctx):
    return ctx.parent["day"]
"""
READERS = {
    "`$parent`": {"kind": "value", "value": "{{ $parent.day }}: {{ $parent.rows | length }}"},
    "`ctx.parent`": python("day"),
}


def flat(measure: str, large: float, small: float, show: Callable[[float], str]) -> Row:
    detail = f"{show(large)}; {show(small)}"
    return Row(f"{measure}, against a tenth", large / small, "x", detail, must=1.5, aim=1.1)


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.2f} ms"


def memory(server: Server) -> float:
    root, total = psutil.Process(server.process.pid), 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def fan_out(action: dict[str, Any], count: int) -> tuple[float, float]:
    """The CPU time of all processes for each item, and their peak memory."""
    each = {"kind": "afterParent", "parent": "report", "forEach": "$parent.rows"}
    with local_server() as server:
        (server.folder / "tasks.py").write_text(TASKS + _MORE_TASKS)
        reader = {"schedule": each, "action": action}
        apply(server, {"report": {"action": python("report")}, "reader": reader})
        client, peaks = server.client, []

        def is_over() -> bool:
            time.sleep(0.1)
            peaks.append(memory(server))
            all_are_stored = next(client.runs("reader", limit=1))["id"].endswith(f"{count - 1:05}")
            unfinished = (client.runs(status=one, limit=1) for one in ("queued", "running"))
            return all_are_stored and not any(map(any, unfinished))

        client.wait_for_pipeline(client.run("report", 10)["id"])
        before = all_cpu_seconds(server.process.pid)
        server.finish("report", count)
        eventually(is_over, 600)
        spent = all_cpu_seconds(server.process.pid) - before
        assert len(server.runs("reader", "succeeded")) == count + 10
        return spent / count, max(peaks)


def job_file(count: int, edition: int = 0) -> str:
    """Each job has an expression of its own. An edition differs from the others in one line."""
    jobs = [
        f"  job-{n}:\n    schedule: {n % 60} {n % 24} 1 7 *\n"
        f"    description: Edition {edition * (n == count // 2)}\n"
        f"    action: {{ kind: value, value: '{{{{ ($input.count | default(0)) + {n} }}}}' }}\n"
        for n in range(count)
    ]
    return "jobs:\n" + "".join(jobs)


@contextmanager
def serving(count: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "jobs.yaml").write_text(job_file(count))
        with Server(Path(scratch)) as server:
            server.client.job("job-0")
            yield server


def cost(server: Server, work: Callable[[], object]) -> float:
    until_quiet(pid := server.process.pid)
    before = own_cpu_seconds(pid)
    work()
    until_quiet(pid)
    return own_cpu_seconds(pid) - before


def among_jobs(count: int) -> tuple[float, float, float]:
    """The server's CPU time for an edit, for a second of data being written, and for a deletion."""
    with serving(count) as server:

        def edit(edition: int) -> None:
            said = server.output.stat().st_size
            (server.folder / "jobs.yaml").write_text(job_file(count, edition))
            eventually(lambda: server.output.stat().st_size > said, 120)
            job = server.client.job(f"job-{count // 2}")
            assert job["description"] == f"Edition {edition}"

        def write_data() -> None:
            for number in range(10 * _WRITING_SECONDS):
                (server.folder / "data.json").write_text(json.dumps({"rows": [number] * 100}))
                time.sleep(0.1)

        times = range(1, _TIMES + 1)
        return (
            median(cost(server, lambda n=n: edit(n)) for n in times),
            cost(server, write_data) / _WRITING_SECONDS,
            median(cost(server, lambda n=n: server.client.delete(f"job-{n}")) for n in times),
        )


def rows() -> Iterator[Row]:
    for name, action in READERS.items():
        (cpu, peak), (few_cpu, few_peak) = fan_out(action, ITEMS), fan_out(action, ITEMS // 10)
        measure = f"`forEach` of {ITEMS:,} items that read {name}"
        yield flat(f"{measure}: CPU per item", cpu, few_cpu, milliseconds)
        yield flat(f"{measure}: peak memory", peak, few_peak, lambda size: f"{size / 1e6:.0f} MB")
    measures = (
        f"A one-line edit among {JOBS:,} jobs with distinct expressions: CPU",
        f"A data file that is rewritten beside {JOBS:,} jobs: CPU per second",
        f"Deleting one job among {JOBS:,}: CPU",
    )
    for measure, *costs in zip(measures, among_jobs(JOBS), among_jobs(JOBS // 10), strict=True):
        yield flat(measure, *costs, milliseconds)
