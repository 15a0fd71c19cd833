"""Serves a site on a port, with few enough connections that runs never lack descriptors."""

import asyncio
import logging
import resource
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

import uvicorn
import uvloop

from tockwork.api.site import Site
from tockwork.backends.local.connections import Connection

logger = logging.getLogger(__name__)

MOST_CONNECTIONS = 256
"""Or an eighth of the descriptors. Further callers wait in the system's queue, and hold none."""

_PATIENCE_WHEN_FULL_SECONDS = 0.5
_LOOK_AGAIN_SECONDS = 0.1


@contextmanager
def hosting(
    site: Site, listener: socket.socket, on_failure: Callable[[], object] = tuple
) -> Iterator[None]:
    """Answers requests from a thread of its own, so that no request delays a run. That thread
    calls `on_failure` if it has to give up."""
    config = uvicorn.Config(
        site,
        lifespan="off",
        access_log=False,
        log_level="error",
        http=Connection,
        ws="none",
        timeout_graceful_shutdown=1,
        proxy_headers=False,
    )
    server = uvicorn.Server(config)

    async def serve() -> None:
        async with asyncio.TaskGroup() as tasks:
            accepting = tasks.create_task(_Acceptor(server, listener).run())
            await server.serve([])
            accepting.cancel()

    def run() -> None:
        try:
            uvloop.run(serve())
        finally:
            if not server.should_exit:
                on_failure()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)


class _Acceptor:
    """uvicorn's own accepts every caller at once."""

    def __init__(self, server: uvicorn.Server, listener: socket.socket) -> None:
        self._server, self._listener = server, listener
        self._open = cast("set[Connection]", server.server_state.connections)
        self._freed = asyncio.Event()
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        unlimited = descriptors == resource.RLIM_INFINITY
        self._most = MOST_CONNECTIONS if unlimited else min(MOST_CONNECTIONS, descriptors // 8)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
        while True:
            try:
                caller, _ = await loop.sock_accept(self._listener)
            except ConnectionError:
                continue
            except OSError as error:
                if self._listener.fileno() < 0:
                    raise
                logger.warning("A connection could not be accepted: %s", error)
                await asyncio.sleep(1)
                continue
            try:
                await self._make_room()
                await loop.connect_accepted_socket(self._connection, caller)
            except OSError:
                caller.close()  # The caller has gone already.
            except asyncio.CancelledError:
                caller.close()
                raise

    def _connection(self) -> Connection:
        connection = Connection(self._server.config, self._server.server_state, {})
        connection.on_lost = self._freed.set
        return connection

    async def _make_room(self) -> None:
        while len(self._open) >= self._most:
            self._freed.clear()
            for connection in list(self._open):
                if connection.seconds_behind >= _PATIENCE_WHEN_FULL_SECONDS:
                    connection.transport.abort()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._freed.wait(), _LOOK_AGAIN_SECONDS)
