"""Output that never holds up its writer, whether the reader is slow, stuck or gone."""

import os
import select
import threading
from collections.abc import Callable, Iterable
from typing import TextIO

from tockwork.cli.terminal import Line, has_colour, render

BACKLOG_CHARACTERS = 4_000_000
"""Beyond this, lines are counted instead of kept."""

_GATHER_SECONDS = 0.02


class Outlet:
    """A thread of its own does the writing."""

    def __init__(self, stream: TextIO, backlog: int = BACKLOG_CHARACTERS) -> None:
        self.colour = has_colour(stream)
        self._backlog = backlog
        self._lock = threading.Lock()
        self._pending: list[str | Callable[[], Iterable[Line]]] = []
        self._characters = self._dropped_lines = 0
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._drain, args=(stream,), daemon=True)
        self._thread.start()

    def write(self, text: str) -> None:
        """Whole lines, already made safe for a terminal."""
        with self._lock:
            if self._characters < self._backlog:
                self._pending.append(text)
                self._characters += len(text)
            else:
                self._dropped_lines += text.count("\n")
        self._wanted.set()

    def say_all(self, lines: Iterable[Line]) -> None:
        self.write(render(lines, self.colour))

    def say_later(self, compose: Callable[[], Iterable[Line]]) -> None:
        """Reserves a position in the output for lines that take time to compose."""
        with self._lock:
            self._pending.append(compose)
        self._wanted.set()

    def close(self, patience: float) -> None:
        """Waits up to so many seconds for the rest to be written."""
        self._closing.set()
        self._wanted.set()
        self._thread.join(patience)

    def _drain(self, stream: TextIO) -> None:
        last = False
        while not last:
            self._wanted.wait()
            last = self._closing.wait(_GATHER_SECONDS)
            with self._lock:
                pending, dropped = self._pending, self._dropped_lines
                self._pending, self._characters, self._dropped_lines = [], 0, 0
                self._wanted.clear()
            if dropped:
                pending.append(f"({dropped:,} lines left out: the output was not being read)\n")
            texts = [one if isinstance(one, str) else self._composed(one) for one in pending]
            _write(stream, "".join(texts))
            if self._closing.is_set():
                self._wanted.set()

    def _composed(self, compose: Callable[[], Iterable[Line]]) -> str:
        try:
            return render(compose(), self.colour)
        except Exception as error:  # It would end this thread, and with it all later output.
            return f"(a line was left out: {error!r})\n"


def _write(stream: TextIO, text: str) -> None:
    # Not through the stream's buffer: a thread stuck there holds a lock that the exit needs.
    rest = memoryview(text.encode(stream.encoding, "backslashreplace"))
    while rest:
        try:
            rest = rest[os.write(stream.fileno(), rest) :]
        except BlockingIOError:
            select.select([], [stream], [])
        except OSError:
            return  # The reader is gone, or the disk is full.
