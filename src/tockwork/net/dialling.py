"""Opens a connection to an origin, directly or through a proxy.

Sockets are opened here rather than by urllib3, so that the address which is checked is the one
that is dialled, and so that every stage can be aborted.
"""

import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPResponse
from typing import Any

from urllib3.connection import HTTPConnection
from urllib3.util.ssltransport import SSLTransport

from tockwork.net import keepalive
from tockwork.net.abort import Abort
from tockwork.net.addresses import DEFAULT_PORTS, NetError, Origin, is_public
from tockwork.net.proxies import Proxy

CONNECT_SECONDS = 10.0
"""For each of a host's addresses."""

_tls_lock = threading.Lock()


class _FinalResponse(HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        # The standard library passes over 100 Continue, but takes 103 Early Hints for the answer.
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if 102 <= status < 200 else status, reason


class Connection(HTTPConnection):
    auto_open = 0
    response_class = _FinalResponse

    def __init__(self, origin: Origin, sock: Any, *, public: bool, via: Proxy | None) -> None:
        super().__init__(origin.host, origin.port)
        self.default_port = DEFAULT_PORTS[origin.scheme]  # type: ignore[misc]
        self.origin = origin
        self.sock = sock
        self.socket: socket.socket = sock.socket if isinstance(sock, SSLTransport) else sock
        self.public = public
        """Known to lead to a public address."""
        self.via = via
        self.forwarder: Proxy | None = None
        """The proxy, if it reads each request and passes it on, rather than being a tunnel."""
        self.idle_until = 0.0


class _TunnelRefused(NetError):
    pass


def dial(origin: Origin, proxy: Proxy | None, public_only: bool, abort: Abort) -> Connection:
    if proxy:
        return _through(proxy, origin, public_only, abort)
    found = _public_addresses(origin) if public_only else _addresses(origin)
    sock, address = _connect(origin, found, abort)
    return Connection(origin, sock, public=is_public(address), via=None)


def _through(proxy: Proxy, origin: Origin, public_only: bool, abort: Abort) -> Connection:
    hosts = [origin.host]
    if public_only:
        # The proxy is given the address that was checked: its own look-up might find another.
        try:
            hosts = [address[0] for *_, address in _public_addresses(origin)]
        except socket.gaierror:
            raise NetError(
                f"the host {origin.host} was not found; when data or a redirect chose a host, "
                "it is looked up here and not by the proxy"
            ) from None
    if origin.scheme == "http" and hosts == [origin.host]:
        connection = Connection(origin, _reach(proxy, abort), public=public_only, via=proxy)
        connection.forwarder = proxy
        return connection
    for host in hosts:
        sock = _reach(proxy, abort)
        try:
            with _closed_on_failure(sock, abort):
                _tunnel(sock, proxy, origin, host, abort)
                stream = _secure(sock, origin, abort) if origin.scheme == "https" else sock
                return Connection(origin, stream, public=public_only, via=proxy)
        except _TunnelRefused as error:
            failure = error
    raise failure


def _reach(proxy: Proxy, abort: Abort) -> socket.socket:
    """The operator chose the proxy, so its own address may be private."""
    try:
        return _connect(proxy.origin, _addresses(proxy.origin), abort)[0]
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "no answer"
        raise NetError(f"cannot connect to {proxy}: {reason.lower()}") from None


def _tunnel(sock: socket.socket, proxy: Proxy, origin: Origin, host: str, abort: Abort) -> None:
    class Tunnel(HTTPConnection):
        def _new_conn(self) -> socket.socket:
            return sock

    end = origin._replace(host=host)
    tunnel = Tunnel(proxy.origin.host, proxy.origin.port)
    tunnel.set_tunnel(end.host, end.port, proxy.headers | {"Host": end.authority})
    sock.settimeout(abort.hold(sock))
    try:
        tunnel.connect()
    except OSError as error:
        # Only the status is shown, since the proxy's own words might quote the credentials.
        status = re.match(r"Tunnel connection failed: ([0-9]{3})", str(error))
        why = f"it answered {status[1]}" if status else "it closed the connection"
        place = origin if end == origin else f"{origin} at its checked address {host}"
        raise _TunnelRefused(f"{proxy} did not connect to {place}: {why}") from None


def _addresses(origin: Origin) -> list[Any]:
    return socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)


def _public_addresses(origin: Origin) -> list[Any]:
    found = _addresses(origin)
    if not all(is_public(address[0]) for *_, address in found):
        raise NetError(
            f"{origin} is a private, loopback or link-local address, which is refused when data "
            "or a redirect chose the host"
        )
    return found


def _connect(origin: Origin, found: list[Any], abort: Abort) -> tuple[socket.socket, str]:
    """A socket to the first of the addresses that answers, and that address."""
    failure = OSError()
    for family, kind, protocol, _, address in found:
        try:
            with _closed_on_failure(socket.socket(family, kind, protocol), abort) as sock:
                sock.settimeout(min(CONNECT_SECONDS, abort.hold(sock)))
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                keepalive.enable(sock)
                sock.connect(address)
                stream = _secure(sock, origin, abort) if origin.scheme == "https" else sock
                return stream, address[0]
        except ssl.SSLError:
            raise
        except OSError as error:
            failure = error
    raise failure


def _secure(sock: socket.socket, origin: Origin, abort: Abort) -> Any:
    with _tls_lock:
        context = tls_context()
    name = origin.host.rstrip(".")
    if isinstance(sock, ssl.SSLSocket):
        # A tunnel through an https:// proxy. `ssl` cannot wrap a socket twice.
        return SSLTransport(sock, context, name)
    secure = context.wrap_socket(sock, server_hostname=name, do_handshake_on_connect=False)
    with _closed_on_failure(secure, abort):
        secure.settimeout(abort.hold(secure))
        secure.do_handshake()
    return secure


@contextmanager
def _closed_on_failure(sock: socket.socket, abort: Abort) -> Iterator[socket.socket]:
    try:
        yield sock
    except BaseException:
        abort.release()
        sock.close()
        raise


@cache
def tls_context() -> ssl.SSLContext:
    """Made once: reading the trusted certificates takes as long as a hundred requests."""
    return ssl.create_default_context()
