"""The server's ends of the fork server and of its children."""

from __future__ import annotations

import asyncio
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from io import FileIO
from itertools import count
from typing import Protocol

import msgspec

from tockwork.worker.process import wire
from tockwork.worker.process.prefetch import Tickets
from tockwork.worker.process.wire import EXIT, NOT_FORKED, ORDER, READ_BYTES, Order

# The server's import path is handed over, as it may have been set up by a launcher.
_START_FORK_SERVER = (
    "import sys; sys.path[:] = sys.argv[2:]\n"
    "from tockwork.worker.process.fork_server import main; main()"
)
KILL_PATIENCE = 5.0
"""Seconds to wait for a killed child, which a stuck device can keep from dying."""
_DRAIN_READS = 17
"""Enough to empty the largest pipe, yet bounded, as a stray process may still be filling it."""


class Listener(Protocol):
    def received(self, packet: wire.FromChild) -> None: ...

    def may_read_output(self) -> bool:
        """If not, it is asked again in the loop's next turn."""

    def printed(self, chunk: bytes) -> None: ...

    def exited(self, cause: str) -> None: ...


class ForkServerProcess:
    """Started on first use, and again if it dies."""

    def __init__(self, held_open: Sequence[int], journal: int | None) -> None:
        self._held_open, self.journal = held_open, journal
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = count(1)
        self._on_exit: dict[int, Callable[[str], None]] = {}

    def fork(self, descriptors: list[int], on_exit: Callable[[str], None]) -> int:
        number = next(self._numbers) % 2**31
        self._start()
        socket.send_fds(self._orders, [ORDER.pack(Order.FORK, number, 0)], descriptors)
        self._on_exit[number] = on_exit
        return number

    def order(self, order: Order, number: int, seconds: float = 0) -> None:
        if self._process is not None:
            with suppress(ConnectionError):  # Its death is about to be noticed.
                self._orders.sendall(ORDER.pack(order, number, seconds))

    async def close(self) -> None:
        """Returns once all children are dead."""
        if (process := self._process) is not None:
            self._disconnect("the scheduler stopped")
            await asyncio.to_thread(process.wait)

    def _start(self) -> None:
        if self._process is not None:
            if self._process.poll() is None:
                return
            self._lost()
        orders, their_orders = socket.socketpair()
        # A pipe holds thousands of unread reports, so the two never wait for each other.
        reading, writing = os.pipe()
        exits = FileIO(reading)
        with their_orders, FileIO(writing, "w") as their_exits:
            journal = -1 if self.journal is None else self.journal
            descriptors = [their_orders.fileno(), their_exits.fileno(), journal, *self._held_open]
            numbers = " ".join(map(str, descriptors))
            paths = [os.path.abspath(path) for path in sys.path if path]  # noqa: PTH100
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START_FORK_SERVER, numbers, *paths],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[one for one in descriptors if one >= 0],
                # Away from the terminal, whose Ctrl-C is for the server to act on.
                start_new_session=True,
            )
        self._orders, self._exits = orders, exits
        os.set_blocking(reading, False)
        asyncio.get_running_loop().add_reader(exits.fileno(), self._read_exits)

    def _read_exits(self) -> None:
        data = self._exits.read(READ_BYTES)
        if data == b"":
            self._lost()
        for number, code in EXIT.iter_unpack(data or b""):
            if on_exit := self._on_exit.pop(number, None):
                on_exit(_describe_exit(code))

    def _lost(self) -> None:
        assert self._process is not None
        self._process.wait()
        self._disconnect("the process that starts actions died")

    def _disconnect(self, cause: str) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(self._exits.fileno())
        self._orders.close()
        self._exits.close()
        self._process = None
        # Not at once: they may want new children, and one may be in the making now.
        for on_exit in self._on_exit.values():
            loop.call_soon(on_exit, cause)
        self._on_exit.clear()


def _describe_exit(code: int) -> str:
    if code == NOT_FORKED:
        return "the system refused to start another process"
    if code >= 0:
        return f"the process exited with status {code} before the function returned"
    if code == -signal.SIGKILL:
        return "the process was killed (SIGKILL), as happens when memory runs out"
    return f"the process crashed: {signal.strsignal(-code)}"


