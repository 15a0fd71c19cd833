"""A chain of DBOS workflows on SQLite, with WAL and `synchronous=FULL`. It records runs.
Each starts the next with `start_workflow`, so no queue is polled."""

import os
import sys
import time

from dbos import DBOS

from benchmarks.peers.with_apscheduler import durable_engine


def main(path: str, count: int) -> float:
    DBOS(
        config={
            "name": "chain",
            "system_database_url": f"sqlite:///{path}",
            "system_database_engine": durable_engine(path),
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    starts: list[float] = []

    @DBOS.workflow()
    def link() -> None:
        starts.append(time.time())
        if len(starts) < count:
            DBOS.start_workflow(link)

    DBOS.launch()
    DBOS.start_workflow(link)
    while len(starts) < count:
        time.sleep(0.2)
    return (starts[-1] - starts[0]) / (count - 1)


if __name__ == "__main__":
    print(main(sys.argv[1], int(sys.argv[2])), flush=True)
    os._exit(0)
