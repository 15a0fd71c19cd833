"""Where a backup's records wait, on disk, until it is known which of them count."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tockwork.engine.ports import INSTALLATION, SnapshotPage
from tockwork.engine.records import Key

_SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE images (pk TEXT, sk TEXT, version TEXT, record TEXT, UNIQUE (pk, sk));
CREATE TABLE marks (mark TEXT, version TEXT, PRIMARY KEY (mark, version)) WITHOUT ROWID;
CREATE TABLE blobs (name TEXT PRIMARY KEY, size INTEGER, source TEXT, missing INTEGER DEFAULT 0);
CREATE TABLE contents (identity TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;
"""
_MARKED = "SELECT version FROM marks WHERE mark = "


class Blob(NamedTuple):
    name: str
    size: int


class Staging:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, page: SnapshotPage) -> None:
        self._db.executemany(
            "INSERT INTO images VALUES (?, ?, ?, ?) ON CONFLICT (pk, sk) DO UPDATE"
            " SET version = excluded.version, record = excluded.record"
            " WHERE excluded.version > version",
            [(*image.key, image.version, image.record) for image in page.images],
        )
        for mark in ("deleted", "spared", "awaited", "arrived"):
            rows = [(mark, version) for version in getattr(page, mark)]
            self._db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", rows)

    def awaits_more(self) -> bool:
        query = f"{_MARKED} 'awaited' AND version NOT IN ({_MARKED} 'arrived')"
        return self._db.execute(query).fetchone() is not None

    def records(self) -> Iterator[tuple[Key, str | None]]:
        """The installation's own first, as jobs are checked against its settings."""
        for comparison in ("=", "!="):
            for pk, sk, record in self._db.execute(
                f"SELECT pk, sk, record FROM images WHERE pk {comparison} ?"
                f" AND (version NOT IN ({_MARKED} 'deleted') OR version IN ({_MARKED} 'spared'))",
                (INSTALLATION,),
            ):
                yield (pk, sk), record

    def want(self, blob: Blob, identity: str | None = None) -> None:
        """Blobs with one identity have the same content, which is fetched once."""
        source = None
        if identity:
            self._db.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", (identity, blob.name))
            query = "SELECT NULLIF(name, ?) FROM contents WHERE identity = ?"
            (source,) = self._db.execute(query, (blob.name, identity)).fetchone()
        self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?, 0)", (*blob, source))

    def originals(self) -> Iterator[Blob]:
        return map(
            Blob._make, self._db.execute("SELECT name, size FROM blobs WHERE source IS NULL")
        )

    def copies_of_the_missing(self) -> Iterator[Blob]:
        query = (
            "SELECT name, size FROM blobs WHERE source IN (SELECT name FROM blobs WHERE missing)"
        )
        return map(Blob._make, self._db.execute(query))

    def copies(self) -> Iterator[tuple[str, str]]:
        """Each name and its source."""
        yield from self._db.execute(
            "SELECT copy.name, copy.source FROM blobs copy"
            " JOIN blobs original ON original.name = copy.source WHERE NOT original.missing"
        )

    def note_missing(self, name: str) -> None:
        self._db.execute("UPDATE blobs SET missing = 1 WHERE name = ?", (name,))

    def is_missing(self, name: str) -> bool:
        query = "SELECT 1 FROM blobs WHERE name = ? AND missing"
        return self._db.execute(query, (name,)).fetchone() is not None
