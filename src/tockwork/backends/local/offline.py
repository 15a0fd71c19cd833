"""The API of a state folder whose server is not running, for backup and restore. Nothing runs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NoReturn

from tockwork.api.backend import Backend
from tockwork.backends import wall_clock
from tockwork.backends.local.files import FileBlobs, FileSecrets
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.core import Engine
from tockwork.errors import Unavailable


class _NoQueue:
    """A server finds what is due when it starts."""

    def send(self, messages: object) -> None:
        return


@contextmanager
def opened(state: Path) -> Iterator[Backend]:
    """Creates the folder if need be, and keeps a server from starting on it meanwhile."""
    folder = StateFolder(state)
    with folder.locked():
        blobs = FileBlobs(folder.blobs)
        with closing(SqliteStore(folder.database, sync_blobs=blobs.sync)) as store:
            yield Backend(
                engine=Engine(store, blobs, _NoQueue(), wall_clock),
                secrets=FileSecrets(folder.secrets),
                url=str,
                send=_needs_server,
                poll=_needs_server,
                folder=str(Path.cwd()),
            )
            blobs.sync()


def _needs_server(*arguments: object) -> NoReturn:
    raise Unavailable("no server is running")
