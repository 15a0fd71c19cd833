"""One pgqueuer worker, on a Postgres of its own that syncs every commit. It records outcomes.

Prints the fields of a `Burst`. The jobs are in its queue already, and it takes 2,000 at a time.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

from benchmarks.harness import cpu_seconds
from testbed.loopback import free_ports
from testbed.waiting import eventually

BATCH = 2000


@contextmanager
def running_postgres(data: Path) -> Iterator[tuple[int, int]]:
    """Gives its process id and its port."""
    debians = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debians]))
    if initdb is None:
        sys.exit("This benchmark needs Postgres: `apt install postgresql`, or put initdb on PATH.")
    programs, (port,) = Path(initdb).resolve().parent, free_ports(1)
    user = "nobody" if os.getuid() == 0 else None  # Postgres refuses to run as root.
    if user:
        shutil.chown(data.parent, user)
    options = {"user": user, "cwd": data.parent, "stdout": subprocess.DEVNULL}
    subprocess.run([initdb, "--no-sync", "-A", "trust", "-U", "peer", data], check=True, **options)
    address = ["-h", "127.0.0.1", "-p", str(port)]
    command = [programs / "postgres", "-D", data, "-k", "", *address]
    with subprocess.Popen(command, **options) as server:
        try:
            asking = [programs / "pg_isready", "-q", "-U", "peer", "-d", "postgres", *address]
            eventually(lambda: subprocess.call(asking) == 0, what="Postgres")
            yield server.pid, port
        finally:
            server.send_signal(signal.SIGINT)


async def burst(postgres: int, port: int, count: int) -> tuple[float, float, float]:
    connection = await asyncpg.connect(f"postgres://peer@127.0.0.1:{port}/postgres", ssl=False)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    await queries.enqueue(["nothing"] * count, [None] * count, [0] * count)
    await connection.execute("VACUUM ANALYZE")
    manager = QueueManager(queries)

    @manager.entrypoint("nothing")
    async def nothing(job: Job) -> None:
        """Does what our jobs do."""

    def cpu() -> float:
        return cpu_seconds(postgres) + time.process_time()

    before, began = cpu(), time.time()
    await manager.run(
        batch_size=BATCH, mode=QueueExecutionMode.drain, log_aggregation_interval=timedelta(0)
    )
    at_the_end = cpu()
    await connection.execute("VACUUM pgqueuer")  # What autovacuum would do within a minute.
    after = cpu()
    done, last = await connection.fetchrow(
        "SELECT count(*), max(created) FROM pgqueuer_log WHERE status = 'successful'"
    )
    assert done == count
    return last.timestamp() - began, after - at_the_end, after - before


if __name__ == "__main__":
    with running_postgres(Path(sys.argv[1])) as running:
        print(*uvloop.run(burst(*running, int(sys.argv[2]))))
