"""The local loop on a wall clock that jumps, and the store under racing threads."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from threading import Barrier
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from testbed.backend import START, MemorySecrets, drafts
from tockwork.backends.local import ticker
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.loop import LOOK_AHEAD, Loop
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, control, dispatch, settle, tick
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation, run_views
from tockwork.engine.records import TICK_KEY
from tockwork.errors import Unavailable
from tockwork.schedule.instants import DAY, HOUR, MINUTE
from tockwork.worker import tasks
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.process import pool


@pytest.fixture
def local(tmp_path):
    """Its wall clock stands still, except where a test sets it."""
    backend = SimpleNamespace(
        now=START, store=SqliteStore(tmp_path / "db"), timer_queue=FairQueue()
    )
    blobs = FileBlobs(tmp_path / "blobs")
    backend.engine = Engine(
        backend.store, blobs, backend.timer_queue, lambda: backend.now, LOOK_AHEAD
    )
    backend.journal = ClaimJournal(tmp_path / "unbegun")
    backend.apply = lambda jobs: catalog.apply(backend.engine, drafts(jobs, START, str(tmp_path)))
    backend.statuses = lambda: [
        run.status for run in run_views.runs(backend.engine, limit=100).items[::-1]
    ]
    return backend


@asynccontextmanager
async def looping(local):
    async def until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, local.statuses()
            await asyncio.sleep(0.02)

    loop = Loop(local.engine, local.store, local.timer_queue, MemorySecrets(), local.journal)
    try:
        local.loop = loop
        yield until
    finally:
        await loop.close()


def test_waking_from_sleep_catches_up_and_spares_the_run_in_flight(local, tmp_path):
    entry = {"kind": "shell", "command": "until [ -e go ]; do sleep 0.02; done"}
    local.apply({"hourly": {"schedule": "0 * * * *"}, "long": {"action": entry}})

    async def scenario():
        async with looping(local) as until:
            control.run_now(local.engine, "long")
            await until(lambda: local.statuses() == ["running"])
            local.now += 9 * HOUR + 30 * MINUTE
            await until(lambda: local.statuses() == ["running", "skipped", "succeeded"])
            (tmp_path / "go").touch()
            await until(lambda: local.statuses() == ["succeeded", "skipped", "succeeded"])

    asyncio.run(scenario())


def test_a_drain_queues_again_the_runs_that_still_wait_for_a_process(local, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "SHORT_RUNNING_CHILDREN", 1)
    monkeypatch.setattr(pool, "REVIEW_EVERY", 600)
    (tmp_path / "tasks.py").write_text(
        "import os, time\n"
        "def main(ctx):\n"
        "    with open('began', 'a') as began: began.write(f'{ctx.input} ')\n"
        "    while not os.path.exists('go'): time.sleep(0.02)\n"
    )
    local.apply({"a": {"action": {"kind": "python", "call": "tasks:main"}}})
    for number in range(2):
        control.run_now(local.engine, "a", number)

    async def scenario():
        async with looping(local) as until:
            await until(lambda: (tmp_path / "began").exists() and local.loop.executor.waiting)
            draining = asyncio.create_task(local.loop.drain())
            await until(lambda: local.statuses() == ["running", "queued"])
            (tmp_path / "go").touch()
            await draining
        assert (tmp_path / "began").read_text() == "0 "
        async with looping(local) as until:
            await until(lambda: local.statuses() == ["succeeded", "succeeded"])

    asyncio.run(scenario())
    assert (tmp_path / "began").read_text() == "0 1 "


def test_a_tick_does_not_wait_for_the_end_of_a_burst_that_it_is_finding(local, monkeypatch):
    monkeypatch.setattr(ticker, "_PAGE", 20)
    monkeypatch.setattr(ticker, "_TICK_PATIENCE_SECONDS", 600)
    local.apply({f"j{number}": {"schedule": "*/10 * * * *"} for number in range(100)})
    local.now += 10 * MINUTE

    async def scenario():
        async with looping(local) as until:
            await until(lambda: local.statuses() == ["succeeded"] * 100)

    asyncio.run(scenario())


def test_a_run_that_cannot_be_settled_makes_the_server_unhealthy(local, monkeypatch):
    local.apply({"a": {}})
    monkeypatch.setattr(settle, "settle", lambda *_: 1 / 0)

    async def scenario():
        async with looping(local) as until:
            assert local.loop.signals() == []
            control.run_now(local.engine, "a")
            await until(local.loop.signals)
            (signal,) = local.loop.signals()
            assert not signal["well"] and "ZeroDivisionError" in signal["message"]

    asyncio.run(scenario())


def test_a_timeout_ends_although_the_clock_is_set_back(local):
    local.apply({"a": {"timeout": "1s", "action": {"kind": "shell", "command": "sleep 600"}}})

    async def scenario():
        async with looping(local) as until:
            control.run_now(local.engine, "a")
            await until(local.statuses)
            await until(lambda: local.statuses() != ["queued"])
            local.now -= DAY
            await until(lambda: local.statuses() == ["timedOut"])

    asyncio.run(scenario())


def test_expired_runs_are_removed_with_their_blobs(local, tmp_path):
    local.apply({"a": {}})

    async def scenario():
        async with looping(local) as until:
            done = control.run_now(local.engine, "a", "x" * 10_000)
            waiting = control.run_at(local.engine, "a", START + 99 * DAY, "x" * 10_000)
            await until(lambda: local.statuses() == ["succeeded", "queued"])
            while local.now < START + 31 * DAY:  # Only time that is ticked through counts.
                local.now += 10 * MINUTE
                tick.tick(local.engine)
            await until(lambda: local.store.get(done.key) is None)
            assert [path.name for path in (tmp_path / "blobs").iterdir()] == [waiting.id]

    asyncio.run(scenario())


def test_a_clock_that_is_a_year_ahead_for_a_moment_costs_no_slot_and_no_history(local):
    local.apply({"a": {"schedule": "*/10 * * * *", "catchUp": "none"}})

    async def scenario():
        async with looping(local) as until:
            local.now += 10 * MINUTE
            await until(lambda: local.statuses() == ["succeeded"])
            local.now += 365 * DAY + 5 * MINUTE
            await until(lambda: local.statuses() == ["skipped"] and not local.loop.ticker.has_work)
            local.now = START + 20 * MINUTE - 1
            await until(lambda: installation.overview(local.engine).mark.set_back_at)
            local.now += 1
            await until(lambda: local.statuses() == ["succeeded", "succeeded"])

    asyncio.run(scenario())


@pytest.mark.parametrize("error", [Unavailable("down"), RuntimeError("down")])
def test_a_tick_that_cannot_read_fails_and_is_soon_tried_again(local, error, monkeypatch):
    local.apply({"a": {"schedule": "*/10 * * * *"}})
    local.now += 10 * MINUTE
    heartbeats = []
    monkeypatch.setattr(tasks, "call_heartbeat", heartbeats.append)
    local.store.get_many = Mock(side_effect=error)

    async def scenario():
        async with looping(local) as until:
            await until(local.loop.ticker.signals)
            assert local.loop.ticker.signals()[0]["message"] == "The last tick failed: down"
            assert local.store.get(TICK_KEY) is None and not heartbeats
            del local.store.get_many
            await until(lambda: local.statuses() == ["succeeded"] and heartbeats)
            assert not local.loop.ticker.signals()

    asyncio.run(scenario())


def race(local, hints):
    start = Barrier(len(hints))

    def racer(hint):
        start.wait(90)
        return dispatch.dispatch(local.engine, hint)

    with ThreadPoolExecutor(len(hints)) as pool:
        return [work for work in pool.map(racer, hints) if work]


@pytest.fixture
def overlapping(local):
    """Makes all sixteen racers finish their first reads before any of them writes."""
    commit, gathered = local.store.commit, Barrier(16)

    def gather_first(change):
        gathered.wait(90)
        local.store.commit = commit
        return commit(change)

    return lambda: setattr(local.store, "commit", gather_first)


def test_sixteen_threads_racing_for_a_slot_give_one_execution(local, overlapping):
    local.apply({"a": {"schedule": {"kind": "interval", "every": "10s"}}})
    hint = local.timer_queue.first()
    local.now = hint.at
    overlapping()
    assert len(race(local, [hint] * 16)) == 1
    assert local.statuses() == ["running"]


def test_sixteen_threads_racing_for_a_cooldown_give_one_execution(local, overlapping):
    local.apply({"a": {"minDelay": "1h"}})
    for _ in range(16):
        control.run_at(local.engine, "a", START)
    overlapping()
    assert len(race(local, [local.timer_queue.take(START) for _ in range(16)])) == 1
    assert sorted(local.statuses()) == ["running"] + ["skipped"] * 15


def test_a_tick_gives_way_to_a_burst_for_a_while(local, monkeypatch):
    local.apply({"hourly": {"schedule": "0 * * * *"}})
    local.now += 30 * MINUTE
    monkeypatch.setattr(ticker, "_TICK_PATIENCE_SECONDS", 600)
    in_a_burst, queue = Mock(return_value=True), FairQueue()
    queue.room = Mock(first_line=lambda *_: "full", refuse=lambda hint: "full")
    queue.send([Hint(local.now, ("runs#rest-of-the-burst", ""))])
    assert queue.take(local.now) is None
    ticking = ticker.Ticker(local.engine, local.store, queue, in_a_burst)

    ticking.step()
    assert not ticking.has_work

    in_a_burst.return_value = False
    assert ticking.has_work

    in_a_burst.return_value = True
    monkeypatch.setattr(ticker, "_TICK_PATIENCE_SECONDS", -1)
    assert ticking.has_work


def test_a_pause_stops_the_runs_that_were_claimed_before_a_burst_turned_slow(local, tmp_path):
    (tmp_path / "tasks.py").write_text(
        "import os\n"
        "def main(ctx):\n"
        "    if ctx.input >= 200:\n"
        "        os.mkdir(f'slow-{ctx.input}')\n"
        "    while ctx.input >= 200 and not os.path.exists('go'):\n"
        "        pass\n"
    )
    local.apply({"burst": {"action": {"kind": "python", "call": "tasks:main"}}})
    with local.store.batch():
        for number in range(500):
            control.run_at(local.engine, "burst", 0, number)

    def count(status):
        return sum(run.status == status for run in run_views.runs(local.engine, limit=500).items)

    def slow():
        return len(list(tmp_path.glob("slow-*")))

    async def scenario():
        async with looping(local) as until:
            await until(slow)
            catalog.set_paused(local.engine, "burst", True)
            await until(lambda: count("running") <= slow() + pool.LONG_QUEUE)
            most = slow() + pool.LONG_QUEUE
            (tmp_path / "go").touch()
            await until(lambda: not count("running"))
            assert slow() <= most
            catalog.set_paused(local.engine, "burst", False)
            await until(lambda: count("succeeded") == 500)

    asyncio.run(scenario())
