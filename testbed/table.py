"""A stand-in for DynamoDB that stays quick at 100,000 jobs, which moto and ministack do not.

It knows the requests that `DynamoStore` makes and no others. Its indexes never lag.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from operator import itemgetter
from typing import Any

from msgspec import msgpack

from testbed.meter import INDEXES, index_entry
from tockwork.backends.aws.items import Attributes, key_attributes, key_of
from tockwork.engine.records import Key

_order = itemgetter(0)


class Refused(Exception):
    """Its argument is DynamoDB's answer."""


class Table:
    """Has a client's methods, so a store may also use it directly."""

    def __init__(self) -> None:
        self._items: dict[Key, bytes] = {}
        self._groups: dict[tuple[str | None, str], list[tuple[str, Key]]] = defaultdict(list)

    def items(self) -> dict[Key, Attributes]:
        return {key: self._read(key) for key in self._items}

    def get_item(self, Key: Attributes, **_: Any) -> dict[str, Any]:
        item = self._read(key_of(Key))
        return {"Item": item} if item else {}

    def batch_get_item(self, RequestItems: dict[str, Any]) -> dict[str, Any]:
        ((table, wanted),) = RequestItems.items()
        items = [self._read(key_of(key)) for key in wanted["Keys"]]
        return {"Responses": {table: [item for item in items if item]}}

    def put_item(self, **action: Any) -> dict[str, Any]:
        if failure := self._failure(action):
            raise Refused({"__type": "ConditionalCheckFailedException", **failure})
        self._write(action)
        return {}

    delete_item = put_item

    def transact_write_items(self, TransactItems: list[dict[str, Any]], **_: Any) -> dict[str, Any]:
        actions = [pair for one in TransactItems for pair in one.items()]
        failures = [self._failure(action) for _, action in actions]
        if any(failures):
            reasons = [failure or {"Code": "None"} for failure in failures]
            raise Refused(
                {"__type": "TransactionCanceledException", "CancellationReasons": reasons}
            )
        for kind, action in actions:
            if kind != "ConditionCheck":
                self._write(action)
        return {}

    def query(self, **request: Any) -> dict[str, Any]:
        index, forward = request.get("IndexName"), request["ScanIndexForward"]
        values = {name: one["S"] for name, one in request["ExpressionAttributeValues"].items()}
        group = self._groups[index, values[":group"]]
        start = bisect_left(group, values.get(":above", ""), key=_order)
        end_of = bisect_right if ":above" in values else bisect_left
        end = end_of(group, values[":below"], key=_order)
        if resume := request.get("ExclusiveStartKey"):
            order = resume[f"{index}Order" if index else "sk"]["S"]
            if forward:
                start = bisect_right(group, order, key=_order)
            else:
                end = bisect_left(group, order, key=_order)
        positions = range(start, end)[:: 1 if forward else -1][: request["Limit"]]
        items = [
            key_attributes(key)
            | {f"{index}Group": {"S": values[":group"]}, f"{index}Order": {"S": order}}
            if index
            else self._read(key)
            for order, key in map(group.__getitem__, positions)
        ]
        more = len(items) == request["Limit"]
        return {"Items": items} | ({"LastEvaluatedKey": items[-1]} if more else {})

    def _read(self, key: Key) -> Attributes:
        return msgpack.decode(self._items[key]) if key in self._items else {}

    def _failure(self, action: dict[str, Any]) -> dict[str, Any] | None:
        old = self._read(key_of(action.get("Item") or action["Key"]))
        if old.get("version") == action.get("ExpressionAttributeValues", {}).get(":read"):
            return None
        return {"Code": "ConditionalCheckFailed"} | ({"Item": old} if old else {})

    def _write(self, action: dict[str, Any]) -> None:
        new = action.get("Item", {})
        key = key_of(new or action["Key"])
        for name, order in _places(self._read(key)):
            group = self._groups[name]
            del group[bisect_left(group, (order, key))]
        for name, order in _places(new):
            insort(self._groups[name], (order, key))
        if new:
            self._items[key] = msgpack.encode(new)
        else:
            self._items.pop(key, None)


def _places(item: Attributes) -> list[tuple[tuple[str | None, str], str]]:
    """In its partition, and in each index that holds it."""
    if not item:
        return []
    return [((None, item["pk"]["S"]), item["sk"]["S"])] + [
        ((index, item[f"{index}Group"]["S"]), item[f"{index}Order"]["S"])
        for index in INDEXES
        if index_entry(item, index)
    ]
