"""DynamoDB, S3 and SQS in memory, as they look through an SDK that repeats its requests."""

from collections import defaultdict
from functools import partial

import msgspec
from botocore.exceptions import ClientError

from tockwork.backends.aws.items import key_attributes, key_of
from tockwork.engine.changes import TRANSACTION_ITEMS
from tockwork.engine.ids import job_of
from tockwork.engine.records import Item
from tockwork.errors import NotFound, Unavailable
from tockwork.schedule.instants import MINUTE, SECOND

_SDK_TRIES = 5
_LATENESS = [(0, 5 * SECOND), (100 * SECOND, 2 * MINUTE), (0, 10 * MINUTE)]
_INDEXES = [(f"{name}Group", f"{name}Order") for name in ("due", "listing", "trouble")]
_decoder = msgspec.json.Decoder(Item)


def to_attributes(item):
    """Stands in for the attribute format, which is slow, and has tests of its own."""
    attributes = key_attributes(item.key)
    attributes["json"] = msgspec.json.encode(item)
    if item.expires_at is not None:
        attributes["expiresAt"] = item.expires_at
        if item.blob_folder:
            attributes["blobFolder"] = {"S": item.blob_folder}
    return attributes


def from_attributes(attributes):
    item = _decoder.decode(attributes["json"])
    item.version = int(attributes["version"]["N"])
    return item


def _plain(attributes):
    return msgspec.json.decode(attributes["json"]) | {"key": " ".join(key_of(attributes))}


def _refusal(code, retries=0, **details):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"RetryAttempts": retries}}
    return ClientError(response | details, "Request")


class Table:
    """Harsher than DynamoDB in one way: a repeated transaction may fail its conditions."""

    def __init__(self, world):
        self.world = world
        self.on_record = lambda record: None
        self.partitions = defaultdict(dict)
        self.due = {}
        """When each unfinished item is due, without any lag."""
        self._replica = {}
        self._groups = defaultdict(dict)

    def contents(self):
        return [_plain(row) for rows in self.partitions.values() for row in rows.values()]

    def plain(self, key):
        row = self._row(key)
        return row and _plain(row)

    def get_item(self, Key, **request):
        self._reach(key_of(Key))
        row = self._row(key_of(Key))
        return {"Item": row} if row else {}

    def batch_get_item(self, RequestItems):
        ((table, request),) = RequestItems.items()
        keys, answer = request["Keys"], {}
        self._reach(key_of(keys[0]))
        if self.world.strikes("partial read"):
            keys = self.world.random.sample(keys, len(keys))
            served = self.world.between(0, len(keys) - 1)
            answer["UnprocessedKeys"] = {table: request | {"Keys": keys[served:]}}
            keys = keys[:served]
        read = self._row if request["ConsistentRead"] else self._replica.get
        return answer | {"Responses": {table: list(filter(None, map(read, map(key_of, keys))))}}

    def query(self, ExpressionAttributeValues, Limit, ScanIndexForward, **request):
        self._reach()
        values = {name: value["S"] for name, value in ExpressionAttributeValues.items()}
        group, low, high = values[":group"], values.get(":above", ""), values[":below"]
        rows = self._groups[group] if "IndexName" in request else self.partitions[group]
        orders = sorted((one for one in rows if low <= one <= high), reverse=not ScanIndexForward)
        if last := request.get("ExclusiveStartKey"):
            orders = [one for one in orders if one != last and (one > last) == ScanIndexForward]
        answer = {"Items": [rows[order] for order in orders[:Limit]]}
        if len(orders) >= Limit:
            answer["LastEvaluatedKey"] = orders[Limit - 1]
        return answer

    def put_item(self, **request):
        self.transact_write_items([{"Put": request}])

    def delete_item(self, **request):
        self.transact_write_items([{"Delete": request}])

    def transact_write_items(self, TransactItems):
        world = self.world
        actions = [
            (verb, key_of(request.get("Item") or request["Key"]), request)
            for action in TransactItems
            for verb, request in action.items()
        ]
        assert len({key for _, key, _ in actions}) == len(actions), (
            f"named twice: {[key for _, key, _ in actions]}"
        )
        assert len(actions) <= TRANSACTION_ITEMS, "a transaction is too large"
        for retries in range(_SDK_TRIES):
            self._reach(actions[0][1], writing=True)
            if world.strikes("transaction conflict"):
                if len(actions) == 1:
                    raise _refusal("TransactionConflictException")
                reasons = [{"Code": "TransactionConflict"}]
                raise _refusal("TransactionCanceledException", CancellationReasons=reasons)
            self._check(actions, retries)
            if not retries or len(actions) == 1:
                self._apply(actions)
            if world.strikes("write never answered"):
                break
            if not world.strikes("lost answer"):
                return world.between_effects()
            world.on_stall(job_of(actions[0][1]))
            world.stall(5 * SECOND)
        raise _refusal("RequestTimeout")

    def expire(self):
        now = self.world.time
        rows = [row for rows in self.partitions.values() for row in rows.values()]
        for row in [row for row in rows if row.get("expiresAt", now) < now]:
            self._store(key_of(row), None)
            self.world.counts["expiry"] += 1
            self.world.note("expiry", item=_plain(row))
            if "blobFolder" in row:
                who = {"principalId": "dynamodb.amazonaws.com"}
                self.on_record(
                    {"eventName": "REMOVE", "userIdentity": who, "dynamodb": {"OldImage": row}}
                )

    def _reach(self, key=None, writing=False):
        world = self.world
        world.between_effects(key and job_of(key), writing)
        for _ in range(_SDK_TRIES):
            if "table" not in world.down and not world.strikes("throttling"):
                return
            world.stall(SECOND)
        raise _refusal("ThrottlingException")

    def _row(self, key):
        return self.partitions[key[0]].get(key[1])

    def _check(self, actions, retries):
        reasons = []
        for _, key, request in actions:
            row = self._row(key)
            read = request.get("ExpressionAttributeValues", {}).get(":read")
            held = read == (row and row["version"])
            reasons.append({} if held else {"Code": "ConditionalCheckFailed", "Item": row})
        if any(reasons):
            self.world.counts["lost race"] += 1
            if len(actions) == 1:
                raise _refusal("ConditionalCheckFailedException", retries, Item=reasons[0]["Item"])
            raise _refusal("TransactionCanceledException", retries, CancellationReasons=reasons)

    def _apply(self, actions):
        puts, deletes = [], []
        for verb, key, request in actions:
            if verb == "Put":
                row = request["Item"]
                puts.append(_plain(row))
                self._store(key, row, puts[-1].get("dueAt"))
                if "relay" in row:
                    self.on_record({"eventName": "MODIFY", "dynamodb": {"NewImage": row}})
            elif verb == "Delete":
                deletes.append(_plain(self._row(key)))
                self._store(key, None)
        self.world.note("write", puts=puts, deletes=deletes)

    def _store(self, key, row, due_at=None):
        if row:
            self.partitions[key[0]][key[1]] = row
        else:
            del self.partitions[key[0]][key[1]]
        if due_at is None:
            self.due.pop(key, None)
        else:
            self.due[key] = due_at
        if self.world.strikes("index lag"):
            lag = self.world.between(1, self.world.random.choice([SECOND, 3 * MINUTE]))
            self.world.after(lag, lambda: self._replicate(key))
        else:
            self._replicate(key)

    def _replicate(self, key):
        old, new = self._replica.get(key), self._row(key)
        self._replica[key] = new
        for group, order in _INDEXES:
            if old and group in old:
                del self._groups[old[group]["S"]][old[order]["S"]]
            if new and group in new:
                self._groups[new[group]["S"]][new[order]["S"]] = new


