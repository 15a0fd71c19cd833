"""The monitor of a backlog. `tests/simulation/test_bursts.py` shows when it starts runs."""

from testbed.cloud import lambda_context
from tockwork.backends.aws import bursts
from tockwork.backends.aws.backlogs import MONITOR_FOR, Monitor, ensure_monitor
from tockwork.backends.aws.bursts import BACKLOG, MONITOR_LEASE
from tockwork.engine.commands import control
from tockwork.engine.records import BURST_LEASES
from tockwork.schedule.instants import SECOND


def with_waiting_runs(cloud, runs):
    cloud.allow_bursts(8)
    cloud.apply({"flood": {}, "trickle": {}, "other": {}})
    for _ in range(runs):
        control.run_now(cloud.engine, "flood")
    return cloud.worker.burst_workers


def test_there_is_one_monitor_and_only_during_a_backlog(cloud):
    workers = with_waiting_runs(cloud, BACKLOG - 1)
    ensure_monitor(workers)
    assert not cloud.launched and not cloud.engine.store.partition(BURST_LEASES, limit=1)
    last = control.run_now(cloud.engine, "flood")
    ensure_monitor(workers)
    ensure_monitor(workers)
    assert len(cloud.launched) == 1
    cloud.now += MONITOR_LEASE
    ensure_monitor(workers)
    assert len(cloud.launched) == 2

    control.cancel(cloud.engine, last.id)
    began = cloud.now
    cloud.worker.handle(cloud.launched.pop(), lambda_context())
    assert cloud.now - began < MONITOR_FOR and workers.free_monitor_lease()


def test_a_trickle_of_one_jobs_runs_leaves_a_worker_for_another_job(cloud, monkeypatch):
    workers = with_waiting_runs(cloud, BACKLOG)
    workers.batch, monitor = 1, Monitor(workers)
    monkeypatch.setattr(bursts.random, "sample", lambda free, many: free[:many])
    for job in [*["trickle"] * 12, "other"]:
        run = control.run_now(cloud.engine, job)
        cloud.now += SECOND
        assert monitor.look()
    bodies = [record["body"] for event in cloud.launched for record in event["Records"]]
    assert ["trickle" in body for body in bodies] == [True] * 7 + [False]
    assert run.key[1] in bodies[-1]
