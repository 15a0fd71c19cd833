"""Keeps connections for the next request to the same origin."""

import threading
import time
from collections import deque

from tockwork.net.abort import Abort
from tockwork.net.addresses import Origin
from tockwork.net.dialling import Connection, dial
from tockwork.net.proxies import proxy_for

IDLE_SECONDS = 1.5
"""Below the shortest common keep-alive time. A request that meets the server closing its
connection fails, since it cannot safely be sent again."""

_idle: dict[Origin, deque[Connection]] = {}
_lock = threading.Lock()
_sweeper: threading.Timer | None = None


def take(origin: Origin, public_only: bool, abort: Abort) -> Connection:
    proxy = proxy_for(origin)
    while True:
        with _lock:
            if not (waiting := _idle.get(origin)) or (public_only and not waiting[-1].public):
                break
            connection = waiting.pop()
        fresh = time.monotonic() < connection.idle_until
        if fresh and connection.via == proxy and connection.is_connected:
            return connection
        connection.close()
    return dial(origin, proxy, public_only, abort)


def keep(connection: Connection) -> None:
    connection.idle_until = time.monotonic() + IDLE_SECONDS
    with _lock:
        _idle.setdefault(connection.origin, deque()).append(connection)
        if not _sweeper:
            _sweep_later()


def _sweep_later() -> None:
    global _sweeper
    _sweeper = threading.Timer(IDLE_SECONDS, _sweep)
    _sweeper.daemon = True
    _sweeper.start()


def _sweep() -> None:
    global _sweeper
    with _lock:
        for origin, waiting in list(_idle.items()):
            while waiting and waiting[0].idle_until <= time.monotonic():
                waiting.popleft().close()
            if not waiting:
                del _idle[origin]
        _sweeper = None
        if _idle:
            _sweep_later()
