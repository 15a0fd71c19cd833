"""The client's methods for backup and restore."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict
from urllib.parse import quote

import msgspec

from tockwork.api.errors import error_in
from tockwork.api.messages import Request
from tockwork.client.calls import Calls
from tockwork.client.connection import NotRunning
from tockwork.errors import Unavailable

Send = Callable[[str, list[str], Any], bytes]
"""Given the method, the path below `/v1` and the body, gives the answer."""
Progress = Callable[[str], object]
"""Told, in words, how far it has come."""

_RETRY_SECONDS = (1, 3, 10)


class Archived(TypedDict):
    """What an archive holds. `backend` is the one that it was taken from."""

    file: str
    takenAt: str
    backend: Literal["local", "aws"]
    jobs: int
    runs: int
    secrets: int
    warnings: list[str]


class BackupCalls(Calls):
    def backup(
        self,
        file: str | os.PathLike[str],
        *,
        with_secrets: bool = False,
        on_progress: Progress = lambda text: None,
    ) -> Archived:
        """Writes the installation, as it is at one instant, to an archive. It may keep running."""
        from tockwork.client import archive, backing_up

        archive.check_replaceable(path := Path(file).expanduser())
        with self._sending(create=False) as send:
            return backing_up.back_up(send, path, with_secrets, on_progress)

    def restore(
        self, file: str | os.PathLike[str], *, on_progress: Progress = lambda text: None
    ) -> Archived:
        """Fills an empty installation, which is then held until `release`. A state folder needs no
        server, and is created. If it is interrupted, repeat it."""
        from tockwork.client import archive, restoring

        with Path(file).expanduser().open("rb") as opened:
            reader = archive.Reader(opened)
            found = restoring.verify(reader, str(file), on_progress)
            with self._sending(create=True) as send:
                return restoring.restore(send, reader, found, on_progress)

    def _send_patiently(self, method: str, path: list[str], body: Any) -> bytes:
        """One busy moment should not cost thousands of requests, each of which may be repeated."""
        for seconds in () if path == ["backups"] else _RETRY_SECONDS:
            try:
                return self._send(method, path, body)
            except NotRunning:
                raise
            except Unavailable:
                time.sleep(seconds)
        return self._send(method, path, body)

    @contextmanager
    def _sending(self, *, create: bool) -> Iterator[Send]:
        """To the installation's server, or else straight to its state folder."""
        from tockwork.backends.local.state import StateFolder

        try:
            self._send("GET", ["settings"])
        except NotRunning as error:
            if error.state is None or not (create or StateFolder(error.state).database.exists()):
                raise
            state = error.state
        else:
            yield self._send_patiently
            return

        from tockwork.api.app import Api
        from tockwork.backends.local import offline

        with offline.opened(state) as backend:

            def send(method: str, path: list[str], body: Any) -> bytes:
                target = "/v1/" + "/".join(quote(segment, safe="") for segment in path)
                content = b"" if body is None else msgspec.json.encode(body)
                response = Api(backend).answer(Request(method, target, body=content))
                if response.status >= 300:
                    raise error_in(response)
                return response.body

            yield send
