"""What a module's import and its runs leave in a child process, and whether it can serve again."""

import atexit
import logging
import os
import resource
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tockwork.limits import KB, MB

MOST_GROWTH = 64 * MB
"""Beyond its size after its first run."""
_WEIGH_EVERY = 0.002
"""Seconds of processor time, in which a process cannot fill much memory."""
_RSS_UNIT = 1 if sys.platform == "darwin" else KB
_NOT_SETTINGS = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", "/proc/", "/sys/", "/dev/")

# These use private names where the public ones would cost more than the rest of a short run, or
# where there are none.
_environment: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]
_log_handlers: list[Any] = logging._handlerList  # type: ignore[attr-defined]
_handler_of = sys.modules["_signal"].getsignal


class Residue:
    def __init__(self) -> None:
        self._exit_handlers = atexit._ncallbacks()
        self._files = _open_files()
        self._most_memory, self._next_weighing = 0, 0.0
        self.remember()

    def remember(self) -> None:
        """What importing the module set up, such as variables from a `.env` file, may stay."""
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        self._environment = dict(_environment)
        self._root_handlers = len(logging.root.handlers)
        self._all_handlers, self._handlers_in_use = len(_log_handlers), _handlers_in_use()
        self._threads = threading.active_count()
        self._settings = _settings()

    def clear(self, processor_time: float) -> bool:
        """False if the next run could tell that there was another before it."""
        os.umask(self._umask)
        signal.alarm(0)
        try:
            sys.stdout.flush()
        except (ValueError, OSError, AttributeError):
            return False
        return not (
            self._logging_changed()
            or _environment != self._environment
            or _settings() != self._settings
            or sys.stderr.closed
            or threading.active_count() > self._threads
            or _has_children()
            or self._has_grown(processor_time)
        )

    def needs_exit(self) -> bool:
        """Whether anything may be waiting to be sent or written, which only an exit would do."""
        return (
            threading.active_count() > 1
            or atexit._ncallbacks() > self._exit_handlers
            or any(type(one) is not logging.StreamHandler for one in _handlers_in_use())
            or _open_files() > self._files
        )

    def _logging_changed(self) -> bool:
        if len(_log_handlers) == self._all_handlers:
            return False
        for handler in logging.root.handlers[self._root_handlers :]:
            # `logging.info` adds this one by itself, and will add it again.
            layout = handler.formatter and handler.formatter._fmt
            if type(handler) is logging.StreamHandler and layout == logging.BASIC_FORMAT:
                logging.root.removeHandler(handler)
            del handler
        return _handlers_in_use() != self._handlers_in_use

    def _has_grown(self, processor_time: float) -> bool:
        if processor_time < self._next_weighing:
            return False
        self._next_weighing = processor_time + _WEIGH_EVERY
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT
        self._most_memory = self._most_memory or peak + MOST_GROWTH
        return peak > self._most_memory


def _settings() -> tuple[object, ...]:
    # A framework that takes over the process, as Twisted's reactor does, takes this signal.
    on_term, root = _handler_of(signal.SIGTERM), logging.root
    return sys.stdout, sys.stderr, on_term, root.level, root.manager.disable, *root.handlers


def _handlers_in_use() -> list[logging.Handler]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = (one for logger in loggers for one in getattr(logger, "handlers", ()))
    return [one for one in handlers if not isinstance(one, logging.NullHandler)]


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _open_files() -> int:
    files = 0
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd"):  # noqa: PTH208
            with suppress(OSError):
                files += stat.S_ISREG(os.fstat(int(name)).st_mode)
    return files


class ImportedFiles:
    """The files that were read during an import, such as `.env`. An edit outdates the process."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._stamps: dict[str, object] = {}
        self._recording = False
        sys.addaudithook(self._hear)

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._recording = True
        try:
            yield
        finally:
            self._recording = False
            if "dotenv" in sys.modules:  # It does not try to open a file that is not there yet.
                self._note(f"{self._folder}/.env")

    def changed(self) -> bool:
        stamps = self._stamps
        return bool(stamps) and any(_stamp(path) != stamp for path, stamp in stamps.items())

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._recording and event == "open":
            path, _, flags = arguments
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                self._note(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100

    def _note(self, path: str) -> None:
        # The server watches the folder's own code, and says when it changes.
        watched = path.endswith(".py") and path.startswith(f"{self._folder}/")
        installed = path.startswith(_NOT_SETTINGS) or "-packages/" in path
        if not (watched or installed or path.endswith(".pyc")):
            self._stamps.setdefault(path, _stamp(path))


def _stamp(path: str) -> object:
    try:
        file = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
