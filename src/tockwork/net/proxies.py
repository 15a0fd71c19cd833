"""Which proxy, if any, the environment names for an origin."""

import ipaddress
import os
from functools import lru_cache
from typing import NamedTuple

from tockwork.net.addresses import NetError, Origin, locate

_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class Proxy(NamedTuple):
    origin: Origin
    authorization: str | None

    def __str__(self) -> str:
        return f"the proxy {self.origin}"

    @property
    def headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": self.authorization} if self.authorization else {}


def proxy_for(origin: Origin) -> Proxy | None:
    """Raises NetError, rather than go round a proxy whose setting cannot be read."""
    settings = tuple(map(os.environ.get, _VARIABLES))
    return _choose(origin, settings) if any(settings) else None


@lru_cache(maxsize=256)
def _choose(origin: Origin, _settings: tuple[str | None, ...]) -> Proxy | None:
    """Cached by the settings, because the library goes through the whole environment twice."""
    from urllib.request import getproxies_environment

    named = getproxies_environment()
    url = named.get(origin.scheme, "").strip()
    if not url or _is_exempt(origin, named.get("no", "")):
        return None
    try:
        target = locate(url if "://" in url else f"http://{url}")
        # An unescaped / ? or # in the password would leave part of it as the host and port.
        if "@" not in target.path and "#" not in url:
            return Proxy(target.origin, target.authorization)
    except NetError:
        pass
    raise NetError(
        f"{origin.scheme.upper()}_PROXY must be an http:// or https:// address, "
        "with any user and password percent-encoded"
    )


def _is_exempt(origin: Origin, no_proxy: str) -> bool:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    entries = [entry.removeprefix("*.") for entry in no_proxy.replace(",", " ").split()]
    return (
        "*" in entries
        or proxy_bypass_environment(origin.authority, {"no": ",".join(entries)})
        or any(_in_network(origin.host, entry) for entry in entries)
    )


def _in_network(host: str, entry: str) -> bool:
    """curl and Go read `10.0.0.0/8` and `::1` in NO_PROXY. The standard library does not."""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
