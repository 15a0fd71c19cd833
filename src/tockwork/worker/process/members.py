"""The pool's records: a call, the function that it needs, and the child that serves it."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tockwork.limits import LOG_BYTES
from tockwork.worker.process import wire
from tockwork.worker.process.handles import KILL_PATIENCE, ChildProcess
from tockwork.worker.process.prefetch import Streak

if TYPE_CHECKING:
    from tockwork.worker.process.pool import Pool

SHORT_CALL_SECONDS = 0.02


class Caller(Protocol):
    @property
    def allowed_secrets(self) -> tuple[str, ...] | None:
        """Its named worker's list, or None if it may read all."""

    def begin(self) -> None:
        """Called before a child can see the call."""

    def start_clock(self) -> None:
        """Called when the call has a child that is running."""

    def write(self, chunk: bytes) -> None: ...

    def secret(self, name: str) -> str | None:
        """Blocks."""

    async def read_secret(self, name: str) -> str | None: ...

    def refusal_of(self, name: str) -> str | None: ...

    def parent(self) -> str: ...

    def share_secrets(self, known: set[str]) -> None:
        """Afterwards the caller masks all of `known`, and `known` has all the caller's."""


class Request:
    __slots__ = ("call", "caller", "child", "done", "waited")

    def __init__(self, call: wire.Call, caller: Caller) -> None:
        self.call = call
        self.caller = caller
        self.done: asyncio.Future[wire.Done] = asyncio.get_running_loop().create_future()
        self.child: Member | None = None
        self.waited = False


class Function:
    def __init__(self, folder: str | None, name: str, fresh: bool) -> None:
        self.key = folder
        self.folder = str(Path(folder or ".").absolute())
        self.name, self.fresh = name, fresh
        self.queue: deque[Request] = deque()
        self.idle: list[Member] = []
        self.kept: dict[str, Member] = {}
        """Idle too, by job."""
        self.jobs: set[str] = set()
        self.short_running = 0
        self.size = 0
        self.short_calls = 0
        """How many of its latest calls in a row computed only briefly."""
        self.waits = False
        """Whether its latest call did. If not, more children than processors gain nothing."""
        self.streak = Streak()
        self.is_flooded = False
        """Its queue has been long, and not empty since. So its calls were claimed ahead of room."""

    @property
    def at_work(self) -> int:
        return self.size - len(self.idle) - len(self.kept)

    @property
    def computes_little(self) -> bool:
        return self.short_calls >= 2

    def followers(self) -> list[Request]:
        """The calls to prefetch behind the first in the queue."""
        first, followers = self.queue[0], []
        if first.call.journal_line is None:
            return []
        allowed, grace = first.caller.allowed_secrets, first.call.grace
        for request in islice(self.queue, 1, 1 + self.streak.worth_prefetching):
            call = request.call
            if call.journal_line is None or call.grace != grace or request.done.cancelled():
                break
            if request.caller.allowed_secrets != allowed:
                break
            followers.append(request)
        return followers


