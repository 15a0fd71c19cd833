"""What waits for several runs."""

from msgspec import Struct

from tockwork.engine.records.base import Payload, Record, Stored
from tockwork.engine.records.keys import Key, fan_out_key, join_key


class Arrival(Struct, frozen=True, rename="camel"):
    run: str
    finished_at: int


class LatestJoin(Record, kw_only=True):
    """The parents that have arrived at a join with `match: latest` since it last fired."""

    job: str
    point: str
    arrivals: dict[str, Arrival] = {}
    fired_at: int = 0
    firings: int = 0
    cycles: dict[str, int] = {}
    """For each parent, the latest `scheduledFor` that has ever arrived."""

    @property
    def key(self) -> Key:
        return join_key(self.job, self.point)


class Join(Record, kw_only=True):
    """A join of the runs that descend from one run, its anchor."""

    job: str
    incarnation: str
    id: str
    anchor: str
    edge: str
    routes: Payload
    """JSON: for each parent, the jobs that lead to it from the anchor."""
    pending: bool = True
    """It has yet to decide on its parents' present runs."""
    signature: str | None = None
    """Of the runs that it last decided on."""
    results: tuple[str, ...] = ()
    """Its last few records, newest last. There is more than one only after a rerun."""
    skipped: bool = False
    cancelled: bool = False
    replaced: bool = False
    """A rerun has replaced its anchor, so it never decides again."""
    awaiting: str | None = None
    awaited_by: tuple[Key, ...] = ()

    @property
    def key(self) -> Key:
        return join_key(self.job, self.id)

    @property
    def blob_folder(self) -> str | None:
        return f"join.{self.id}" if type(self.routes) is Stored else None


class MatchedJoin(Record, kw_only=True):
    """The runs that have arrived at a join with one key. It is due when the key is given up."""

    job: str
    incarnation: str
    id: str
    match: str
    parents: tuple[str, ...]
    closes_at: int
    arrivals: dict[str, str] = {}
    """For each parent, the run that counts."""
    results: tuple[str, ...] = ()
    joined: tuple[str, ...] = ()
    """The runs that it last fired with."""

    @property
    def fired(self) -> bool:
        return bool(self.joined)

    @property
    def sources(self) -> tuple[str, ...]:
        """The runs in whose pipeline runs its results count."""
        return self.joined or tuple(self.arrivals.values())

    @property
    def key(self) -> Key:
        return join_key(self.job, self.id)


class FanOut(Record, kw_only=True):
    """Waits for all of one job's runs in a fan-out, to count their successes as one."""

    job: str
    incarnation: str
    anchor: str
    route: tuple[str, ...]
    pending: bool = True

    @property
    def key(self) -> Key:
        return fan_out_key(self.job, self.anchor)
