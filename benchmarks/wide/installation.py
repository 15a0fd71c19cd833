"""A server that has much of everything, in proportion to one size."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.harness import TASKS, own_cpu_seconds, python, until_quiet
from benchmarks.pipelines import add_reminders
from benchmarks.seed import add_failures, add_schedules, seed
from testbed.loopback import WebServer, reply, serving
from testbed.server import Server
from testbed.waiting import eventually
from tockwork.backends import wall_clock
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.client import Client
from tockwork.engine.core import Engine
from tockwork.worker.timer_queue import TimerQueue

Costs = dict[str, float]
"""CPU seconds by case."""

VALUE = {"action": {"kind": "value", "value": 1}}
_MORE_TASKS = """
def echo(ctx):
    return ctx.input

def talk(ctx):
    for row in ctx.input:
        print(row)
    return ctx.input
"""


class Callback(NamedTuple):
    run: str
    url: str


@dataclass
class Site:
    """It has `size` jobs, reminders, schedules and failures, and five runs for each job."""

    size: int
    server: Server
    web: WebServer
    """It gives back what it is sent, and stands for AWS too."""

    @property
    def client(self) -> Client:
        return self.server.client

    @property
    def data(self) -> list[dict[str, Any]]:
        """About 300 bytes for each unit of size."""
        return [{"id": number, "text": "lorem ipsum " * 23} for number in range(self.size)]

    @property
    def last_hour(self) -> str:
        """With 2020-01-01, a period of `size` hours."""
        return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(1_577_836_800 + 3600 * self.size))

    def cpu(self) -> float:
        """The server's, once it has finished what it was given to do."""
        until_quiet(self.server.process.pid)
        return own_cpu_seconds(self.server.process.pid)

    def failed_pipeline(self) -> str:
        """A fan-out of `size` items, of which a tenth have failed, and its gather."""
        root = self.client.run("list", self.size)["id"]
        self.cpu()
        assert self.client.wait_for_pipeline(root)["status"] == "failed"
        return root

    def waiting_pipeline(self) -> str:
        """A fan-out of `size` items, which all wait."""
        root = self.server.finish("slow-list", self.size)["id"]
        self.cpu()
        return root

    def callback(self) -> Callback:
        self.web.requests.clear()
        run = self.client.run("approve")["id"]
        (asked,) = eventually(lambda: self.web.requests)
        self.cpu()
        return Callback(run, json.loads(asked.body)["url"])


def _jobs(web: WebServer) -> dict[str, Any]:
    def each(parent: str) -> dict[str, str]:
        return {"kind": "afterParent", "parent": parent, "forEach": "$parent"}

    ask = {"kind": "http", "method": "POST", "url": web.url}
    return {
        "list": {"action": python("numbers")},
        "each": {
            "schedule": each("list"),
            "action": {"kind": "value", "value": "{{ 1 / ($item % 10) }}"},
        },
        "total": VALUE | {"schedule": {"kind": "afterAll", "parents": "each"}},
        "slow-list": {"action": python("numbers")},
        "slow": {"schedule": each("slow-list"), "action": {"kind": "wait", "for": "1d"}},
        "talk": {"steps": [python("talk") | {"name": "first"}, python("echo")]},
        "hourly": {"schedule": "@hourly", "action": {"kind": "wait", "for": "1d"}},
        "approve": {
            "steps": [ask | {"json": {"url": "{{ $run.callbackUrl }}"}}, {"kind": "callback"}]
        },
        "hook": VALUE | {"trigger": {"kind": "webhook"}, "notify": f"{web.url}/notices"},
        "watch": VALUE | {"trigger": {"kind": "folder-watch", "path": "drop", "every": "1h"}},
        **dict.fromkeys(("remind", "digest", "broken", "edited"), VALUE),
    }


@contextmanager
def installation(size: int) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as scratch, serving() as web:
        web.answer = lambda handler: reply(handler.received.body or b"{}")(handler)
        server = Server(Path(scratch), paths=())
        (server.folder / "tasks.py").write_text(TASKS + _MORE_TASKS)
        (server.folder / "drop").mkdir()
        for number in range(size):
            (server.folder / "drop" / f"report-{number}.csv").touch()
        seed(server.state, jobs=size, runs=5 * size, more=_jobs(web))
        add_failures(server.state, "broken", size)
        with closing(SqliteStore(server.state / "tockwork.db")) as store, store.batch():
            engine = Engine(store, MemoryBlobs(), TimerQueue(), wall_clock)
            add_reminders(engine, size)
            add_schedules(engine, "digest", "0 0 1 7 *", size)
        with patch.dict(os.environ, AWS_ENDPOINT_URL=web.url), server:
            for number in range(size // 100):
                server.client.save("edited", VALUE | {"description": f"Version {number}"})
                server.client.set_secret(f"KEY_{number}", f"secret-{number}")
                server.client.create_token(f"token-{number}", "read")
            yield Site(size, server, web)
