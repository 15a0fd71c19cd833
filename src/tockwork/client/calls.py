"""How the client reaches an installation. Each group of its methods builds on this."""

import os
import string
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from tockwork import limits
from tockwork.api import schemas
from tockwork.api.errors import error_in
from tockwork.api.messages import IDEMPOTENCY_KEY, JSON, VIA
from tockwork.client.connection import LocalConnection, StackConnection
from tockwork.errors import TockworkError, TooLarge, Unavailable

T = TypeVar("T")

Moment = str | datetime | date
"""ISO 8601 text will do. Without an offset it is read in the job's zone."""

PAGE = 200

_IN_A_KEY = string.punctuation.replace("%", "")
"""A header cannot hold every character, so the others are percent-encoded."""


class Calls:
    via = "python"
    """What a job's revisions name as the way in which this client changed it."""

    def __init__(
        self,
        state: str | os.PathLike[str] | None = None,
        stack: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        if state and stack:
            raise TockworkError("Name a state folder or a stack, not both.")
        if url is not None and (state or stack):
            raise TockworkError("Name a URL without a state folder or a stack.")
        is_local = state or url is not None
        self.stack = None if is_local else stack or os.environ.get("TOCKWORK_STACK") or None
        if self.stack and token is not None:
            raise TockworkError(f"The stack {self.stack} takes AWS credentials, and no token.")
        usual_url = os.environ.get("TOCKWORK_URL") or None
        url = url if is_local else usual_url
        # The variable's token is for the variable's server, and is sent to no other.
        if token is None and url == usual_url:
            token = os.environ.get("TOCKWORK_TOKEN")
        state = state or os.environ.get("TOCKWORK_STATE") or ".tockwork"
        self._local = LocalConnection(state, url, token)

    @cached_property
    def _connection(self) -> LocalConnection | StackConnection:
        return StackConnection(self.stack) if self.stack else self._local

    @property
    def url(self) -> str:
        return self._connection.url

    @property
    def token(self) -> str | None:
        """A local server's bearer token."""
        return None if self.stack else self._local.address().token

    def _pages(self, *path: str, **query: Any) -> Iterator[Any]:
        after = None
        while True:
            page = self._call(dict[str, Any], "GET", list(path), None, **query, after=after)
            yield from page["items"]
            if (after := page["next"]) is None:
                return

    def _call(
        self, schema: type[T], method: str, path: list[str], body: Any = None, /, **query: Any
    ) -> T:
        """`schema` is only for the type checker, so extra keys from a newer server are kept."""
        answer: T = msgspec.json.decode(self._send(method, path, body, **query))
        return answer

    def _start(self, path: list[str], body: Any, idempotency_key: str | None) -> schemas.Run:
        """The key makes it safe to send the request again when its answer is lost."""
        if not (key := os.urandom(16).hex() if idempotency_key is None else str(idempotency_key)):
            raise TockworkError("An idempotency key cannot be empty.")
        headers = {IDEMPOTENCY_KEY: quote(key, safe=_IN_A_KEY)}
        try:
            answer = self._send("POST", path, body, headers)
        except Unavailable:
            answer = self._send("POST", path, body, headers)
        run: schemas.Run = msgspec.json.decode(answer)
        return run

    def _send(
        self,
        method: str,
        path: list[str],
        body: Any = None,
        headers: Mapping[str, str] = {},
        /,
        **query: Any,
    ) -> bytes:
        """`body` is JSON, or a pair of text and its media type."""
        try:
            target = "/v1/" + "/".join(quote(segment, safe="") for segment in path)
            given = {name: value for name, value in query.items() if value is not None}
            if given:
                target += "?" + urlencode(msgspec.to_builtins(given))
            if isinstance(body, tuple):
                content, media_type = body[0].encode(), body[1]
            else:
                content, media_type = b"" if body is None else msgspec.json.encode(body), JSON
        except (TypeError, UnicodeEncodeError, RecursionError) as error:
            raise TockworkError(f"The request cannot be written as JSON: {error}") from None
        if len(content) > limits.JOB_FILE_BYTES:
            raise TooLarge(f"The request is larger than {limits.JOB_FILE_BYTES // limits.MB} MB.")
        response = self._connection.send(
            method, target, {**headers, VIA: self.via, "content-type": media_type}, content
        )
        if response.status >= 300:
            raise error_in(response)
        return response.body
