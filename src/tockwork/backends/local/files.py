"""Blobs and secrets as files in the state folder."""

import json
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tockwork.backends.local import blob_copies
from tockwork.backends.local.blob_copies import BlobCopies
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
    except sqlite3.Error as error:
        raise Unavailable(f"the state folder cannot be used: {error}") from error


class FileBlobs:
    """What is written or copied is sure to outlast this process only after `sync`, which the store
    calls before each commit."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.RLock()
        self._unsynced: set[Path] = set()
        self._shared: dict[str, str] = {}
        """The shared file of each blob that has been copied since anything was last changed."""
        root.mkdir(exist_ok=True)
        with _writing():
            self._copies = BlobCopies(root)

    def sync(self) -> None:
        """Uses threads, so that one disk flush serves many files."""
        if not (self._unsynced or self._copies.unsaved):
            return
        with self._lock, _writing():
            if paths := list(self._unsynced):
                count = min(_SYNCING_THREADS, len(paths))
                with ThreadPoolExecutor(count) as threads:
                    list(threads.map(_sync_all, (paths[start::count] for start in range(count))))
            self._unsynced.clear()
            self._copies.save(_sync)
            self._shared.clear()

    def put(self, name: str, content: bytes) -> None:
        with _writing():
            path, place = self._path(name), self._place_of(name)
            path.parent.mkdir(exist_ok=True)
            # A record may name the blob that is there, so that one is replaced whole or not at all.
            if len(content) >= _SYNCED_AT_ONCE or place.exists():
                write_durably(path, content)
                self._sync_later(self._root)
            else:
                _write(path, content, durable=False)
                self._sync_later(self._root, path.parent, path)
            self._forget(self._copies.delete, name)
            if place != path:
                self._sync_later(self._copies.journal)

    def get(self, name: str) -> bytes | None:
        try:
            with self._lock:
                file = self._place_of(name).open("rb")
        except FileNotFoundError:
            return None
        with file:
            return file.read()

    def copy(self, source: str, target: str) -> None:
        """Blobs are replaced and never changed, so all copies of one share a file."""
        with self._lock:
            file = self._shared.get(source) or self._share(source)
            if _checked(target) in self._copies.unsaved or target in self._shared:
                self._shared.clear()  # It may name the file that this copy gives up.
            self._copies.add(target, file)
        if len(self._copies.unsaved) > _MOST_UNSYNCED:
            self.sync()

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)
        self._forget(self._copies.delete, name)

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._path(folder))
        self._forget(self._copies.delete_folder, folder)

    def _share(self, name: str) -> str:
        source = self._path(name)

        def link(path: Path) -> None:
            try:
                path.hardlink_to(source)
            except FileNotFoundError:
                raise NotFound(f"the stored data {name} is gone") from None
            except OSError:
                # Some file systems have no links, and all limit their number.
                write_durably(path, source.read_bytes())
            self._unsynced.update((self._root, path.parent, path))

        with _writing():
            file = self._shared[name] = self._copies.file_of(name) or self._copies.new_file(link)
        return file

    def _forget(self, delete: Callable[[str], None], name: str) -> None:
        with self._lock, _writing():
            self._shared.clear()
            delete(name)

    def _place_of(self, name: str) -> Path:
        with self._lock, _writing():
            file = self._copies.file_of(name)
        return self._copies.path(file) if file else self._path(name)

    def _path(self, name: str) -> Path:
        return self._root / _checked(name)

    def _sync_later(self, *paths: Path) -> None:
        with self._lock:
            self._unsynced.update(paths)
        if len(self._unsynced) > _MOST_UNSYNCED:
            self.sync()


def _checked(name: str) -> str:
    """Names are made from records, and those may have come from anyone's archive."""
    if name.startswith(("/", blob_copies.FOLDER)) or ".." in name.split("/"):
        raise NotFound(f"{name!r} is not a name for stored data")
    return name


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
