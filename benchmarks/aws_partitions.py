"""How one job's schedules and their runs spread over DynamoDB's partitions.

Requests are counted by partition key. The model gives each key a partition of its own, and from
AWS's limits for one finds the runs a second at which the busiest would be full.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from benchmarks.aws_scale import PARTITION_WRITES
from benchmarks.rows import Row
from benchmarks.seed import add_schedules
from testbed.metered import DEFAULTS, Metered
from testbed.table import INDEXES, index_entry
from tockwork.backends.aws.items import Attributes

SCHEDULES = 1000
PARTITION_READS = 3000


class Tallied(Metered):
    """Units by partition key, for items under 1 KB that are written outside transactions."""

    def __init__(self, shards: int) -> None:
        self.writes: dict[str, Counter[str]] = defaultdict(Counter)
        self.reads = Counter[str]()
        super().__init__(shards)
        self.dynamodb.meta.events.register("provide-client-params", self._count_reads)

    def _written(self, old: Attributes, new: Attributes) -> None:
        super()._written(old, new)
        self.writes["table's writes"][(new or old)["pk"]["S"]] += 1
        for index, (group, _) in INDEXES.items():
            entries = index_entry(old, index), index_entry(new, index)
            if entries[0] != entries[1]:
                self.writes[f"{index} index"].update(one[group]["S"] for one in entries if one)

    def _count_reads(self, params: dict[str, Any], model: Any, **_: Any) -> None:
        if model.name in ("GetItem", "BatchGetItem"):
            for wanted in params.get("RequestItems", {"": params}).values():
                for key in wanted.get("Keys") or [wanted["Key"]]:
                    self.reads[key["pk"]["S"]] += 1 if wanted.get("ConsistentRead") else 0.5


def one_burst(shards: int) -> Tallied:
    cloud = Tallied(shards)
    cloud.apply({"digest": {}})
    add_schedules(cloud.engine, "digest", "10 8 * * *", SCHEDULES)
    cloud.writes.clear()
    cloud.reads.clear()
    used, _, runs = cloud.measure("12m")
    assert runs == SCHEDULES
    assert used.write_units == sum(one.total() for one in cloud.writes.values())
    return cloud


def ceiling(cloud: Tallied) -> Row:
    rates = {
        name: SCHEDULES * PARTITION_WRITES / max(units.values())
        for name, units in cloud.writes.items()
    }
    ((busiest, reads),) = cloud.reads.most_common(1)
    rates[f"reads of `{busiest}`"] = SCHEDULES * PARTITION_READS / reads
    return Row(
        f"AWS, modelled: one job's runs that fill a partition, with {cloud.shards} shards",
        min(rates.values()),
        "/s",
        ", ".join(f"{name} {rates[name]:,.0f}/s" for name in sorted(rates, key=rates.__getitem__)),
    )


def rows() -> Iterator[Row]:
    cloud = one_burst(DEFAULTS["Shards"])
    runs = [units for key, units in cloud.writes["table's writes"].items() if "runs#" in key]
    others = len(cloud.writes["table's writes"]) - len(runs)
    yield Row(
        "AWS, the runs of one job's 1,000 schedules: the busiest partition key's share",
        100 * max(runs) / sum(runs),
        "%",
        f"the runs have {len(runs)} keys, and the schedules and the tick {others:,}",
        must=10,
    )
    yield ceiling(cloud)
    yield ceiling(one_burst(16))
