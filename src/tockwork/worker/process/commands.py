"""The processes of `shell` actions: the server's side of the supervisor."""

import asyncio
import marshal
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from tockwork.actions.process import once_descriptors_allow
from tockwork.actions.step import ActionFailed, Command
from tockwork.worker.process import process_tree
from tockwork.worker.process.supervisor import LENGTH, frame

DESCRIPTORS_PER_COMMAND = 2
"""What a running command holds open in this process: a pipe for each of its output streams."""

_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
"""Read on import, which is before the server raises its own limit."""
_START_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv.pop(1))\n"
    "from tockwork.worker.process.supervisor import main; main()"
)
_STARTING_AT_ONCE = 4
"""These count as begun if the server is killed, though the supervisor may not have got to them."""
_READ_BYTES = 65536
_NAMED_LEFTOVERS = 20
_POLL_SECONDS = 0.02


class _Started:
    """What the supervisor has reported about one command."""

    def __init__(self, command: Command, turns: asyncio.Semaphore) -> None:
        self.command = command
        self._turns: asyncio.Semaphore | None = turns
        self.pid: int | None = None
        self.status: int | None = None
        self.failure: str | None = None
        self.left: list[tuple[int, str]] = []
        self.exited, self.synced, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def end_turn(self) -> None:
        if self._turns is not None:
            self.command.streams.handed_over()
            self._turns.release()
            self._turns = None

    def hear(self, event: str, detail: Any) -> None:
        self.end_turn()
        if event == "started":
            self.pid = detail
        elif event == "exited":
            self.status = detail
            self.exited.set()
        elif event == "failed":
            self.failure = detail
        elif event == "left":
            self.left = detail
        elif event == "synced":
            self.synced.set()
        else:
            for waited_for in (self.exited, self.synced, self.ended):
                waited_for.set()


class _Connection:
    """One supervisor process."""

    def __init__(self, held_open: Sequence[int]) -> None:
        self.commands: dict[int, _Started] = {}
        self.ready = asyncio.Event()
        self.is_open = True
        self._received = bytearray()
        self._unsent: deque[tuple[memoryview, tuple[int, ...]]] = deque()
        self._loop = asyncio.get_running_loop()
        self._channel, theirs = socket.socketpair()
        arguments = [str(Path(__file__).parents[3]), str(theirs.fileno()), str(_OPEN_FILES)]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-S", "-c", _START_SUPERVISOR, *arguments, *_places()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *held_open],
                # Away from the terminal, whose Ctrl-C is for the server to act on.
                start_new_session=True,
            )
        self._channel.setblocking(False)
        self._loop.add_reader(self._channel.fileno(), self._read)

    def send(self, *message: Any, descriptors: tuple[int, ...] = ()) -> None:
        if self.is_open:
            self._unsent.append((memoryview(frame(*message)), descriptors))
            if len(self._unsent) == 1:
                self._write()
                if self._unsent:
                    self._loop.add_writer(self._channel.fileno(), self._write_more)

    def close(self, cause: str) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._channel.fileno())
            self._loop.remove_writer(self._channel.fileno())
            self._channel.close()
            self.ready.set()
            for started in self.commands.values():
                if started.status is None:
                    started.hear("failed", f"the command was lost: {cause}")
                started.hear("ended", None)

    def _write(self) -> None:
        while self._unsent:
            data, descriptors = self._unsent[0]
            try:
                if descriptors:
                    sent = socket.send_fds(self._channel, [data], descriptors)
                else:
                    sent = self._channel.send(data)
            except ConnectionError:  # Its death is about to be noticed.
                sent = len(data)
            except OSError:
                return
            if sent < len(data):
                self._unsent[0] = data[sent:], ()
            else:
                self._unsent.popleft()

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._channel.fileno())

    def _read(self) -> None:
        try:
            chunk = self._channel.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            for started in self.commands.values():
                if started.pid and started.status is None:
                    process_tree.kill_tree(started.pid)
            self.close("the process that starts commands died")
            self.process.wait()
            return
        self.ready.set()
        self._received += chunk
        while len(self._received) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                break
            event, number, detail = marshal.loads(self._received[LENGTH.size : end])
            del self._received[:end]
            if number in self.commands:
                self.commands[number].hear(event, detail)


