"""The files that a child holds open: a script's exit would flush them and release their locks."""

import fcntl
import gc
import io
import os
import stat
import sys
import weakref
from contextlib import suppress
from typing import Any

from tockwork.worker.process.settings import identify

LOCK_EVENTS = frozenset({"fcntl.flock", "fcntl.lockf", "fcntl.fcntl", "os.lockf", "socket.bind"})
_LOCK_COMMANDS = {
    getattr(fcntl, name, None) for name in ("F_SETLK", "F_SETLKW", "F_OFD_SETLK", "F_OFD_SETLKW")
}
_ANY_FILE = io.IOBase.__mro__[1]
"""The concrete base class, which is much quicker to test for than the abstract one."""
_PLAIN_FILES = io.FileIO, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper


def locked_by(event: str, arguments: tuple[Any, ...]) -> int | None:
    """The descriptor, if the call takes a lock. To bind a chosen port or path is to take one."""
    if event == "socket.bind":
        socket, address = arguments
        return None if isinstance(address, tuple) and not address[1] else int(socket.fileno())
    return int(arguments[0]) if event != "fcntl.fcntl" or arguments[1] in _LOCK_COMMANDS else None


def regular_files() -> set[int]:
    files = set()
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"):  # noqa: PTH208
            with suppress(OSError):
                if stat.S_ISREG(os.fstat(int(name)).st_mode):
                    files.add(int(name))
    return files


INHERITED: set[int] = set()
"""Those of the fork server."""


def note_inherited() -> None:
    INHERITED.update(regular_files() - {0, 1, 2})


class OpenFiles:
    def __init__(self) -> None:
        self.opened_for_writing = False
        self._locked: dict[int, object] = {}
        self._searched: dict[int, object] = {}
        self._writers: list[weakref.ref[Any]] = []
        self._paths: dict[object, str] = {}
        """Where each open file was when it was first seen."""
        self._imported: set[object] = set()
        """The files that were open after the import."""
        self.need_closing = False
        """Only then are they as a script leaves them: complete, and ready to be begun afresh."""

    def remember(self) -> None:
        if self.opened_for_writing:
            self.look()
        self._imported = set(self._paths)
        self.opened_for_writing = True  # A library in C opens its files unheard.

    def note_lock(self, descriptor: int) -> None:
        self._locked[descriptor] = identify(descriptor)

    def may_hold_lock(self) -> bool:
        if self._locked:
            self._locked = {
                one: file for one, file in self._locked.items() if file and identify(one) == file
            }
        return bool(self._locked)

    def were_moved(self) -> bool:
        """As by log rotation, after which a script would open the new file."""
        return bool(self._paths) and any(identify(at) != file for file, at in self._paths.items())

    def flush(self) -> None:
        if self.opened_for_writing:
            self.look()
        for reference in self._writers:
            if _is_writer(file := reference()):
                file.flush()  # type: ignore[union-attr]

    def look(self) -> None:
        """Searching all objects is slow, so it is done only if a file was left open."""
        self.opened_for_writing = False
        files: dict[int, object] = {one: identify(one) for one in regular_files() - INHERITED}
        self._paths = {
            file: path
            for descriptor, file in files.items()
            if (path := self._paths.get(file) or _path_of(descriptor))
        }
        if not files:
            self._writers = []
        elif files != self._searched or not all(_is_writer(one()) for one in self._writers):
            found = (one for one in gc.get_objects() if issubclass(type(one), _ANY_FILE))
            self._writers = [weakref.ref(one) for one in found if _is_writer(one)]
        self._searched = files
        modes = [(file, _mode_of(one)) for one, file in files.items() if file in self._paths]
        self.need_closing = any(type(one()) not in _PLAIN_FILES for one in self._writers) or any(
            mode & os.O_ACCMODE != os.O_RDONLY
            and not (mode & os.O_APPEND and file in self._imported)
            for file, mode in modes
        )


def _path_of(descriptor: int) -> str | None:
    """None for a file that has no name, such as a temporary one, or that a thread has closed."""
    try:
        if sys.platform == "darwin":
            path = os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        else:
            path = os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115
    except OSError:
        return None
    return path if identify(path) == identify(descriptor) else None


def _mode_of(descriptor: int) -> int:
    try:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL)
    except OSError:  # A thread has closed it meanwhile.
        return os.O_RDONLY


def _is_writer(file: Any) -> bool:
    try:
        return bool(file.writable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode))
    except Exception:  # It is gone, closed or in memory, and its class may be anyone's.
        return False
