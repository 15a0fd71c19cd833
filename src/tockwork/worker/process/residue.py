"""What a module's import and its runs leave in a child process, and whether it can serve again."""

import atexit
import logging
import os
import signal
import sys
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from tockwork.limits import KB, MB
from tockwork.worker.process import kept_objects
from tockwork.worker.process.imports import Import
from tockwork.worker.process.late_imports import LateImports
from tockwork.worker.process.open_files import (
    INHERITED,
    LOCK_EVENTS,
    OpenFiles,
    locked_by,
    regular_files,
)
from tockwork.worker.process.settings import Settings, housekeeping

MOST_GROWTH = 64 * MB
"""Beyond its size after its first run."""
_RSS_UNIT = 1 if sys.platform == "darwin" else KB
_LISTINGS, _VARIABLES = {"os.listdir", "os.scandir"}, {"os.putenv", "os.unsetenv"}
_EVENTS = LOCK_EVENTS | _LISTINGS | _VARIABLES | {"open", "sqlite3.connect", "exec"}
_ONLY_TIDY_UP = frozenset({"tempfile", "shutil", "urllib3"})
"""Packages whose finalizers free what the process holds, and deliver nothing."""

# These use private names where the public ones would cost more than the rest of a short run, or
# where there are none.
_environment: dict[bytes, bytes] = os.environb._data  # type: ignore[attr-defined]
_log_handlers: list[Any] = logging._handlerList  # type: ignore[attr-defined]
_finalizers: dict[Any, Any] = weakref.finalize._registry  # type: ignore[attr-defined]


class TooEarly(BaseException):
    """Ends an import that is ahead of its run, and would hold a lock, empty a file, or do what is
    right only at the run's own time."""


class Residue:
    def __init__(self, imported: Import, late_imports: LateImports) -> None:
        self.preloading = self._was_too_early = self.holds_back = False
        self._import, self._late_imports = imported, late_imports
        self._has_run = False
        self._exit_handlers = atexit._ncallbacks() - len(housekeeping)
        self._files = OpenFiles()
        self._variables: dict[bytes, bytes | None] = {}
        """Those that the run has set, which `os.environ` need not know of."""
        self._most_memory = 0
        # A function, as Python looks up an attribute of each hook, which is slow for a method.
        self._hook: Callable[[str, tuple[Any, ...]], None] = lambda event, details: (
            self._hear(event, details) if event in _EVENTS else None
        )
        sys.addaudithook(self._hook)

    def is_hearing(self, frame: FrameType | None) -> bool:
        """Whether the frame is that of the audit hook, or one below it."""
        while frame and frame.f_code is not self._hook.__code__:
            frame = frame.f_back
        return frame is not None

    def remember(self) -> None:
        """What importing the module set up, such as variables from a `.env` file, may stay."""
        self._umask = os.umask(0o077)
        os.umask(self._umask)
        self._temporary_folder = tempfile.tempdir
        self._environment = dict(_environment)
        self._root_handlers = len(logging.root.handlers)
        self._all_handlers, self._handlers_in_use = len(_log_handlers), _handlers_in_use()
        self._threads = threading.active_count()
        self._settings = Settings()
        self.holds_back |= self._settings.follows_exit_function
        self._late_imports.take()
        self._warnings = list(warnings.filters)
        self._variables.clear()
        self._files.remember()

    def is_outdated(self) -> bool:
        return self._was_too_early or self._files.were_moved()

    def clear(self, max_rss: int) -> bool:
        """False if the next run could tell that there was another before it."""
        if self._import.top_levels.serve_one_run:
            return False
        if not self._has_run:  # Only now, as the first run may have set up what it keeps.
            kept_objects.find(self._import.own_modules)
            self._has_run = True
        os.umask(self._umask)
        tempfile.tempdir = self._temporary_folder
        signal.alarm(0)
        if warnings.filters != self._warnings:
            warnings.resetwarnings()
            warnings.filters.extend(self._warnings)  # type: ignore[attr-defined]
        # Or a warning that one run has shown would be left out of the next one's log.
        warnings._filters_mutated()  # type: ignore[attr-defined]
        try:
            sys.stdout.flush()
            sys.stderr.flush()
            for handler in self._handlers_in_use:
                handler.flush()
            self._files.flush()
        except Exception:  # A stream or a handler may be of anyone's class.
            return False
        if _finalizers and not self.holds_back:
            self.holds_back = _has_finalizer()
        return not (
            self._logging_changed()
            or self._environment_changed()
            or self._settings.changed()
            or self._late_imports.take()
            or self._files.may_hold_lock()
            or self._files.need_closing
            or kept_objects.are_unfit()
            or threading.active_count() > self._threads
            or _has_children()
            or self._has_grown(max_rss * _RSS_UNIT)
        )

    def needs_exit(self) -> bool:
        """Whether anything may be waiting to be sent or written, which only an exit would do."""
        return (
            threading.active_count() > 1
            or atexit._ncallbacks() - len(housekeeping) > self._exit_handlers
            or _has_finalizer()
            or any(type(one) is not logging.StreamHandler for one in _handlers_in_use())
            or bool(regular_files() - INHERITED)
        )

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & os.O_ACCMODE == os.O_RDONLY:
                self._import.note_read(arguments[0])
            else:
                if arguments[2] & os.O_TRUNC and arguments[0] != os.devnull:
                    self._refuse_if_preloading()
                self._files.opened_for_writing = True
        elif event == "sqlite3.connect":
            self._import.note_read(arguments[0])
            self._files.opened_for_writing = True
        elif event == "exec":
            self._import.note_code(arguments[0])
            if self._import.top_levels.serve_one_run:
                self._refuse_if_preloading()
        elif event in _LISTINGS:
            self._import.note_look(arguments[0])
        elif event in _VARIABLES:
            self._variables[arguments[0]] = arguments[1] if event == "os.putenv" else None
        elif (descriptor := locked_by(event, arguments)) is not None:
            self._refuse_if_preloading()
            self._files.note_lock(descriptor)

    def _refuse_if_preloading(self) -> None:
        if self.preloading:
            self._was_too_early = True
            raise TooEarly

    def _environment_changed(self) -> bool:
        if not self._variables:
            return False
        written, self._variables = self._variables, {}
        return any(self._environment.get(name) != value for name, value in written.items())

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

    def _has_grown(self, peak: int) -> bool:
        self._most_memory = self._most_memory or peak + MOST_GROWTH
        return peak > self._most_memory


def _handlers_in_use() -> list[logging.Handler]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = (one for logger in loggers for one in getattr(logger, "handlers", ()))
    return [one for one in handlers if not isinstance(one, logging.NullHandler)]


def _has_finalizer() -> bool:
    """Like an exit function, one of `weakref` may have a run's work to deliver."""
    owners = (getattr(one.func, "__module__", "") for one in [*_finalizers.values()] if one.atexit)
    return any(str(owner).partition(".")[0] not in _ONLY_TIDY_UP for owner in owners)


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
