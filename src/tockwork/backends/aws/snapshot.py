"""The table as it was at one instant, which DynamoDB itself cannot give.

A snapshot is all the commits whose versions are from before its instant. A commit is stamped after
everything that it read was written, so those commits lack nothing that they depend on, and they
leave the table as a crash of all writers would have. The table is scanned while its stream is
followed: if an item has changed by the time the scan reaches it, the stream has its old image.
"""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from botocore.exceptions import ClientError
from msgspec import Struct

from tockwork.backends.aws import versions
from tockwork.backends.aws.clients import error_code, reaching
from tockwork.backends.aws.items import Attributes, from_attributes, key_of
from tockwork.engine.ports import INSTALLATION, Image, SnapshotPage
from tockwork.engine.queries.damage import UnreadableItem
from tockwork.errors import TockworkError, Unavailable
from tockwork.limits import MB

ITEMS_PER_SCAN = 2000

_SECOND = 1_000_000
_STREAM_LAG = 3 * _SECOND
"""A write has reached the stream by then. A later one is waited for only if it is known of."""
_PATIENCE = 600 * _SECOND
_TIME_PER_PAGE = 10 * _SECOND
_PAGE_BYTES = 2 * MB
_POLL_SECONDS = 0.25


class _Shard(Struct):
    id: str
    iterator: str | None
    """None from its end until its children are found."""
    is_read: bool = False
    """As far as the end of the scan."""


class _Position(Struct):
    instant: int
    stream: str
    shards: list[_Shard]
    last_key: Attributes | None = None
    scanned_at: int | None = None


