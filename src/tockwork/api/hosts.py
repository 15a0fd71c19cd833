"""The names under which a local server answers, so that no other site's page can reach it."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from tockwork.errors import TockworkError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# Any port, since `ssh -L` and containers show the server under another.
_HOST = re.compile(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]+)?")
_URL = re.compile(r"https?://([^/]+)(/[^?#\s]*)?", re.IGNORECASE)


class Hosts:
    """`names` are those that the user lists, and `url` is the address that a proxy gives it."""

    def __init__(self, names: Iterable[str] = (), url: str | None = None) -> None:
        self.listed = list(map(_name, names))
        self._origins = {f"https://{name}" for name in self.listed}
        self._names = {*_LOOPBACK, *self.listed}
        if url is not None:
            parts = _URL.fullmatch(url)
            if not (parts and (host := _HOST.fullmatch(parts[1].lower()))):
                raise TockworkError(f"{url!r} is no address like https://jobs.example.com")
            scheme = urlsplit(url).scheme
            # A browser leaves the scheme's own port out of an origin.
            netloc = host[0].removesuffix(":443" if scheme == "https" else ":80")
            self._origins.add(f"{scheme}://{netloc}")
            self._names.add(host[1])

    def fault(self, host: str, origin: str | None) -> str | None:
        """Why a request with these headers is refused."""
        host = host.lower()
        if not ((parts := _HOST.fullmatch(host)) and parts[1] in self._names):
            return (
                "this server answers only as 127.0.0.1 or localhost, and under the names that "
                "`serve` is given with --allow-host or --url"
            )
        own = {f"http://{host}", *([] if parts[1] in _LOOPBACK else [f"https://{host}"])}
        # A proxy may put the server's own address in `Host`, or drop its port.
        if origin is not None and origin.lower() not in own | self._origins:
            return "this server does not answer pages from other sites"
        return None


def bracketed(address: str) -> str:
    """As a URL spells it."""
    return f"[{address}]" if address.count(":") > 1 and "[" not in address else address


def _name(given: str) -> str:
    if not (parts := _HOST.fullmatch(bracketed(given.lower()))):
        raise TockworkError(f"{given!r} is no host name like jobs.example.com")
    return parts[1]
