"""What runs and idleness cost on AWS, from the requests that the functions make."""

import asyncio
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import cycle
from statistics import mean
from typing import Any

from benchmarks import prices
from benchmarks.prices import GB, MILLION, MINUTES_A_MONTH
from benchmarks.rows import Row
from testbed.meter import Usage, item_bytes
from testbed.metered import DEFAULTS, OUTCOME, Metered
from testbed.table import INDEXES, index_entry
from tockwork.actions.attempt import Finished
from tockwork.backends.aws.items import Attributes
from tockwork.engine.changes import Hint
from tockwork.engine.commands import control, dispatch, settle
from tockwork.engine.commands.settle import Claim
from tockwork.schedule.instants import DAY, SECOND, from_iso

JOBS = 10_000
MINUTES = 10
"""Of their hour, after the messages and writes of saving them have passed."""
ITEM_OVERHEAD_BYTES = 100
HOURLY = {"schedule": {"kind": "hourly", "minute": 30}}
UNEVEN = {"schedule": "20,45 * * * *"}


class OneSecondActions(Metered):
    """Each action takes a second and logs nothing, as an `http` action does. That second is the
    action's own cost, so the clock goes back by it, which also lets batches overlap."""

    def __init__(self, burst_workers: int) -> None:
        super().__init__(burst_workers=burst_workers)
        receive, sizes = self.messages.receive, cycle(prices.SQS_BATCHES)
        self.messages.receive = lambda: receive(next(sizes)) if self._has_messages() else []

    def _has_messages(self) -> bool:
        return bool(self.messages.waiting) and self.messages.waiting[0][0] <= self.now

    async def execute(self, attempt: Any) -> Finished:
        await self._sleep_in_worker(1)
        return await super().execute(attempt)

    def _invoke(self, function: str, handle: Callable[..., Any], event: Any, *context: Any) -> Any:
        def without_the_action(*arguments: Any) -> Any:
            started = len(self.started)
            answer = handle(*arguments)
            if len(self.started) > started:
                self.now -= SECOND
            return answer

        return super()._invoke(function, without_the_action, event, *context)


class LongActions(Metered):
    """Each action lasts until its worker has first checked for cancellation, as after 2 s."""

    def __init__(self) -> None:
        super().__init__()
        self.worker.stop_check_seconds = 0.001

    async def execute(self, attempt: Any) -> Finished:
        await asyncio.sleep(0.1)
        return await super().execute(attempt)


def rows() -> Iterator[Row]:
    yield write_units("default", HOURLY, must=5, aim=3)
    yield write_units("an action of over 2 s", HOURLY, LongActions)
    yield write_units("an uneven schedule", UNEVEN)
    yield write_units("both of those", UNEVEN, LongActions)
    yield queued_write_units()
    yield wide_queue()
    yield write_units("`minDelay`", HOURLY | {"minDelay": "20m"}, must=15)
    yield write_units("jobs that run each minute", {"schedule": "* * * * *"}, must=9, aim=5)
    title = "AWS, a million 1 s `http` runs with one secret"
    yield priced(f"{title}, 170 due at a time", DEFAULTS["BurstWorkers"], must=7, aim=5)
    yield priced("The same, all through SQS, as when under 20 are due at a time", 0, must=7, aim=5)
    yield idle_month()


def queued_write_units(count: int = 20) -> Row:
    """From the request on, for runs that each find the job's one place taken."""
    cloud = Metered()
    cloud.apply({"serial": {"concurrency": 1, "overlap": "queue"}})
    idle, _, _ = cloud.measure("10m")

    def ask() -> Claim | None:
        run = control.run_at(cloud.engine, "serial", cloud.now)
        return dispatch.dispatch(cloud.engine, Hint(cloud.now, run.key))

    first, before = ask(), cloud.meter.reading()
    assert not any(ask() for _ in range(count))
    settle.settle(cloud.engine, first, OUTCOME)
    assert cloud.measure("10m")[2] == count
    used = cloud.meter.reading() - before - idle
    return units_row("queued behind `concurrency`", used, count, must=16, aim=12)


def wide_queue() -> Row:
    def price(concurrency: int, count: int = 20) -> float:
        """Of the table's units for runs that wait while every place is taken."""
        cloud = Metered()
        cloud.apply({"wide": {"concurrency": concurrency, "overlap": "queue"}})

        def ask() -> Any:
            run = control.run_at(cloud.engine, "wide", cloud.now)
            return dispatch.dispatch(cloud.engine, Hint(cloud.now, run.key))

        first, *_ = (ask() for _ in range(concurrency))
        cloud.messages.waiting.clear()
        before = cloud.meter.reading()
        assert not any(ask() for _ in range(count))
        settle.settle(cloud.engine, first, OUTCOME)
        assert cloud.measure("10s")[2] == count
        costs = prices.cost_of(cloud.meter.reading() - before, [])
        return (costs["writes"] + costs["reads"]) * MILLION / count

    few, many = price(5), price(500)
    measure = "AWS, a queued run's reads and writes with `concurrency: 500`, against 5"
    return Row(measure, many / few, "x", f"${many:.2f}; ${few:.2f} a million", must=1.5, aim=1.1)


