"""Prefetching: in a burst of very short calls a child is sent many at once, and takes them in turn.

The server issues a ticket for each call after the first, and the child begins one only with a
ticket. Whichever of the two takes a ticket has it alone. So the server can take calls back at any
moment, as when the one before them turns out slow, and knows exactly which will never begin.

The server may be far behind in reading the answers. So a child goes on only once it has noted the
last call's output in the claim journal, where a killed server's successor finds it.
"""

import fcntl
import os
import termios
from mmap import mmap
from time import time_ns

from tockwork.worker.journal_line import SPACE_BYTES, STRUCK_OUT, write_record
from tockwork.worker.process.wire import Line

MOST_CALLS = 128
MOST_CHARACTERS = 8192
"""Of one call's data. A call that is taken back must be sent again."""
MOST_OUTPUT = SPACE_BYTES - 40
"""Bytes. The rest of a line's space is for the claim's token, the time and the record's header."""

_SECONDS = 0.005
"""A child is sent as many calls as it is expected to get through in this time."""
_LEAST_STREAK = 32
_NOTHING_UNREAD = bytes(4)


class Streak:
    """A function's latest calls in a row that neither waited, printed nor failed."""

    def __init__(self) -> None:
        self.calls, self._seconds = 0, 0.0

    def add(self, seconds: float) -> None:
        self.calls += 1
        self._seconds += (seconds - self._seconds) / min(self.calls, MOST_CALLS)

    def end(self) -> None:
        self.calls = 0

    @property
    def worth_prefetching(self) -> int:
        """It grows with the streak, so that few calls stand behind one of the odd slow ones."""
        if self.calls < _LEAST_STREAK:
            return 0
        return min(self.calls // 2, MOST_CALLS, int(_SECONDS / max(self._seconds, 1e-6)))


class Tickets:
    """A counter that the server shares with one child. Only Linux has it, as it has the journal."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor = os.eventfd(0, os.EFD_SEMAPHORE | os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self.descriptor = descriptor

    def issue(self, count: int) -> None:
        os.eventfd_write(self.descriptor, count)

    def take(self) -> bool:
        try:
            os.eventfd_read(self.descriptor)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        os.close(self.descriptor)


class Prefetched:
    """The child's side."""

    def __init__(self, tickets: int, journal: mmap) -> None:
        os.set_inheritable(tickets, False)
        self._tickets, self._journal = Tickets(tickets), journal

    def go_on(self, ended: Line, output: bytes, following: Line) -> bool:
        """Whether the next call may follow, once the server has been told so. That message fails
        if the server has died, so its successor never finds a line that is struck out too late."""
        try:
            # The server could not tell the last call's output from the next one's.
            unread = fcntl.ioctl(1, termios.FIONREAD, _NOTHING_UNREAD)
            if unread != _NOTHING_UNREAD or not self._tickets.take():
                return False
        except OSError:  # The function has closed one of the two.
            return False
        _, space_at, token = ended
        record = token, time_ns() // 1_000_000, output
        write_record(self._journal, space_at, space_at + SPACE_BYTES, record)
        self._journal[following[0]] = STRUCK_OUT
        return True
