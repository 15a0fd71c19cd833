"""APScheduler 3 on SQLite, with WAL and `synchronous=FULL`. It records no runs."""

import os
import sys
import time
from datetime import UTC, datetime

import sqlalchemy
import urllib3
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

ends: list[float] = []
connections = urllib3.PoolManager(maxsize=1024)


def durable_engine(path: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.executescript(pragmas))
    return engine


def job(work: str) -> None:
    if work == "nap":
        time.sleep(0.2)
    elif work != "nothing":
        assert connections.request("GET", work).status == 200
    ends.append(time.time())


def main(path: str, measure: str, count: int, threads: int, work: str) -> float:
    scheduler = BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=durable_engine(path))},
        executors={"default": ThreadPoolExecutor(threads)},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )
    scheduler.start(paused=True)
    began = time.time()
    for number in range(count):
        if measure == "add":
            scheduler.add_job(job, "cron", [work], minute=number % 60, hour=number % 24)
        else:
            scheduler.add_job(job, "date", [work], run_date=datetime.fromtimestamp(began, UTC))
    if measure == "add":
        return time.time() - began
    began = time.time()
    scheduler.resume()
    while len(ends) < count:
        time.sleep(0.2)
    return count / (max(ends) - began)


if __name__ == "__main__":
    path, measure, count, threads, work = sys.argv[1:]
    print(main(path, measure, int(count), int(threads), work), flush=True)
    os._exit(0)
