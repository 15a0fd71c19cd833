"""DynamoDB, S3 and SQS in memory, as they look through an SDK that repeats its requests."""

from functools import partial

import msgspec

from testbed import table
from testbed.table import client_error
from tockwork.backends.aws.items import key_attributes, key_of
from tockwork.engine.ids import job_of
from tockwork.engine.records import Item
from tockwork.errors import NotFound, Unavailable
from tockwork.schedule.instants import MINUTE, SECOND

_SDK_TRIES = 5
_LATENESS = [(0, 5 * SECOND), (100 * SECOND, 2 * MINUTE), (0, 10 * MINUTE)]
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


def from_attributes(attributes, on_unknown=None):
    item = _decoder.decode(attributes["json"])
    item.version = int(attributes["version"]["N"])
    return item


def _plain(attributes):
    return msgspec.json.decode(attributes["json"]) | {"key": " ".join(key_of(attributes))}


class Table(table.Table):
    """Adds faults, replication lag, expiry, the stream and the trace to the in-memory table.

    Harsher than DynamoDB in one way: a repeated transaction may fail its conditions.
    """

    def __init__(self, world):
        super().__init__(packed=False)
        self.world = world
        self.on_record = lambda record: None
        self.due = {}
        """When each unfinished item is due, without any lag."""
        self._replica = {}
        """The items as the indexes and eventually consistent reads see them."""

    def contents(self):
        return [_plain(row) for row in self._rows()]

    def plain(self, key):
        row = self._read(key)
        return _plain(row) if row else None

    def get_item(self, Key, **request):
        self._reach(key_of(Key))
        return super().get_item(Key)

    def batch_get_item(self, RequestItems):
        ((name, request),) = RequestItems.items()
        keys = request["Keys"]
        self._reach(key_of(keys[0]))
        if not self.world.strikes("partial read"):
            return super().batch_get_item(RequestItems)
        keys = self.world.random.sample(keys, len(keys))
        served = self.world.between(0, len(keys) - 1)
        answer = super().batch_get_item({name: request | {"Keys": keys[:served]}})
        return answer | {"UnprocessedKeys": {name: request | {"Keys": keys[served:]}}}

    def query(self, **request):
        self._reach()
        if "IndexName" not in request:
            # Items expire in the order of their partitions' first use, which seeds depend on.
            self.partitions.setdefault(request["ExpressionAttributeValues"][":group"]["S"], {})
        return self._query(request)

    def expire(self):
        now = self.world.time
        for row in [row for row in self._rows() if row.get("expiresAt", now) < now]:
            self.due.pop(key_of(row), None)
            self._write(key_of(row), {})
            self.world.counts["expiry"] += 1
            self.world.note("expiry", item=_plain(row))
            if "blobFolder" in row:
                who = {"principalId": "dynamodb.amazonaws.com"}
                self.on_record(
                    {"eventName": "REMOVE", "userIdentity": who, "dynamodb": {"OldImage": row}}
                )

    def _rows(self):
        return (row for rows in self.partitions.values() for row in rows.values())

    def _reach(self, key=None, writing=False):
        world = self.world
        world.between_effects(key and job_of(key), writing)
        for _ in range(_SDK_TRIES):
            if "table" not in world.down and not world.strikes("throttling"):
                return
            world.stall(SECOND)
        raise client_error("ThrottlingException")

    def _read_eventually(self, key):
        return self._replica.get(key)

    def _commit(self, actions):
        world = self.world
        for retries in range(_SDK_TRIES):
            self._reach(actions[0][1], writing=True)
            if world.strikes("transaction conflict"):
                if len(actions) == 1:
                    raise client_error("TransactionConflictException")
                reasons = [{"Code": "TransactionConflict"}]
                raise client_error("TransactionCanceledException", CancellationReasons=reasons)
            if error := self._failed_conditions(actions):
                world.counts["lost race"] += 1
                error.response["ResponseMetadata"]["RetryAttempts"] = retries
                raise error
            if not retries or len(actions) == 1:
                self._apply(actions)
            if world.strikes("write never answered"):
                break
            if not world.strikes("lost answer"):
                return world.between_effects()
            world.on_stall(job_of(actions[0][1]))
            world.stall(5 * SECOND)
        raise client_error("RequestTimeout")

    def _apply(self, actions):
        """Item by item, so that each write is followed by its stream record."""
        puts, deletes = [], []
        for verb, key, request in actions:
            if verb == "Put":
                row = request["Item"]
                puts.append(_plain(row))
                if (due_at := puts[-1].get("dueAt")) is None:
                    self.due.pop(key, None)
                else:
                    self.due[key] = due_at
                self._write(key, row)
                if "relay" in row:
                    self.on_record({"eventName": "MODIFY", "dynamodb": {"NewImage": row}})
            elif verb == "Delete":
                deletes.append(_plain(self._read(key)))
                self.due.pop(key, None)
                self._write(key, {})
        self.world.note("write", puts=puts, deletes=deletes)

    def _replicate(self, key, old, new):
        if self.world.strikes("index lag"):
            lag = self.world.between(1, self.world.random.choice([SECOND, 3 * MINUTE]))
            self.world.after(lag, lambda: self._catch_up(key, self._read(key)))
        else:
            self._catch_up(key, new)

    def _catch_up(self, key, row):
        super()._replicate(key, self._replica.get(key, {}), row)
        self._replica[key] = row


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
