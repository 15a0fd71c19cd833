"""Opens a connection to an origin, directly or through a proxy.

The address that is checked is the one that is dialled.
"""

import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from tockwork.net import keepalive
from tockwork.net.addresses import NetError, Origin, is_public
from tockwork.net.messages import AnswerReader, BrokenAnswer, request_head
from tockwork.net.proxies import Proxy
from tockwork.net.streams import Plain, Stream, Tls
from tockwork.net.waiting import Waiter

CONNECT_SECONDS = 10.0
"""For each of a host's addresses."""

_tls_lock = threading.Lock()


@dataclass(slots=True)
class Connection:
    origin: Origin
    stream: Stream
    public: bool
    """Known to lead to a public address."""
    via: Proxy | None = None
    forwarder: Proxy | None = None
    """The proxy, if it reads each request and passes it on, rather than being a tunnel."""
    idle_until: float = 0.0

    def close(self) -> None:
        self.stream.socket.close()


class _TunnelRefused(NetError):
    pass


async def dial(
    origin: Origin, proxy: Proxy | None, public_only: bool, waiter: Waiter
) -> Connection:
    if proxy:
        return await _through(proxy, origin, public_only, waiter)
    found = await (_public_addresses if public_only else _addresses)(origin, waiter)
    stream, address = await _connect(origin, found, waiter)
    return Connection(origin, stream, is_public(address))


async def _through(proxy: Proxy, origin: Origin, public_only: bool, waiter: Waiter) -> Connection:
    hosts = [origin.host]
    if public_only:
        # The proxy is given the address that was checked: its own look-up might find another.
        try:
            hosts = [address[0] for *_, address in await _public_addresses(origin, waiter)]
        except socket.gaierror:
            raise NetError(
                f"the host {origin.host} was not found; when data or a redirect chose a host, "
                "it is looked up here and not by the proxy"
            ) from None
    if origin.scheme == "http" and hosts == [origin.host]:
        return Connection(origin, await _reach(proxy, waiter), public_only, proxy, forwarder=proxy)
    for host in hosts:
        stream = await _reach(proxy, waiter)
        try:
            with _closed_on_failure(stream.socket):
                await _tunnel(stream, proxy, origin, host, waiter)
                return Connection(
                    origin, await _secured(stream, origin, waiter), public_only, proxy
                )
        except _TunnelRefused as error:
            failure = error
    raise failure


async def _reach(proxy: Proxy, waiter: Waiter) -> Stream:
    """The operator chose the proxy, so its own address may be private."""
    try:
        return (await _connect(proxy.origin, await _addresses(proxy.origin, waiter), waiter))[0]
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "no answer"
        raise NetError(f"cannot connect to {proxy}: {reason.lower()}") from None


async def _tunnel(stream: Stream, proxy: Proxy, origin: Origin, host: str, waiter: Waiter) -> None:
    end = origin._replace(host=host)
    headers = {"Host": end.authority} | proxy.headers
    try:
        await stream.send(request_head("CONNECT", end.authority, headers, None), waiter)
        status = (await AnswerReader(stream, waiter).head()).status
    except (OSError, BrokenAnswer):
        status = None
    if status != 200:
        # Only the status is shown, since the proxy's own words might quote the credentials.
        why = f"it answered {status}" if status else "it closed the connection"
        place = origin if end == origin else f"{origin} at its checked address {host}"
        raise _TunnelRefused(f"{proxy} did not connect to {place}: {why}")


async def _addresses(origin: Origin, waiter: Waiter) -> list[Any]:
    look_up = partial(socket.getaddrinfo, origin.host, origin.port, type=socket.SOCK_STREAM)
    try:
        return look_up(flags=socket.AI_NUMERICHOST)
    except socket.gaierror:  # It is a name, and asking for its addresses blocks.
        return await waiter.aside(look_up)


async def _public_addresses(origin: Origin, waiter: Waiter) -> list[Any]:
    found = await _addresses(origin, waiter)
    if not all(is_public(address[0]) for *_, address in found):
        raise NetError(
            f"{origin} is a private, loopback or link-local address, which is refused when data "
            "or a redirect chose the host"
        )
    return found


async def _connect(origin: Origin, found: list[Any], waiter: Waiter) -> tuple[Stream, str]:
    """A stream to the first of the addresses that answers, and that address."""
    failure = OSError()
    for family, kind, protocol, _, address in found:
        try:
            with _closed_on_failure(socket.socket(family, kind, protocol)) as sock:
                sock.setblocking(False)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                keepalive.enable(sock)
                try:
                    sock.connect(address)
                except BlockingIOError:
                    await waiter.ready(sock, writing=True, seconds=CONNECT_SECONDS)
                    if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                        raise OSError(code, os.strerror(code)) from None
                return await _secured(Plain(sock), origin, waiter), address[0]
        except ssl.SSLError:
            raise
        except OSError as error:
            failure = error
    raise failure


async def _secured(stream: Stream, origin: Origin, waiter: Waiter) -> Stream:
    if origin.scheme != "https":
        return stream
    secure = await waiter.aside(partial(_wrap, stream, origin.host.rstrip(".")))
    await secure.shake_hands(waiter)
    return secure


def _wrap(stream: Stream, name: str) -> Tls:
    with _tls_lock:
        context = tls_context()
    return Tls(stream, context, name)


@contextmanager
def _closed_on_failure(sock: socket.socket) -> Iterator[socket.socket]:
    try:
        yield sock
    except BaseException:
        sock.close()
        raise


@cache
def tls_context() -> ssl.SSLContext:
    """Made once: reading the trusted certificates takes as long as a hundred requests."""
    return ssl.create_default_context()
