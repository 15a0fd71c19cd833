"""The warm parent: a process without threads that forks children, reaps them, and outlives the
server just long enough to stop them.

It never imports a job's code, so children share no connection or lock that a module opened.
"""

import gc
import mmap
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tockwork.worker.process import child, open_files, process_tree
from tockwork.worker.process.prefetch import Prefetched
from tockwork.worker.process.wire import EXIT, INTERRUPTION, NOT_FORKED, ORDER, READ_BYTES, Order

_LAST_KILL_SECONDS = 5

_LINGER_POLL_MILLISECONDS = 100
_STOPPING_POLL_MILLISECONDS = 10
_HEAD_START_SECONDS = 0.5
"""For the function, over the commands of its other threads. A pool of threads whose commands
ended first would begin its next ones."""


@dataclass(slots=True)
class _Forked:
    pid: int
    stopping: list[int] | None = None
    """Once it is asked to stop: all that it had started."""
    code: int | None = None
    grace: float = 0
    kill_at: float = 0
    unasked: list[int] = field(default_factory=list)
    """Those of `stopping` that get SIGTERM only at `ask_at`."""
    ask_at: float = 0


class _InChild(Exception):
    """Leaves the fork server's loop, so that a child can end by returning from `main`."""


class ForkServer:
    def __init__(self, orders: socket.socket, exits: int) -> None:
        self._orders = orders
        self._exits = exits
        self._children: dict[int, _Forked] = {}
        """By the server's number for each."""
        self._woken, self._wake = os.pipe()

    def serve(self) -> None:
        """Returns once the server has gone."""
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        # Only the server's end ends the fork server: it has to be there to clear up.
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        process_tree.adopt_orphans()
        # poll, since the descriptors come from a server that may have more than select allows.
        events = select.poll()
        events.register(self._orders, select.POLLIN)
        events.register(self._woken, select.POLLIN)
        with suppress(ConnectionError):
            while True:
                lingering = any(
                    one.code is not None or one.unasked for one in self._children.values()
                )
                ready = dict(events.poll(_LINGER_POLL_MILLISECONDS if lingering else None))
                if self._woken in ready:
                    os.read(self._woken, READ_BYTES)
                if self._woken in ready or lingering:
                    self._reap()
                if self._orders.fileno() in ready and not self._obey():
                    break
        self._stop_all()

    def _obey(self) -> bool:
        """False once the server has gone."""
        data, descriptors, _, _ = socket.recv_fds(self._orders, ORDER.size, 3)
        if not data:
            return False
        order, number, seconds = ORDER.unpack(data)
        if order == Order.FORK:
            self._fork(number, descriptors)
        elif order == Order.KILL_LEFTOVERS:
            known = {forked.pid for forked in self._children.values()}
            for pid in set(process_tree.children_of(os.getpid())) - known:
                process_tree.kill_tree(pid)
        elif forked := self._children.get(number):
            if order == Order.GRACE:
                forked.grace = seconds
            else:
                _kill(forked) if order == Order.KILL else _interrupt(forked)
        return True

    def _fork(self, number: int, descriptors: list[int]) -> None:
        try:
            pid = os.fork()
        except OSError:
            os.write(self._exits, EXIT.pack(number, NOT_FORKED))
        else:
            if pid == 0:
                self._become_child()
                raise _InChild(*descriptors)
            self._children[number] = _Forked(pid)
        for descriptor in descriptors:
            os.close(descriptor)

    def _become_child(self) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in (self._orders.detach(), self._exits, self._woken, self._wake):
            os.close(descriptor)
        process_tree.die_with_parent()
        process_tree.adopt_orphans()
        process_tree.volunteer_for_oom_killer()

    def _reap(self) -> None:
        codes = {}
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                codes[reaped[0]] = os.waitstatus_to_exitcode(reaped[1])
        for number, forked in list(self._children.items()):
            forked.code = codes.get(forked.pid, forked.code)
            if forked.unasked and (forked.code is not None or time.monotonic() >= forked.ask_at):
                _terminate(forked.unasked)
                forked.unasked = []
            if forked.code is None:
                continue
            if forked.stopping is None:
                if forked.code:  # A crash: its subprocesses must not go on beside a retry.
                    process_tree.kill_group(forked.pid)
            elif any(map(_exists, [-forked.pid, *forked.stopping])):
                continue  # They have the rest of the grace.
            del self._children[number]
            with suppress(ConnectionError):  # The server has died.
                os.write(self._exits, EXIT.pack(number, forked.code))

    def _stop_all(self) -> None:
        """Each child has its grace, as if the server had stopped it."""
        outputs = _take_over_output([forked.pid for forked in self._children.values()])
        for forked in self._children.values():
            if forked.stopping is None:
                _interrupt(forked)
        while self._children:
            for pipe, _ in outputs.poll(_STOPPING_POLL_MILLISECONDS):
                if not os.read(pipe, READ_BYTES):
                    outputs.unregister(pipe)
            self._reap()
            now = time.monotonic()
            for number, forked in list(self._children.items()):
                if now >= forked.kill_at:
                    _kill(forked)
                if now >= forked.kill_at + _LAST_KILL_SECONDS:
                    del self._children[number]


def _take_over_output(pids: list[int]) -> "select.poll":
    """The server read it. With no reader, clean-up that prints would fail."""
    outputs = select.poll()
    for pid in pids:
        stream = Path(f"/proc/{pid}/fd/2")
        with suppress(OSError):
            if stream.is_fifo():
                outputs.register(os.open(stream, os.O_RDONLY | os.O_NONBLOCK), select.POLLIN)
    return outputs


def _interrupt(forked: _Forked) -> None:
    forked.stopping = process_tree.tree(forked.pid)[1:]
    forked.kill_at = time.monotonic() + forked.grace
    forked.ask_at = time.monotonic() + min(_HEAD_START_SECONDS, forked.grace / 4)
    of_threads = process_tree.children_of(forked.pid, but_thread=forked.pid)
    forked.unasked = [pid for one in of_threads for pid in process_tree.tree(one)]
    # The function first, or it could take the end of a command for its cue to go on.
    os.kill(forked.pid, INTERRUPTION)
    _terminate(pid for pid in forked.stopping if pid not in forked.unasked)
    os.kill(forked.pid, signal.SIGCONT)  # It may have been paused for lack of memory.


def _terminate(pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, signal.SIGTERM)
            os.kill(pid, signal.SIGCONT)


def _kill(forked: _Forked) -> None:
    for pid in (forked.pid, *(forked.stopping or ())):
        process_tree.kill_tree(pid)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def main() -> None:
    orders, exits, journal, *held_open = map(int, sys.argv[1].split())
    lines = None
    if journal >= 0:
        lines = mmap.mmap(journal, 0)
        os.close(journal)
    open_files.note_inherited()
    del sys.argv[1:]
    child.prepare()
    # Until a child is ready for it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPTION])
    # The collector would otherwise write to every inherited object, and so copy it to each child.
    gc.freeze()
    try:
        ForkServer(socket.socket(fileno=orders), exits).serve()
        os._exit(0)
    except _InChild as forked:
        channel, output, *tickets = forked.args
    for descriptor in held_open:
        # What a function leaves running must not hold it, nor a function's file take its number.
        os.dup2(0, descriptor, inheritable=False)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    child.open_streams()
    child.Child(channel, None if lines is None else Prefetched(tickets[0], lines)).serve()
