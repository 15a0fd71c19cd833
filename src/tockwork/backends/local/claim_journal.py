"""Which claims have not begun, so that a killed server's successor can run them after all.

The file is never synced, which makes it nearly free. Its writes survive the death of the process
but not that of the machine, so it is believed only within the boot that wrote it. Whatever it
fails to say leaves a run `interrupted`, and never runs one twice.
"""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path

from tockwork.worker.journal_line import JournalLine

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_LINES = 4096
"""Several times what may be claimed ahead, so that no line is used again too soon."""
_LINE_BYTES = 16


class ClaimJournal:
    """A ring of claim tokens, each struck out just before its action begins."""

    def __init__(self, path: Path, boot_id: Path = _BOOT_ID) -> None:
        self._path = path
        self._boot = boot_id.read_bytes() if boot_id.exists() else b""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._size = len(self._boot) + _LINES * _LINE_BYTES
        self._lines = mmap.mmap(-1, self._size)
        """Mapped from the file once that is written, since a system call for each run is slow."""
        self._next = 0
        self.shared: int | None = None
        """Its descriptor, if other processes may map it and strike out lines too."""

    @property
    def usable(self) -> bool:
        return bool(self._boot)

    def left_unbegun(self) -> set[str]:
        """The tokens that the last server claimed and never began. Call it before `start`."""
        content = self._path.read_bytes()
        if not self._boot or not content.startswith(self._boot):
            return set()
        return set(content.removeprefix(self._boot).decode(errors="replace").split())

    def start(self) -> None:
        os.ftruncate(self._file, 0)
        with suppress(OSError):
            if os.pwrite(self._file, self._boot.ljust(self._size), 0) == self._size:
                self._lines = mmap.mmap(self._file, self._size)
                self.shared = self._file if self.usable else None

    def enter(self, tokens: Sequence[str]) -> list[JournalLine]:
        """Gives for each token what to call before its action begins."""
        if self._next + len(tokens) > _LINES:
            self._next = 0
        start = len(self._boot) + self._next * _LINE_BYTES
        self._next += len(tokens)
        end = start + len(tokens) * _LINE_BYTES
        self._lines[start:end] = "".join([token.ljust(_LINE_BYTES) for token in tokens]).encode()
        return [*map(JournalLine, repeat(self._lines), range(start, end, _LINE_BYTES), tokens)]

    def close(self) -> None:
        os.close(self._file)
