"""Requests and answers as HTTP/1.1 writes them.

Answers are read as leniently as `http.client` reads them, which cannot do so without blocking.
llhttp can, but refuses slips that servers make, such as a repeated Content-Length.
"""

import re
from collections.abc import Mapping
from io import BytesIO
from typing import NamedTuple

from tockwork import limits
from tockwork.net.streams import Stream
from tockwork.net.waiting import Waiter

_WITHOUT_BODY = {"GET", "HEAD", "DELETE", "TRACE", "OPTIONS", "CONNECT"}
_LINE_BYTES, _HEAD_LINES = 64 * limits.KB, 100
_STATUS = re.compile(rb"HTTP/(1\.\d|0\.9)[ \t]+([1-9]\d\d)(?!\S)")
_CHUNK_SIZE = re.compile(rb"\s*([0-9a-fA-F]+)\s*(?:;|\Z)")
_LENGTH = re.compile(r"[0-9]{1,19}")


class BrokenAnswer(Exception):
    pass


class TooLong(Exception):
    pass


class BadCompression(Exception):
    pass


def request_head(method: str, path: str, headers: Mapping[str, str], body: bytes | None) -> bytes:
    """The path and the headers are already free of line breaks."""
    lines = [f"{name.title()}: {value}\r\n" for name, value in headers.items()]
    if body is not None or method.upper() not in _WITHOUT_BODY:
        lines.append(f"Content-Length: {len(body or b'')}\r\n")
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


class Head(NamedTuple):
    status: int
    headers: dict[str, str]
    """Names are in lower case, and the values of a repeated one are joined by commas."""
    keeps_alive: bool


class AnswerReader:
    """Reads one answer."""

    def __init__(self, stream: Stream, waiter: Waiter) -> None:
        self._stream, self._waiter = stream, waiter
        self._unread = bytearray()
        self._hung_up = False

    @property
    def ended_cleanly(self) -> bool:
        """The next byte on the stream will belong to the next answer."""
        return not (self._unread or self._hung_up)

    async def head(self) -> Head:
        """Passes over interim answers, such as 103 Early Hints."""
        while True:
            if not (first := _STATUS.match(await self._line())):
                raise BrokenAnswer
            status, headers = int(first[2]), await self._headers()
            if status >= 200 or status == 101:
                break
        connection = headers.get("connection", "").lower()
        keeps_alive = first[1] > b"1.0" or "keep-alive" in connection
        return Head(status, headers, keeps_alive and "close" not in connection and status != 101)

    async def body(self, head: Head, method: str, most: int) -> bytes:
        """Decompressed. Raises TooLong if that is over `most` bytes."""
        if method == "HEAD" or head.status in (101, 204, 304):
            return b""
        if not (encoding := head.headers.get("content-encoding")):
            return await self._as_sent(head.headers, most)
        # What does not compress grows a little.
        sent = await self._as_sent(head.headers, most + most // 8 + limits.KB)
        return await self._waiter.aside(lambda: _decompressed(sent, encoding, most))

    async def _as_sent(self, headers: dict[str, str], most: int) -> bytes:
        if "chunked" in headers.get("transfer-encoding", "").lower():
            return await self._chunks(most)
        lengths = set(map(str.strip, headers.get("content-length", "").split(",")))
        if all(map(_LENGTH.fullmatch, lengths)):
            if len(set(map(int, lengths))) > 1:
                raise BrokenAnswer
            return await self._exactly(int(lengths.pop()), most)
        while len(self._unread) <= most and await self._more():
            pass
        return await self._exactly(len(self._unread), most)

    async def _chunks(self, most: int) -> bytes:
        content = bytearray()
        while True:
            if not (written := _CHUNK_SIZE.match(await self._line())):
                raise BrokenAnswer
            if not (size := int(written[1], 16)):
                await self._headers()
                return bytes(content)
            content += await self._exactly(size, most - len(content))
            if (await self._line()).strip():
                raise BrokenAnswer

    async def _headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        name = ""
        for _ in range(_HEAD_LINES):
            line = (await self._line()).decode("latin-1").rstrip("\r\n")
            if not line:
                return headers
            if line[0] in " \t":
                if name:
                    headers[name] += " " + line.strip(" \t")
            elif ":" in line:
                name, _, value = line.partition(":")
                name, value = name.rstrip().lower(), value.strip(" \t")
                headers[name] = f"{headers[name]}, {value}" if name in headers else value
        raise BrokenAnswer

    async def _line(self) -> bytearray:
        """What is left, if the server hangs up first."""
        while not (end := self._unread.find(b"\n", 0, _LINE_BYTES) + 1):
            if len(self._unread) >= _LINE_BYTES:
                raise BrokenAnswer
            if not await self._more():
                end = len(self._unread)
                break
        line = self._unread[:end]
        del self._unread[:end]
        return line

    async def _exactly(self, size: int, most: int) -> bytes:
        if size > most:
            raise TooLong
        while len(self._unread) < size:
            if not await self._more():
                raise BrokenAnswer
        content = bytes(self._unread[:size])
        del self._unread[:size]
        return content

    async def _more(self) -> bool:
        if not self._hung_up:
            received = await self._stream.receive(self._waiter)
            self._unread += received
            self._hung_up = not received
        return not self._hung_up


def _decompressed(sent: bytes, encoding: str, most: int) -> bytes:
    from urllib3 import HTTPResponse
    from urllib3.exceptions import DecodeError

    reading = HTTPResponse(BytesIO(sent), {"content-encoding": encoding}, preload_content=False)
    content = bytearray()
    try:
        for chunk in reading.stream(64 * limits.KB):
            content += chunk
            if len(content) > most:
                raise TooLong
    except DecodeError:
        raise BadCompression from None
    return bytes(content)
