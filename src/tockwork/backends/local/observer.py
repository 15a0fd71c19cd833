"""What a running server tells whoever started it."""

from collections.abc import Sequence
from typing import Protocol

from tockwork.api.schemas import Applied
from tockwork.engine.records import Run
from tockwork.errors import TockworkError


class Observer(Protocol):
    """Called from the server's own threads, so no method may block or raise."""

    def applied(self, applied: Applied) -> None:
        """The files were applied: at the start, then whenever that changes a job."""

    def ready(self, url: str, token: str) -> None: ...

    def refused(self, error: TockworkError) -> None:
        """An edit of the files was refused, and the jobs stay as they were."""

    def settled(self, runs: Sequence[Run]) -> None: ...

    def note(self, message: str) -> None:
        """Anything else: code was reloaded, the disk is full, the server is stopping."""