class Bucket:
    def __init__(self, world):
        self.world = world
        self._contents = {}

    def put(self, name, content):
        self._reach()
        self._contents[name] = content
        self.world.note("blob", name=name, text=content.decode())

    def get(self, name):
        self._reach()
        return self._contents.get(name)

    def copy(self, source, target):
        if (content := self.get(source)) is None:
            raise NotFound(f"{source} is no longer stored")
        self.put(target, content)

    def delete(self, name):
        self._reach()
        if self._contents.pop(name, None):
            self.world.note("blob", name=name, text=None)

    def delete_folder(self, folder):
        for name in [name for name in self._contents if name.startswith(f"{folder}/")]:
            self.delete(name)

    def _reach(self):
        self.world.between_effects()
        if self.world.strikes("blob storage failure"):
            raise Unavailable("S3 could not be used")


class Channel:
    """A queue or a stream, and the mapping that hands its records to a function in batches.
    `consume(records, done)` starts an invocation, and tells `done` which records it failed."""

    def __init__(self, world, name, consume, *, retry_after, tries):
        self.world, self.name, self.consume = world, name, consume
        self.retry_after, self.tries = retry_after, tries
        self.backlog = 0
        """How long every record waits for its turn."""
        self.keeps_order = False
        """As a stream does for each item, when no fault reorders it."""
        self._ready, self._last_arrival = [], 0

    def send(self, record, delay=0):
        world = self.world
        if world.strikes(f"lost {self.name}"):
            return
        for _ in range(1 + world.strikes(f"duplicated {self.name}")):
            late = world.between(0, 100)
            if world.strikes(f"late {self.name}"):
                # Many come just as the tick is about to give their slots up.
                late = world.between(*world.random.choice(_LATENESS))
            if self.keeps_order:
                self._last_arrival = max(self._last_arrival + 1, world.time + late)
                late = self._last_arrival - world.time
            world.after(delay + self.backlog + late, lambda: self._arrive(record, 1))

    def resume(self):
        self.world.after(30, self._deliver)

    def _arrive(self, record, tries):
        if not self._ready:
            self.resume()
        self._ready.append((record, tries))

    def _deliver(self):
        world = self.world
        if self.name in world.down:
            return
        ready, self._ready = self._ready, []
        if len(ready) > 1 and world.strikes(f"reordered {self.name}"):
            world.random.shuffle(ready)
        for start in range(0, len(ready), 10):
            self._hand_over(ready[start : start + 10])

    def _hand_over(self, batch):
        def done(failed):
            self.world.counts["partial batch failure"] += 0 < len(failed) < len(batch)
            for record, tries in (batch[number] for number in failed):
                if tries < self.tries:
                    self.world.after(self.retry_after, partial(self._arrive, record, tries + 1))

        self.consume([record for record, _ in batch], done)


class Sqs:
    def __init__(self, world, channel):
        self.world, self.channel = world, channel

    def send_message_batch(self, QueueUrl, Entries):
        self.world.between_effects()
        failed = []
        for entry in Entries:
            if self.world.strikes("message refused"):
                failed.append({"Id": entry["Id"], "Code": "InternalError"})
            else:
                self.channel.send(entry["MessageBody"], entry["DelaySeconds"] * SECOND)
        return {"Failed": failed}
