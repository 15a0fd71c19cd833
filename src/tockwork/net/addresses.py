"""Where a URL leads, and whether that is on the public internet."""

import base64
import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

DEFAULT_PORTS = {"http": 80, "https": 443}
URL_CHARACTERS = 64 * 1024

_WRAPS_IPV4 = [ipaddress.IPv6Network(net) for net in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")


class NetError(Exception):
    """No usable answer came. The message is plain words, with no credentials."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else self.authority

    @property
    def authority(self) -> str:
        """Always with the port."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Target(NamedTuple):
    origin: Origin
    path: str
    """With the query."""
    authorization: str | None
    """For the URL's own user and password."""


def locate(url: str) -> Target:
    """Raises NetError."""
    if len(url) > URL_CHARACTERS:
        raise NetError(f"a URL has at most {URL_CHARACTERS:,} characters")
    return _locate(url.strip())


@lru_cache(maxsize=256)
def _locate(url: str) -> Target:
    from urllib3.util import parse_url

    if not url.lower().startswith(("http://", "https://")):
        raise NetError("a URL must begin with https:// or http://")
    try:
        parts = parse_url(url)
    except ValueError:
        raise NetError("the URL's host or port is not valid") from None
    if not parts.host or not parts.scheme:
        raise NetError("the URL has no host")
    if re.search(r"[\0- \x7f]", parts.host):
        raise NetError("the URL's host or port is not valid")
    port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
    authorization = None
    if parts.auth:
        user, _, password = parts.auth.partition(":")
        authorization = f"Basic {base64.b64encode(unquote_to_bytes(f'{user}:{password}')).decode()}"
    origin = Origin(parts.scheme, parts.host.strip("[]"), port)
    return Target(origin, parts.request_uri, authorization)


def check_url(url: str) -> None:
    """For validation on save: raises ValueError."""
    try:
        locate(url)
    except NetError as error:
        raise ValueError(str(error)) from None


@lru_cache(maxsize=256)
def is_public(address: str) -> bool:
    """False for private, loopback, link-local and reserved addresses, also when wrapped in IPv6."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        if any(parsed in network for network in _WRAPS_IPV4):
            parsed = ipaddress.IPv4Address(parsed.packed[-4:])
        elif parsed.sixtofour:
            parsed = parsed.sixtofour
        elif parsed not in _GLOBAL_UNICAST:
            return False
    return parsed.is_global and not parsed.is_multicast
