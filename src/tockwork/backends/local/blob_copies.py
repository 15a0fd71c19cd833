"""Copies of blobs, as rows that name a shared file.

Each of a fan-out's 10,000 runs has its own copy of one output. A folder and a hard link for each
would cost more than the run does.
"""

import os
import sqlite3
import weakref
from collections.abc import Callable
from pathlib import Path

FOLDER = "+copies"
"""No blob's folder can have this name."""

_INDEX = "index.db"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS copies (
    folder TEXT NOT NULL, name TEXT NOT NULL, file TEXT NOT NULL, PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_file ON copies (file);
"""
_FILE = "SELECT file FROM copies WHERE folder = ? AND name = ?"


class BlobCopies:
    """For one thread at a time. Raises OSError and sqlite3.Error. It leaves nothing on disk until
    the first copy is made."""

    def __init__(self, root: Path) -> None:
        self._folder = root / FOLDER
        self._db: sqlite3.Connection | None = None
        self.journal = self.path(f"{_INDEX}-wal")
        """Syncing it makes a deletion durable. Otherwise no run that expires waits for the disk."""
        self.unsaved: dict[str, str] = {}
        """Each new copy's file, until `save`."""
        if self._folder.exists():
            self._open()
            # A crash leaves files whose copies were never saved, or were just deleted.
            self._release({path.name for path in self._folder.glob("shared-*")})

    def file_of(self, name: str) -> str | None:
        return self.unsaved.get(name) or min(self._files(_FILE, *_split(name)), default=None)

    def path(self, file: str) -> Path:
        return self._folder / file

    def new_file(self, make: Callable[[Path], None]) -> str:
        if self._db is None:
            self._open()
        file = f"shared-{os.urandom(12).hex()}"
        make(self.path(file))
        return file

    def add(self, name: str, file: str) -> None:
        replaced, self.unsaved[name] = self.unsaved.get(name), file
        if replaced:
            self._release({replaced})

    def save(self, sync: Callable[[Path], None]) -> None:
        """The files must be durable already."""
        if not self.unsaved:
            return
        assert self._db is not None
        rows = [(*_split(name), file) for name, file in self.unsaved.items()]
        replaced = set[str]()
        with self._db as db:
            added = db.executemany("INSERT OR IGNORE INTO copies VALUES (?, ?, ?)", rows).rowcount
            if added < len(rows):
                replaced = replaced.union(*(self._files(_FILE, *row[:2]) for row in rows))
                db.executemany("REPLACE INTO copies VALUES (?, ?, ?)", rows)
        sync(self.journal)
        self.unsaved = {}
        self._release(replaced)

    def delete(self, name: str) -> None:
        self._delete([name], "folder = ? AND name = ?", *_split(name))

    def delete_folder(self, folder: str) -> None:
        unsaved = [name for name in self.unsaved if _split(name)[0] == folder]
        self._delete(unsaved, "folder = ?", folder)

    def _delete(self, names: list[str], where: str, *values: str) -> None:
        if files := self._files(f"SELECT file FROM copies WHERE {where}", *values):
            assert self._db is not None
            with self._db as db:
                db.execute(f"DELETE FROM copies WHERE {where}", values)
        self._release(files | {self.unsaved.pop(name) for name in names if name in self.unsaved})

    def _release(self, files: set[str]) -> None:
        """Deletes those that no copy names."""
        for file in files:
            is_named = self._files("SELECT file FROM copies WHERE file = ? LIMIT 1", file)
            if not is_named and file not in self.unsaved.values():
                self.path(file).unlink(missing_ok=True)

    def _files(self, query: str, *values: str) -> set[str]:
        return {file for (file,) in self._db.execute(query, values)} if self._db else set()

    def _open(self) -> None:
        self._folder.mkdir(exist_ok=True)
        db = sqlite3.connect(self.path(_INDEX), check_same_thread=False)
        weakref.finalize(self, db.close)
        db.executescript(_SCHEMA)
        self._db = db


def _split(name: str) -> tuple[str, str]:
    folder, _, rest = name.partition("/")
    return folder, rest
