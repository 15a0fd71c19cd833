"""What stands between a local port and the API: an ASGI app that checks the caller, caps the body
and serves the console's files."""

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tockwork import limits
from tockwork.actions.threads import in_thread
from tockwork.api.access_tokens import AccessTokens
from tockwork.api.errors import error_response, response_for
from tockwork.api.hosts import Hosts
from tockwork.api.messages import HEALTH, HOOKS, METRICS, TEXT, Request, Response
from tockwork.errors import TockworkError
from tockwork.expressions import TooSlow, hurried

logger = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]
Batch = Callable[[], AbstractContextManager[object]]
"""`Store.batch`: the commits inside the block are durable once it exits."""

# The store is locked for the length of a batch, and due runs wait for it.
_SMALL_BODY = 16 * limits.KB
_MOST_CALLS = 32

STATIC = Path(__file__).parent.parent / "console" / "static"

HEAD_TOO_LARGE = error_response(
    431, f"the headers are larger than {limits.HEAD_BYTES // limits.KB} KB"
)

HELD_HOOK_BYTES = 64 * limits.MB
"""Of all large webhook bodies together, since they are read before their credential is checked."""
_MOST_DISCARDED = 2 * limits.JOB_FILE_BYTES

_THREADS = 16
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
# Not `mimetypes`: it reads the host's tables, and a browser refuses a module of the wrong type.
_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".woff2": "font/woff2",
}


class Site:
    """`answer` blocks, so it runs in threads. `token` is its owner's, who is an admin.
    With `hooks` off, it is only a console: what needs no token is not served."""

    def __init__(
        self,
        answer: Callable[[Request], Response],
        *,
        token: str,
        tokens: AccessTokens | None = None,
        hosts: Hosts | None = None,
        hooks: bool = True,
        batch: Batch = nullcontext,
        static: Path = STATIC,
    ) -> None:
        self._answer = answer
        self._token = token.encode()
        self._tokens = tokens
        self._hosts = hosts or Hosts()
        self._hooks = hooks
        self._held_hook_bytes = 0
        self._batches = _HookBatches(answer, batch)
        self._files = {
            f"/{path.relative_to(static).as_posix()}": path
            for path in static.rglob("*")
            if path.is_file()
        }
        # Separate threads, so that webhook calls and API requests never wait for each other.
        self._hook_threads = ThreadPoolExecutor(_THREADS, "hook")
        self._api_threads = ThreadPoolExecutor(_THREADS, "api")
        self._probe_thread = ThreadPoolExecutor(1, "probe")

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        head = _head(scope)
        body = _Body(head, receive)
        if sum(len(name) + len(value) for name, value in scope["headers"]) > limits.HEAD_BYTES:
            response = HEAD_TOO_LARGE
        else:
            response = await self._respond(head, body)
        headers = [
            (name.encode(), text.encode()) for name, text in response.headers_to_send().items()
        ]
        if response.media_type:
            headers.append((b"content-length", b"%d" % len(response.body)))
        if body.is_coming:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send(
            {"type": "http.response.body", "body": response.body, "more_body": body.is_coming}
        )
        if body.is_coming:
            # Closing on unread bytes resets the connection, and the caller never sees the answer.
            while body.is_coming and body.size < _MOST_DISCARDED:
                await body.next_chunk()
            await send({"type": "http.response.body"})

    async def _respond(self, head: Request, body: "_Body") -> Response:
        # A hook has credentials of its own, and may be reached through a tunnel or a proxy.
        is_hook = self._hooks and head.path.startswith(HOOKS)
        if self._hooks and head.path == HEALTH:
            # A probe has no token, and calls a container by whatever address it has.
            return await asyncio.get_running_loop().run_in_executor(
                self._probe_thread, self._answer, head._replace(roles=())
            )
        if not is_hook:
            admitted = self._admit(head)
            if isinstance(admitted, Response):
                return admitted
            head = admitted
        most = limits.DATA_BYTES if is_hook else limits.JOB_FILE_BYTES
        chunks, held = bytearray(), 0
        try:
            while body.is_coming and max(body.size, body.announced) <= most:
                chunks += await body.next_chunk()
                if is_hook and body.size > _SMALL_BODY:
                    self._held_hook_bytes += body.size - held
                    held = body.size
                    if self._held_hook_bytes > HELD_HOOK_BYTES:
                        message = "too many large bodies are arriving at once; try again"
                        return error_response(503, message, {"retry-after": "10"})
            if max(body.size, body.announced) > most:
                return error_response(413, f"the body is larger than {most // limits.MB} MB")
            if body.was_cut_short:
                return error_response(400, "the body was cut short")
            request = head._replace(body=bytes(chunks))
            chunks.clear()
            if is_hook:
                return await self._answer_hook(request)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._api_threads, self._answer, request)
        finally:
            self._held_hook_bytes -= held

    async def _answer_hook(self, request: Request) -> Response:
        # A small compressed body may unpack to megabytes.
        if len(request.body) <= _SMALL_BODY and "content-encoding" not in request.headers:
            response = await self._batches.answer(request)
        else:
            (response,) = await asyncio.get_running_loop().run_in_executor(
                self._hook_threads, _quick_answers, self._answer, [request]
            )
        # A slow `when` waits for its turn on a thread that no other call needs.
        return response or await in_thread(partial(self._answer, request))

    def _admit(self, head: Request) -> Request | Response:
        """The request with its caller, or else an error or a static file."""
        if fault := self._hosts.fault(head.headers.get("host", ""), head.headers.get("origin")):
            return error_response(403, fault)
        if not (head.path.startswith("/v1/") or (self._hooks and head.path == METRICS)):
            return self._file(head)
        scheme, _, token = head.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if hmac.compare_digest(token.strip().encode(), self._token):
                return head._replace(roles=("admin",))
            if self._tokens and (named := self._tokens.find(token.strip())):
                return head._replace(caller=named.name, roles=named.roles)
        message = (
            "the token is missing, wrong or revoked; the owner's is in server.json in the state "
            "folder, and `tockwork token create` makes others"
        )
        return error_response(401, message, {"www-authenticate": "Bearer"})

    def _file(self, head: Request) -> Response:
        file = self._files.get("/index.html" if head.path == "/" else head.path)
        if file is None:
            return error_response(404, "there is no such address; the API is under /v1")
        if head.method not in ("GET", "HEAD"):
            return error_response(405, "this address takes GET", {"allow": "GET, HEAD"})
        return Response(200, file.read_bytes(), _MEDIA_TYPES.get(file.suffix, TEXT), _PAGE_HEADERS)


