"""Cursors that keep their place in the due index, and the ticks that must still find them."""

import random
from functools import partial

import pytest

from testbed.backend import START
from testbed.metered import Metered
from testbed.table import Table
from tockwork.backends.aws.store import DynamoStore
from tockwork.engine.changes import Change
from tockwork.engine.commands import holds, renaming, restoring
from tockwork.engine.queries.indexes import due_pages
from tockwork.engine.records import TICK_KEY, Author, Cursor, cursor_key, job_key
from tockwork.engine.rules.slots import CYCLES
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND
from tockwork.schedule.timetable import Timetable

HOURLY = {"a": {"schedule": "30 * * * *"}}


def history(cloud, job="a"):
    return [((run.scheduled_for - START) // MINUTE, run.status) for run in cloud.runs(job)]


def outage(cloud, length):
    cloud.now += length
    cloud.next_tick = cloud.now
    cloud.messages.waiting.clear()


@pytest.fixture
def cloud():
    cloud = Metered()
    cloud.apply(HOURLY)
    assert cloud.engine.read(Cursor, cursor_key("a")).cycle == HOUR
    return cloud


@pytest.mark.parametrize("seed", range(20))
def test_pages_hold_what_is_due_within_the_stretch_once_and_in_order(seed):
    chance, cloud = random.Random(seed), Metered()
    store = cloud.engine.store = DynamoStore(Table(), "table", shards=2)
    new = partial(Cursor, incarnation="", schedule_version="", timetable=Timetable(), passed_at=0)
    through = START + chance.randrange(2 * DAY) // MINUTE * MINUTE - chance.choice([0, 1])
    since = through - chance.choice([MINUTE, 4 * MINUTE, 50 * MINUTE, 3 * DAY])
    cycles, expected = [None, *chance.sample(sorted(CYCLES), 3)], []
    for number in range(200):
        cursor = new(job=f"job-{number}", catch_up="none", catch_up_window=0, retention=0)
        cursor.cycle = cycle = chance.choice(cycles)
        cursor.due_at = at = through + chance.randrange(-60, 60) * MINUTE + chance.choice([0, 1])
        store.commit(Change(cursor))
        at = through - (through - at) % cycle if cycle else at
        if at <= through and (at > since or not cycle):
            expected.append((at, cursor.key))
    pages = due_pages(cloud.engine, "clock", through, 7, since=since)
    assert [(at, key) for page in pages for key, at in page] == sorted(expected)


@pytest.mark.parametrize(
    ("schedule", "period"), [("*/5 * * * *", "5m"), ("30 * * * *", "1h"), ("10 8 * * *", "1d")]
)
def test_a_steady_schedule_leaves_the_due_index_alone(schedule, period):
    cloud = Metered()
    cloud.apply({"a": {"schedule": schedule}})
    cloud.wait("13m")
    used, _, runs = cloud.measure(period)
    assert runs == 1
    assert used.index_units == {"listing runs": 1}


def test_an_idle_tick_reads_no_cursor_on_a_wheel():
    def reads(jobs):
        cloud = Metered()
        cloud.apply({f"job-{number}": HOURLY["a"] for number in range(jobs)})
        cloud.wait("2m")
        return cloud.measure("5m")[0].read_units

    assert reads(300) == reads(30)


@pytest.mark.parametrize("minutes", [33, 59, 5 * 60 + 20])
def test_the_first_tick_after_an_outage_catches_up(cloud, minutes):
    cloud.wait("2m")
    outage(cloud, minutes * MINUTE)
    cloud.wait("5s")
    assert history(cloud)[-1] == (30 + (minutes - 30) // 60 * 60, "succeeded")


def test_a_tick_without_its_record_looks_round_the_whole_wheel(cloud):
    outage(cloud, 45 * MINUTE)
    cloud.engine.store.discard(TICK_KEY)
    cloud.wait("5s")
    assert history(cloud) == [(30, "succeeded")]


def test_a_slot_that_no_worker_takes_stays_in_sight(cloud):
    cloud.messages.receive = list
    cloud.messages.send_message_batch = lambda **request: {}
    cloud.wait("34m")
    assert history(cloud) == [(30, "queued")]


def test_the_slot_of_a_hold_runs_on_its_release(cloud):
    holds.hold(cloud.engine, "ops")
    cloud.wait("45m")
    holds.release(cloud.engine)
    cloud.wait("2m")
    assert history(cloud) == [(30, "succeeded")]


def test_a_renamed_cursor_leaves_its_wheel(cloud):
    """Its new entry might reach the index only after the ticks have passed its place."""
    cloud.run_until(START + 30 * MINUTE - SECOND)
    renaming.rename(cloud.engine, "a", "b", Author())
    assert cloud.engine.read(Cursor, cursor_key("b")).cycle is None


def test_a_restored_cursor_is_found_although_ticks_have_passed_its_place(cloud):
    items = cloud.engine.store.get_many([job_key("a"), cursor_key("a")])
    due = [(items[1].key, items[1].due_at)]
    new = Metered()
    new.wait("45m")
    restoring.load(new.engine, items)
    restoring.activate(new.engine, "archive", due)
    new.wait("1m")
    assert history(new) == [(30, "succeeded")]
