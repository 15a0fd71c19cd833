"""The engine's store on one SQLite table, for one process."""

import random
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from tockwork.backends.local.snapshot import SqliteSnapshots
from tockwork.engine.changes import Change
from tockwork.engine.ports import Due, Entry
from tockwork.engine.queries.damage import UnreadableItem
from tockwork.engine.records import FORMAT, Item, Key
from tockwork.engine.stored_names import Index, Lane
from tockwork.errors import TockworkError, Unavailable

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
_ADD_KEYED_INDEX = """
BEGIN;
ALTER TABLE items ADD COLUMN keyed_group TEXT;
ALTER TABLE items ADD COLUMN keyed_order TEXT;
CREATE INDEX by_keyed ON items (keyed_group, keyed_order) WHERE keyed_group IS NOT NULL;
COMMIT;
"""
# Few runs have a key, so the others' statements leave these columns out.
_SET_KEYED = """
UPDATE items SET keyed_group = ?1, keyed_order = ?2
WHERE pk = ?3 AND sk = ?4 AND keyed_group IS NOT ?1
"""
# sqlite3 takes several times as long to bind None or bytes as it does a string.
_NULL, _OPTIONAL = "", "NULLIF(?, '')"
_INSERT = f"""
INSERT OR IGNORE INTO items
    (version, lane, due_at, trouble_group, trouble_order, expires_at, body, pk, sk,
     listing_group, listing_order)
VALUES (?, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, {_OPTIONAL}, ?, ?, ?,
    {_OPTIONAL}, {_OPTIONAL})
"""
# An item's place in the listing never changes, and naming it here would rewrite that index.
_UPDATE = f"""
UPDATE items SET version = ?, lane = {_OPTIONAL}, due_at = {_OPTIONAL},
    trouble_group = {_OPTIONAL}, trouble_order = {_OPTIONAL}, expires_at = {_OPTIONAL}, body = ?
WHERE pk = ? AND sk = ? AND version = ?
"""
_NOWHERE = (_NULL, _NULL)
_BODY = "CAST(body AS BLOB), version"
"""As bytes, so that broken UTF-8 is one item's damage and not a failure of the database."""
_GET = f"SELECT {_BODY} FROM items WHERE pk = ? AND sk = ?"

_encode = msgspec.json.Encoder().encode
_decode: Callable[[bytes], Item] = msgspec.json.Decoder(Item).decode


