"""A state folder that has been in use for a long time: many jobs, each with its history."""

import json
import os
import random
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks import SEEDS
from testbed.backend import drafts
from tockwork.backends import wall_clock
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.engine import ids
from tockwork.engine.changes import Change
from tockwork.engine.commands import catalog, schedules
from tockwork.engine.core import Engine
from tockwork.engine.queries import job_views
from tockwork.engine.records import Health, Job, KeyedSchedule, Run, job_key, scope_of
from tockwork.engine.rules import transitions
from tockwork.jobs.compile import compile_job
from tockwork.schedule.instants import DAY, HOUR, MINUTE
from tockwork.worker.timer_queue import TimerQueue

PIPELINE = 200
"""So many of the jobs, `stage-000` and on, form one graph. The others are `job-00000` and on."""

_RUNS_PER_COMMIT = 100_000
_FAILURE_RATE = 0.02


def seed(
    state: Path, *, jobs: int = 10_000, runs: int = 1_000_000, more: Mapping[str, Any] = {}
) -> None:
    """The runs are shared evenly among the jobs, one in fifty failed, and none has expired.
    One job in ten runs every hour, and the others every six hours. `more` are further
    jobs, which have no runs and find their code beside the state folder."""
    folder, now, chance = StateFolder(state), int(time.time() * 1000), random.Random(0)
    with folder.locked(), closing(SqliteStore(folder.database)) as store:
        engine = Engine(store, FileBlobs(folder.blobs), TimerQueue(), lambda: now)
        catalog.apply(engine, drafts(dict(_definitions(jobs, chance)), now))
        records = _histories(list(job_views.all_jobs(engine)), runs // jobs, now, chance)
        while some := list(islice(records, _RUNS_PER_COMMIT)):
            with store.batch():
                for record in some:
                    store.commit(Change(record))
        catalog.apply(engine, drafts(dict(more), now, str(state.parent)))


def copy_of_history(state: Path, runs: int) -> None:
    """100 jobs and their runs. None has a schedule, so the copy is as good as a fresh one."""
    original = Path(os.environ[SEEDS], f"history-{runs}")
    if not original.exists():
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(seed, state, jobs=100, runs=runs).result()
        shutil.copytree(state, original)
    else:
        shutil.copytree(original, state)
    os.sync()  # Or the disk would be busy with it during the measurement.


def add_failures(state: Path, name: str, count: int) -> None:
    now = wall_clock()
    with closing(SqliteStore(StateFolder(state).database)) as store, store.batch():
        job = store.get(job_key(name))
        assert isinstance(job, Job)
        for at in range(now - count, now):
            run = transitions.new_run(job, ids.run_id(name, at, "0"), "manual", at)
            run.status, run.revision, run.started_at, run.finished_at = "failed", 1, at, at
            run.shown_until_at = at + DAY
            store.commit(Change(run))


def add_schedules(engine: Engine, job: str, schedule: Any, count: int) -> None:
    """Stores what `put_schedule` would for so many customers, by copying the first."""
    now = engine.now()
    definition = {"schedule": schedule, "action": {"kind": "value", "value": 1}}
    draft, _ = compile_job(job, definition, settings={}, folder=None, backend="local", now=now)
    written, first = json.dumps(schedule), None
    for number in range(count):
        keyed = KeyedSchedule(f"customer-{number}", written, str(number), now)
        if first is None:
            first = schedules.put(engine, job, draft.spec.timetable, keyed)
            continue
        copy = replace(first, version=0, schedule=replace(keyed, follows=first.schedule.follows))
        copy.schedule_version = f"{scope_of(first.incarnation, keyed.key)}.{engine.token()}"
        assert engine.store.commit(Change(copy))


def _definitions(count: int, chance: random.Random) -> Iterator[tuple[str, dict[str, Any]]]:
    common = {"action": {"kind": "value", "value": {"rows": 1}}, "retention": "3650d"}
    for n in range(min(count, PIPELINE)):
        parents = {(n - 1) // 3, *([chance.randrange(n // 4, n // 2)] if n % 5 == 4 else [])}
        after = [{"kind": "afterParent", "parent": f"stage-{one:03}"} for one in sorted(parents)]
        yield f"stage-{n:03}", {"schedule": after if n else [], **common}
    for n in range(count - PIPELINE):
        hours = "*" if n % 10 == 0 else f"{n // 60 % 6}-23/6"
        own = {
            "description": f"Synchronises account {n}",
            "tags": [f"team-{n % 25}"],
            "schedule": f"{n % 60} {hours} * * *",
        }
        yield f"job-{n:05}", own | common


def _histories(
    jobs: list[Job], length: int, now: int, chance: random.Random
) -> Iterator[Run | Health]:
    """Roughly in the order of time, so that a job's runs lie as far apart on disk as real ones."""
    for age in reversed(range(length)):
        for place, job in enumerate(jobs):
            period = HOUR if place % 10 == 0 else 6 * HOUR
            latest = now - 2 * MINUTE - (now - place * MINUTE) % period
            run = _run(job, latest - age * period, chance)
            yield run
            if age == 0 and run.status == "failed":
                yield Health(job=job.name, incarnation=job.incarnation, failures=1)


def _run(job: Job, at: int, chance: random.Random) -> Run:
    has_failed = chance.random() < _FAILURE_RATE
    return Run(
        id=ids.run_id(job.name, at, f"{chance.getrandbits(40):010x}"),
        job=job.name,
        incarnation=job.incarnation,
        status="failed" if has_failed else "succeeded",
        trigger="parent" if job.spec.edges else "schedule",
        scheduled_for=at,
        ready_at=at,
        started_at=at + 2,
        finished_at=at + chance.randrange(50, 450),
        shown_until_at=at + 3650 * DAY,
        expires_at=at + 3650 * DAY,
        error="The service answered 503" if has_failed else None,
        data={"log": "Fetched 1 row\n"} if has_failed else {"output": '{"rows":1}'},
    )
