"""A table's stream, with shards that lag and split."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from tockwork.backends.aws.items import Attributes, key_of

_SECOND = 1_000_000


@dataclass
class _Shard:
    parent: str | None = None
    children: tuple[str, ...] = ()
    changes: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    """Each with the time from which it can be read."""


class Stream:
    """Has a client's methods. Times are in microseconds, and `lag` gives each change's delay."""

    def __init__(self, clock: Callable[[], int], lag: Callable[[], int] = int) -> None:
        self._clock, self._lag = clock, lag
        self._shards = {"0": _Shard()}
        self.split("0")

    def open_shards(self) -> list[str]:
        return [name for name, shard in self._shards.items() if not shard.children]

    def split(self, name: str) -> None:
        self._shards[name].children = children = (f"{name}0", f"{name}1")
        self._shards |= {child: _Shard(name) for child in children}

    def record(self, old: Attributes, new: Attributes) -> None:
        """`{}` stands for no item."""
        shard, bits = self._shards["0"], zlib.crc32(" ".join(key_of(old or new)).encode())
        while shard.children:
            shard, bits = self._shards[shard.children[bits % 2]], bits // 2
        change = {name: one for name, one in (("OldImage", old), ("NewImage", new)) if one}
        second = datetime.fromtimestamp(self._clock() // _SECOND, UTC)
        shard.changes.append(
            (self._clock() + self._lag(), change | {"ApproximateCreationDateTime": second})
        )

    def describe_stream(self, StreamArn: str, ExclusiveStartShardId: str = "") -> dict[str, Any]:
        names = sorted(name for name in self._shards if name > ExclusiveStartShardId)
        shards = [
            {
                "ShardId": name,
                "ParentShardId": self._shards[name].parent,
                "SequenceNumberRange": {"EndingSequenceNumber": "9"} if closed else {},
            }
            for name in names[:3]
            for closed in [self._shards[name].children]
        ]
        more = {"LastEvaluatedShardId": names[2]} if names[3:] else {}
        return {"StreamDescription": {"Shards": shards, **more}}

    def get_shard_iterator(self, ShardId: str, ShardIteratorType: str, **_: Any) -> dict[str, Any]:
        start = len(self._readable(ShardId, 0)) if ShardIteratorType == "LATEST" else 0
        return {"ShardIterator": f"{ShardId} {start}"}

    def get_records(self, ShardIterator: str) -> dict[str, Any]:
        name, start = ShardIterator.split()
        changes = self._readable(name, int(start))[:20]
        answer: dict[str, Any] = {"Records": [{"dynamodb": change} for change in changes]}
        end, shard = int(start) + len(changes), self._shards[name]
        if not shard.children or end < len(shard.changes):
            answer["NextShardIterator"] = f"{name} {end}"
        return answer

    def _readable(self, name: str, start: int) -> list[dict[str, Any]]:
        changes = []
        for readable_at, change in self._shards[name].changes[start:]:
            if readable_at > self._clock():
                break
            changes.append(change)
        return changes