def write_units(
    title: str, definition: dict[str, Any], make: Callable[[], Metered] = Metered, **targets: float
) -> Row:
    def an_hour(jobs: int) -> tuple[Any, Any, int]:
        cloud = make()
        cloud.apply({f"refresh-customer-{number:06}": definition for number in range(jobs)} or "{}")
        cloud.measure("10m30s")
        return cloud.measure("1h")

    (idle, _, _), (used, _, runs) = an_hour(0), an_hour(5)
    return units_row(title, used - idle, runs, **targets)


def units_row(title: str, used: Usage, runs: int, **targets: float) -> Row:
    indexes = used.index_units.total()
    return Row(
        f"AWS, write units per run: {title}",
        used.write_units / runs,
        "",
        f"table {(used.write_units - indexes) / runs:.3g}, indexes {indexes / runs:.3g}",
        **targets,
    )


def hourly_jobs(burst_workers: int) -> Metered:
    cloud = OneSecondActions(burst_workers)
    chance, by_minute = random.Random(1), defaultdict(list)
    for number in range(JOBS):
        by_minute[chance.randrange(60)].append(number)
    for minute, numbers in by_minute.items():
        cloud.load({"schedule": {"kind": "hourly", "minute": minute}}, numbers)
    cloud.meter.items.update(cloud.table.items())
    cloud.measure("3m30s")
    cloud.meter.log.clear()
    return cloud


def priced(title: str, burst_workers: int, **targets: float) -> Row:
    cloud = hourly_jobs(burst_workers)
    used, invocations, runs = cloud.measure(f"{MINUTES}m")
    a_month = JOBS * MINUTES_A_MONTH / 60
    each = {name: cost / runs for name, cost in prices.cost_of(used, invocations).items()}
    each["KMS"] = used.invocations["worker"] * prices.SECRET_READS * prices.KMS_REQUEST / runs
    each["S3"] = s3_requests_per_run(cloud) * prices.S3_PUT_OR_LIST
    each["storage and recovery"] = storage_month(cloud, a_month) / a_month
    each["metrics"] = len(metrics_in(cloud.meter.log)) * prices.METRIC_MONTH / a_month
    each["standing costs"] = sum(prices.standing_costs().values()) / a_month
    costs = {name: cost * MILLION for name, cost in each.items()}
    counts = (
        f"; a run takes {used.read_units / runs:.1f} read units and "
        f"{1000 * sum(one.cpu for one in invocations) / runs:.1f} ms of CPU, "
        f"in a batch of {runs / used.invocations['worker']:.1f}"
    )
    return Row(title, sum(costs.values()), "$", itemised(costs) + counts, **targets)


def s3_requests_per_run(cloud: Metered) -> float:
    """A PUT for each blob, and a LIST when a record that may have blobs expires."""
    runs = [item for item in cloud.meter.items.values() if "finishedAt" in item]
    assert all(from_iso(one["finishedAt"]["S"]) > from_iso(one["startedAt"]["S"]) for one in runs)
    lists = sum("blobFolder" in run for run in runs)
    return (len(cloud.engine.blobs.contents) + lists) / len(runs)


def storage_month(cloud: Metered, runs_a_month: float) -> float:
    """Once as many records expire as are made."""
    items = cloud.meter.items.values()
    runs = [item for item in items if "expiresAt" in item]
    kept = mean(from_iso(one["expiresAt"]["S"]) - from_iso(one["finishedAt"]["S"]) for one in runs)
    stored_runs = runs_a_month * kept / (30 * DAY)
    others = sum(keeping(item) for item in items if "expiresAt" not in item)
    return stored_runs * mean(map(keeping, runs)) + others


def keeping(item: Attributes) -> float:
    """Dollars a month. Recovery is billed on the table, without its indexes."""
    entries = filter(None, (index_entry(item, index) for index in INDEXES))
    own, *indexed = ((item_bytes(one) + ITEM_OVERHEAD_BYTES) / GB for one in (item, *entries))
    return own * prices.RECOVERY_GB_MONTH + (own + sum(indexed)) * prices.TABLE_GB_MONTH


def metrics_in(log: list[str]) -> set[str]:
    return {
        metric["Name"]
        for line in log
        if '"_aws"' in line
        for group in json.loads(line)["_aws"]["CloudWatchMetrics"]
        for metric in group["Metrics"]
    }


def idle_month() -> Row:
    cloud = Metered()
    cloud.measure("2m")
    used, invocations, _ = cloud.measure("1h")
    ticks = sum(prices.cost_of(used, invocations).values()) * MINUTES_A_MONTH / 60
    metrics = len(metrics_in(cloud.meter.log)) * prices.METRIC_MONTH
    costs = prices.standing_costs() | {"ticks": ticks + metrics}
    total = sum(costs.values())
    return Row("AWS, an idle stack per month", total, "$", itemised(costs), must=1, aim=0.5)


def itemised(costs: dict[str, float]) -> str:
    return ", ".join(f"{name} ${cost:.2f}" for name, cost in costs.items())
