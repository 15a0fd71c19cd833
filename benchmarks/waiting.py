"""2,000 jobs, due together, that each wait 200 ms."""

import asyncio
import multiprocessing
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median

import uvloop

from benchmarks.burst_timing import of_jobs
from benchmarks.harness import ROUNDS, peer, python
from benchmarks.rows import Row
from tockwork.worker.capacity import MOST_CONNECTIONS
from tockwork.worker.process.pool import MOST_CHILDREN

JOBS = 2000


def apscheduler(work: str, most: int) -> float:
    """It may have as many threads as we have places, and gets half as many if that is faster."""
    return max(peer("with_apscheduler", "burst", JOBS, n, work) for n in (most, most // 2))


def rows() -> Iterator[Row]:
    with slow_service() as url:
        cases = [
            ("http", {"kind": "http", "url": url}, url, MOST_CONNECTIONS, 2, 4),
            ("python", python("nap"), "nap", MOST_CHILDREN, 1, 2),
        ]
        for kind, action, work, most, must, aim in cases:
            rounds = [
                (JOBS / of_jobs(JOBS, action).whole, apscheduler(work, most)) for _ in range(ROUNDS)
            ]
            ours, theirs = map(median, zip(*rounds, strict=True))
            yield Row(
                f"2,000 `{kind}` jobs that wait 200 ms, against APScheduler, both up to {most}",
                ours / theirs,
                "x",
                f"{ours:,.0f}/s; {theirs:,.0f}/s",
                must,
                aim,
                higher_is_better=True,
            )


@contextmanager
def slow_service() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.Process(target=_answer_slowly, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            process.kill()


def _answer_slowly(listener: socket.socket) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(0.2)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(converse, sock=listener, backlog=4096)).serve_forever()

    uvloop.run(serve())
