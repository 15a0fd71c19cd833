"""A route calls a plain function, whose signature says what the request and the answer hold.

    def handler(backend, PATH_PARAMETER..., body: Type, *, QUERY_PARAMETER: Type = default) -> Type

`str` is plain text, as a body or an answer. A `Request` or `Response` is passed as it is.
After the body, a parameter `caller` is told who is asking, `author` also through what, and `roles`
what they may do. `idempotency_key` gets that header.
"""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from gzip import BadGzipFile, GzipFile
from io import BytesIO
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import msgspec

from tockwork import limits
from tockwork.api.access_schemas import Role
from tockwork.api.backend import Backend
from tockwork.api.messages import IDEMPOTENCY_KEY, JSON, TEXT, VIA, Request, Response
from tockwork.engine.records import Author
from tockwork.errors import TockworkError, TooLarge
from tockwork.expressions.values import from_own_json
from tockwork.parsing.decoding import without_bom

PageToken = Annotated[
    str,
    msgspec.Meta(
        pattern=r"^[!0-9A-Za-z][0-9A-Za-z_.-]*$",
        max_length=200,
        description="The `next` of the page before.",
    ),
]
Limit = Annotated[
    int, msgspec.Meta(ge=1, description="The most items wanted. A page may hold fewer.")
]

READ: tuple[Role, ...] = ("read",)
RUN: tuple[Role, ...] = ("run",)


class Body(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt key is refused, since ignoring `dryrun` would do the real thing."""


class Written(NamedTuple):
    """A body that holds a definition, as JSON or as YAML."""

    text: str
    is_yaml: bool


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[..., Any]
    roles: tuple[Role, ...] = ()
    """Who may call it besides an admin. The policies in template.yaml must say the same."""
    most_bytes: int = 4 * limits.DATA_BYTES
    """Escapes and indentation can make a body several times as long as the data in it."""
    other_methods: tuple[str, ...] = ()
    """Also passed to the handler, which takes the `Request` to tell them apart."""

    @property
    def most_data(self) -> int:
        """The most JSON in a body: a run's input and key, unless the route sets `most_bytes`."""
        usual = self.most_bytes == Route.most_bytes
        return limits.DATA_BYTES + 64 * limits.KB if usual else self.most_bytes

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.handler)

    @cached_property
    def segments(self) -> list[str]:
        return self.path.split("/")

    @cached_property
    def body_type(self) -> Any:
        body = self.signature.parameters.get("body")
        return body and body.annotation

    @cached_property
    def query_type(self) -> type[Body]:
        fields = [
            (one.name, one.annotation, one.default)
            for one in self.signature.parameters.values()
            if one.kind is one.KEYWORD_ONLY
        ]
        return msgspec.defstruct("Query", fields, bases=(Body,))  # type: ignore[return-value]

    def match(self, segments: list[str]) -> list[str] | None:
        """The path's parameters, or None if it is another route's."""
        if len(segments) != len(self.segments):
            return None
        parameters = []
        for wanted, given in zip(self.segments, segments, strict=True):
            if wanted.startswith("{") and given:
                parameters.append(unquote(given))
            elif wanted != given:
                return None
        return parameters

    def call(self, backend: Backend, parameters: list[str], request: Request) -> Response:
        if self.body_type is Request:
            answer = self.handler(backend, *parameters, request)
        else:
            body = [self._body(request)] if self.body_type else []
            body += [_TOLD[name](request) for name in self.signature.parameters if name in _TOLD]
            answer = self.handler(backend, *parameters, *body, **self._query(request))
        if isinstance(answer, Response):
            return answer
        if answer is None:
            return Response(204)
        if isinstance(answer, str):
            return Response(200, answer.encode(), TEXT)
        return Response(200, msgspec.json.encode(answer), JSON)

    def _query(self, request: Request) -> dict[str, Any]:
        try:
            query = msgspec.convert(dict(parse_qsl(request.query)), self.query_type, strict=False)
        except msgspec.ValidationError as error:
            raise TockworkError(f"the query cannot be read: {error}") from None
        return msgspec.structs.asdict(query)

    def _body(self, request: Request) -> Any:
        content = request.body
        try:
            if request.headers.get("content-encoding") == "gzip":
                with GzipFile(fileobj=BytesIO(content)) as packed:
                    content = packed.read(self.most_bytes + 1)
            if len(content) > self.most_bytes:
                raise TooLarge(f"the body is larger than {self.most_bytes // limits.MB} MB")
            if self.body_type is str:
                return content.decode()
            text = without_bom(content.decode())
        except (BadGzipFile, EOFError, zlib.error, UnicodeDecodeError) as error:
            raise TockworkError(f"the body cannot be read: {error}") from None
        if self.body_type is Written:
            return Written(text, "yaml" in request.headers.get("content-type", "").lower())
        # Decoding 16 MB of tiny lists would take seconds and 400 MB, only to be refused after.
        if len(content) > self.most_data and _least_size(content) > self.most_data:
            raise TooLarge(f"the body holds more than {self.most_data // limits.MB} MB of JSON")
        return decode(text or "{}", self.body_type)


def _author(request: Request) -> Author:
    via = request.headers.get(VIA)
    return Author(request.caller, via if via in ("console", "cli", "python") else "api")


_TOLD: dict[str, Callable[[Request], object]] = {
    "caller": lambda request: request.caller,
    "roles": lambda request: request.roles,
    "author": _author,
    "idempotency_key": lambda request: request.headers.get(IDEMPOTENCY_KEY),
}


def _least_size(json: bytes) -> int:
    """A lower bound on the size of this JSON without indentation and escapes."""
    return len(json) - sum(map(json.count, b" \t\r\n")) - 5 * json.count(b"\\")


def decode(text: str, schema: Any) -> Any:
    try:
        return from_own_json(text, schema)
    except RecursionError:
        raise TockworkError("the body cannot be read: it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise TockworkError(f"the body cannot be read: {error}") from None
