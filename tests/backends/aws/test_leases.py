"""A punctual slot's lease is left out of the due index, and is still never lost."""

import asyncio

import pytest

from testbed.backend import START
from testbed.metered import OUTCOME, Metered
from testbed.rivals import before_next_commit
from tockwork.backends.aws.bursts import read_message
from tockwork.engine.commands import catalog, dispatch, holds, renaming
from tockwork.engine.records import Author, Run
from tockwork.schedule.instants import MINUTE, NEVER, SECOND

SLOT = START + 30 * MINUTE
JOB = {"schedule": "30 * * * *", "timeout": "10s"}

CHANGES = {
    "nothing": lambda cloud: None,
    "an edit": lambda cloud: cloud.apply({"a": JOB | {"schedule": "10 * * * *"}}),
    "a pause": lambda cloud: catalog.set_paused(cloud.engine, "a", True),
    "a deletion": lambda cloud: catalog.delete(cloud.engine, "a"),
    "a rename": lambda cloud: renaming.rename(cloud.engine, "a", "b", Author()),
    "a hold": lambda cloud: holds.hold(cloud.engine, "ops"),
}


def just_before_the_slot(job=JOB):
    cloud = Metered()
    cloud.apply({"a": job})
    cloud.run_until(SLOT - 2 * SECOND)
    hint = read_message(cloud.messages.waiting.pop(0)[2])
    assert hint.at == SLOT
    return cloud, hint


def indexed(cloud):
    return [key for key, _ in cloud.engine.store.due("running", NEVER, limit=10)]


@pytest.mark.parametrize("racing", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_run_whose_worker_dies_is_interrupted_after(change, racing):
    cloud, hint = just_before_the_slot()

    def just_before():
        cloud.now = SLOT - 1
        CHANGES[change](cloud)
        cloud.now = SLOT

    cloud.now = SLOT
    if racing:
        before_next_commit(cloud.engine, just_before)
    assert dispatch.dispatch(cloud.engine, hint) and not indexed(cloud)
    if not racing:
        CHANGES[change](cloud)
    cloud.wait("5m")
    assert cloud.engine.read(Run, hint.key).status == "interrupted"


def test_a_cursor_that_moves_seldom_does_not_keep_a_lease_waiting():
    cloud, hint = just_before_the_slot(JOB | {"schedule": "30-59 * * * *"})
    cloud.now = SLOT
    assert dispatch.dispatch(cloud.engine, hint)
    cloud.wait("3m")
    assert cloud.engine.read(Run, hint.key).status == "interrupted"


def test_the_first_tick_after_an_outage_ends_the_lease():
    cloud, hint = just_before_the_slot()
    cloud.now = SLOT
    assert dispatch.dispatch(cloud.engine, hint)
    cloud.now = cloud.next_tick = SLOT + 20 * MINUTE
    cloud.wait("1s")
    assert cloud.engine.read(Run, hint.key).status == "interrupted"


def test_a_late_claim_is_indexed_at_once():
    cloud, hint = just_before_the_slot()
    cloud.now = SLOT + 6 * SECOND
    assert dispatch.dispatch(cloud.engine, hint)
    assert indexed(cloud) == [hint.key]


def test_a_tick_leaves_a_young_run_to_its_worker():
    cloud, hint = just_before_the_slot()
    cloud.now = SLOT
    claim = dispatch.dispatch(cloud.engine, hint)
    cloud.now += SECOND
    cloud.ticker.handle({})
    assert cloud.engine.read(Run, hint.key).version == claim.run.version
    cloud.now += MINUTE
    cloud.ticker.handle({})
    assert indexed(cloud) == [hint.key]


def test_a_worker_indexes_a_run_that_lasts_and_wastes_no_write():
    cloud, hint = just_before_the_slot()

    async def execute(attempt):
        async with asyncio.timeout(30):
            while not indexed(cloud):
                await asyncio.sleep(0.001)
        return OUTCOME

    cloud.execute, cloud.worker.stop_check_seconds, cloud.now = execute, 0.001, SLOT
    before = cloud.meter.reading()
    assert asyncio.run(cloud.worker.work(hint, NEVER)).status == "succeeded"
    assert (cloud.meter.reading() - before).write_units == 6
