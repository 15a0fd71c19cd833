"""Whether the time per run holds as fan-outs, wait queues and pending reminders grow tenfold."""

import time
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks.harness import ROUNDS, finished, local_server, python, seconds
from benchmarks.rows import Row
from testbed.backend import Backend
from testbed.server import Server
from tockwork.backends import wall_clock
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.engine.commands import control, tick
from tockwork.engine.core import Engine
from tockwork.schedule.instants import DAY, HOUR
from tockwork.worker.timer_queue import TimerQueue

NOTHING = {"action": python("nothing")}


def span(server: Server, count: int, job: str, since: float) -> float:
    return (max(seconds(run["finishedAt"]) for run in finished(server, count, job)) - since) / count


def fan_out(count: int) -> float:
    each = {"kind": "afterParent", "parent": "list", "forEach": "$parent"}
    with local_server(
        {"list": {"action": python("numbers")}, "item": NOTHING | {"schedule": each}}
    ) as server:
        return span(server, count, "item", seconds(server.finish("list", count)["finishedAt"]))


def wait_queue(count: int) -> float:
    with local_server({"serial": NOTHING | {"overlap": "queue"}, "warm": NOTHING}) as server:
        server.finish("warm")
        server.client.pause("serial")
        for _ in range(count):
            server.client.run("serial", at="2020-01-01")
        began = time.time()
        server.client.resume("serial")
        return span(server, count, "serial", began)


def add_reminders(engine: Engine, count: int) -> None:
    with engine.store.batch():
        for number in range(count):
            control.run_at(
                engine, "remind", engine.now() + DAY + number * 1000, number, f"k{number}"
            )


def among_reminders(count: int) -> float:
    """Setting one more reminder that is due at once, and seeing it through."""
    with local_server({"remind": NOTHING}) as server:
        server.stop()
        store = SqliteStore(server.state / "tockwork.db")
        add_reminders(Engine(store, MemoryBlobs(), TimerQueue(), wall_clock), count)
        store.close()
        server.start().finish("remind")
        began = time.time()
        runs = [server.client.run("remind", at="2020-01-01", key=f"new{n}") for n in range(500)]
        ends = [server.client.wait(run["id"])["finishedAt"] for run in runs]
        return (seconds(max(filter(None, ends))) - began) / len(runs)


def with_reminders(count: int) -> Backend:
    backend = Backend()
    backend.apply({"remind": {}})
    add_reminders(backend.engine, count)
    return backend


def idle_tick_reads(backend: Backend) -> int:
    """Queries and rows, counted where the store meets SQLite."""
    backend.now += HOUR
    query, reads = backend.store._rows, []
    backend.store._rows = lambda *asked: reads.append(query(*asked)) or reads[-1]
    tick.tick(backend.engine)
    return sum(1 + len(rows) for rows in reads)


def growth(measure: str, per_run: Callable[[int], float], count: int, rounds: int = ROUNDS) -> Row:
    pairs = [(per_run(count), per_run(count // 10)) for _ in range(rounds)]
    large, small = (1000 * median(one) for one in zip(*pairs, strict=True))
    detail = f"{large:.2f} ms; {small:.2f} ms"
    return Row(
        f"{measure}: time per run, against a tenth of the size",
        large / small,
        "x",
        detail,
        must=1.5,
    )


def rows() -> Iterator[Row]:
    yield growth("`forEach` of 1,000 items", fan_out, 1000)
    yield growth("`forEach` of 10,000 items", fan_out, 10_000)
    yield growth("1,000 runs in one job's wait queue", wait_queue, 1000)
    yield growth("200,000 waiting reminders", among_reminders, 200_000, rounds=1)
    many, none = (idle_tick_reads(with_reminders(count)) for count in (200_000, 0))
    yield Row(
        "An idle tick's reads with 200,000 waiting reminders, against none",
        many / none,
        "x",
        f"{many}; {none}",
        must=1,
    )
