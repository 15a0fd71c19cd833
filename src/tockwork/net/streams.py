"""Bytes to and from a server, plain or in TLS. They belong to no event loop and no thread."""

import socket
import ssl
from contextlib import suppress
from typing import Protocol

from tockwork import limits
from tockwork.net.waiting import Waiter

_CHUNK_BYTES = 64 * limits.KB


class Stream(Protocol):
    socket: socket.socket

    async def send(self, data: bytes, waiter: Waiter) -> None: ...

    async def receive(self, waiter: Waiter) -> bytes:
        """Empty once the server has hung up."""

    def is_silent(self) -> bool:
        """The server has neither hung up nor sent anything that is still unread."""


class Plain:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock

    async def send(self, data: bytes, waiter: Waiter) -> None:
        rest = memoryview(data)
        while True:
            with suppress(BlockingIOError):
                rest = rest[self.socket.send(rest) :]
            if not rest:
                return
            await waiter.ready(self.socket, writing=True)

    async def receive(self, waiter: Waiter) -> bytes:
        while True:
            # Also when bytes are waiting, so that a flood gives way to other work and the timeout.
            await waiter.ready(self.socket)
            with suppress(BlockingIOError):
                return self.socket.recv(_CHUNK_BYTES)

    def is_silent(self) -> bool:
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class Tls:
    """Inside another stream, which is itself TLS in a tunnel through an https:// proxy."""

    def __init__(self, outer: Stream, context: ssl.SSLContext, name: str) -> None:
        self.socket = outer.socket
        self._outer = outer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)

    async def shake_hands(self, waiter: Waiter) -> None:
        while True:
            try:
                # Keys and certificates take milliseconds.
                return await waiter.aside(self._tls.do_handshake)
            except ssl.SSLWantReadError:
                await self._trade(waiter)

    async def send(self, data: bytes, waiter: Waiter) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._tls.write(data[start : start + _CHUNK_BYTES])
            await self._outer.send(self._outgoing.read(), waiter)

    async def receive(self, waiter: Waiter) -> bytes:
        while True:
            try:
                return self._tls.read(_CHUNK_BYTES)
            except ssl.SSLWantReadError:
                await self._trade(waiter)
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):
                # Many servers hang up without ending TLS first.
                return b""

    def is_silent(self) -> bool:
        return not (self._tls.pending() or self._incoming.pending) and self._outer.is_silent()

    async def _trade(self, waiter: Waiter) -> None:
        if self._outgoing.pending:
            await self._outer.send(self._outgoing.read(), waiter)
        if received := await self._outer.receive(waiter):
            self._incoming.write(received)
        else:
            self._incoming.write_eof()
