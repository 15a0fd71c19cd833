"""Warm children for Python actions: as few as keep the processors busy, and more while they wait.

Each folder of code has children of its own, so modules of the same name never meet.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from tockwork.limits import PROCESSES_PER_FOLDER, PYTHON_PROCESSES
from tockwork.worker.process import wire
from tockwork.worker.process.handles import KILL_PATIENCE, ChildProcess, ForkServerProcess

SHORT_RUNNING_CHILDREN = 16
"""How many of a folder's children may be idle or on short calls. More would not go faster."""
REVIEW_EVERY = 0.01
"""Seconds. A call that spans two reviews is a long one, and makes room for another child."""
LOADING_PATIENCE = 2.0
"""Seconds before a slow import counts as a long call."""
IDLE_SECONDS = 10.0
LAST_IDLE_SECONDS = 300.0
LAST_CHILDREN = 2
"""The most recently used children stay for longer, so that frequent jobs find their code loaded."""
INTERRUPT_PATIENCE = 0.25
"""Seconds that a stopped child has to say where it was, before it is killed."""


class Caller(Protocol):
    def begin(self) -> None:
        """Called before a child can see the call."""

    def write(self, chunk: bytes) -> None: ...

    def secret(self, name: str) -> str | None: ...

    def parent(self) -> str: ...

    def share_secrets(self, known: set[str]) -> None:
        """Afterwards the caller masks all of `known`, and `known` has all the caller's."""


class _Request:
    __slots__ = ("call", "caller", "child", "counted", "done")

    def __init__(self, call: wire.Call, caller: Caller) -> None:
        self.call = call
        self.caller = caller
        self.done: asyncio.Future[wire.Done] = asyncio.get_running_loop().create_future()
        self.child: _Child | None = None
        self.counted = False
        """Whether it had to wait for a child, and so was counted in `Pool.waiting`."""


class _Folder:
    def __init__(self, path: str | None) -> None:
        self.path = str(Path(path or ".").absolute())
        self.queue: deque[_Request] = deque()
        self.idle: list[_Child] = []
        self.short_running = 0
        self.size = 0


class _Child:
    def __init__(self, pool: Pool, folder: _Folder) -> None:
        self.pool = pool
        self.folder = folder
        self.request: _Request | None = None
        self.since = time.monotonic()
        """When it last became idle, or began to load code."""
        self.loading = True
        self.reviewed = False
        self.slow = False
        self.outdated = False
        self.preloaded: set[str] = set()
        self.secrets: set[str] = set()
        """All that it was ever told, as a module may keep one and print it in a later run."""
        self._gone = asyncio.Event()
        self.process = ChildProcess(pool.fork_server, self)
        self.process.send(wire.Enter(folder.path))

    def received(self, packet: wire.FromChild) -> None:
        if isinstance(packet, wire.Done):
            self.process.drain_output()
            self.loading = False
            self._answer(packet)
            self.pool.release(self, packet.reusable and not self.outdated)
        elif isinstance(packet, wire.Loading):
            self.loading = packet.active
            self.since = time.monotonic()
        elif self.request is None:
            return
        elif isinstance(packet, wire.WantParent):
            self.process.send(wire.Parent(self.request.caller.parent()))
        else:
            self._tell_secret(self.request, packet.name)

    def printed(self, chunk: bytes) -> None:
        if self.request is not None:
            self.request.caller.write(chunk)

    def exited(self, cause: str) -> None:
        self._answer(wire.Done(error=cause))
        self._gone.set()
        self.pool.release(self, reusable=False)

    async def stop(self) -> None:
        self.process.interrupt()
        try:
            await self._wait_until_gone(INTERRUPT_PATIENCE)
        finally:
            self.process.kill()
        await self._wait_until_gone(KILL_PATIENCE)

    async def _wait_until_gone(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gone.wait(), seconds)

    def _tell_secret(self, request: _Request, name: str) -> None:
        try:
            value = request.caller.secret(name)
        except Exception as error:
            self._answer(wire.Done(error=f"could not read secret {name!r}: {error}"))
            self.pool.release(self, reusable=False)
            return
        self.process.send(wire.Secret(value))

    def _answer(self, done: wire.Done) -> None:
        request, self.request = self.request, None
        if request is not None:
            request.caller.share_secrets(self.secrets)
            if not request.done.done():
                request.done.set_result(done)


