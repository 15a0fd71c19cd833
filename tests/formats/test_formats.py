"""What any released format stored opens whole, and goes on from where it was."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from testbed.backend import START, Backend
from tests.backends.aws.account import TABLE, mock_account
from tockwork.actions.attempt import Finished
from tockwork.backends.aws.items import from_attributes, key_of, to_attributes
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import recovery, tick
from tockwork.engine.records import FORMAT
from tockwork.errors import TockworkError
from tockwork.schedule.instants import DAY

SAMPLE = Path(__file__).with_name("format-1")
KINDS = "cursor gate health job join notice receipt run series settings sweep tick waiter watch"


def dump():
    return [json.loads(line) for line in (SAMPLE / "items.jsonl").read_text().splitlines()]


@pytest.fixture
def database(tmp_path):
    return shutil.copy(SAMPLE / "tockwork.db", tmp_path)


def test_every_row_of_the_database_opens_whole(database):
    with closing(sqlite3.connect(database)) as db:
        rows = {
            (pk, sk): json.loads(body)
            for pk, sk, body in db.execute("SELECT pk, sk, body FROM items")
        }
    assert sorted({body["kind"] for body in rows.values()}) == KINDS.split()
    store = SqliteStore(Path(database))
    for key, body in rows.items():
        item = store.get(key)
        assert item.key == key
        assert body.items() <= json.loads(msgspec.json.encode(item)).items()


def test_every_item_of_the_dump_opens_whole():
    assert sorted({item["kind"]["S"] for item in dump()}) == KINDS.split()
    for stored in dump():
        own = {name: one for name, one in stored.items() if not name.endswith(("Group", "Order"))}
        assert (own | {"format": {"N": str(FORMAT)}}).items() <= to_attributes(
            from_attributes(stored)
        ).items()


@pytest.mark.parametrize("where", ["local", "aws"])
def test_its_unfinished_work_is_finished(database, where):
    backend = Backend(START + 2 * DAY)
    for name, text in json.loads((SAMPLE / "blobs.json").read_text()).items():
        backend.engine.blobs.put(name, text.encode())
    backend.outcomes["hourly"] = Finished("succeeded", '{"rows": []}')
    with mock_account() as account:
        if where == "aws":
            for item in dump():
                account.dynamodb.put_item(TableName=TABLE, Item=item)
        backend.store = backend.engine.store = (
            account.store() if where == "aws" else SqliteStore(Path(database))
        )
        recovery.recover(backend.engine)
        tick.tick(backend.engine, afresh=True)
        backend.wait("11s")
        stored = [key_of(item) for item in dump() if item["kind"]["S"] == "run"]
        assert {run.status for run in backend.store.get_many(stored)} == {
            "succeeded",
            "failed",
            "skipped",
            "interrupted",
        }
    started = {attempt.job: attempt for attempt in backend.started}
    assert started.keys() == {"hourly", "child", "handler", "waits", "paused"}
    assert json.loads(started["handler"].data["input"]) == {"guest": "é"}
    assert json.loads(started["child"].data["parent"])["pad"] == "x" * 5000
    assert "ops@example.com" in {notice.to for notice in backend.sent}


def test_a_newer_database_is_refused_untouched(database):
    with closing(sqlite3.connect(database)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = Path(database).read_bytes()
    with pytest.raises(TockworkError, match="newer Tockwork"):
        SqliteStore(Path(database))
    assert Path(database).read_bytes() == before
