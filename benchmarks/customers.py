"""One job with very many schedules, keys or waiting runs.

The real engine and driver run on a virtual clock, over SQLite in memory, and actions end at once.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.pipelines import idle_tick_reads
from benchmarks.rows import Row
from benchmarks.seed import add_schedules
from testbed.backend import Backend
from tockwork.actions.attempt import Finished
from tockwork.engine.commands import catalog, control, limit_edits, settle
from tockwork.jobs.compile import compile_job

MANY, FEW = 100_000, 10_000
BACKLOG = 5_000


def add_runs(backend: Backend, count: int) -> None:
    with backend.store.batch():
        for number in range(count):
            control.run_at(backend.engine, "sync", backend.now, number)


def keys(count: int) -> Backend:
    """Each key has one run, and so gets a semaphore and a remembered output."""
    backend = Backend()
    backend.apply({"sync": {"per": "$input", "remember": True}})
    add_runs(backend, count)
    backend.wait()
    return backend


def waiting(count: int) -> Backend:
    """All the runs, of as many keys, join the limit's queue before it moves."""
    backend = Backend()
    limits = {"crm": {"rate": "50/s"}}
    limit_edits.declare(backend.engine, limits)
    job = {"per": "$input", "limits": ["crm"], "action": {"kind": "value", "value": 1}}
    draft, _ = compile_job(
        "sync", job, settings={"limits": limits}, folder=None, backend="local", now=backend.now
    )
    catalog.apply(backend.engine, [draft])
    add_runs(backend, count)
    backend.wait()
    assert len(backend.started) <= 50
    backend.wait(f"{count // 40}s")
    return backend


def backlog(concurrency: int, together: int, count: int) -> Backend:
    """Every place is taken, and then the runs end so many at a time."""
    backend = Backend()
    backend.apply({"sync": {"concurrency": concurrency, "overlap": "queue"}})
    backend.outcomes["sync"] = None
    add_runs(backend, count)
    backend.wait()
    assert len(backend.held) == concurrency
    while ended := backend.held[:together]:
        del backend.held[:together]
        for claim in ended:
            settle.settle(backend.engine, claim, Finished("succeeded"))
        backend.wait()
    return backend


def cpu_per_run(work: Callable[[int], Backend], count: int) -> float:
    began = time.process_time()
    assert len(work(count).started) == count
    return 1e6 * (time.process_time() - began) / count


def idle_tick(count: int) -> int:
    backend = Backend()
    backend.apply({"digest": {}})
    with backend.store.batch():
        add_schedules(backend.engine, "digest", "0 23 * * *", count)
    return idle_tick_reads(backend)


def rows() -> Iterator[Row]:
    many, none = idle_tick(1_000_000), idle_tick(0)
    measure = "An idle tick's reads with 1,000,000 schedules of one job, against none"
    yield Row(measure, many / none, "x", f"{many}; {none}", must=1)
    for name, work in (("keys", keys), ("runs waiting on a limit", waiting)):
        few, large = cpu_per_run(work, FEW), cpu_per_run(work, MANY)
        measure = f"100,000 {name}: CPU per run, against 10,000"
        yield Row(measure, large / few, "x", f"{large:.0f} µs; {few:.0f} µs", must=1.5, aim=1.1)
    for how, together in ("one by one", 1), ("together", 500):
        few, large = (cpu_per_run(partial(backlog, n, together), BACKLOG) for n in (5, 500))
        measure = f"`concurrency: 500`, runs ending {how}: CPU per run, against `concurrency: 5`"
        yield Row(measure, large / few, "x", f"{large:.0f} µs; {few:.0f} µs", must=1.5, aim=1.1)
