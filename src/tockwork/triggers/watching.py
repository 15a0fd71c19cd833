"""What a trigger is given for one poll, and what it gives back."""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct

from tockwork.limits import EVENTS_PER_POLL

_NOTES_SHOWN = 5


class SecretReader(Protocol):
    def get(self, name: str) -> str | None: ...


class Request(Struct):
    listeners: dict[str, Any]
    """The trigger's fields by job. Only a shared source has more than one."""
    position: Any
    """As an earlier poll returned it. None asks for a baseline, which has no events."""
    now: int
    zone: str
    folder: str | None
    secrets: SecretReader
    limit: int = EVENTS_PER_POLL
    trial: bool = False
    """A dry run: the result is not stored, and the poll must change nothing at the source."""

    @property
    def fields(self) -> Any:
        """Any listener's, since they agree on all that names the source."""
        return next(iter(self.listeners.values()))

    def secret(self, name: str) -> str:
        if value := self.secrets.get(name):
            return value
        raise PollFailed(f"The secret {name} is not set. Set it with `tockwork secret set {name}`.")


class Event(Struct):
    """Something that happened outside, which starts one run."""

    id: str | None
    """The same however often the event is seen. None when repeats cannot be recognised."""
    input: Any
    jobs: tuple[str, ...] | None = None
    """Which of the jobs that share a source it is for; None is all."""


class Polled(Struct):
    events: list[Event]
    position: Any
    """Where the next poll starts: just after these events. JSON of any size, never None."""
    more: bool = False
    """A backlog remains, so the next poll should follow at once."""
    note: str | None = None
    """Something to show on the job, such as the reason for a new baseline."""


def summary(notes: Iterable[str]) -> str | None:
    """One note for a poll that has several things to report."""
    distinct = list(dict.fromkeys(notes))
    more = [f"And {len(distinct) - _NOTES_SHOWN:,} more."] if distinct[_NOTES_SHOWN:] else []
    return " ".join(distinct[:_NOTES_SHOWN] + more) or None


class PollFailed(Exception):
    """The message is shown on the job: plain words, and no credentials."""

    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
