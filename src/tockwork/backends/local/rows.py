"""The local table's columns, and how an item becomes a row and a row an item."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tockwork.engine.queries.damage import UnreadableItem
from tockwork.engine.records import FORMAT, Item, Job, Key, Place, Run
from tockwork.errors import TockworkError

_SCHEMA = f"""
BEGIN;
CREATE TABLE items (
    pk TEXT NOT NULL, sk TEXT NOT NULL, version INTEGER NOT NULL,
    lane TEXT, due_at INTEGER,
    trouble_group TEXT, trouble_order TEXT,
    expires_at INTEGER,
    listing_group TEXT, listing_order TEXT,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX by_key ON items (pk, sk);
CREATE INDEX by_due ON items (lane, due_at, pk, sk) WHERE due_at IS NOT NULL;
CREATE INDEX by_listing ON items (listing_group, listing_order) WHERE listing_group IS NOT NULL;
CREATE INDEX by_trouble ON items (trouble_group, trouble_order) WHERE trouble_group IS NOT NULL;
CREATE INDEX by_expiry ON items (expires_at) WHERE expires_at IS NOT NULL;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_LOG_PAGES = 4000
_LOG_BYTES = _LOG_PAGES * (4096 + 24)
_ADD_KEYED_INDEX = """
BEGIN;
ALTER TABLE items ADD COLUMN keyed_group TEXT;
ALTER TABLE items ADD COLUMN keyed_order TEXT;
CREATE INDEX by_keyed ON items (keyed_group, keyed_order) WHERE keyed_group IS NOT NULL;
COMMIT;
"""

# sqlite3 takes several times as long to bind None or bytes as it does a string.
_NULL, _OPTIONAL = "", "NULLIF(?, '')"
_NOWHERE = Place(_NULL, _NULL)
_INSERTION = f"""
INSERT OR IGNORE INTO items
    (version, lane, due_at, trouble_group, trouble_order, expires_at, body, pk, sk,
     listing_group, listing_order {{}})
VALUES (?, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, ?, ?, ?,
    {_OPTIONAL}, {_OPTIONAL} {{}})
"""
_INSERT = _INSERTION.format("", "")
# Parameter 11 is the order in the listing.
_INSERT_KEYED = _INSERTION.format(", keyed_group, keyed_order", ", ?, ?11")
# Naming a column here rewrites its index. Only a job's place in the listing ever changes, and a
# place among a key's runs seldom does.
_UPDATE = f"""
UPDATE items SET version = ?, lane = {_OPTIONAL}, due_at = {_OPTIONAL},
    trouble_group = {_OPTIONAL}, trouble_order = {_OPTIONAL}, expires_at = {_OPTIONAL}, body = ?
WHERE pk = ? AND sk = ? AND version = ?
"""
_UPDATE_KEYED = f"{_UPDATE} AND keyed_group = ?"
_SET_KEYED = """
UPDATE items SET keyed_group = ?, keyed_order = listing_order
WHERE pk = ? AND sk = ? AND version = ?
"""
_SET_LISTING = "UPDATE items SET listing_group = ? WHERE pk = ? AND sk = ? AND version = ?"

BODY = "CAST(body AS BLOB), version"
"""As bytes, so that broken UTF-8 is one item's damage and not a failure of the database."""

_encode = msgspec.json.Encoder().encode
_decode: Callable[[bytes], Item] = msgspec.json.Decoder(Item).decode


def open_table(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    if path is None:
        # A commit that has split a page walks all cached pages, which here are the whole table.
        db.execute("PRAGMA page_size = 16384")
    (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        db.close()
        raise TockworkError(
            f"{path} was written by a newer Tockwork (format {found}); upgrade to open it"
        )
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        f"PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = {_LOG_PAGES};"
    )
    if not found:
        db.executescript(_SCHEMA)
    elif found < FORMAT:
        # Its rows open as they are. From now on it may hold some that older versions cannot read.
        db.execute(f"PRAGMA user_version = {FORMAT}")
    if all(column[1] != "keyed_group" for column in db.execute("PRAGMA table_info(items)")):
        db.executescript(_ADD_KEYED_INDEX)
    return db


def fill_log(path: Path) -> None:
    """Brings the write-ahead log to its full size, since a commit that makes the file grow takes
    twice as long to sync. SQLite reads no further than the last whole frame.
    Nothing else may be writing."""
    if shutil.disk_usage(path).free > 10 * _LOG_BYTES:
        with suppress(OSError), Path(f"{path}-wal").open("r+b") as log:
            log.write(bytes(max(0, _LOG_BYTES - log.seek(0, os.SEEK_END))))
            log.flush()
            os.fsync(log.fileno())


def body_of(item: Item) -> str:
    read = item.version
    item.version = 0  # It has its own column, and a default is left out of the body.
    try:
        return _encode(item).decode()
    finally:
        item.version = read


def put(cursor: sqlite3.Cursor, key: Key, item: Item, body: str, version: int) -> bool:
    """False if the row is not at the version that the item has."""
    due_at, expires_at, read, (pk, sk) = item.due_at, item.expires_at, item.version, key
    lane, due = (_NULL, _NULL) if due_at is None else (item.lane, due_at)
    expiry, failing = _NULL if expires_at is None else expires_at, item.failing or _NOWHERE
    values: tuple[Any, ...] = version, lane, due, failing.group, failing.order, expiry, body, pk, sk
    if not read:
        listing = item.listing or _NOWHERE
        if keyed := item.keyed_group:
            values += listing.group, listing.order, keyed
            return cursor.execute(_INSERT_KEYED, values).rowcount > 0
        values += listing.group, listing.order
        return cursor.execute(_INSERT, values).rowcount > 0
    if type(item) is Job:
        cursor.execute(_SET_LISTING, (item.listing.group, pk, sk, read))
    # A run is given its key before it starts.
    may_be_new = type(item) is Run and not (item.finished_at and item.started_at)
    if may_be_new and (keyed := item.keyed_group):
        if cursor.execute(_UPDATE_KEYED, (*values, read, keyed)).rowcount:
            return True
        cursor.execute(_SET_KEYED, (keyed, pk, sk, read))
    return cursor.execute(_UPDATE, (*values, read)).rowcount > 0


def item_of(pk: str, sk: str, body: bytes, version: int) -> Item:
    try:
        item = _decode(body)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise UnreadableItem(f"{pk} {sk} is damaged: {error}") from error
    item.version = version
    return item
