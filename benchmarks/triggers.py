"""Webhooks under load, and a watcher with a great deal to watch."""

import asyncio
import json
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import psutil
import uvloop

from benchmarks.harness import finished, local_server, percentile, python
from benchmarks.rows import Row
from testbed.waiting import eventually

CALLS = 10_000
CALLERS = 32
FILES = 100_000


async def call_hook(url: str) -> list[float]:
    """Each call is a new delivery of about 1 KB. The callers share the server's two cores."""
    address = urlsplit(url)
    body = json.dumps({"event": "order.paid", "note": "x" * 900})
    numbers, waits = iter(range(CALLS)), []

    async def caller() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        for number in numbers:
            began = time.perf_counter()
            writer.write(
                f"POST {address.path}?{address.query} HTTP/1.1\r\nHost: {address.netloc}\r\n"
                f"Idempotency-Key: {number}\r\nContent-Type: application/json\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            answer = await reader.readuntil(b"}")
            assert answer.startswith(b"HTTP/1.1 202"), answer
            waits.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return waits


def rows() -> Iterator[Row]:
    with local_server(
        {"hook": {"trigger": {"kind": "webhook"}, "action": python("nothing")}}
    ) as server:
        url = server.client.hook("hook")["url"]
        began = time.perf_counter()
        waits = uvloop.run(call_hook(url))
        rate = CALLS / (time.perf_counter() - began)
        finished(server, CALLS)
    slow = 1000 * percentile(waits, 0.99)
    detail = f"p99 {slow:.0f} ms; {CALLERS} callers; the runs execute meanwhile"
    yield Row("Webhooks acknowledged durably", rate, "/s", detail, aim=1000, higher_is_better=True)

    with local_server() as server:
        for number in range(FILES):
            folder = server.folder / "drop" / str(number // 1000)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"report-{number}.csv").write_text("a,b\n")
        trigger = {
            "kind": "folder-watch",
            "path": "drop",
            "pattern": "*.csv",
            "every": "10s",
            "quietFor": "0s",
        }
        server.client.save("watch", {"trigger": trigger, "action": python("nothing")})

        def await_poll() -> None:
            def polled() -> str | None:
                time.sleep(0.25)
                watcher = server.client.job("watch")["watcher"]
                assert not watcher["error"], watcher
                return watcher["polledAt"]

            before = polled()
            eventually(lambda: polled() != before)

        await_poll()
        await_poll()
        process = psutil.Process(server.process.pid)
        written, cpu = process.io_counters().write_bytes, sum(process.cpu_times()[:2])
        await_poll()
        written, cpu = (
            process.io_counters().write_bytes - written,
            sum(process.cpu_times()[:2]) - cpu,
        )
        assert not server.runs(), "an unchanged file started a run"
        kept = sum(path.stat().st_size for path in (server.state / "blobs").rglob("*"))
        assert kept > FILES, "the watcher did not see the files"
    detail = f"no run; {cpu:.1f} s of CPU; its state is {kept / 1e6:.1f} MB"
    yield Row(
        "A poll of 100,000 unchanged files: written to disk",
        written / 1000,
        " KB",
        detail,
        must=100,
    )
