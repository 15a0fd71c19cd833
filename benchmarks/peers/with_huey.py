"""Huey on SQLite, with WAL and `synchronous=FULL`. It records no runs.

`burst` has the tasks in its schedule, all due. `chain` has them in a pipeline.
"""

import os
import sys
import time
from datetime import UTC, datetime

from huey import SqliteHuey


def main(path: str, measure: str, count: int, workers: int) -> float:
    huey = SqliteHuey(filename=path, fsync=True, journal_mode="wal", results=False)
    ends: list[float] = []

    @huey.task()
    def job() -> None:
        ends.append(time.time())

    if measure == "burst":
        for _ in range(count):
            task = job.s()
            task.eta = datetime.now(UTC).replace(tzinfo=None)
            huey.add_schedule(task)
    else:
        pipeline = job.s()
        for _ in range(count - 1):
            pipeline = pipeline.then(job)
        huey.enqueue(pipeline)
    consumer = huey.create_consumer(workers=workers, periodic=False, initial_delay=0.001)
    began = time.time()
    consumer.start()
    while len(ends) < count:
        time.sleep(0.2)
    return (ends[-1] - ends[0]) / (count - 1) if measure == "chain" else count / (max(ends) - began)


if __name__ == "__main__":
    path, measure, count, workers = sys.argv[1:]
    print(main(path, measure, int(count), int(workers)), flush=True)
    os._exit(0)
