"""uvicorn's fast parser gathers any amount of headers, before a token is checked."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tockwork.api.site import HEAD_TOO_LARGE
from tockwork.limits import HEAD_BYTES

_MOST_GATHERED = 8 * HEAD_BYTES
"""Loose, as one read may hold other requests too. The site applies the limit itself."""
_REFUSAL = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\nconnection: close\r\n\r\n%s"
) % (len(HEAD_TOO_LARGE.body), HEAD_TOO_LARGE.body)


class BoundedHeads(HttpToolsProtocol):
    _gathered: int | None = None
    """None outside a request's head."""

    def on_message_begin(self) -> None:
        self._gathered = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._gathered = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._gathered is not None and not self.transport.is_closing():
            self._gathered += len(data)
            if self._gathered > _MOST_GATHERED:
                self.transport.write(_REFUSAL)
                self.transport.close()
