"""An `http` and a `python` job that share a service's limit of five requests a second."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.rows import Row
from testbed.loopback import Handler, reply, serving
from testbed.server import Server
from testbed.waiting import eventually
from tockwork.client import Client

RATE, RUNS = 5, 100

CALLER = """
import urllib.request

def call(url):
    urllib.request.urlopen(url).close()
"""


class Service:
    """Answers 429 if it has already served `RATE` requests in the last second."""

    def __init__(self) -> None:
        self.served: list[float] = []
        self.refused = 0
        self._lock = threading.Lock()

    def answer(self, handler: Handler) -> None:
        with self._lock:
            now = time.monotonic()
            if full := len(self.served) >= RATE and now - self.served[-RATE] < 1:
                self.refused += 1
            else:
                self.served.append(now)
        reply(status=429 if full else 200)(handler)

    @property
    def share(self) -> float:
        """Of the rate. The first requests need not wait, and so do not count."""
        return (len(self.served) - RATE) / (self.served[-1] - self.served[0]) / RATE


@contextmanager
def project() -> Iterator[tuple[Path, Service]]:
    with tempfile.TemporaryDirectory() as scratch, serving() as server:
        folder, service = Path(scratch), Service()
        server.answer = service.answer
        actions = {
            "by-http": {"kind": "http", "url": server.url},
            "by-python": {"kind": "python", "call": "caller:call", "with": {"url": server.url}},
        }
        jobs = {name: {"limits": ["crm"], "action": action} for name, action in actions.items()}
        settings = {"limits": {"crm": {"rate": f"{RATE}/s"}}}
        (folder / "caller.py").write_text(CALLER)
        (folder / "jobs.json").write_text(json.dumps({"settings": settings, "jobs": jobs}))
        yield folder, service


def flood(client: Client, service: Service) -> None:
    """Neither job retries, so each run makes one request."""
    for job in ["by-http", "by-python"] * (RUNS // 2):
        client.run(job)
    eventually(lambda: len(service.served) + service.refused >= RUNS, 600, what="the requests")


def results(where: str, service: Service, *, binding: bool) -> Iterator[Row]:
    measure = f"Two jobs that share a limit of 5/s, {where}"
    yield Row(
        f"{measure}: answers of 429", service.refused, "", f"of {RUNS}", 0 if binding else None
    )
    yield Row(
        f"{measure}: share of the rate",
        100 * service.share,
        "%",
        must=90 if binding else None,
        higher_is_better=True,
    )


def rows() -> Iterator[Row]:
    with project() as (folder, service), Server(folder) as server:
        flood(server.client, service)
    yield from results("locally", service, binding=True)
