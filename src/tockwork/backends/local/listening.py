"""Where a local server listens, and the addresses under which it is reached."""

import ipaddress
import socket
from dataclasses import dataclass

from tockwork.api.hosts import Hosts, bracketed
from tockwork.errors import TockworkError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8625


@dataclass(frozen=True)
class Reach:
    """`names` are allowed in `Host`, and `url` begins the URLs of webhooks and callbacks."""

    host: str = DEFAULT_HOST
    names: tuple[str, ...] = ()
    url: str | None = None

    def __post_init__(self) -> None:
        if not self.host.strip():
            # To the system it means every address, and `--host "$UNSET"` must not.
            raise TockworkError("the host is empty; give an address, such as 0.0.0.0")
        if self.host.count(":") == 1:
            raise TockworkError(f"the host {self.host!r} holds a port; give that with --port")
        self.hosts()

    def hosts(self) -> Hosts:
        own = () if _is_wildcard(self.host) else (self.host,)
        return Hosts((*self.names, *own), self.url)

    def local_url(self, port: int) -> str:
        """For commands on this machine."""
        loopback = "::1" if ":" in self.host else DEFAULT_HOST
        return f"http://{bracketed(loopback if _is_wildcard(self.host) else self.host)}:{port}"

    def public_url(self, port: int) -> str:
        if self.url:
            return self.url.rstrip("/")
        if self.names and self.host not in (DEFAULT_HOST, "localhost", "::1"):
            return f"http://{self.hosts().listed[0]}:{port}"
        return self.local_url(port)


def listen(port: int | None, host: str = DEFAULT_HOST) -> socket.socket:
    """Without a port it takes the usual one, or else a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host.strip("[]"), DEFAULT_PORT if port is None else port),
            family=family,
            backlog=1024,
            dualstack_ipv6=family == socket.AF_INET6 and _is_wildcard(host),
        )
    except (OSError, OverflowError, ValueError) as error:
        if port is None:
            return listen(0, host)
        raise TockworkError(f"cannot listen on port {port} of {host}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_unspecified
    except ValueError:
        return False
