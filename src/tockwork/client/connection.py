"""How a client's requests reach a local server or a stack."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from tockwork import limits
from tockwork.api.messages import LAMBDA_BYTES, Response
from tockwork.errors import TockworkError, TooLarge, Unavailable

_LOCAL_TIMEOUT_SECONDS = 600
"""A local apply is not cut into parts, so a large one can take minutes."""
_READ_TIMEOUT_SECONDS = 60
_STATUS_TIMEOUT_SECONDS = 10
"""A health check has to report a frozen server, whose port still accepts connections."""
_PLAIN_BYTES = 1 * limits.MB


class _Address(msgspec.Struct):
    url: str
    token: str


class NotRunning(Unavailable):
    def __init__(self, message: str, state: Path | None = None) -> None:
        super().__init__(message)
        self.state = state
        """The folder that has no server. None if the server was named by its URL."""


class LocalConnection:
    """Reads `server.json` for each request, and so outlasts a restart of the server. A `url` or
    a `token` takes the place of the one in that file."""

    def __init__(
        self, state: str | os.PathLike[str], url: str | None = None, token: str | None = None
    ) -> None:
        self.state = Path(state).expanduser().absolute()
        self._url, self._token = url and url.rstrip("/"), token and token.strip()

    @property
    def url(self) -> str:
        return self.address().url

    def address(self) -> _Address:
        if self._token is not None and not re.fullmatch(r"[!-~]+", self._token):
            raise TockworkError("The token is empty, or holds characters that no token has.")
        if self._url is None:
            own = self._published()
            return _Address(own.url, self._token or own.token)
        if not re.fullmatch(
            r"https?://([\w.-]+|\[[\w:.]+\])(:\d+)?(/[\w/.~%-]*)?", self._url, re.A
        ):
            raise TockworkError(f"{self._url!r} is no address like https://jobs.example.com.")
        if self._token is None:
            raise TockworkError(f"{self._url} needs a token. Set TOCKWORK_TOKEN.")
        return _Address(self._url, self._token)

    def _published(self) -> _Address:
        file = self.state / "server.json"
        try:
            return msgspec.json.decode(file.read_bytes(), type=_Address)
        except (FileNotFoundError, NotADirectoryError):
            raise self._not_running() from None
        except (OSError, msgspec.DecodeError) as error:
            raise TockworkError(f"Cannot read {file}: {error}") from None

    def send(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        address = self.address()
        # http.client knows no proxies and follows no redirects, so the token goes nowhere else.
        scheme, netloc, prefix, *_ = urlsplit(address.url)
        kind = HTTPSConnection if scheme == "https" else HTTPConnection
        connection = kind(netloc, timeout=_timeout(method, target))
        with closing(connection):
            try:
                authorised = {**headers, "authorization": f"Bearer {address.token}"}
                connection.request(method, prefix + target, body or None, authorised)
                answer = connection.getresponse()
                return Response(answer.status, answer.read(), answer.getheader("content-type"))
            except ConnectionRefusedError:
                raise self._not_running() from None
            except (OSError, HTTPException) as error:
                raise Unavailable(f"The server at {address.url} did not answer: {error}") from None

    def _not_running(self) -> Unavailable:
        if self._url:
            return NotRunning(f"No server is running at {self._url}.")
        return NotRunning(
            f"No server is running for {self.state}. Start one with `tockwork serve`, "
            "or name another state folder or a stack.",
            self.state,
        )


def _timeout(method: str, target: str) -> float:
    if method != "GET":
        return _LOCAL_TIMEOUT_SECONDS
    return _STATUS_TIMEOUT_SECONDS if target == "/v1/status" else _READ_TIMEOUT_SECONDS


class StackConnection:
    def __init__(self, stack: str) -> None:
        from tockwork.backends.aws.transport import StackTransport

        self._transport = StackTransport(stack)
        self.url: str = self._transport.url

    def send(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        if len(body) > _PLAIN_BYTES:
            import gzip

            # API Gateway hands Lambda a binary type in base64, and anything else as escaped text.
            body = gzip.compress(body, compresslevel=6)
            headers = {
                **headers,
                "content-type": "application/octet-stream",
                "content-encoding": "gzip",
            }
        if len(body) > LAMBDA_BYTES:
            raise TooLarge("Even compressed, the request is more than Lambda accepts.")
        answer = self._transport.request(method, target, headers=headers, body=body or None)
        return Response(answer.status, answer.data, answer.headers.get("content-type"))
