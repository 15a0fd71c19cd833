"""What the import of a job's module depended on, which says whether a process is still as a new
one would be."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from tockwork.worker.process.layout import is_installed
from tockwork.worker.process.settings import identify
from tockwork.worker.process.top_levels import TopLevels

_NOT_SETTINGS = ("/proc/", "/sys/", "/dev/")
_TESTS_OF_A_PATH = {os.path: ("exists", "isfile", "isdir"), Path: ("exists", "is_file", "is_dir")}

_recording: "Import | None" = None


def watch_tests_of_paths() -> None:
    """Python has no audit event for these."""
    for owner, names in _TESTS_OF_A_PATH.items():
        for name in names:
            setattr(owner, name, _watched(getattr(owner, name)))


def _watched(test: Callable[..., bool]) -> Callable[..., bool]:
    @wraps(test)
    def watched(path: Any, *arguments: Any, **named: Any) -> bool:
        if _recording:
            _recording.note_look(path, _exists)
        return test(path, *arguments, **named)

    return watched


def _stamp(path: str) -> object:
    try:
        file = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns


def _exists(path: str) -> bool:
    return _stamp(path) is not None


class Import:
    """An edit to a file that it read, such as `.env`, outdates the process. So does a change in a
    folder that it listed, or in whether a path that it asked about exists."""

    def __init__(self, folder: str, served_as: str, top_levels: TopLevels) -> None:
        self._folder = folder
        self._link = None if served_as == folder else (served_as, identify(folder))
        self._seen: dict[tuple[str, Callable[[str], object]], object] = {}
        self.top_levels = top_levels
        self.own_modules: list[str] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        global _recording
        _recording, before = self, len(sys.modules)
        try:
            yield
        finally:
            _recording = None
            if "dotenv" in sys.modules:  # It does not try to open a file that is not there yet.
                self._note(f"{self._folder}/.env", _stamp)
            # Only these are touched, since a new child copies each page of memory that it touches.
            new = [*islice(reversed(sys.modules.items()), max(0, len(sys.modules) - before))]
            self.own_modules += [
                name
                for name, module in new
                if type(module) is ModuleType and _is_own(vars(module).get("__file__") or "")
            ]

    def changed(self) -> bool:
        if self._link and identify(self._link[0]) != self._link[1]:
            return True
        seen = self._seen
        return bool(seen) and any(look(path) != was for (path, look), was in seen.items())

    def note_code(self, code: CodeType) -> None:
        if _recording and _is_own(code.co_filename):
            self.top_levels.read(code.co_filename)

    def note_read(self, path: Any) -> None:
        if _recording:
            self._note(path, _stamp)

    def note_look(self, path: Any, look: Callable[[str], object] = _stamp) -> None:
        """Only for the job's own code: libraries look through many folders that often change."""
        frame: FrameType | None = sys._getframe(1) if _recording else None
        while frame and _only_passes_on(frame):
            frame = frame.f_back
        if frame and _is_own(frame.f_code.co_filename):
            self._note(os.curdir if path is None else path, look)

    def _note(self, given: Any, look: Callable[[str], object]) -> None:
        if not isinstance(given, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100
        # The server watches the folder's own code, and says when it changes.
        watched = path.endswith(".py") and path.startswith(f"{self._folder}/")
        if not (
            watched or is_installed(path) or path.startswith(_NOT_SETTINGS) or path.endswith(".pyc")
        ):
            self._seen.setdefault((path, look), look(path))


def _only_passes_on(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("tockwork", "glob", "os", "pathlib")


def _is_own(file: str) -> bool:
    return file.startswith("/") and not is_installed(file)