class Commands:
    """Running commands end with this process, however that ends.

    What a finished command leaves running goes on if `guarded`. Otherwise it is stopped, because
    Lambda would freeze it and thaw it during some other run.
    """

    def __init__(
        self,
        *,
        guarded: bool,
        on_served: Callable[[], None] | None = None,
        held_open: Sequence[int] = (),
    ) -> None:
        """`on_served` is called when the last command that waited for its turn has it."""
        self.waiting = 0
        self._on_served, self._held_open = on_served, held_open
        self._keep_leftovers = guarded
        self._supervisor: _Connection | None = None
        self._numbers = count(1)
        self._turns = asyncio.Semaphore(_STARTING_AT_ONCE)

    async def run(
        self, command: Command, stdout: int, stderr: int, begin: Callable[[], None]
    ) -> int:
        await self._take_turn()
        number, started = next(self._numbers), _Started(command, self._turns)
        try:
            supervisor = await once_descriptors_allow(self._connect)
            await supervisor.ready.wait()
            if not supervisor.is_open:
                raise ActionFailed("the process that starts commands could not start")
        except BaseException:
            started.end_turn()
            raise
        supervisor.commands[number] = started
        try:
            begin()
            what = command.arguments, command.environment, command.folder, command.temporary
            supervisor.send("start", number, *what, command.grace, descriptors=(stdout, stderr))
            await self._follow(supervisor, number, command)
        finally:
            started.end_turn()
            del supervisor.commands[number]
        if started.left:
            command.streams.note(self._describe(started.left, "command"))
        if started.status is None:
            raise ActionFailed(started.failure or "the command was lost")
        return started.status

    def pid_of(self, command: Command) -> int | None:
        return next((pid for one, pid in self.at_work() if one is command), None)

    def at_work(self) -> Iterator[tuple[Command, int]]:
        running = self._supervisor.commands.values() if self._supervisor else ()
        return ((one.command, one.pid) for one in running if one.pid)

    async def settle_leftovers(self, pids: Iterable[int], grace: float) -> str | None:
        """Treats what a function has left running as it does a command's. Gives the log's line."""
        left = [(one.pid, one.name) for one in map(process_tree.describe, pids) if one]
        if not self._keep_leftovers:
            doomed = [pid for root, _ in left for pid in process_tree.tree(root)]
            deadline = time.monotonic() + grace
            for pid in doomed:
                with suppress(OSError):
                    os.kill(pid, signal.SIGTERM)
            try:
                while any(map(process_tree.describe, doomed)) and time.monotonic() < deadline:
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                for pid in filter(process_tree.describe, doomed):
                    process_tree.kill_tree(pid)
        return self._describe(left, "function") if left else None

    async def close(self) -> None:
        if (supervisor := self._supervisor) is not None:
            self._supervisor = None
            supervisor.close("the scheduler stopped")
            await asyncio.to_thread(supervisor.process.wait)

    async def _take_turn(self) -> None:
        waits = self._turns.locked()
        self.waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self.waiting -= 1
            if waits and not self.waiting and self._on_served:
                self._on_served()

    def _connect(self) -> _Connection:
        if self._supervisor is None or not self._supervisor.is_open:
            self._supervisor = _Connection(self._held_open)
        return self._supervisor

    async def _follow(self, supervisor: _Connection, number: int, command: Command) -> None:
        started = supervisor.commands[number]
        try:
            await started.exited.wait()
            if started.status is not None:
                await command.streams.wait_closed()
        except asyncio.CancelledError:
            finished = False
            try:
                if command.beats_timer() and supervisor.is_open:
                    # This process may have been frozen, with the news still on its way.
                    supervisor.send("sync", number)
                    await started.synced.wait()
                    finished = started.status is not None and command.streams.drain()
            except asyncio.CancelledError:
                await _stop(supervisor, number, 0)
                raise
            if not finished:
                await _stop(supervisor, number, command.grace)
                raise
        if started.ended.is_set():
            return
        supervisor.send("release", number, self._keep_leftovers)
        try:
            await started.ended.wait()
        except asyncio.CancelledError:
            await _stop(supervisor, number, 0)
            if not command.beats_timer():
                raise

    def _describe(self, left: list[tuple[int, str]], starter: str) -> str:
        names = ", ".join(f"{name} (pid {pid})" for pid, name in sorted(left)[:_NAMED_LEFTOVERS])
        if len(left) > _NAMED_LEFTOVERS:
            names += f" and {len(left) - _NAMED_LEFTOVERS} more"
        if self._keep_leftovers:
            return f"Left running: {names}"
        return f"Stopped what the {starter} left running, as nothing outlives a run here: {names}"


async def _stop(supervisor: _Connection, number: int, grace: float) -> None:
    """Returns once its processes have gone. Cancelling this kills them at once."""
    supervisor.send("stop", number, grace)
    while True:
        try:
            await supervisor.commands[number].ended.wait()
        except asyncio.CancelledError:
            supervisor.send("stop", number, 0)
        else:
            return


def _places() -> list[str]:
    """Where temporary folders may go, best first."""
    chosen = (tempfile.tempdir, os.environ.get("TMPDIR"))
    return list(dict.fromkeys([*filter(None, chosen), "/tmp", "/var/tmp", "/dev/shm"]))
