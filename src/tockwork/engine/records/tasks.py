"""A worker's tasks other than runs: notices to send, and sources to poll."""

from typing import Literal

from msgspec import Struct

from tockwork.engine.records.base import Payload, Place, Record
from tockwork.engine.records.keys import Key, watch_key
from tockwork.engine.stored_names import MAINTENANCE, Lane
from tockwork.jobs.spec import Occasion


class Message(Struct, omit_defaults=True, rename="camel"):
    """What a notice says."""

    occasion: Literal[Occasion, "test"]
    job: str
    at: int
    zone: str = "UTC"
    run: str | None = None
    status: str | None = None
    step: str | None = None
    error: str | None = None
    log: str | None = None
    """The end of the run's log."""
    url: str | None = None
    """Where to answer the run's callback."""


class Notice(Record, kw_only=True):
    """A message to one recipient, kept until it is sent."""

    job: str
    id: str
    to: str
    message: Message
    attempts: int = 0
    error: str | None = None
    claim: str | None = None

    @property
    def key(self) -> Key:
        return f"notices#{self.job}", self.id

    @property
    def lane(self) -> Lane:
        return "running" if self.claim else MAINTENANCE

    @property
    def failing(self) -> Place | None:
        return Place("unsent", f"{self.id}.{self.job}") if self.error else None


class Watch(Record, kw_only=True):
    """One watched source and the jobs that listen to it. It is due at its next poll."""

    source: str
    incarnation: str
    jobs: tuple[str, ...]
    newcomers: tuple[str, ...] = ()
    """Jobs that joined a shared source, and get no events until a poll has caught up with it."""
    position: Payload | None = None
    position_digest: str | None = None
    claim: str | None = None
    polled_at: int | None = None
    failures: int = 0
    error: str | None = None
    note: str | None = None
    noted_at: int | None = None

    @property
    def key(self) -> Key:
        return watch_key(self.source)

    @property
    def lane(self) -> Lane:
        return "running" if self.claim else MAINTENANCE

    @property
    def blob_folder(self) -> str:
        return f"watch.{self.incarnation}"
