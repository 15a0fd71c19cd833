"""The engine's store on one DynamoDB table with four sparse, keys-only, sharded indexes."""

import heapq
import random
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import Any, Literal

from botocore.exceptions import ClientError

from tockwork.backends.aws import clients, wheels
from tockwork.backends.aws.clients import error_code, reaching
from tockwork.backends.aws.items import (
    Attributes,
    NewerFields,
    from_attributes,
    key_attributes,
    key_of,
    spread_over,
    to_attributes,
)
from tockwork.backends.aws.snapshot import DynamoSnapshots
from tockwork.backends.aws.versions import DELETES, new_versions
from tockwork.engine.changes import Change
from tockwork.engine.ports import Due, Entry
from tockwork.engine.records import Cursor, Item, Key, Place, Run
from tockwork.engine.stored_names import FAILING, Index, Lane
from tockwork.errors import Unavailable
from tockwork.schedule.instants import NEVER, from_iso, to_iso

_BATCH_GET_KEYS = 100
_TRIES = 8
_FIRST_WAIT_SECONDS = 0.025
_PASSING_REASONS = frozenset(
    {"TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}
)
"""Why a transaction may be cancelled although its conditions hold. The SDK retries none."""


class DynamoStore:
    """Index `x` has the keys `xGroup` and `xOrder`. A group is spread over `shards` partitions,
    all of which are read, so their number may be raised but never lowered.

    Items for which `relays` is true get a `relay` attribute, which the stream's filter passes.
    """

    bills_indexes = True

    def __init__(
        self,
        client: Any,
        table: str,
        *,
        shards: int,
        relays: Callable[[Item], bool] = lambda item: False,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._client = client
        self._table = table
        self._shards = shards
        self._relays = relays
        self._sleep = sleep
        self._newer = NewerFields()
        streams = partial(clients.client, "dynamodbstreams")
        self.snapshots = DynamoSnapshots(client, table, streams, sleep)

    def get(self, key: Key) -> Item | None:
        with reaching("DynamoDB"):
            found = self._client.get_item(
                TableName=self._table, Key=key_attributes(key), ConsistentRead=True
            )
        return self._item(found["Item"]) if "Item" in found else None

    def get_many(self, keys: Sequence[Key], *, consistent: bool = True) -> list[Item | None]:
        distinct = [key_attributes(key) for key in dict.fromkeys(keys)]
        found = {
            key_of(attributes): attributes
            for start in range(0, len(distinct), _BATCH_GET_KEYS)
            for attributes in self._get_batch(distinct[start : start + _BATCH_GET_KEYS], consistent)
        }
        return [self._item(found[key]) if key in found else None for key in keys]

    def partition(
        self,
        name: str,
        *,
        above: str = "",
        below: str = "~",
        reverse: bool = False,
        limit: int,
        spread: bool = False,
    ) -> list[Item]:
        names = [name, *spread_over(name)] if spread else [name]
        page = min(limit, 2 * limit // len(names) + 2)
        parts = (
            self._between(("pk", "sk"), one, above, below, reverse, page, ConsistentRead=True)
            for one in names
        )
        rows = heapq.merge(*parts, key=lambda row: row["sk"]["S"], reverse=reverse)
        return [self._item(row) for row in islice(rows, limit)]

    def index(
        self,
        name: Index | Literal["due"],
        group: str,
        *,
        above: str = "",
        below: str = "~",
        reverse: bool = False,
        limit: int,
    ) -> list[Entry]:
        names = f"{name}Group", f"{name}Order"
        # A little over an even share, so that a shard is seldom asked twice.
        page = min(limit, limit * 5 // (4 * self._shards) + 10)
        shards = (
            self._between(names, f"{group}#{shard}", above, below, reverse, page, IndexName=name)
            for shard in range(self._shards)
        )
        rows = heapq.merge(*shards, key=lambda row: row[names[1]]["S"], reverse=reverse)
        return [Entry(key_of(row), row[names[1]]["S"]) for row in islice(rows, limit)]

    def due(
        self, lane: Lane, through: int, *, since: int = 0, after: Due | None = None, limit: int
    ) -> list[Due]:
        through = min(through, NEVER)
        above = _due_order(after) if after else ""
        entries = self.index("due", lane, above=above, below=to_iso(through + 1), limit=limit)
        found = [Due(entry.key, from_iso(entry.order.partition(" ")[0])) for entry in entries]
        if lane != "clock":
            return found
        arcs = wheels.due(partial(self.index, "due", wheels.GROUP), since, through, after, limit)
        return list(islice(heapq.merge(found, *arcs, key=lambda one: (one.at, one.key)), limit))

    def commit(self, change: Change) -> bool:
        if not change.puts and not change.deletes and len(change.checks) <= 1:
            return all(_version_of(self.get(key)) == version for key, version in change.checks)
        versions = new_versions(len(change.puts), (*change.puts, *change.deletes))
        actions = [
            {"Put": {"Item": self._attributes(item, version), **self._if_version(item.version)}}
            for item, version in zip(change.puts, versions, strict=True)
        ]
        if actions and change.deletes:
            deleted = [{"N": str(item.version)} for item in change.deletes]
            actions[0]["Put"]["Item"][DELETES] = {"L": deleted}
        actions += [
            {"Delete": {"Key": key_attributes(item.key), **self._if_version(item.version)}}
            for item in change.deletes
        ]
        actions += [
            {"ConditionCheck": {"Key": key_attributes(key), **self._if_version(version)}}
            for key, version in change.checks
        ]
        with reaching("DynamoDB"):
            won = self._write(actions, versions)
        if won:
            for item, version in zip(change.puts, versions, strict=True):
                earlier, item.version = item.version, version
                self._newer.carry_over(item, earlier)
        return won

    def discard(self, key: Key) -> None:
        with reaching("DynamoDB"):
            self._client.delete_item(TableName=self._table, Key=key_attributes(key))

    def batch(self) -> AbstractContextManager[object]:
        return nullcontext()

    def _item(self, attributes: Attributes) -> Item:
        return from_attributes(attributes, self._newer.remember)

    def _attributes(self, item: Item, version: int) -> Attributes:
        attributes = to_attributes(item)
        self._newer.restore(item, attributes)
        attributes["version"] = {"N": str(version)}
        shard = zlib.crc32(" ".join(item.key).encode()) % self._shards
        listing, group = item.listing, item.keyed_group
        keyed = Place(group, listing.order) if group and listing else None
        places = {"listing": listing, FAILING: item.failing, "keyed": keyed}
        places["due"] = _due_place(item)
        for index, place in places.items():
            if place:
                attributes[f"{index}Group"] = {"S": f"{place.group}#{shard}"}
                attributes[f"{index}Order"] = {"S": place.order}
        if self._relays(item):
            attributes["relay"] = {"S": item.lane}
        return attributes

    def _if_version(self, version: int) -> dict[str, Any]:
        request = {"TableName": self._table, "ReturnValuesOnConditionCheckFailure": "ALL_OLD"}
        if not version:
            return request | {"ConditionExpression": "attribute_not_exists(pk)"}
        return request | {
            "ConditionExpression": "version = :read",
            "ExpressionAttributeValues": {":read": {"N": str(version)}},
        }

    def _write(self, actions: list[dict[str, Any]], versions: list[int]) -> bool:
        for _ in self._tries():
            try:
                if len(actions) > 1:
                    self._client.transact_write_items(TransactItems=actions)
                elif versions:
                    self._client.put_item(**actions[0]["Put"])
                else:
                    self._client.delete_item(**actions[0]["Delete"])
                return True
            except ClientError as error:
                response: Any = error.response
                reasons = response.get("CancellationReasons", [])
                codes = {error_code(error), *(reason.get("Code") for reason in reasons)}
                if codes & {"ConditionalCheckFailedException", "ConditionalCheckFailed"}:
                    return _met_own_write(response, versions)
                if not codes & {"TransactionConflictException", *_PASSING_REASONS}:
                    raise
        raise Unavailable("DynamoDB stayed too busy to take a write")

    def _get_batch(self, keys: list[Attributes], consistent: bool) -> Iterator[Attributes]:
        request = {self._table: {"Keys": keys, "ConsistentRead": consistent}}
        for _ in self._tries():
            # Large items also leave keys unprocessed, so only a try that gave nothing is counted.
            while True:
                with reaching("DynamoDB"):
                    response = self._client.batch_get_item(RequestItems=request)
                found = response["Responses"].get(self._table, [])
                yield from found
                if not (request := response.get("UnprocessedKeys")):
                    return
                if not found:
                    break
        raise Unavailable("DynamoDB stayed too busy to answer a read")

    def _tries(self) -> Iterator[None]:
        yield
        for doublings in range(_TRIES - 1):
            self._sleep(random.uniform(0, _FIRST_WAIT_SECONDS * 2**doublings))
            yield

    def _between(
        self,
        names: tuple[str, str],
        group: str,
        above: str,
        below: str,
        reverse: bool,
        page: int,
        **request: Any,
    ) -> Iterator[Attributes]:
        """Rows strictly between the bounds. BETWEEN includes them, and refuses an empty one."""
        if above >= below:
            return
        group_name, order_name = names
        values = {":group": {"S": group}, ":below": {"S": below}}
        if above:
            values[":above"] = {"S": above}
        bounds = "BETWEEN :above AND :below" if above else "< :below"
        request.update(
            TableName=self._table,
            KeyConditionExpression=f"{group_name} = :group AND {order_name} {bounds}",
            ExpressionAttributeValues=values,
            ScanIndexForward=not reverse,
            Limit=page + bool(above),
        )
        while True:
            with reaching("DynamoDB"):
                response = self._client.query(**request)
            yield from (row for row in response["Items"] if above < row[order_name]["S"] < below)
            if "LastEvaluatedKey" not in response:
                return
            request["ExclusiveStartKey"] = response["LastEvaluatedKey"]


def _due_place(item: Item) -> Place | None:
    if item.due_at is None:
        return None
    if isinstance(item, Run):
        if item.unindexed and item.is_asleep:
            return None
        if item.has_grant or item.has_unindexed_lease:
            # A granted run has one place before and after its claim, which then moves nothing.
            at = item.due_at if item.has_grant else item.was_due_at
            return None if at is None else Place("running", _due_order(Due(item.key, at)))
    if isinstance(item, Cursor) and item.cycle:
        return wheels.place(item.key, item.due_at, item.cycle)
    return Place(item.lane, _due_order(Due(item.key, item.due_at)))


def _due_order(due: Due) -> str:
    """Holds the key too: DynamoDB leaves ties in no order that a merged page could resume from."""
    return " ".join((to_iso(due.at), *due.key))


def _version_of(item: Item | None) -> int:
    return item.version if item else 0


def _met_own_write(response: dict[str, Any], versions: list[int]) -> bool:
    """Whether a condition failed only because the SDK repeated a write whose answer was lost."""
    refusals = response.get("CancellationReasons", [response])
    found = {int(one["Item"]["version"]["N"]) for one in refusals if one.get("Item")}
    if versions or len(refusals) > 1:
        return not found.isdisjoint(versions)
    # A lone delete leaves no version to compare. If it was retried and the item is gone, it won.
    return not found and response["ResponseMetadata"].get("RetryAttempts", 0) > 0
