"""The temporary folders of commands, all inside one that is locked for as long as it is in use."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "tockwork-commands-"


class CommandFolders:
    def __init__(self, places: list[str]) -> None:
        """Uses the first of the places that can be written to."""
        self._places = places
        self._root: Path | None = None
        self._lock = -1
        for place in places:
            with suppress(OSError):
                for root in Path(place).glob(f"{_PREFIX}*"):
                    _remove_if_abandoned(root)

    def create(self, name: str, files: dict[str, bytes]) -> str:
        """Paths are plain text here, since `Path` costs more than making the folder does."""
        # A cleaner of old temporary files may have taken the root, and anyone may reuse its name.
        if self._root is None or not os.fstat(self._lock).st_nlink or not self._root.exists():
            self.close()
            self._root = self._new_root()
        folder = f"{self._root}/{name}"
        os.mkdir(folder)  # noqa: PTH102
        try:
            for file, content in files.items():
                Path(folder, file).write_bytes(content)
        except OSError:
            remove(folder)
            raise
        return folder

    def close(self) -> None:
        if self._root is not None:
            if os.fstat(self._lock).st_nlink:
                remove(self._root)
            os.close(self._lock)
            self._root = None

    def _new_root(self) -> Path:
        failures = []
        for place in self._places:
            try:
                root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place)).absolute()
            except OSError as error:
                failures.append(error)
                continue
            self._lock = os.open(root, os.O_RDONLY)
            with suppress(OSError):
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            (root / "locked").touch()
            return root
        raise failures[0]


def remove(folder: Path | str) -> None:
    try:
        os.rmdir(folder)  # noqa: PTH106
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_if_abandoned(root: Path) -> None:
    """As after a power cut, when nobody was left to clean up."""
    with suppress(OSError):
        descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(descriptor).st_uid == os.getuid() and (root / "locked").exists():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(root)
        finally:
            os.close(descriptor)
