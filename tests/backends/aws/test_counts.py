"""How many requests a tick makes, and that the benchmarks' stand-in counts as moto does."""

from testbed.backend import START
from testbed.cloud import Cloud
from testbed.metered import Metered
from testbed.table import Table
from tests.backends.aws.account import mock_account
from tockwork.schedule.instants import MINUTE

JOBS = """
plain: {schedule: '*/2 * * * *'}
spaced: {schedule: '* * * * *', minDelay: 90s}
lined-up: {schedule: '*/3 * * * *', overlap: queue}
child: {schedule: {kind: afterParent, parent: plain}}
"""
AT_TEN_PAST = {"schedule": {"kind": "hourly", "minute": 10}}


def test_the_stand_in_is_billed_as_moto_is():
    def bill(one):
        one.apply(JOBS)
        one.wait("7m")
        used = one.meter.reading()
        runs = sorted((run.job, run.scheduled_for, run.status) for run in one.runs())
        return used.write_units, used.index_units, runs

    with mock_account() as account:
        on_moto = bill(Cloud(account))
    assert bill(Metered(shards=3)) == on_moto


def test_a_tick_reads_its_jobs_records_together():
    cloud = Metered()
    cloud.load(AT_TEN_PAST, range(100))
    cloud.measure("10m1s")
    used, _, _ = cloud.measure("1m")
    assert used.requests["dynamodb.BatchGetItem"] == 2
    assert used.requests["dynamodb.PutItem"] == 100 + 1


def test_a_record_that_a_stale_read_lacks_is_not_taken_for_missed(monkeypatch):
    def without_runs(table, RequestItems):
        answer = batch_get_item(table, RequestItems)
        if not RequestItems["table"]["ConsistentRead"]:
            items = answer["Responses"]["table"]
            items[:] = [item for item in items if item["kind"]["S"] != "run"]
        return answer

    batch_get_item = Table.batch_get_item
    monkeypatch.setattr(Table, "batch_get_item", without_runs)
    cloud = Metered()
    cloud.apply({"a": AT_TEN_PAST | {"catchUp": "none"}})
    cloud.wait("10m1s")
    cloud.now = cloud.next_tick = START + 20 * MINUTE
    cloud.wait("5m")
    assert [run.status for run in cloud.runs("a")] == ["succeeded"]


def test_a_large_tick_asks_each_shard_once():
    cloud = Metered(shards=8)
    cloud.load(AT_TEN_PAST, range(1200))
    cloud.measure("8m")
    used, _, _ = cloud.measure("1m")
    assert len(cloud.messages.waiting) == 1200
    lanes, wheels, probes = 4, 1, 2
    assert used.requests["dynamodb.Query"] == 8 * (lanes + wheels + probes)
