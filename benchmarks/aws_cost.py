"""What runs and idleness cost on AWS, from the requests that the functions make."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from statistics import mean
from typing import Any

from benchmarks import prices
from benchmarks.prices import GB, MILLION, MINUTES_A_MONTH
from benchmarks.rows import Row
from testbed.meter import item_bytes
from testbed.metered import DEFAULTS, Metered
from testbed.table import INDEXES, index_entry
from tockwork.backends.aws.items import Attributes
from tockwork.schedule.instants import DAY, from_iso

JOBS = 10_000
MINUTES = 20
"""Of their hour, after the messages and writes of saving them have passed."""
ITEM_OVERHEAD_BYTES = 100
HOURLY = {"schedule": {"kind": "hourly", "minute": 30}}


def rows() -> Iterator[Row]:
    yield write_units("default", HOURLY, must=9)
    yield write_units("`minDelay`", HOURLY | {"minDelay": "20m"}, must=15)
    yield write_units("jobs that run each minute", {"schedule": "* * * * *"}, must=9, aim=5)
    yield from million_runs()
    yield idle_month()


def write_units(title: str, definition: dict[str, Any], **targets: float) -> Row:
    def an_hour(jobs: int) -> tuple[Any, Any, int]:
        cloud = Metered()
        cloud.apply({f"refresh-customer-{number:06}": definition for number in range(jobs)} or "{}")
        cloud.measure("10m30s")
        return cloud.measure("1h")

    (idle, _, _), (used, _, runs) = an_hour(0), an_hour(5)
    used -= idle
    indexes = used.index_units.total()
    return Row(
        f"AWS, write units per run: {title}",
        used.write_units / runs,
        "",
        f"table {(used.write_units - indexes) / runs:.3g}, indexes {indexes / runs:.3g}",
        **targets,
    )


def million_runs() -> Iterator[Row]:
    cloud = Metered(burst_workers=DEFAULTS["BurstWorkers"])
    chance, by_minute = random.Random(1), defaultdict(list)
    for number in range(JOBS):
        by_minute[chance.randrange(60)].append(number)
    for minute, numbers in by_minute.items():
        cloud.load({"schedule": {"kind": "hourly", "minute": minute}}, numbers)
    cloud.meter.items.update(cloud.table.items())
    cloud.measure("3m30s")
    title = "AWS, whole cost per million runs at list prices"
    yield priced(title, cloud, MINUTES, must=8, aim=5)

    receive = cloud.messages.receive
    cloud.messages.receive = lambda: receive(1)
    yield priced("The same, if SQS delivered every message alone", cloud, MINUTES // 4)


def priced(title: str, cloud: Metered, minutes: int, **targets: float) -> Row:
    cloud.meter.log.clear()
    used, invocations, runs = cloud.measure(f"{minutes}m")
    a_month = JOBS * MINUTES_A_MONTH / 60
    each = {name: cost / runs for name, cost in prices.cost_of(used, invocations).items()}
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
