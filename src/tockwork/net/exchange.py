"""One request and the redirects that follow from it."""

import re
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

import msgspec

from tockwork import limits
from tockwork.net.abort import Abort, Watchdog
from tockwork.net.addresses import NetError, Origin, Target, locate
from tockwork.net.pacing import retry_after
from tockwork.net.proxies import Proxy
from tockwork.parsing.decoding import decode_leniently

_USUAL_HEADERS = {"user-agent": "tockwork", "accept": "*/*", "accept-encoding": "gzip"}
_REDIRECTS = {301, 302, 303, 307, 308}
HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]+")
_CHUNK_BYTES = 64 * limits.KB

_watchdog = Watchdog()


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

    def json(self) -> Any:
        try:
            return msgspec.json.decode(self.text())
        except (ValueError, RecursionError):
            raise NetError(f"{self.origin} answered {self.status}, but not with JSON") from None


def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    timeout: float = 30,
    max_bytes: int = limits.DATA_BYTES,
    redirects: int = 5,
    follow_as_get: bool = False,
    public_only: bool = False,
    abort: Abort | None = None,
) -> Response:
    """Blocks for at most `timeout` seconds in all. An answer of any status is returned.

    With `redirects=0` a redirect is returned as it is. So is a 301 or 302 in answer to a POST,
    unless `follow_as_get` is set: it does not say whether the POST was carried out, so a GET might
    succeed with nothing delivered, and a second POST might deliver twice.
    """
    if not HEADER_NAME.fullmatch(method):
        raise NetError("the method must be one word, such as GET or POST")
    target = locate(url)
    given = _checked(headers or {})
    abort = abort or Abort()
    abort.deadline = time.monotonic() + timeout
    _watchdog.watch(abort)
    try:
        for _ in range(redirects + 1):
            if target.authorization:
                given = {"authorization": target.authorization} | given
            response, public = _send(method, target, given, body, max_bytes, public_only, abort)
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
    finally:
        _watchdog.forget(abort)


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


def _send(
    method: str,
    target: Target,
    headers: dict[str, str],
    body: bytes | None,
    max_bytes: int,
    public_only: bool,
    abort: Abort,
) -> tuple[Response, bool]:
    """The answer, and whether it came from a public address."""
    from http.client import HTTPException

    from urllib3.exceptions import HTTPError

    from tockwork.net import connections

    origin = target.origin
    encoded: Any = {
        name.title(): value.encode() for name, value in (_USUAL_HEADERS | headers).items()
    }
    connection = answer = None
    reusable = False
    try:
        connection = connections.take(origin, public_only, abort)
        connection.timeout = abort.hold(connection.socket)
        path = target.path
        if connection.forwarder:
            path = f"http://{origin}{path}"
            encoded |= connection.forwarder.headers
        cut_short = None
        try:
            connection.request(method, path, body, encoded, preload_content=False)
        except (BrokenPipeError, ConnectionResetError) as error:
            # A server may refuse a request, say why and hang up, without reading its body.
            cut_short = error
        answer = connection.getresponse()
        if cut_short and answer.status < 400:
            raise cut_short
        content = bytearray()
        for chunk in answer.stream(_CHUNK_BYTES):
            content += chunk
            if len(content) > max_bytes:
                raise NetError(f"{origin} answered with over {max_bytes:,} bytes")
        if abort.called:
            # An answer that ends where its connection does would look whole.
            raise NetError("the request was stopped")
        if connection.forwarder and answer.status >= 400:
            content = _proxy_failure(connection.forwarder, answer.status, content)
        # Some proxies hang up after each answer that they pass on, without saying so.
        spent = connection.is_closed or connection.forwarder or cut_short
        reusable = not spent and answer.status >= 200
    except (NetError, OSError, HTTPException, HTTPError, UnicodeError) as error:
        raise NetError(_explain(error, origin, abort, connected=connection is not None)) from None
    finally:
        untouched = abort.release()
        if connection and reusable and untouched:
            connections.keep(connection)
        elif connection:
            connection.close()
            if answer:
                answer.close()
    received = {name.lower(): value for name, value in answer.headers.itermerged()}
    return Response(answer.status, received, bytes(content), origin, method), connection.public


def _proxy_failure(proxy: Proxy, status: int, content: bytearray) -> bytearray:
    """An error page may be the proxy's own, and quote the request's headers."""
    if status == 407:
        raise NetError(f"{proxy} wants a user and password, or refused them: it answered 407")
    credential = (proxy.authorization or "").removeprefix("Basic ").rstrip("=")
    return content.replace(credential.encode(), b"***") if credential else content


def _explain(error: Exception, origin: Origin, abort: Abort, *, connected: bool) -> str:
    import ssl

    from urllib3.exceptions import DecodeError

    if time.monotonic() >= abort.deadline:
        return f"{origin} did not answer in time"
    if abort.called:
        return f"the request to {origin} was stopped"
    match error:
        case NetError():
            return str(error)
        case socket.gaierror() | UnicodeError():
            return f"the host {origin.host} was not found"
        case ssl.SSLCertVerificationError():
            return f"the certificate of {origin} is not trusted: {error.verify_message}"
        case ssl.SSLError() if not connected:
            return f"no secure connection could be made to {origin} ({error.reason})"
        case OSError() if not connected:
            return f"cannot connect to {origin}: {(error.strerror or 'timed out').lower()}"
        case DecodeError():
            return f"{origin} sent a compressed answer that cannot be read"
    return f"{origin} closed the connection or sent a broken answer"