class Pool:
    def __init__(self, fork_server: ForkServerProcess, on_begin: Callable[[], None] | None) -> None:
        self.fork_server = fork_server
        self._on_begin = on_begin
        self._folders: dict[str | None, _Folder] = {}
        self._children: set[_Child] = set()
        self._review_timer: asyncio.TimerHandle | None = None
        self._shrink_timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        full = self.full_folders()
        return sum(len(folder.queue) for path, folder in self._folders.items() if path not in full)

    def full_folders(self) -> Collection[str | None]:
        if self._has_room():
            return ()
        folders = self._folders.items()
        return {path for path, one in folders if one.queue and one.size >= PROCESSES_PER_FOLDER}

    async def call(self, path: str | None, call: wire.Call, caller: Caller) -> wire.Done:
        """Cancelling kills the child, and all that it started."""
        folder = self._folders.get(path) or self._add_folder(path)
        request = _Request(call, caller)
        folder.queue.append(request)
        self._serve(folder)
        if request.child is None and not request.done.done():
            request.counted = True
        try:
            return await request.done
        except asyncio.CancelledError:
            await self._withdraw(folder, request)
            raise

    def warm(self, path: str | None, modules: Iterable[str], children: int) -> None:
        folder = self._folders.get(path) or self._add_folder(path)
        with suppress(OSError):  # Runs will report it, if it lasts.
            while folder.short_running < min(children, SHORT_RUNNING_CHILDREN) and self._has_room():
                folder.idle.append(self._fork(folder))
        wanted = dict.fromkeys(modules)
        for child in folder.idle[::-1][:children]:
            child.since = time.monotonic()
            if new := [module for module in wanted if module not in child.preloaded]:
                folder.idle.remove(child)
                child.preloaded.update(new)
                child.loading = True
                child.process.send(wire.Preload(new))

    def outdate(self) -> None:
        """No later call goes to a child that exists now."""
        for child in list(self._children):
            child.outdated = True
            if child.request is None:
                self._retire(child)
        self._serve_all()

    async def close(self) -> None:
        for timer in (self._review_timer, self._shrink_timer):
            if timer is not None:
                timer.cancel()
        self._review_timer = self._shrink_timer = None
        await self.fork_server.close()

    def release(self, child: _Child, reusable: bool) -> None:
        folder = child.folder
        if not reusable:
            self._retire(child)
            self._serve_all()
        elif child in self._children:
            if child.slow:
                child.slow = False
                folder.short_running += 1
            child.since = time.monotonic()
            folder.idle.append(child)
            if folder.queue:
                self._serve(folder)

    def _add_folder(self, path: str | None) -> _Folder:
        folder = self._folders[path] = _Folder(path)
        return folder

    def _serve_all(self) -> None:
        for folder in self._folders.values():
            if folder.queue:
                self._serve(folder)

    def _serve(self, folder: _Folder) -> None:
        while folder.queue:
            try:
                child = folder.idle.pop() if folder.idle else self._grow(folder)
            except OSError as error:
                if self._children:
                    child = None  # Out of descriptors, say. One of the others will come free.
                else:
                    failure = wire.Done(error=f"could not start a process: {error}")
                    request = self._dequeue(folder, folder.queue[0])
                    if not request.done.done():
                        request.done.set_result(failure)
                    continue
            if child is None:
                if self._review_timer is None:
                    loop = asyncio.get_running_loop()
                    self._review_timer = loop.call_later(REVIEW_EVERY, self._review)
                return
            request = folder.queue[0]
            if request.done.cancelled():
                folder.idle.append(child)
                self._dequeue(folder, request)
                continue
            request.caller.begin()
            if child.process.send(request.call):
                request.child, child.request, child.reviewed = child, request, False
                if child.secrets:
                    request.caller.share_secrets(child.secrets)
                self._dequeue(folder, request)
            else:
                self._retire(child)

    def _dequeue(self, folder: _Folder, request: _Request) -> _Request:
        folder.queue.remove(request)
        if request.counted and self._on_begin is not None:
            self._on_begin()
        return request

    async def _withdraw(self, folder: _Folder, request: _Request) -> None:
        child = request.child
        if child is None:
            request.caller.write(b"The function was never called: every process was busy.\n")
            if request in folder.queue:
                self._dequeue(folder, request)
        elif child.request is request:
            self._remove(child)
            await child.stop()

    def _has_room(self) -> bool:
        return len(self._children) < PYTHON_PROCESSES

    def _grow(self, folder: _Folder) -> _Child | None:
        if folder.short_running >= SHORT_RUNNING_CHILDREN:
            return None
        if not self._has_room():
            spare = next((other.idle[0] for other in self._folders.values() if other.idle), None)
            # At the limit, swap another folder's idle child. Above it, let the pool shrink instead.
            if spare is not None and len(self._children) == PYTHON_PROCESSES:
                self._retire(spare)
            elif folder.size >= PROCESSES_PER_FOLDER:
                return None
        return self._fork(folder)

    def _fork(self, folder: _Folder) -> _Child:
        child = _Child(self, folder)
        self._children.add(child)
        folder.short_running += 1
        folder.size += 1
        if self._shrink_timer is None:
            self._shrink_later()
        return child

    def _retire(self, child: _Child) -> None:
        if child in self._children:
            self._remove(child)
            child.process.kill()

    def _remove(self, child: _Child) -> None:
        self._children.remove(child)
        child.folder.size -= 1
        child.folder.short_running -= not child.slow
        if child in child.folder.idle:
            child.folder.idle.remove(child)

    def _review(self) -> None:
        """Marks long calls. It counts reviews, not time, so a stalled server does not mark all."""
        self._review_timer = None
        now = time.monotonic()
        for child in self._children:
            if child.slow:
                continue
            if child.loading:
                child.slow = now - child.since > LOADING_PATIENCE
            elif child.request is not None:
                child.slow, child.reviewed = child.reviewed, True
            child.folder.short_running -= child.slow
        self._serve_all()

    def _shrink_later(self) -> None:
        self._shrink_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS / 4, self._shrink)

    def _shrink(self) -> None:
        self._shrink_timer = None
        now = time.monotonic()
        # This includes children that are stuck in a preload.
        idle = [child for child in self._children if child.request is None]
        for rank, child in enumerate(sorted(idle, key=lambda child: -child.since)):
            if now - child.since > (LAST_IDLE_SECONDS if rank < LAST_CHILDREN else IDLE_SECONDS):
                self._retire(child)
        if self._children:
            self._shrink_later()
