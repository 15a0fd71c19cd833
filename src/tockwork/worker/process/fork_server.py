"""The warm parent: a process without threads that forks children, reaps them, and outlives the
server just long enough to kill them.

It never imports a job's code, so children share no connection or lock that a module opened.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from tockwork.worker.process import child, process_tree, supervisor
from tockwork.worker.process.wire import EXIT, INTERRUPTION, NOT_FORKED, ORDER, READ_BYTES, Order

_LAST_KILL_SECONDS = 5

EntryPoint = Callable[..., NoReturn]
"""What a forked process does, given its descriptors."""


def _work(channel: int, output: int) -> NoReturn:
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    child.serve(channel)


_ENTRY_POINTS: dict[int, EntryPoint] = {Order.FORK: _work, Order.SUPERVISE: supervisor.supervise}


class ForkServer:
    def __init__(self, orders: socket.socket, exits: int) -> None:
        self._orders = orders
        self._exits = exits
        self._numbers: dict[int, int] = {}
        """The server's number for each child, by process id."""
        self._woken, self._wake = os.pipe()

    def serve(self) -> None:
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
        try:
            with suppress(ConnectionError):
                while True:
                    for descriptor, _ in events.poll():
                        if descriptor == self._woken:
                            os.read(self._woken, READ_BYTES)
                            self._reap()
                        elif not self._obey():
                            return
        finally:
            self._kill_all()

    def _obey(self) -> bool:
        """False once the server has gone."""
        data, descriptors, _, _ = socket.recv_fds(self._orders, ORDER.size, 3)
        if not data:
            return False
        order, number = ORDER.unpack(data)
        if order in _ENTRY_POINTS:
            self._fork(number, _ENTRY_POINTS[order], descriptors)
        elif pid := next((pid for pid, known in self._numbers.items() if known == number), None):
            if order == Order.KILL:
                process_tree.kill_tree(pid)
            else:
                os.kill(pid, INTERRUPTION)
        return True

    def _fork(self, number: int, entry_point: EntryPoint, descriptors: list[int]) -> None:
        try:
            pid = os.fork()
        except OSError:
            os.write(self._exits, EXIT.pack(number, NOT_FORKED))
        else:
            if pid == 0:
                self._become_child(entry_point, descriptors)
            self._numbers[pid] = number
        for descriptor in descriptors:
            os.close(descriptor)

    def _become_child(self, entry_point: EntryPoint, descriptors: list[int]) -> NoReturn:
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for descriptor in (self._orders.detach(), self._exits, self._woken, self._wake):
                os.close(descriptor)
            process_tree.die_with_parent()
            process_tree.adopt_orphans()
            process_tree.volunteer_for_oom_killer()
            entry_point(*descriptors)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        exits = []
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                if pid in self._numbers:
                    process_tree.kill_group(pid)
                    exits.append((self._numbers.pop(pid), os.waitstatus_to_exitcode(status)))
        self._kill_orphans()
        for number, code in exits:
            os.write(self._exits, EXIT.pack(number, code))

    def _kill_orphans(self) -> None:
        for pid in process_tree.children_of(os.getpid()):
            if pid not in self._numbers:
                process_tree.kill_tree(pid)

    def _kill_all(self) -> None:
        for pid in self._numbers:
            process_tree.kill_tree(pid)
        self._numbers.clear()
        # A process that forked as it was killed leaves an orphan, which then becomes ours.
        deadline = time.monotonic() + _LAST_KILL_SECONDS
        with suppress(ChildProcessError):
            while time.monotonic() < deadline:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    self._kill_orphans()
                    time.sleep(0.002)


def main() -> NoReturn:
    orders, exits = map(int, sys.argv[1:3])
    del sys.argv[1:]
    child.prepare()
    # The collector would otherwise write to every inherited object, and so copy it to each child.
    gc.freeze()
    ForkServer(socket.socket(fileno=orders), exits).serve()
    os._exit(0)