class _Body:
    def __init__(self, head: Request, receive: Receive) -> None:
        self._receive = receive
        self.announced = int(head.headers.get("content-length", 0))
        self.is_coming = self.announced > 0 or "transfer-encoding" in head.headers
        self.was_cut_short = False
        self.size = 0

    async def next_chunk(self) -> bytes:
        message = await self._receive()
        chunk: bytes = message.get("body", b"")
        self.size += len(chunk)
        self.is_coming = message.get("more_body", False)
        self.was_cut_short = message["type"] == "http.disconnect"
        return chunk


def _head(scope: Mapping[str, Any]) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        # Repeated headers are joined as API Gateway joins them.
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    path, query = (scope[part].decode(errors="replace") for part in ("raw_path", "query_string"))
    return Request(scope["method"], path, query, headers)


def _quick_answers(
    answer: Callable[[Request], Response], requests: list[Request]
) -> list[Response | None]:
    """None for a call whose `when` is too slow to be evaluated here. It has stored nothing."""
    responses: list[Response | None] = []
    with hurried():
        for request in requests:
            try:
                responses.append(answer(request))
            except TooSlow:
                responses.append(None)
    return responses


class _HookBatches:
    """Lets webhook calls that arrive together share one disk sync. No call is delayed to fill a
    batch: a batch is whatever arrived while the last one was being stored."""

    def __init__(self, answer: Callable[[Request], Response], batch: Batch) -> None:
        self._answer = answer
        self._batch = batch
        self._thread = ThreadPoolExecutor(1, "hooks")
        self._waiting: list[tuple[Request, asyncio.Future[Response | None]]] = []
        self._storing: asyncio.Task[None] | None = None

    async def answer(self, request: Request) -> Response | None:
        answered = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answered))
        if self._storing is None or self._storing.done():
            self._storing = asyncio.create_task(self._store_waiting())
        response: Response | None = await answered
        return response

    async def _store_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        while calls := self._waiting[:_MOST_CALLS]:
            del self._waiting[:_MOST_CALLS]
            requests = [request for request, _ in calls]
            responses = await loop.run_in_executor(self._thread, self._store, requests)
            for (_, answered), response in zip(calls, responses, strict=True):
                if not answered.cancelled():
                    answered.set_result(response)

    def _store(self, requests: list[Request]) -> list[Response | None]:
        try:
            with self._batch():
                return _quick_answers(self._answer, requests)
        except TockworkError as error:
            # Nothing in the batch became durable, so none of it may be acknowledged.
            return [response_for(error)] * len(requests)
        except Exception:
            # Raising would leave these callers, and those behind them, waiting for good.
            logger.exception("webhook calls could not be stored")
            return [error_response(500, "the call could not be stored")] * len(requests)
