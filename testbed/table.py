"""DynamoDB in memory. It stays quick at 100,000 jobs, which moto and ministack do not.

It knows the requests that `DynamoStore` makes and no others. It never fails, and its indexes never
lag: the simulation adds both in a subclass.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from operator import itemgetter
from typing import Any

from botocore.exceptions import ClientError
from msgspec import msgpack

from tockwork.backends.aws.items import Attributes, key_attributes, key_of
from tockwork.engine.changes import TRANSACTION_ITEMS
from tockwork.engine.records import Key
from tockwork.engine.stored_names import FAILING

INDEXES = {name: (f"{name}Group", f"{name}Order") for name in ("due", "listing", FAILING, "keyed")}
"""The names of each index's partition key and sort key."""

Action = tuple[str, Key, dict[str, Any]]
"""One part of a write: `Put`, `Delete` or `ConditionCheck`, the item's key, and the request."""

_order = itemgetter(0)


def client_error(code: str, **details: Any) -> ClientError:
    return ClientError({"Error": {"Code": code}, "ResponseMetadata": {}, **details}, "Request")


def index_entry(item: Attributes, index: str) -> Attributes:
    names = "pk", "sk", *INDEXES[index]
    return {name: item[name] for name in names} if names[-1] in item else {}


class Table:
    """Has a client's methods, so a store may use it directly.

    Items are kept `packed` as bytes, which takes far less memory but a little more time.
    """

    def __init__(self, *, packed: bool = True) -> None:
        self.partitions: dict[str, dict[str, Any]] = defaultdict(dict)
        self._packed = packed
        # The sorted entries of each partition of each index. The table's own are under None.
        self._entries: dict[tuple[str | None, str], list[tuple[str, Key]]] = defaultdict(list)

    def items(self) -> dict[Key, Attributes]:
        keys = [(name, order) for name, items in self.partitions.items() for order in items]
        return {key: self._read(key) for key in keys}

    def get_item(self, Key: Attributes, **_: Any) -> dict[str, Any]:
        item = self._read(key_of(Key))
        return {"Item": item} if item else {}

    def batch_get_item(self, RequestItems: dict[str, Any]) -> dict[str, Any]:
        ((table, request),) = RequestItems.items()
        read = self._read if request["ConsistentRead"] else self._read_eventually
        return {"Responses": {table: list(filter(None, map(read, map(key_of, request["Keys"]))))}}

    def query(self, **request: Any) -> dict[str, Any]:
        return self._query(request)

    def put_item(self, **request: Any) -> dict[str, Any]:
        return self.transact_write_items([{"Put": request}])

    def delete_item(self, **request: Any) -> dict[str, Any]:
        return self.transact_write_items([{"Delete": request}])

    def transact_write_items(self, TransactItems: list[dict[str, Any]], **_: Any) -> dict[str, Any]:
        actions = [
            (verb, key_of(request.get("Item") or request["Key"]), request)
            for action in TransactItems
            for verb, request in action.items()
        ]
        assert len({key for _, key, _ in actions}) == len(actions), (
            f"named twice: {[key for _, key, _ in actions]}"
        )
        assert len(actions) <= TRANSACTION_ITEMS, "a transaction is too large"
        self._commit(actions)
        return {}

    def _query(self, request: dict[str, Any]) -> dict[str, Any]:
        index, forward = request.get("IndexName"), request["ScanIndexForward"]
        group_name, order_name = INDEXES[index] if index else ("pk", "sk")
        values = request["ExpressionAttributeValues"]
        group, below = values[":group"], values[":below"]["S"]
        entries = self._entries.get((index, group["S"]))
        if not entries:
            return {"Items": []}
        if ":above" in values:  # BETWEEN includes both bounds.
            start = bisect_left(entries, values[":above"]["S"], key=_order)
            end = bisect_right(entries, below, key=_order)
        else:
            start, end = 0, bisect_left(entries, below, key=_order)
        if last := request.get("ExclusiveStartKey"):
            if forward:
                start = bisect_right(entries, last[order_name]["S"], key=_order)
            else:
                end = bisect_left(entries, last[order_name]["S"], key=_order)
        limit = request["Limit"]
        if forward:
            page = entries[start : min(end, start + limit)]
        else:
            page = entries[max(start, end - limit) : end][::-1]
        items = [
            key_attributes(key) | {group_name: group, order_name: {"S": order}}
            if index
            else self._read(key)
            for order, key in page
        ]
        more = len(items) == limit
        return {"Items": items, "LastEvaluatedKey": items[-1]} if more else {"Items": items}

    def _read(self, key: Key) -> Attributes:
        """Gives `{}` for an item that does not exist."""
        item = self.partitions[key[0]].get(key[1])
        if not item:
            return {}
        return msgpack.decode(item) if self._packed else item

    _read_eventually = _read

    def _commit(self, actions: list[Action]) -> None:
        if error := self._failed_conditions(actions):
            raise error
        self._apply(actions)

    def _failed_conditions(self, actions: list[Action]) -> ClientError | None:
        """Each action requires a version of its item, or else that there is no such item."""
        found = {}
        for _, key, request in actions:
            item = self._read(key)
            if item.get("version") != request.get("ExpressionAttributeValues", {}).get(":read"):
                found[key] = {"Item": item} if item else {}
        if not found:
            return None
        if len(actions) == 1:
            return client_error("ConditionalCheckFailedException", **found[actions[0][1]])
        reasons = [
            {"Code": "ConditionalCheckFailed", **found[key]} if key in found else {"Code": "None"}
            for _, key, _ in actions
        ]
        return client_error("TransactionCanceledException", CancellationReasons=reasons)

    def _apply(self, actions: list[Action]) -> None:
        for verb, key, request in actions:
            if verb != "ConditionCheck":
                self._write(key, request.get("Item", {}))

    def _write(self, key: Key, new: Attributes) -> None:
        """Writing `{}` deletes the item."""
        old = self._read(key)
        if new:
            self.partitions[key[0]][key[1]] = msgpack.encode(new) if self._packed else new
            if not old:
                insort(self._entries[None, new["pk"]["S"]], (key[1], key))
        elif old:
            del self.partitions[key[0]][key[1]]
            self._remove_entry(None, old["pk"]["S"], key[1], key)
        self._replicate(key, old, new)

    def _replicate(self, key: Key, old: Attributes, new: Attributes) -> None:
        """Brings the indexes up to date with a write."""
        for index, (group, order) in INDEXES.items():
            if old.get(order) == new.get(order) and old.get(group) == new.get(group):
                continue
            if group in old:
                self._remove_entry(index, old[group]["S"], old[order]["S"], key)
            if group in new:
                insort(self._entries[index, new[group]["S"]], (new[order]["S"], key))

    def _remove_entry(self, index: str | None, group: str, order: str, key: Key) -> None:
        entries = self._entries[index, group]
        del entries[bisect_left(entries, (order, key))]
