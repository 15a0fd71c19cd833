"""What a killed server's successor cannot learn from the table: which claims have not begun, and
which have ended without their outcomes being stored.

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

import msgspec

from tockwork.actions.attempt import Finished
from tockwork.limits import MB
from tockwork.worker.journal_line import SPACE_BYTES, JournalLine, read_record, write_record

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_LINES = 4096
"""Several times what may be claimed ahead, so that no line is used again too soon."""
_LINE_BYTES = 16
_OUTCOME_BYTES = MB


class ClaimJournal:
    """After the boot's id, it has a ring of claim tokens, each struck out just before its action
    begins. Then come a space for each of those lines, and the outcomes since the last commit."""

    def __init__(self, path: Path, boot_id: Path = _BOOT_ID) -> None:
        self._path = path
        self._boot = boot_id.read_bytes() if boot_id.exists() else b""
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._spaces_at = len(self._boot) + _LINES * _LINE_BYTES
        self._outcomes_at = self._spaces_at + _LINES * SPACE_BYTES
        self._spaces = range(self._spaces_at, self._outcomes_at, SPACE_BYTES)
        self._size = self._outcomes_at + _OUTCOME_BYTES
        self._lines = mmap.mmap(-1, self._size)
        """Mapped from the file once that is written, since a system call for each run is slow."""
        self._next, self._next_outcome_at = 0, self._outcomes_at
        self.shared: int | None = None
        """Its descriptor, if other processes may map it and write to it too."""

    @property
    def usable(self) -> bool:
        return bool(self._boot)

    def left_unbegun(self) -> set[str]:
        """The tokens that the last server claimed and never began. Call it before `start`."""
        lines = self._left()[len(self._boot) : self._spaces_at]
        return set(lines.decode(errors="replace").split())

    def left_ended(self) -> dict[str, tuple[int, Finished]]:
        """By token, when and how the last server's runs ended. Most have been stored since."""
        content, ended = self._left(), {}
        for at in self._spaces:
            if record := read_record(content, at):
                token, ended_at, output = msgspec.msgpack.decode(
                    record[0], type=tuple[str, int, bytes]
                )
                ended[token] = ended_at, Finished("succeeded", output.decode())
        at = self._outcomes_at
        while record := read_record(content, at):
            body, at = record
            token, ended_at, outcome = msgspec.msgpack.decode(body, type=tuple[str, int, Finished])
            ended[token] = ended_at, outcome
        return ended

    def start(self) -> None:
        os.ftruncate(self._file, 0)
        blank = self._boot.ljust(self._spaces_at).ljust(self._size, b"\0")
        with suppress(OSError):
            if os.pwrite(self._file, blank, 0) == self._size:
                self._lines = mmap.mmap(self._file, self._size)
                self.shared = self._file if self.usable else None

    def enter(self, tokens: Sequence[str]) -> list[JournalLine]:
        """Gives for each token what to call before its action begins."""
        if self._next + len(tokens) > _LINES:
            self._next = 0
        start, spaces = len(self._boot) + self._next * _LINE_BYTES, self._spaces[self._next :]
        self._next += len(tokens)
        end = start + len(tokens) * _LINE_BYTES
        self._lines[start:end] = "".join([token.ljust(_LINE_BYTES) for token in tokens]).encode()
        places = range(start, end, _LINE_BYTES)
        return [*map(JournalLine, repeat(self._lines), places, spaces, tokens)]

    def note_outcome(self, token: str, ended_at: int, outcome: Finished) -> None:
        record = token, ended_at, outcome
        self._next_outcome_at = write_record(self._lines, self._next_outcome_at, self._size, record)

    def forget_outcomes(self) -> None:
        self._next_outcome_at = self._outcomes_at

    def close(self) -> None:
        os.close(self._file)

    def _left(self) -> bytes:
        content = self._path.read_bytes()
        return content if self._boot and content.startswith(self._boot) else b""