class ChildProcess:
    """One child's channel and output. It is usable at once: packets wait until it is forked."""

    def __init__(self, fork_server: ForkServerProcess, listener: Listener) -> None:
        self._fork_server = fork_server
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._unsent = bytearray()
        self._exiting = False
        self._output_open = True
        self.grace = 0
        """That of its latest call, in milliseconds."""
        self._tickets: Tickets | None = None
        with ExitStack() as theirs, ExitStack() as ours:
            self._channel, their_channel = socket.socketpair()
            ours.enter_context(self._channel)
            theirs.enter_context(their_channel)
            # A pipe rather than a socket, which programs could not open as /dev/stdout.
            self._output, their_output = os.pipe()
            ours.callback(os.close, self._output)
            theirs.callback(os.close, their_output)
            descriptors = [their_channel.fileno(), their_output]
            if fork_server.journal is not None:
                self._tickets = ours.enter_context(closing(Tickets()))
                descriptors.append(self._tickets.descriptor)
            self._number = fork_server.fork(descriptors, self._exited)
            ours.pop_all()
        self._channel.setblocking(False)
        os.set_blocking(self._output, False)
        self._printed = select.poll()
        self._printed.register(self._output, select.POLLIN)
        self._loop.add_reader(self._channel.fileno(), self._read_channel)
        self._loop.add_reader(self._output, self._on_output)

    def send(self, packet: wire.ToChild) -> bool:
        """False if the child is dead, and so has seen none of it."""
        data = wire.frame(packet)
        if not self._unsent:
            try:
                data = data[self._channel.send(data) :]
            except BlockingIOError:
                pass
            except OSError:
                return False
        if data:
            self._unsent += data
            self._loop.add_writer(self._channel.fileno(), self._write_channel)
        return True

    @property
    def can_prefetch(self) -> bool:
        return self._tickets is not None

    def call(self, calls: list[wire.Call]) -> bool:
        """They all have the same grace."""
        if (grace := calls[0].grace) != self.grace:
            self.grace = grace
            self._fork_server.order(Order.GRACE, self._number, grace / 1000)
        if self._tickets and len(calls) > 1:
            self._tickets.issue(len(calls) - 1)
        return self.send(wire.Calls(calls))

    def withdraw_calls(self) -> int:
        """How many of the last prefetched calls the child has not begun. It then never will."""
        count = 0
        while self._tickets and self._tickets.take():
            count += 1
        return count

    def let_exit(self) -> None:
        """The child reads no more, and ends as a script does."""
        self._exiting = True
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        self._fork_server.order(Order.KILL, self._number)

    def interrupt(self) -> None:
        self._exiting = True
        self._fork_server.order(Order.INTERRUPT, self._number)

    def drain_output(self) -> None:
        if not self._printed.poll(0):  # Cheaper than a read that raises.
            return
        for _ in range(_DRAIN_READS):
            if not self._read_output():
                return

    def _write_channel(self) -> None:
        try:
            del self._unsent[: self._channel.send(self._unsent)]
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()
        if not self._unsent:
            self._loop.remove_writer(self._channel.fileno())

    def _read_channel(self) -> bool:
        try:
            chunk = self._channel.recv(READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            # It may be alive, having closed its end. The fork server will say how it ended.
            self._loop.remove_reader(self._channel.fileno())
            if not self._exiting:
                self.kill()
        self._received += chunk
        while self._received and (body := wire.take_frame(self._received)) is not None:
            try:
                packet = wire.decode_from_child(body)
            except msgspec.DecodeError:
                self.kill()
                return False
            self._listener.received(packet)
        return bool(chunk)

    def _on_output(self) -> None:
        if self._listener.may_read_output():
            self._read_output()

    def _read_output(self) -> bool:
        if not self._output_open:
            return False
        try:
            chunk = os.read(self._output, READ_BYTES)
        except BlockingIOError:
            return False
        if chunk:
            self._listener.printed(chunk)
        else:
            self._loop.remove_reader(self._output)
            os.close(self._output)
            self._output_open = False
        return bool(chunk)

    def _exited(self, cause: str) -> None:
        self._exiting = True
        while self._read_channel():
            pass
        # The pipe stays open for any process that the child left, which SIGPIPE would kill.
        self.drain_output()
        self._loop.remove_reader(self._channel.fileno())
        self._loop.remove_writer(self._channel.fileno())
        self._channel.close()
        if self._tickets:
            self._tickets.close()
            self._tickets = None
        self._listener.exited(cause)
