"""What stands between a local port and the API: an ASGI app that checks the caller, caps the body
and serves the console's files."""

import asyncio
import hmac
import re
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tockwork import limits
from tockwork.api.batching import SMALL_BODY, Batch, Batches
from tockwork.api.errors import refusal
from tockwork.api.messages import HOOKS, TEXT, Request, Response

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]

STATIC = Path(__file__).parent.parent / "console" / "static"

HEAD_TOO_LARGE = refusal(431, f"the headers are larger than {limits.HEAD_BYTES // limits.KB} KB")

_THREADS = 16
# Any port, since `ssh -L` and containers show the server under another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_ALWAYS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
]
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
    """`answer` blocks, so it runs in threads. Without `hooks`, nothing passes without the token."""

    def __init__(
        self,
        answer: Callable[[Request], Response],
        *,
        token: str,
        hooks: bool = True,
        batch: Batch = nullcontext,
        static: Path = STATIC,
    ) -> None:
        self._answer = answer
        self._token = token.encode()
        self._hooks = hooks
        self._batches = Batches(answer, batch)
        self._files = {
            f"/{path.relative_to(static).as_posix()}": path
            for path in static.rglob("*")
            if path.is_file()
        }
        # Apart, so that neither a flood of calls nor a slow apply keeps the other kind waiting.
        self._hook_threads = ThreadPoolExecutor(_THREADS, "hook")
        self._api_threads = ThreadPoolExecutor(_THREADS, "api")

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if sum(len(name) + len(value) for name, value in scope["headers"]) > limits.HEAD_BYTES:
            response = HEAD_TOO_LARGE
        else:
            response = await self._respond(_head(scope), receive)
        headers = [(name.encode(), value.encode()) for name, value in response.headers.items()]
        if response.media_type:
            headers.append((b"content-type", response.media_type.encode()))
            headers.append((b"content-length", b"%d" % len(response.body)))
        await send(
            {"type": "http.response.start", "status": response.status, "headers": _ALWAYS + headers}
        )
        await send({"type": "http.response.body", "body": response.body})

    async def _respond(self, head: Request, receive: Receive) -> Response:
        # A hook has credentials of its own, and may be reached through a tunnel or a proxy.
        is_hook = self._hooks and head.path.startswith(HOOKS)
        if not is_hook and (own := self._own_answer(head)):
            return own
        body = await _body(head, receive, limits.DATA_BYTES if is_hook else limits.JOB_FILE_BYTES)
        if isinstance(body, Response):
            return body
        request = head._replace(body=body)
        if is_hook and len(body) <= SMALL_BODY:
            return await self._batches.answer(request)
        threads = self._hook_threads if is_hook else self._api_threads
        return await asyncio.get_running_loop().run_in_executor(threads, self._answer, request)

    def _own_answer(self, head: Request) -> Response | None:
        """A refusal or a file. None lets the request through."""
        host = head.headers.get("host", "")
        if not _OWN_HOST.fullmatch(host):
            return refusal(403, "this server answers only as 127.0.0.1 or localhost")
        if head.headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower():
            return refusal(403, "this server does not answer pages from other sites")
        if not head.path.startswith("/v1/"):
            return self._file(head)
        scheme, _, token = head.headers.get("authorization", "").partition(" ")
        if (
            not hmac.compare_digest(token.strip().encode(), self._token)
            or scheme.lower() != "bearer"
        ):
            message = "the token is missing or wrong; it is in server.json in the state folder"
            return refusal(401, message, {"www-authenticate": "Bearer"})
        return None

    def _file(self, head: Request) -> Response:
        file = self._files.get("/index.html" if head.path == "/" else head.path)
        if file is None:
            return refusal(404, "there is no such address; the API is under /v1")
        if head.method not in ("GET", "HEAD"):
            return refusal(405, "this address takes GET", {"allow": "GET, HEAD"})
        return Response(200, file.read_bytes(), _MEDIA_TYPES.get(file.suffix, TEXT), _PAGE_HEADERS)


async def _body(head: Request, receive: Receive, most: int) -> bytes | Response:
    size, chunks = 0, []
    announced = int(head.headers.get("content-length", 0))
    while max(size, announced) <= most:
        message = await receive()
        if message["type"] == "http.disconnect":
            return refusal(400, "the body was cut short")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= most and not message.get("more_body"):
            return b"".join(chunks)
    return refusal(413, f"the body is larger than {most // limits.MB} MB")


def _head(scope: Mapping[str, Any]) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode(errors="replace")
        # As API Gateway joins them.
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    path, query = (scope[part].decode(errors="replace") for part in ("raw_path", "query_string"))
    return Request(scope["method"], path, query, headers)
