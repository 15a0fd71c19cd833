"""A scan and the stream together give the table exactly as it was at one instant."""

import random
from contextlib import closing

import msgspec
import pytest

from testbed.stream import Stream
from testbed.table import Table
from tockwork.backends.aws import snapshot, versions
from tockwork.backends.aws.items import key_attributes, key_of
from tockwork.backends.aws.store import DynamoStore
from tockwork.client.staging import Staging
from tockwork.engine.changes import Change
from tockwork.engine.records import Item, Receipt, receipt_key
from tockwork.errors import Unavailable

SECOND = 1_000_000


class Busy(Table):
    """Others write before each of the snapshot's requests. A write lands well after its stamp."""

    def __init__(self, seed, lag, monkeypatch):
        super().__init__()
        self.now, self.chance = 1_800_000_000 * SECOND, random.Random(seed)
        monkeypatch.setattr(versions, "microseconds", lambda: self.now)
        monkeypatch.setattr(snapshot, "ITEMS_PER_SCAN", 5)
        self.stream = Stream(lambda: self.now, lambda: self.chance.randrange(lag))
        self.store = DynamoStore(self, "table", shards=1)
        self.snapshots = snapshot.DynamoSnapshots(self, "table", self.streams, self.sleep)
        self.history = []
        """Each commit's time, and the table after it."""
        self.values = {}
        self.write(60)

    def write(self, commits):
        for _ in range(commits):
            change, began = Change(), self.now
            for name in map(str, self.chance.sample(range(40), self.chance.randint(1, 4))):
                item = self.store.get(receipt_key("job", name))
                if item and self.chance.random() < 0.4:
                    change.deletes.append(item)
                    del self.values[name]
                else:
                    item = item or Receipt(job="job", id=name, run="")
                    item.run = self.values[name] = str(self.now)
                    change.puts.append(item)
            assert self.store.commit(change)
            self.history.append((began if change.puts else self.now, dict(self.values)))
            self.now += 1

    def sleep(self, seconds):
        self.now += int(seconds * SECOND)

    def streams(self):
        if self.chance.random() < 0.02:
            self.stream.split(self.chance.choice(self.stream.open_shards()))
        self.write(1)
        return self.stream

    def describe_table(self, **_):
        return {"Table": {"LatestStreamArn": "stream"}}

    def scan(self, Limit, ExclusiveStartKey=None, **_):
        self.write(3)
        after = key_of(ExclusiveStartKey) if ExclusiveStartKey else ()
        items = [item for key, item in sorted(self.items().items()) if key > after][:Limit]
        last = {"LastEvaluatedKey": key_attributes(key_of(items[-1]))} if items else {}
        return {"Items": items, **last}

    def _apply(self, actions):
        self.now += self.chance.randrange(SECOND // 10)
        super()._apply(actions)

    def _replicate(self, key, old, new):
        super()._replicate(key, old, new)
        self.stream.record(old, new)


def taken(table, folder):
    """What the snapshot shows, and what the table held at its instant."""
    after = table.snapshots.begin()
    instant = msgspec.json.decode(after)["instant"]
    with closing(Staging(folder / "staging.db")) as staging:
        while True:
            staging.add(page := table.snapshots.read(after))
            after = page.next
            if page.last and not staging.awaits_more():
                break
        items = [msgspec.json.decode(record, type=Item) for _, record in staging.records()]
    held = [values for at, values in table.history if at < instant][-1]
    return {item.id: item.run for item in items}, held


@pytest.mark.parametrize("seed", range(25))
def test_it_shows_the_table_at_one_instant(seed, monkeypatch, tmp_path):
    table = Busy(seed, 2 * SECOND, monkeypatch)
    shown, held = taken(table, tmp_path)
    assert shown == held != table.values


def test_a_stream_that_never_brings_what_the_scan_missed_fails_the_backup(monkeypatch, tmp_path):
    table = Busy(0, 10**15, monkeypatch)
    monkeypatch.setattr(snapshot, "_POLL_SECONDS", 100)
    with pytest.raises(Unavailable, match="too far behind"):
        taken(table, tmp_path)


def test_a_version_is_later_than_the_one_it_replaces_even_on_a_slow_clock(monkeypatch):
    table = Busy(0, 1, monkeypatch)
    item = table.store.get(receipt_key("job", min(table.values)))
    earlier = item.version
    table.now -= 3600 * SECOND
    assert table.store.commit(Change(item))
    assert versions.written_at(item.version) > versions.written_at(earlier)
