"""How a request waits. The client is written once, as coroutines, for threads and event loops."""

import asyncio
import select
import socket
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

_LONGEST_POLL_SECONDS = 86_400


class OutOfTime(Exception):
    """The whole request's time is up."""


class Waiter(Protocol):
    async def ready(
        self, sock: socket.socket, *, writing: bool = False, seconds: float | None = None
    ) -> None:
        """Returns once the socket can be read, or written. Raises TimeoutError after `seconds`."""

    def aside(self, call: Callable[[], T], /) -> Awaitable[T]:
        """For what blocks, or computes for long."""


class Blocking:
    """Holds up the calling thread, for at most `timeout` seconds in all."""

    def __init__(self, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout

    def finish(self, request: Coroutine[Any, Any, T]) -> T:
        """Needs no event loop, since nothing here suspends a coroutine."""
        try:
            request.send(None)
        except StopIteration as end:
            result: T = end.value
            return result
        raise AssertionError("the request waited for something other than its waiter")

    async def ready(
        self, sock: socket.socket, *, writing: bool = False, seconds: float | None = None
    ) -> None:
        events = select.poll()
        events.register(sock, select.POLLOUT if writing else select.POLLIN)
        while not events.poll(1000 * min(self._left(), seconds or _LONGEST_POLL_SECONDS)):
            if seconds and self._left():
                raise TimeoutError

    async def aside(self, call: Callable[[], T], /) -> T:
        return call()

    def _left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return left


class OnLoop:
    """Lets the running event loop go on. A request ends when its task is cancelled."""

    def __init__(self, in_thread: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        self._in_thread = in_thread

    async def ready(
        self, sock: socket.socket, *, writing: bool = False, seconds: float | None = None
    ) -> None:
        loop, descriptor = asyncio.get_running_loop(), sock.fileno()
        in_time: asyncio.Future[bool] = loop.create_future()
        (loop.add_writer if writing else loop.add_reader)(descriptor, _resolve, in_time, True)
        timer = loop.call_later(seconds, _resolve, in_time, False) if seconds else None
        try:
            if not await in_time:
                raise TimeoutError
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(descriptor)
            if timer:
                timer.cancel()

    def aside(self, call: Callable[[], T], /) -> Awaitable[T]:
        return self._in_thread(call)


def _resolve(future: asyncio.Future[bool], result: bool) -> None:
    if not future.done():
        future.set_result(result)
