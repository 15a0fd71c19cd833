"""One request and the redirects that follow from it."""

import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict, Unpack
from urllib.parse import urljoin

from tockwork import limits
from tockwork.net import connections
from tockwork.net.addresses import NetError, Origin, Target, locate
from tockwork.net.messages import AnswerReader, BadCompression, BrokenAnswer, TooLong, request_head
from tockwork.net.pacing import retry_after
from tockwork.net.proxies import Proxy
from tockwork.net.waiting import Blocking, OutOfTime, Waiter
from tockwork.parsing.decoding import decode_leniently

_USUAL_HEADERS = {"user-agent": "tockwork", "accept": "*/*", "accept-encoding": "gzip"}
_REDIRECTS = {301, 302, 303, 307, 308}
HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]+")


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes
    origin: Origin
    """Who answered, after any redirects."""
    method: str
    """Of the request that this answers, which a redirect can turn into a GET."""

    @property
    def ok(self) -> bool:
        return self.status < 400

    @property
    def retry_after(self) -> int:
        """Milliseconds that the server asked to be left alone for, or 0."""
        return retry_after(self.headers)

    def text(self) -> str:
        return decode_leniently(self.body, self.headers.get("content-type", ""))


class _Options(TypedDict, total=False):
    headers: Mapping[str, str] | None
    body: bytes | None
    max_bytes: int
    redirects: int
    follow_as_get: bool
    public_only: bool


def request(method: str, url: str, *, timeout: float = 30, **options: Unpack[_Options]) -> Response:
    """`fetch` for a thread. Blocks for at most `timeout` seconds in all."""
    waiter = Blocking(timeout)
    return waiter.finish(fetch(waiter, method, url, **options))


async def fetch(
    waiter: Waiter,
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    max_bytes: int = limits.DATA_BYTES,
    redirects: int = 5,
    follow_as_get: bool = False,
    public_only: bool = False,
) -> Response:
    """An answer of any status is returned.

    With `redirects=0` a redirect is returned as it is. So is a 301 or 302 in answer to a POST,
    unless `follow_as_get` is set: it does not say whether the POST was carried out, so a GET might
    succeed with nothing delivered, and a second POST might deliver twice.
    """
    if not HEADER_NAME.fullmatch(method):
        raise NetError("the method must be one word, such as GET or POST")
    target = locate(url)
    given = _checked(headers or {})
    for _ in range(redirects + 1):
        if target.authorization:
            given = {"authorization": target.authorization} | given
        response, public = await _send(method, target, given, body, max_bytes, public_only, waiter)
        location = response.headers.get("location")
        if not (redirects and location and response.status in _REDIRECTS):
            return response
        unclear = method == "POST" and response.status in (301, 302)
        if unclear and not follow_as_get:
            return response
        url, onward = _redirected(url, location, target.origin)
        if unclear or (response.status == 303 and method != "HEAD"):
            method, body = "GET", None
            given.pop("content-type", None)
        if onward.origin != target.origin:
            given = {name: given[name] for name in given.keys() & {"content-type"} if body}
            # Only a redirect within one private host may lead to a private address.
            public_only = public_only or public or onward.origin.host != target.origin.host
        target = onward
    raise NetError(f"{target.origin} redirected more than {redirects} times")


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {}
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise NetError("a header's name may hold only letters, digits and signs such as -")
        checked[name.lower()] = _CONTROLS.sub(" ", value).strip()
    # These frame the message. A wrong one would leave bytes behind for the next request.
    checked.pop("content-length", None)
    checked.pop("transfer-encoding", None)
    return checked


def _redirected(url: str, location: str, sender: Origin) -> tuple[str, Target]:
    try:
        # Headers are read as Latin-1, which gives back the bytes of a UTF-8 path.
        url = urljoin(url.strip(), location.encode("latin-1").decode(errors="replace"))
        return url, locate(url)
    except (NetError, ValueError):
        raise NetError(f"{sender} redirected to something that is not a web address") from None


async def _send(
    method: str,
    target: Target,
    headers: dict[str, str],
    body: bytes | None,
    max_bytes: int,
    public_only: bool,
    waiter: Waiter,
) -> tuple[Response, bool]:
    """The answer, and whether it came from a public address."""
    origin, path = target.origin, target.path
    headers = {"host": origin.in_header} | _USUAL_HEADERS | headers
    connection, reusable = None, False
    try:
        connection = await connections.take(origin, public_only, waiter)
        if forwarder := connection.forwarder:
            path = f"http://{origin}{path}"
            headers |= forwarder.headers
        cut_short = None
        try:
            message = request_head(method, path, headers, body) + (body or b"")
            await connection.stream.send(message, waiter)
        except (BrokenPipeError, ConnectionResetError) as error:
            # A server may refuse a request, say why and hang up, without reading its body.
            cut_short = error
        reader = AnswerReader(connection.stream, waiter)
        head = await reader.head()
        if cut_short and head.status < 400:
            raise cut_short
        content = await reader.body(head, method, max_bytes)
        if forwarder and head.status >= 400:
            content = _proxy_failure(forwarder, head.status, content)
        # Some proxies hang up after each answer that they pass on, without saying so.
        reusable = head.keeps_alive and reader.ended_cleanly and not (forwarder or cut_short)
    except TooLong:
        raise NetError(f"{origin} answered with over {max_bytes:,} bytes") from None
    except (OSError, UnicodeError, BrokenAnswer, BadCompression, OutOfTime) as error:
        raise NetError(_explain(error, origin, connected=connection is not None)) from None
    finally:
        if connection and reusable:
            connections.keep(connection)
        elif connection:
            connection.close()
    return Response(head.status, head.headers, content, origin, method), connection.public


def _proxy_failure(proxy: Proxy, status: int, content: bytes) -> bytes:
    """An error page may be the proxy's own, and quote the request's headers."""
    if status == 407:
        raise NetError(f"{proxy} wants a user and password, or refused them: it answered 407")
    credential = (proxy.authorization or "").removeprefix("Basic ").rstrip("=")
    return content.replace(credential.encode(), b"***") if credential else content


def _explain(error: Exception, origin: Origin, *, connected: bool) -> str:
    match error:
        case OutOfTime():
            return f"{origin} did not answer in time"
        case socket.gaierror() | UnicodeError():
            return f"the host {origin.host} was not found"
        case ssl.SSLCertVerificationError():
            return f"the certificate of {origin} is not trusted: {error.verify_message}"
        case ssl.SSLError() if not connected:
            return f"no secure connection could be made to {origin} ({error.reason})"
        case OSError() if not connected:
            return f"cannot connect to {origin}: {(error.strerror or 'timed out').lower()}"
        case BadCompression():
            return f"{origin} sent a compressed answer that cannot be read"
    return f"{origin} closed the connection or sent a broken answer"
