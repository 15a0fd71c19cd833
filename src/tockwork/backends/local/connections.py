"""One HTTP connection, bounded in time and memory. uvicorn sets neither bound before a token is
checked."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tockwork.api.site import HEAD_TOO_LARGE
from tockwork.limits import HEAD_BYTES, KB

PATIENCE_SECONDS = 10.0
SLOWEST_BYTES_A_SECOND = 4 * KB
"""A caller is dropped once it is `PATIENCE_SECONDS` behind this pace, sending or receiving."""

_MOST_GATHERED = 2 * HEAD_BYTES
"""Loose, as it counts separators too. The site applies the limit itself."""
_MOST_PIPELINED = 32
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\nconnection: close\r\n\r\n%s"
) % (len(HEAD_TOO_LARGE.body), HEAD_TOO_LARGE.body)


class Connection(HttpToolsProtocol):
    on_lost: Callable[[], None]
    _gathered: int | None = None
    """None outside a request's head."""
    _shares_its_read = False
    _unsent = 0

    @property
    def seconds_behind(self) -> float:
        """How long the caller has kept the server waiting, less what its progress has earned."""
        now, unsent = self.loop.time(), self.transport.get_write_buffer_size()
        self._credit(max(0, self._unsent - unsent))
        self._unsent = unsent
        cycle = self.cycle
        if cycle and not cycle.more_body and not cycle.response_complete and not unsent:
            self._kept_up_to = now  # It is the caller who waits.
        return now - self._kept_up_to

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._kept_up_to = self.loop.time()
        self._check = self.loop.call_later(PATIENCE_SECONDS, self._drop_if_behind)

    def connection_lost(self, exc: Exception | None) -> None:
        self._check.cancel()
        super().connection_lost(exc)
        self.on_lost()

    def data_received(self, data: bytes) -> None:
        self._credit(len(data))
        self._shares_its_read = False
        super().data_received(data)
        if self._gathered is None or self._shares_its_read or self.transport.is_closing():
            return
        self._gathered += len(data)
        if self._gathered > _MOST_GATHERED:
            self.transport.write(_REFUSAL)
            self.transport.close()

    def on_message_begin(self) -> None:
        self._gathered = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._gathered = None
        if len(self.pipeline) < _MOST_PIPELINED:
            super().on_headers_complete()
        else:
            self.transport.abort()

    def on_message_complete(self) -> None:
        self._shares_its_read = True
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._kept_up_to, self._unsent = self.loop.time(), self.transport.get_write_buffer_size()
        super().on_response_complete()

    def _credit(self, size: int) -> None:
        self._kept_up_to = min(self.loop.time(), self._kept_up_to + size / SLOWEST_BYTES_A_SECOND)

    def _drop_if_behind(self) -> None:
        if (left := PATIENCE_SECONDS - self.seconds_behind) > 0:
            self._check = self.loop.call_later(max(left, 0.01), self._drop_if_behind)
        else:
            self.transport.abort()