class SqliteStore:
    """`on_durable` is told of the items put, once they are on disk. `sync_blobs` is called before
    that, so that no record on disk names a blob that is not."""

    def __init__(
        self,
        path: Path | None,
        on_durable: Callable[[list[Item]], None] = lambda items: None,
        sync_blobs: Callable[[], None] = lambda: None,
    ) -> None:
        self._sync_blobs = sync_blobs
        self._on_durable = on_durable
        self._lock = threading.RLock()
        self._versions = random.Random()
        self._unsynced: list[Item] | None = None
        self._fault: Unavailable | None = None
        try:
            self._db = _open(path)
        except sqlite3.Error as error:
            raise TockworkError(f"cannot open {path}: {error}") from error
        self._cursor = self._db.cursor()
        self._path = path
        self.snapshots = SqliteSnapshots(self._connect_again)

    def close(self) -> None:
        self.snapshots.end()
        with self._lock:
            self._db.close()

    def get(self, key: Key) -> Item | None:
        rows = self._rows(_GET, key)
        return _item(*key, *rows[0]) if rows else None

    def get_many(self, keys: Sequence[Key], *, consistent: bool = True) -> list[Item | None]:
        with self._lock:
            return [*map(self.get, keys)]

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
        rows = self._rows(
            f"SELECT pk, sk, {_BODY} FROM items WHERE pk = ? AND sk > ? AND sk < ?"
            f" ORDER BY sk {'DESC' if reverse else ''} LIMIT ?",
            (name, above, below, limit),
        )
        return [_item(*row) for row in rows]

    def index(
        self,
        name: Index,
        group: str,
        *,
        above: str = "",
        below: str = "~",
        reverse: bool = False,
        limit: int,
    ) -> list[Entry]:
        rows = self._rows(
            f"SELECT pk, sk, {name}_order FROM items"
            f" WHERE {name}_group = ? AND {name}_order > ? AND {name}_order < ?"
            f" ORDER BY {name}_order {'DESC' if reverse else ''} LIMIT ?",
            (group, above, below, limit),
        )
        return [Entry((pk, sk), order) for pk, sk, order in rows]

    def due(self, lane: Lane, through: int, *, after: Due | None = None, limit: int) -> list[Due]:
        key, at = after or (("", ""), -(2**62))
        rows = self._rows(
            "SELECT pk, sk, due_at FROM items"
            " WHERE lane = ? AND (due_at, pk, sk) > (?, ?, ?) AND due_at <= ?"
            " ORDER BY due_at, pk, sk LIMIT ?",
            (lane, at, *key, through, limit),
        )
        return [Due((pk, sk), due_at) for pk, sk, due_at in rows]

    def expired(self, now: int, limit: int) -> list[Item]:
        """Passes over damaged items, so that they keep no others from expiring."""
        items: list[Item] = []
        passed = 0
        while not items and (
            rows := self._rows(
                f"SELECT pk, sk, {_BODY} FROM items"
                " WHERE expires_at <= ? AND due_at IS NULL LIMIT ? OFFSET ?",
                (now, limit, passed),
            )
        ):
            passed += len(rows)
            for row in rows:
                with suppress(UnreadableItem):
                    items.append(_item(*row))
        return items

    def commit(self, change: Change) -> bool:
        with self._lock:
            if self._unsynced is None:
                with self.batch():
                    return self.commit(change)
            if self._fault:
                raise self._fault
            try:
                written = self._write(change)
            except sqlite3.Error as error:
                # SQLite may have undone the whole batch, so none of it may be acknowledged.
                self._fault = _unavailable(error)
                raise self._fault from error
            if written:
                self._unsynced += change.puts
            return written

    def discard(self, key: Key) -> None:
        with self.batch():
            self._rows("DELETE FROM items WHERE pk = ? AND sk = ?", key)

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._lock:
            if self._unsynced is not None:
                yield
                return
            self._rows("BEGIN", ())
            self._unsynced = []
            try:
                yield
            finally:
                self._sync()

    def _connect_again(self) -> sqlite3.Connection:
        name = f"{self._path.absolute().as_uri()}?mode=ro" if self._path else ":memory:"
        other = sqlite3.connect(name, uri=True, isolation_level=None, check_same_thread=False)
        if self._path is None:
            with self._lock:
                self._db.backup(other)
        return other

    def _sync(self) -> None:
        items, fault = self._unsynced, self._fault
        self._unsynced = self._fault = None
        try:
            if fault:
                raise fault
            if items:
                self._sync_blobs()
            self._rows("COMMIT", ())
        except BaseException:
            self._db.rollback()  # Or no later batch could begin.
            raise
        if items:
            self._on_durable(items)

    def _write(self, change: Change) -> bool:
        puts = change.puts
        execute = self._cursor.execute
        version = self._versions.getrandbits(52) + 1
        if len(puts) == 1 and not change.deletes and not change.checks:
            if not execute(*_statement(puts[0], version)).rowcount:
                return False
            puts[0].version = version
            if place := puts[0].keyed:
                execute(_SET_KEYED, (*place, *puts[0].key))
            return True
        expected = [(item.key, item.version) for item in (*puts, *change.deletes)]
        for key, read in expected + change.checks:
            row = execute("SELECT version FROM items WHERE pk = ? AND sk = ?", key).fetchone()
            if (row[0] if row else 0) != read:
                return False
        for statement in [_statement(item, version) for item in puts]:
            if not execute(*statement).rowcount:
                return False
        for item in change.deletes:
            execute("DELETE FROM items WHERE pk = ? AND sk = ?", item.key)
        for item in puts:
            item.version = version
            if place := item.keyed:
                execute(_SET_KEYED, (*place, *item.key))
        return True

    def _rows(self, query: str, values: Sequence[Any]) -> list[Any]:
        with self._lock:
            try:
                return self._cursor.execute(query, values).fetchall()
            except sqlite3.Error as error:
                fault = _unavailable(error)
                if self._unsynced is not None:
                    self._fault = fault
                raise fault from error


def _open(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        db.close()
        raise TockworkError(
            f"{path} was written by a newer Tockwork (format {found}); upgrade to open it"
        )
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
        "PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000;"
    )
    if not found:
        db.executescript(_SCHEMA)
    elif found < FORMAT:
        # Its rows open as they are. From now on it may hold some that older versions cannot read.
        db.execute(f"PRAGMA user_version = {FORMAT}")
    if all(column[1] != "keyed_group" for column in db.execute("PRAGMA table_info(items)")):
        db.executescript(_ADD_KEYED_INDEX)
    return db


def _statement(item: Item, version: int) -> tuple[str, tuple[Any, ...]]:
    due_at, read = item.due_at, item.version
    item.version = 0  # It has its own column, and a default is left out of the body.
    try:
        body = _encode(item).decode()
    finally:
        item.version = read
    lane, due = _NOWHERE if due_at is None else (item.lane, due_at)
    expiry = _NULL if item.expires_at is None else item.expires_at
    (group, order), (pk, sk) = item.failing or _NOWHERE, item.key
    values = version, lane, due, group, order, expiry, body, pk, sk
    return (_UPDATE, (*values, read)) if read else (_INSERT, values + (item.listing or _NOWHERE))


def _item(pk: str, sk: str, body: bytes, version: int) -> Item:
    try:
        item = _decode(body)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise UnreadableItem(f"{pk} {sk} is damaged: {error}") from error
    item.version = version
    return item


def _unavailable(error: sqlite3.Error) -> Unavailable:
    return Unavailable(f"the database cannot be used: {error}")
