"""Whether reading stays as quick with 1,000,000 runs on record as with 1,000."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.rows import Row
from benchmarks.seed import copy_of_history
from benchmarks.start_up import TOCKWORK, milliseconds
from testbed.server import Server
from tockwork.client import Client

JOB = "stage-050"
# Each asks for no more runs than the small history holds, so that both give the same answer size.
COMMANDS = {
    "jobs": ["jobs"],
    "show": ["show", JOB],
    "runs": ["runs"],
    "runs JOB": ["runs", JOB, "--limit", "10"],
    "runs --status failed": ["runs", "--status", "failed", "--limit", "10"],
}
CALLS: dict[str, Callable[[Client], object]] = {
    "jobs": lambda client: list(client.jobs()),
    "show": lambda client: client.job(JOB),
    "runs": lambda client: list(client.runs(limit=50)),
    "runs JOB": lambda client: list(client.runs(JOB, limit=10)),
    "runs --status failed": lambda client: list(client.runs(status="failed", limit=10)),
}


def call_milliseconds(call: Callable[[Client], object], servers: list[Server]) -> list[float]:
    times: list[list[float]] = [[] for _ in servers]
    for _ in range(101):
        for server, taken in zip(servers, times, strict=True):
            began = time.perf_counter()
            call(server.client)
            taken.append(1000 * (time.perf_counter() - began))
    return [median(taken) for taken in times]


def worst(measure: str, pairs: dict[str, list[float]]) -> Row:
    name, (large, small) = max(pairs.items(), key=lambda pair: pair[1][0] / pair[1][1])
    detail = f"the worst of {len(pairs)}: `{name}`, {large:.1f} ms; {small:.1f} ms"
    return Row(
        f"{measure}, at 1,000,000 runs against 1,000", large / small, "x", detail, must=1.5, aim=1.1
    )


def rows() -> Iterator[Row]:
    with ExitStack() as stack:
        servers = []
        for runs in (1_000_000, 1000):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            copy_of_history(folder / ".tockwork", runs)
            servers.append(stack.enter_context(Server(folder, paths=())))
        commands = {
            name: list(
                milliseconds(
                    {
                        str(one.state): [TOCKWORK, *words, "--state", str(one.state)]
                        for one in servers
                    },
                    11,
                ).values()
            )
            for name, words in COMMANDS.items()
        }
        yield worst("`jobs`, `show` and `runs`", commands)
        yield worst(
            "Their API calls",
            {name: call_milliseconds(call, servers) for name, call in CALLS.items()},
        )
