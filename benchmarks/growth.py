"""Whether time and memory follow the work at ten times the size, and whether large work delays
another job's runs."""

import json
import subprocess
import sys
import tempfile
import time
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import TASKS, apply, local_server, python, seconds
from benchmarks.pipelines import NOTHING, add_reminders
from benchmarks.rows import Row
from testbed.server import Server
from testbed.waiting import eventually
from tockwork.backends import wall_clock
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.engine.core import Engine
from tockwork.errors import Conflict
from tockwork.worker.timer_queue import TimerQueue

MORE_TASKS = """
def records(ctx):
    return [{"id": number, "text": "x" * 350} for number in range(ctx.input)]

def leaky(ctx):
    return [{"id": number, "key": ctx.secret("KEY")} for number in range(ctx.input)]
"""
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def tenfold(measure: str, cost: Callable[[int], float], size: int, must: float = 15) -> Row:
    """Ten is in step with the work, and a square would be a hundred."""
    cost(1)
    small, large = cost(size // 10), cost(size)
    detail = f"{1000 * large:,.1f} ms; {1000 * small:,.1f} ms"
    return Row(f"{measure}: time, against a tenth", large / small, "x", detail, must=must)


def many_jobs(count: int, minute: int = 0) -> dict[str, Any]:
    return {f"job-{n}": NOTHING | {"schedule": f"{minute} {n % 24} 1 1 *"} for n in range(count)}


def each_of(parent: str) -> dict[str, Any]:
    return {"schedule": {"kind": "afterParent", "parent": parent, "forEach": "$parent"}}


def validating(count: int) -> tuple[float, int]:
    """Seconds and peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tasks.py").write_text(TASKS)
        lines = [f"  {name}: {json.dumps(job)}" for name, job in many_jobs(count).items()]
        Path(folder, "jobs.yaml").write_text("\n".join(["jobs:", *lines]))
        command = [sys.executable, "-m", "tockwork", "validate", folder]
        began = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", _PEAK, *command])
        return time.perf_counter() - began, int(peak)


def file_rows() -> Iterator[Row]:
    (_, least), (small, low), (large, peak) = map(validating, (1, 5000, 50_000))
    measure = "`validate` of 50,000 jobs: {}, against a tenth"
    yield Row(measure.format("time"), large / small, "x", f"{large:.1f} s; {small:.1f} s", must=15)
    more = (peak - least) / (low - least)
    peaks = f"peaks of {peak:,}, {low:,} and {least:,} (ru_maxrss)"
    yield Row(measure.format("memory beyond one job's"), more, "x", peaks, must=15)


def size_rows(server: Server) -> Iterator[Row]:
    client, value = server.client, {"kind": "value", "value": "{{ $input }}"}

    def echo(count: int) -> float:
        given = [{"id": number, "text": "x" * 20} for number in range(count)]
        # A single time is mostly the luck of where the client's polls fall.
        return median(timed(lambda: server.finish("echo", given)) for _ in range(5))

    def saving(definition: Callable[[int], dict[str, Any]], count: int) -> float:
        return min(timed(lambda: client.save("saved", definition(count))) for _ in range(3))

    def steps(count: int) -> dict[str, Any]:
        return {"steps": [value | {"name": f"s{n}"} for n in range(count)]}

    def points(count: int) -> dict[str, Any]:
        return NOTHING | {"schedule": [{"kind": "cron", "expression": f"{n % 60} {n // 60} * * *"}
                                       for n in range(count)]}  # fmt: skip

    def backfill(count: int) -> float:
        last = time.strftime("%Y-%m-%dT%H:%M", time.gmtime(946_684_800 + 3600 * count))
        return timed(lambda: client.backfill("hourly", "2000-01-01", last, dry_run=True))

    def children(count: int) -> float:
        child = NOTHING | {"schedule": {"kind": "afterParent", "parent": f"p{count}"}}
        jobs = {f"p{count}": NOTHING} | {f"child-{count}-{n}": child for n in range(count)}
        return timed(lambda: apply(server, jobs))

    client.save("echo", {"action": value})
    client.save("hourly", NOTHING | {"schedule": "@hourly"})
    yield tenfold("A run with 4 MB of input and of output", echo, 90_000)
    yield tenfold("Saving 100 steps", partial(saving, steps), 100)
    yield tenfold("Saving 100 clock points", partial(saving, points), 100)
    yield tenfold("Planning a backfill of 99,000 slots", backfill, 99_000)
    yield tenfold("Applying 1,000 children of one job", children, 1000)
    records = partial(spread, server, "records", "record")
    yield tenfold("`forEach` over a list of 10,000 records and 4 MB", records, 10_000)


def spread(server: Server, parent: str, child: str, count: int) -> float:
    """From the parent's end to that of its last item's run."""
    run = server.finish(parent, count)

    def last_is_done() -> str | None:
        time.sleep(0.1)
        for last in server.client.runs(child, limit=1):
            if last["parentRun"] == run["id"] and last["id"].endswith(f"{count - 1:05}"):
                assert last["status"] in ("queued", "running", "succeeded"), last
                return last["finishedAt"]
        return None

    return seconds(eventually(last_is_done, 300)) - seconds(run["finishedAt"])


def neighbour_rows(server: Server) -> Iterator[Row]:
    def delay(measure: str, work: Callable[[], object]) -> Row:
        """Runs fall due every tenth of a second, from before the work until after it."""
        client, began = server.client, time.time() + 1.5
        moments = [began + n / 10 for n in range(300)]
        runs = [client.run("neighbour", at=at(moment)) for moment in moments]
        time.sleep(max(0, began - time.time()))
        work()
        due = bisect(moments, time.time() + 0.5)
        ended = [client.wait(run["id"], timeout=90) for run in runs[:due]]
        for run in runs[due:]:
            with suppress(Conflict):
                client.cancel(run["id"])
        worst = max(seconds(run["finishedAt"]) - seconds(run["scheduledFor"]) for run in ended)
        return Row(f"Another job's worst delay during {measure}", worst, " s", must=1, aim=0.25)

    def at(moment: float) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment)) + f"{moment % 1:.3f}Z"[1:]

    server.finish("neighbour")
    server.client.set_secret("KEY", "correct-horse")
    yield delay("an apply of 10,000 jobs", lambda: apply(server, many_jobs(10_000)))
    yield delay("a `forEach` of 10,000 items", lambda: spread(server, "numbers", "number", 10_000))
    yield delay("the masking of 4 MB", lambda: server.finish("leaky", 100_000))


def queued_page(count: int) -> float:
    with local_server({"remind": NOTHING, "other": NOTHING}) as server:
        server.stop()
        store = SqliteStore(server.state / "tockwork.db")
        add_reminders(Engine(store, MemoryBlobs(), TimerQueue(), wall_clock), count)
        store.close()
        client = server.start().client

        def ask() -> None:
            for job in (None, "remind", "other"):
                list(client.runs(job, status="queued", limit=50))

        return min(timed(ask) for _ in range(50))


def rows() -> Iterator[Row]:
    yield from file_rows()
    yield tenfold("Pages of queued runs among 50,000 reminders", queued_page, 50_000, must=2)
    jobs = {name: {"action": python(name)} for name in ("records", "numbers", "leaky")}
    jobs |= {
        "record": NOTHING | each_of("records"),
        "number": NOTHING | each_of("numbers"),
        "neighbour": NOTHING,
    }
    with local_server() as server:
        (server.folder / "tasks.py").write_text(TASKS + MORE_TASKS)
        apply(server, jobs)
        yield from size_rows(server)
        yield from neighbour_rows(server)
