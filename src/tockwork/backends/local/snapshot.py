"""The table as it was at one instant: a read transaction on a connection of its own."""

import sqlite3
import threading
from collections.abc import Callable

from tockwork.engine.ports import INSTALLATION, SNAPSHOT_SECONDS, Image, SnapshotPage
from tockwork.errors import Conflict, TockworkError, Unavailable
from tockwork.limits import MB

ROWS_PER_PAGE = 2000

_PAGE_BYTES = 1 * MB


class SqliteSnapshots:
    """`connect` gives a connection that sees all that is durable, and that nothing else uses."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._timer: threading.Timer | None = None

    def has_data(self) -> bool:
        db = self._begin()
        try:
            query = "SELECT 1 FROM items WHERE pk != ? LIMIT 1"
            return db.execute(query, (INSTALLATION,)).fetchone() is not None
        finally:
            db.close()

    def begin(self) -> str:
        with self._lock:
            self.end()
            self._db = self._begin()
            self._keep_open()
        return "0"

    def read(self, after: str) -> SnapshotPage:
        if not (after.isascii() and after.isdigit() and len(after) < 19):
            raise TockworkError("`after` is not the `next` of a backup's page")
        page, size = SnapshotPage(next=after, last=True), 0
        with self._lock:
            if self._db is None:
                raise Conflict("the backup was given up, or the server has restarted; try again")
            self._keep_open()
            try:
                for row, pk, sk, body in self._db.execute(
                    "SELECT rowid, pk, sk, CAST(body AS BLOB) FROM items"
                    " WHERE rowid > ? ORDER BY rowid",
                    (int(after),),
                ):
                    if size > _PAGE_BYTES or len(page.images) == ROWS_PER_PAGE:
                        page.last = False
                        break
                    page.images.append(Image((pk, sk), "", _text(body)))
                    page.next, size = str(row), size + len(body)
            except sqlite3.Error as error:
                raise Unavailable(f"the database cannot be read: {error}") from error
        return page

    def end(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._db:
                self._db.close()
            self._db = self._timer = None

    def _begin(self) -> sqlite3.Connection:
        try:
            db = self._connect()
            db.execute("BEGIN")
            db.execute("SELECT 1 FROM items LIMIT 1").fetchall()  # Its view dates from this read.
        except sqlite3.Error as error:
            raise Unavailable(f"the database cannot be read: {error}") from error
        return db

    def _keep_open(self) -> None:
        """The write-ahead log grows for as long as it is open, so one that is abandoned ends."""
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(SNAPSHOT_SECONDS, self.end)
        self._timer.daemon = True
        self._timer.start()


def _text(body: bytes) -> str | None:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return None
