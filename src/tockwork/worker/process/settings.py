"""The settings of a whole process, which one run must not pass on to the next."""

import atexit
import decimal
import gc
import locale
import logging
import os
import random
import resource
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from functools import wraps
from types import ModuleType
from typing import Any

# The public module turns each value into an enum, which takes many times as long.
_signal: Any = sys.modules["_signal"]
_SIGNALS = sorted(map(int, signal.valid_signals()))
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_SETTERS: dict[ModuleType, str] = {
    os: "nice setpriority sched_setaffinity dup2 setuid seteuid setgid setegid",
    _signal: "signal pthread_sigmask",
    resource: "setrlimit prlimit",
    locale: "setlocale",
    time: "tzset",
    random: "seed",
}
_LOGGING_SETTERS = [
    (logging.Filterer, "addFilter"),
    (logging.Filterer, "removeFilter"),
    (logging.Logger, "addHandler"),
    (logging.Logger, "removeHandler"),
]
_USUAL_LOGGER: tuple[object, ...] = (logging.NOTSET, True, False, [], [])
_HOUSEKEEPERS = ("weakref", "certifi.core", "multiprocessing.util")
"""Each registers an exit function on first use, for the process's sake rather than the run's."""

housekeeping: list[object] = []
"""The exit functions that they have registered."""

_called: set[str] = set()
_slow_before: list[object] | None = None
"""None during the first import. After that it is empty until a setter is about to be called."""


def watch_setters() -> None:
    """So that what is slow to read is read only after a run that may have changed it."""
    for module, names in _SETTERS.items():
        for name in names.split():
            if hasattr(module, name):
                setattr(module, name, _watched(module, name))
    register: Any = atexit.register

    @wraps(register)
    def watched(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        if getattr(function, "__module__", None) not in _HOUSEKEEPERS:
            _note("atexit")
        else:
            housekeeping.append(function)
        return register(function, *arguments, **named)

    atexit.register = watched
    _watch_logging()


def _watch_logging() -> None:
    def set_attribute(self: object, name: str, value: object) -> None:
        _note("logging")
        object.__setattr__(self, name, value)

    # Loggers and handlers both derive from this, and are often set up by plain assignment.
    logging.Filterer.__setattr__ = set_attribute  # type: ignore[method-assign]
    for owner, name in _LOGGING_SETTERS:
        setattr(owner, name, _noting(getattr(owner, name), name))


def _note(setter: str) -> None:
    is_first = not _called
    _called.add(setter)
    if is_first and _slow_before == []:
        _slow_before.append(_slow_to_read())


def _noting(setter: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(setter)
    def watched(*arguments: Any, **named: Any) -> Any:
        _note(name)
        return setter(*arguments, **named)

    return watched


def _watched(module: ModuleType, name: str) -> Callable[..., Any]:
    watched = _noting(getattr(module, name), name)
    # Pickle finds a function by these, as when it is a process pool's initializer.
    watched.__module__, watched.__qualname__ = module.__name__, name
    return watched


class Settings:
    """As they are when this is made."""

    def __init__(self) -> None:
        global _slow_before
        self._quick, _slow_before = _quick_to_read(), []
        self.follows_exit_function = "atexit" in _called
        _called.clear()

    def changed(self) -> bool:
        if _called:
            if "atexit" in _called or "seed" in _called or [_slow_to_read()] != _slow_before:
                return True
            _called.clear()
        return _quick_to_read() != self._quick


def _quick_to_read() -> tuple[object, ...]:
    root, numbers = logging.root, decimal.getcontext()
    return (
        (sys.stdin, sys.stdout, sys.stderr, sys.excepthook, threading.excepthook),
        (sys.argv[:], sys.path[:], sys.getrecursionlimit(), sys.gettrace(), sys.getprofile()),
        (root.level, root.manager.disable, root.handlers[:]),
        (logging.getLoggerClass(), logging.getLogRecordFactory(), warnings.showwarning),
        (socket.getdefaulttimeout(), gc.isenabled(), numbers.prec, numbers.rounding),
        (getattr(sys.stdout, "encoding", None), logging.Formatter.converter, _start_method()),
    )


def _start_method() -> object:
    """multiprocessing lets it be chosen only once."""
    module = sys.modules.get("multiprocessing")
    return module and module.get_start_method(allow_none=True)


def _slow_to_read() -> tuple[object, ...]:
    return (
        [_signal.getsignal(number) for number in _SIGNALS],
        _signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        [resource.getrlimit(limit) for limit in _LIMITS],
        os.getpriority(os.PRIO_PROCESS, 0),
        os.sched_getaffinity(0) if sys.platform == "linux" else None,
        (os.getuid(), os.geteuid(), os.getgid(), os.getegid()),
        [identify(stream) for stream in (0, 1, 2)],
        locale.setlocale(locale.LC_ALL),
        (time.tzname, time.timezone, time.altzone),
        (_loggers(), _handlers([logging.lastResort])),
    )


def _loggers() -> dict[str, object]:
    """Those that are set up. Merely asking for a logger changes nothing."""
    found: dict[str, object] = {}
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            handlers = _handlers(logger.handlers)
            setup = (logger.level, logger.propagate, logger.disabled, logger.filters[:], handlers)
            if setup != _USUAL_LOGGER:
                found[logger.name] = setup
    return found


def _handlers(handlers: Iterable[logging.Handler | None]) -> list[object]:
    return [
        (one, one.level, one.formatter, one.filters[:])
        for one in handlers
        if one and not isinstance(one, logging.NullHandler)
    ]


def identify(file: int | str) -> tuple[int, int] | None:
    """Which file a descriptor or a path leads to, if any."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino
