"""A run, and the receipt that leads to it from its cause."""

from typing import Literal

from msgspec import Struct

from tockwork.engine.records.base import Payload, Place, Record, Stored
from tockwork.engine.records.keys import Key, receipt_key, run_key, scope_of
from tockwork.engine.stored_names import MAINTENANCE, Lane
from tockwork.jobs.spec import Occasion
from tockwork.schedule.instants import NEVER

Status = Literal[
    "queued", "running", "succeeded", "failed", "timedOut", "interrupted", "cancelled", "skipped"
]

FAILURES = frozenset({"failed", "timedOut", "interrupted"})
UNFINISHED = frozenset({"queued", "running"})


class Missed(Struct, frozen=True, rename="camel"):
    count: int
    first_at: int
    last_at: int


class Handover(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A claim that was passed to a worker which cannot reach the table. Its lease is short, and
    the back end renews it while that worker shows signs of life."""

    claimed_at: int
    launched_at: int
    launches: int = 1
    launch_id: str | None = None
    """The back end's name for the last launch, until that is known to have failed."""
    failed_launches: int = 0
    refusal: str | None = None
    """Why the last launch came to nothing."""
    began_at: int | None = None
    stopping_at: int | None = None
    """When its worker was told to stop it."""


class Recall(Struct, frozen=True, rename="camel"):
    """Which `$previous` a run was given."""

    serial: int
    """That of the Memory item, when it was read."""
    reader: str
    """The run that read it. Once it has succeeded, its reruns are given the same."""


class LimitUse(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A shared limit under which a run is in flight. The times are for a rate."""

    name: str
    started_at: int = 0
    counted_at: int = 0
    usual: int = 0
    """How long its job's runs took when it started."""


class Run(Record, kw_only=True):
    id: str
    job: str
    incarnation: str
    status: Status
    trigger: str
    scheduled_for: int
    ready_at: int
    """When it was triggered, and the earliest that it may start."""
    attempt: int = 1
    revision: int | None = None
    """Of the definition that it started with."""
    started_at: int | None = None
    finished_at: int | None = None
    shown_until_at: int | None = None
    reason: str | None = None
    error: str | None = None
    step: str | None = None
    branch: str | None = None
    missed: Missed | None = None
    data: dict[str, Payload] = {}
    """`output`, `log`, what an attempt is given, the `answer` to its callback, `steps` and
    `progress` between segments, and `links` to what it started."""

    silent: bool = False
    """It ended in one segment and printed nothing, so it has no blob but those that it names."""

    run_now: bool = False
    """It starts despite `minDelay`, or a pause during which it was asked for."""
    stops: int = 0
    """With `run_now`: its job's when it was asked for. A count needs no two clocks to agree."""
    in_wait_queue: bool = False
    holds_semaphore: bool = False
    granted_at: int | None = None
    """When the run ended that passed it the place which it holds."""
    gave_back: bool = False
    """It could not use a place that it held, and has yet to wake the runs that can."""
    renamed_from: str | None = None
    """Its job's first name, if that has been renamed."""
    per: str | None = None
    """Its key for flow control. It keeps the one that it was given."""
    schedule: str | None = None
    reminder: str | None = None
    """The key of the run-time schedule, or of the reminder, that it comes from."""
    past_debounce: bool = False
    """It has been given its time by `debounce`, or was asked for with `now`."""
    parked: Key | None = None
    """Its entry in the queue of a debounce, of a shared limit, of a pause or of the hold."""
    was_parked: bool = False
    was_held: bool = False
    makes_way: bool = False
    """It has ended, and held runs or reruns may be waiting for their turn behind it."""
    calls: tuple[str, ...] = ()
    """The shared limits at which its turn has come."""
    limits: tuple[LimitUse, ...] = ()
    recall: Recall | None = None
    fixes_failure: bool = False
    """With `remember`: it reruns work that has never succeeded, and so counts as a new run."""
    claim: str | None = None
    """The token of the worker that executes it. A running run without one waits for a poll."""
    unindexed: bool = False
    """The due index lacks the lease of its `claim` (see `commands/leases.py`), or lacks the run
    while it is asleep in a queue whose semaphore `is_listed`."""
    was_due_at: int | None = None
    """With such a lease: the index still has it at this time, at which its grant was due."""
    repeatable: bool = False
    stop_reason: str | None = None
    """Set when its worker is asked to stop it."""
    worker: str | None = None
    """The named worker on which it started."""
    handover: Handover | None = None
    """Has meaning only beside a `claim`."""

    callback_token: str | None = None
    answer_by_at: int | None = None
    answered_by: str | None = None

    root: str | None = None
    """The first run of its pipeline run. None for that run itself, and for runs of format 1."""
    root_retention: int = 0
    """It is kept as long as the runs above it, or their pipeline run would have gaps."""
    anchors: tuple[str, ...] | None = None
    """The jobs further down whose runs anchor a join. None until they have been looked up."""
    joined: tuple[str, ...] = ()
    """For a join: its other parents' runs, beside `parent_run`. Gathered items are left out."""
    fan_out: str | None = None
    """The run that made the outermost `forEach` list above it."""
    backfill: bool = False
    repair: str | None = None
    """Names the rerun, the repair or the `backfill --all` that it is part of."""
    rerun_by: str | None = None
    """The run that has taken its place in the pipeline run."""
    awaited_by: tuple[Key, ...] = ()
    """The items to wake once it has ended and its follow-ups are stored."""
    reports_fan_out: bool = False
    """Its success may end its job's fan-out, which then counts as one success."""
    harmless: bool = False
    """A join was skipped for a cause that is counted elsewhere, or that is no fault."""
    retrigger: tuple[str, str] | None = None
    """A child job whose `forEach` or `match` is to be tried again, and the repair that asks."""
    retriggers: int = 0
    """Counts those tries, so that the runs of each have ids of their own."""

    first_run: str | None = None
    parent_run: str | None = None
    rerun_of: str | None = None
    slot_range: str | None = None
    depth: int = 0
    retry_at: int | None = None
    next_attempt: str | None = None
    occasions: tuple[Occasion, ...] = ()
    unnoticed: bool = False
    """Nothing follows it: it was cancelled before it started, or with its whole pipeline run."""
    followed: str | None = None
    """How far its follow-ups are stored."""
    children: tuple[str, ...] = ()
    """The first few runs that it started."""

    @property
    def key(self) -> Key:
        return run_key(self.id)

    @property
    def root_id(self) -> str:
        return self.root or self.first_run or self.id

    @property
    def first_name(self) -> str:
        return self.renamed_from or self.job

    def follow_rename(self, name: str) -> None:
        if name != self.job:
            self.job, self.renamed_from = name, self.first_name

    @property
    def shown_key(self) -> str | None:
        return self.per or self.schedule or self.reminder

    @property
    def keyed_group(self) -> str | None:
        key = self.per or self.schedule or self.reminder
        return None if key is None else scope_of(self.incarnation, key)

    @property
    def repeats_success(self) -> bool:
        """It has the `$previous` of the success that it reruns, and reads none itself."""
        return (
            self.rerun_of is not None and self.recall is not None and self.recall.reader != self.id
        )

    @property
    def has_unindexed_lease(self) -> bool:
        return self.unindexed and self.claim is not None

    @property
    def is_asleep(self) -> bool:
        return self.status == "queued" and self.due_at == NEVER

    @property
    def has_grant(self) -> bool:
        """It holds a place, but has not been admitted yet. Its queue entry may be gone."""
        return self.in_wait_queue and self.granted_at is not None

    @property
    def lacks_root(self) -> bool:
        """It descends from a run whose children were stored in format 1."""
        return self.root is None and self.parent_run is not None

    @property
    def lane(self) -> Lane:
        if self.status == "queued" or self.status == "running":
            return self.status
        return MAINTENANCE

    @property
    def order(self) -> str:
        """Sorts the runs of all jobs by time."""
        job, stamp, tail = self.id.rsplit(".", 2)
        return f"{stamp}.{job}.{tail}"

    @property
    def listing(self) -> Place:
        return Place("runs", self.order)

    @property
    def failing(self) -> Place | None:
        if self.status == "succeeded" or self.status in UNFINISHED:
            return None
        return Place("failed" if self.status in FAILURES else self.status, self.order)

    @property
    def blob_folder(self) -> str | None:
        # A worker saves the log of a slow run as it goes, and the record does not name that.
        slow = (self.finished_at or 0) - (self.started_at or self.finished_at or 0) >= 500
        if (slow and not self.silent) or any(type(one) is Stored for one in self.data.values()):
            return self.id
        return None


class Receipt(Record, kw_only=True):
    """The run that an event, a request, a reminder's key or a backfill's slot has led to."""

    job: str
    id: str
    run: str
    content: str | None = None

    @property
    def key(self) -> Key:
        return receipt_key(self.job, self.id)
