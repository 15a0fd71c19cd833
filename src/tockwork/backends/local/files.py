"""Blobs and secrets as files in the state folder."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tockwork.errors import NotFound, Unavailable
from tockwork.limits import KB

_SYNCED_AT_ONCE = 64 * KB
"""A blob this large is synced by its writer, rather than while a commit locks the store."""
_SYNCING_THREADS = 64
_MOST_UNSYNCED = 30_000
"""More than a fan-out writes. A restore writes all its blobs before its first commit."""


def write_durably(path: Path, content: bytes) -> None:
    """All or nothing, readable by its owner only."""
    _write(path, content, durable=True)
    _sync(path.parent)


def _write(path: Path, content: bytes, *, durable: bool) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        Path(temporary).replace(path)
    except OSError:
        Path(temporary).unlink(missing_ok=True)
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_all(paths: list[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):  # Deleted since.
            _sync(path)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the state folder cannot be written: {error.strerror}") from error


class FileBlobs:
    """What is written becomes durable at `sync`, which the store calls before each commit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._unsynced: set[Path] = set()
        root.mkdir(exist_ok=True)

    def sync(self) -> None:
        """Uses threads, so that one disk flush serves many files. A fan-out writes thousands."""
        if not self._unsynced:
            return
        with self._lock, _writing():
            paths = list(self._unsynced)
            count = min(_SYNCING_THREADS, len(paths))
            with ThreadPoolExecutor(count) as threads:
                list(threads.map(_sync_all, (paths[start::count] for start in range(count))))
            self._unsynced.clear()

    def put(self, name: str, content: bytes) -> None:
        with _writing():
            path = self._place(name)
            # A record may name the blob that is there, so that one is replaced whole or not at all.
            if len(content) >= _SYNCED_AT_ONCE or path.exists():
                write_durably(path, content)
                self._sync_later(self._root)
            else:
                _write(path, content, durable=False)
                self._sync_later(self._root, path.parent, path)

    def get(self, name: str) -> bytes | None:
        try:
            return self._path(name).read_bytes()
        except FileNotFoundError:
            return None

    def copy(self, source: str, target: str) -> None:
        """A hard link, as blobs are replaced and never changed: a fan-out takes no space."""
        with _writing():
            path = self._place(target)
            path.unlink(missing_ok=True)
            try:
                path.hardlink_to(self._path(source))
            except FileNotFoundError:
                raise NotFound(f"the stored data {source} is gone") from None
            except OSError:
                # Some file systems have no links, and all limit their number.
                write_durably(path, self._path(source).read_bytes())
            self._sync_later(self._root, path.parent)

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._path(folder))

    def _path(self, name: str) -> Path:
        """Names are made from records, and those may have come from anyone's archive."""
        if name.startswith("/") or ".." in name.split("/"):
            raise NotFound(f"{name!r} is not a name for stored data")
        return self._root / name

    def _place(self, name: str) -> Path:
        path = self._path(name)
        path.parent.mkdir(exist_ok=True)
        return path

    def _sync_later(self, *paths: Path) -> None:
        with self._lock:
            self._unsynced.update(paths)
        if len(self._unsynced) > _MOST_UNSYNCED:
            self.sync()


class FileSecrets:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._values: dict[str, str] = json.loads(path.read_bytes()) if path.exists() else {}

    def get(self, name: str) -> str | None:
        return self._values.get(name)

    def set(self, name: str, value: str) -> None:
        with self._lock:
            self._save(self._values | {name: value})

    def delete(self, name: str) -> bool:
        with self._lock:
            if name not in self._values:
                return False
            self._save({other: value for other, value in self._values.items() if other != name})
            return True

    def names(self) -> list[str]:
        return sorted(self._values)

    def _save(self, values: dict[str, str]) -> None:
        with _writing():
            write_durably(self._path, json.dumps(values).encode())
        self._values = values