class Member:
    def __init__(self, pool: Pool, function: Function, preload: bool) -> None:
        self.pool, self.function = pool, function
        self.request: Request | None = None
        self.prefetched: deque[Request] = deque()
        """Sent to follow `request`."""
        self._caught_up: asyncio.Future[None] | None = None
        self.job = ""
        self.pid: int | None = None
        self.idle_since = time.monotonic()
        self.started = self.reviewed = self.outdated = False
        self.short_running = True
        self.runs = 0
        self.early_output = bytearray()
        """What its import printed ahead of its first call, in whose log that belongs."""
        self._holding_since: float | None = None
        self.last_answer: wire.Done | None = None
        """Held back until it has exited: as with a script, its threads are part of the run."""
        self.allowed_secrets: tuple[str, ...] | None = None
        self.secrets: set[str] = set()
        """All that it was ever told, as a global may keep one and print it in a later run."""
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._verdict: asyncio.Future[bool] | None = None
        self._telling: asyncio.Future[None] | None = None
        self.process = ChildProcess(pool.fork_server, self)
        module, _, name = function.name.partition(":")
        self.process.send(
            wire.Enter(function.folder, module, name, preload, function.fresh, pool.most_noted)
        )

    def received(self, packet: wire.FromChild) -> None:
        request = self.request
        if isinstance(packet, wire.Done):
            self._conclude(packet)
        elif isinstance(packet, wire.Started):
            self.started, self.pid = True, packet.pid
            if request is not None:
                request.caller.start_clock()
        elif isinstance(packet, wire.Verdict):
            if self._verdict is not None:
                self._verdict.set_result(packet.needs_exit)
        elif request is None:
            return
        elif isinstance(packet, wire.Outdated):
            self._requeue_prefetched()
            self.request = request.child = None
            if not request.done.done():
                self.function.queue.appendleft(request)
            self.pool.replace(self)
        elif isinstance(packet, wire.WantParent):
            self.process.send(wire.Parent(request.caller.parent()))
        else:
            self._telling = asyncio.ensure_future(self._tell_secret(request, packet.name))

    def begin(self, request: Request) -> None:
        request.child, self.request, self.reviewed = self, request, False
        self.job = request.call.job
        if self.started:
            request.caller.start_clock()
        if self.secrets:
            request.caller.share_secrets(self.secrets)
        if self.early_output:
            request.caller.write(bytes(self.early_output))
            self.early_output.clear()

    def withdraw(self) -> None:
        """Queues the prefetched calls again, but for those that the child has begun meanwhile."""
        if self.prefetched:
            self._requeue(self.process.withdraw_calls())

    async def catch_up(self) -> None:
        """Afterwards `request` is the child's last call, so stopping the child hits no other."""
        self.withdraw()
        if self.prefetched:
            self._caught_up = self._caught_up or asyncio.get_running_loop().create_future()
            await asyncio.shield(self._caught_up)

    def may_read_output(self) -> bool:
        """Only once it is known whose it is."""
        self.withdraw()
        return not self.prefetched

    def has_held_for(self, seconds: float) -> bool:
        since = self._holding_since
        return since is not None and time.monotonic() - since > seconds

    def printed(self, chunk: bytes) -> None:
        if self.request is not None:
            self.function.streak.end()
            self.request.caller.write(chunk)
        elif not self.runs:
            self.early_output += chunk
            del self.early_output[LOG_BYTES:]

    def exited(self, cause: str) -> None:
        self._requeue_prefetched()
        self._answer(self.last_answer or wire.Done(error=cause))
        self.gone.set_result(None)
        self.pool.replace(self)

    async def needs_exit(self, patience: float) -> bool:
        verdict = self._verdict = asyncio.get_running_loop().create_future()
        self.process.send(wire.Probe())
        either: list[asyncio.Future[Any]] = [verdict, self.gone]
        await asyncio.wait(either, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        return not verdict.done() or verdict.result()

    async def stop(self, grace: float) -> None:
        self.process.interrupt()
        try:
            await asyncio.wait([self.gone], timeout=grace)
        finally:
            self.process.kill()
        await asyncio.wait([self.gone], timeout=KILL_PATIENCE)

    async def _tell_secret(self, request: Request, name: str) -> None:
        try:
            value = await request.caller.read_secret(name)
        except Exception as error:
            self.last_answer = wire.Done(error=f"could not read secret {name!r}: {error}")
            self.process.kill()
            return
        if not self.gone.done():
            self.process.send(wire.Secret(value, request.caller.refusal_of(name)))

    def _conclude(self, done: wire.Done) -> None:
        function, is_short = self.function, done.reusable and done.seconds < SHORT_CALL_SECONDS
        function.short_calls = function.short_calls + 1 if is_short else 0
        function.waits = done.waited
        if is_short and not done.waited and len(done.output) <= self.pool.most_noted:
            function.streak.add(done.seconds)
        else:
            function.streak.end()
        self.runs += 1
        if done.holds_back and self._holding_since is None:
            self._holding_since = time.monotonic()
        if done.goes_on:
            self._answer(done)
            self.begin(self.prefetched.popleft())
            if not self.prefetched:
                self._note_caught_up()
            return
        self._requeue_prefetched()
        if done.reusable:
            self.process.drain_output()
            self._answer(done)
            self.pool.release(self)
        else:
            self.last_answer = done
            self.process.let_exit()

    def _requeue_prefetched(self) -> None:
        """The child has dropped them all."""
        if self.prefetched:
            self.process.withdraw_calls()
            self._requeue(len(self.prefetched))

    def _requeue(self, count: int) -> None:
        if not count:
            return
        for _ in range(count):
            request = self.prefetched.pop()
            request.child, request.waited = None, True
            self.function.queue.appendleft(request)
        self.function.streak.end()
        self.pool.serve_soon(self.function)
        if not self.prefetched:
            self._note_caught_up()

    def _note_caught_up(self) -> None:
        if self._caught_up is not None:
            self._caught_up.set_result(None)
            self._caught_up = None
        self.pool.caught_up(self)

    def _answer(self, done: wire.Done) -> None:
        request, self.request = self.request, None
        if request is not None:
            request.caller.share_secrets(self.secrets)
            if not request.done.done():
                request.done.set_result(done)