class DynamoSnapshots:
    """It keeps nothing between calls, so each may reach another instance of the function."""

    def __init__(
        self,
        client: Any,
        table: str,
        streams: Callable[[], Any],
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._client, self._table, self._streams, self._sleep = client, table, streams, sleep

    def has_data(self) -> bool:
        with reaching("DynamoDB"):
            pages = self._client.get_paginator("scan").paginate(
                TableName=self._table, ConsistentRead=True, PaginationConfig={"PageSize": 20}
            )
            return any(key_of(item)[0] != INSTALLATION for item in pages.search("Items"))

    def begin(self) -> str:
        with reaching("DynamoDB"):
            stream = self._client.describe_table(TableName=self._table)["Table"]["LatestStreamArn"]
            shards = [
                self._open(stream, one["ShardId"], "LATEST")
                for one in self._list_shards(stream)
                if "EndingSequenceNumber" not in one["SequenceNumberRange"]
            ]
        # The stream times a deletion only to the second.
        instant = (versions.microseconds() // _SECOND + 1) * _SECOND
        return msgspec.json.encode(_Position(instant, stream, shards)).decode()

    def read(self, after: str) -> SnapshotPage:
        try:
            position = msgspec.json.decode(after, type=_Position)
        except msgspec.DecodeError:
            raise TockworkError("`after` is not the `next` of a backup's page") from None
        page = SnapshotPage()
        with reaching("DynamoDB"):
            if position.scanned_at is None:
                self._scan(position, page)
            elif versions.microseconds() > position.scanned_at + _PATIENCE:
                raise Unavailable("the table's stream is too far behind; try the backup again")
            else:
                self._sleep(_POLL_SECONDS)
            self._follow(position, page)
        page.last = all(shard.is_read for shard in position.shards)
        page.next = msgspec.json.encode(position).decode()
        return page

    def end(self) -> None:
        """Its iterators expire by themselves."""

    def _scan(self, position: _Position, page: SnapshotPage) -> None:
        start = {"ExclusiveStartKey": position.last_key} if position.last_key else {}
        answer = self._client.scan(
            TableName=self._table, ConsistentRead=True, Limit=ITEMS_PER_SCAN, **start
        )
        for item in answer["Items"]:
            if not _add_if_earlier(page, item, position.instant):
                page.awaited.append(_text(_version(item)))
        position.last_key = answer.get("LastEvaluatedKey")
        if position.last_key is None:
            position.scanned_at = max(versions.microseconds(), position.instant)

    def _follow(self, position: _Position, page: SnapshotPage) -> None:
        """The shards take turns, from one page to the next."""
        deadline = versions.microseconds() + _TIME_PER_PAGE
        for _ in range(len(position.shards)):
            size = sum(len((image.record or "").encode()) for image in page.images)
            if size > _PAGE_BYTES or versions.microseconds() > deadline:
                break
            shard = position.shards.pop(0)
            if shard.iterator:
                self._read_shard(shard, position, page)
            children = [] if shard.iterator else self._children(position.stream, shard)
            position.shards += children or [shard]

    def _read_shard(self, shard: _Shard, position: _Position, page: SnapshotPage) -> None:
        asked_at = versions.microseconds()
        try:
            answer = self._streams().get_records(ShardIterator=shard.iterator)
        except ClientError as error:
            if error_code(error) == "LimitExceededException":
                return  # The reactor reads the same shards.
            raise
        changes = [record["dynamodb"] for record in answer["Records"]]
        for change in changes:
            _add_change(page, change, position.instant)
        shard.iterator = answer.get("NextShardIterator")
        if shard.iterator is None:
            shard.is_read = False
        elif position.scanned_at is not None:
            reached = _time_of(changes[-1]) if changes else asked_at
            shard.is_read |= reached > position.scanned_at + _STREAM_LAG

    def _children(self, stream: str, parent: _Shard) -> list[_Shard]:
        found = [one for one in self._list_shards(stream) if one.get("ParentShardId") == parent.id]
        return [self._open(stream, one["ShardId"], "TRIM_HORIZON") for one in found]

    def _open(self, stream: str, shard: str, start: str) -> _Shard:
        answer = self._streams().get_shard_iterator(
            StreamArn=stream, ShardId=shard, ShardIteratorType=start
        )
        return _Shard(shard, answer.get("ShardIterator"))

    def _list_shards(self, stream: str) -> list[dict[str, Any]]:
        shards: list[dict[str, Any]] = []
        start: dict[str, str] = {}
        while True:
            found = self._streams().describe_stream(StreamArn=stream, **start)["StreamDescription"]
            shards += found["Shards"]
            if not found.get("LastEvaluatedShardId"):
                return shards
            start = {"ExclusiveStartShardId": found["LastEvaluatedShardId"]}


def _add_change(page: SnapshotPage, change: dict[str, Any], instant: int) -> None:
    old, new = change.get("OldImage"), change.get("NewImage")
    if new is None:
        if old and _add_if_earlier(page, old, instant):
            page.arrived.append(_text(_version(old)))
            if _time_of(change) < instant:
                page.deleted.append(_text(_version(old)))
        return
    # The stream's time counts only for a deletion that no write of its transaction names.
    deletes = [int(one["N"]) for one in new.get(versions.DELETES, {}).get("L", ())]
    if _add_if_earlier(page, new, instant):
        page.deleted += map(_text, deletes)
        return
    spared = [_text(one) for one in deletes if versions.written_at(one) < instant]
    page.spared += spared
    page.awaited += spared  # The scan may have come too late for them.
    page.arrived.append(_text(_version(new)))
    if old:
        _add_if_earlier(page, old, instant)


def _add_if_earlier(page: SnapshotPage, attributes: Attributes, instant: int) -> bool:
    version = _version(attributes)
    if versions.written_at(version) >= instant:
        return False
    try:
        item = from_attributes(attributes)
        item.version = 0
        record = msgspec.json.encode(item).decode()
    except UnreadableItem:
        record = None
    page.images.append(Image(key_of(attributes), _text(version), record))
    return True


def _version(attributes: Attributes) -> int:
    text: str = attributes.get("version", {}).get("N", "")
    return int(text) if text.isdigit() else 0  # A damaged item may have none.


def _text(version: int) -> str:
    return f"{version:024x}"


def _time_of(change: dict[str, Any]) -> int:
    return int(change["ApproximateCreationDateTime"].timestamp()) * _SECOND
