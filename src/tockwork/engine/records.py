"""Everything that is stored in the table. Fields that hold an instant end in `_at` or `_for`."""

from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tockwork.engine import stored_names as stored
from tockwork.engine.stored_names import MAINTENANCE, UNHEALTHY, Lane
from tockwork.jobs.spec import CatchUp, Occasion, Origin, Rate, Spec
from tockwork.schedule.timetable import Timetable

FORMAT = 2

Status = Literal[
    "queued", "running", "succeeded", "failed", "timedOut", "interrupted", "cancelled", "skipped"
]
FAILURES = frozenset({"failed", "timedOut", "interrupted"})
UNFINISHED = frozenset({"queued", "running"})

LANES: tuple[Lane, ...] = ("clock", "queued", "running", MAINTENANCE)

Key = tuple[str, str]
"""Partition and sort key."""


class Place(NamedTuple):
    """Where an item stands in a sparse index."""

    group: str
    order: str


class Stored(Struct, frozen=True):
    """Stands for a text that is too large for its record and lives in blob storage."""

    blob: str
    size: int


Payload = str | Stored


class Record(
    Struct, kw_only=True, omit_defaults=True, rename=stored.field, tag_field="kind", tag=stored.kind
):
    version: int = 0
    """As read from the store, which replaces it on every write. 0: not stored yet."""
    due_at: int | None = None
    """Set while anything is left to do, which puts the item in its lane of the due index."""
    expires_at: int | None = None

    @property
    def key(self) -> Key:
        raise TypeError("each kind of record has its own key")

    @property
    def lane(self) -> Lane:
        return MAINTENANCE

    @property
    def listing(self) -> Place | None:
        """Its place in the index that lists jobs, and runs across jobs."""
        return None

    @property
    def failing(self) -> Place | None:
        """Its place in the index of what did not go well."""
        return None

    @property
    def keyed(self) -> Place | None:
        """Its place in the index of each key's runs."""
        return None

    @property
    def blob_folder(self) -> str | None:
        """The blobs to delete when it expires."""
        return None


def scope_of(incarnation: str, key: str | None) -> str:
    """Names one key of one job. Keys are users' text, of any length, so only a digest is used."""
    text = f"{incarnation}\0{key or ''}".encode(errors="surrogatepass")
    return blake2b(text, digest_size=12).hexdigest()


def job_key(job: str) -> Key:
    return f"job#{job}", "job"


def revisions_of(job: str) -> str:
    return f"revisions#{job}"


def revision_key(job: str, revision: int, position: int = 0) -> Key:
    return revisions_of(job), f"{revision:010}.{position:010}"


def handler_use_key(handler: str, job: str) -> Key:
    return f"handler#{handler}", job


def cursor_key(job: str) -> Key:
    return f"cursor#{job}", "cursor"


def schedule_key(scope: str) -> Key:
    return f"schedule#{scope}", "cursor"


def schedules_of(incarnation: str) -> str:
    return f"schedules#{incarnation}"


def semaphore_key(job: str, incarnation: str, per: str | None = None) -> Key:
    if per is not None:
        return f"key#{scope_of(incarnation, per)}", "semaphore"
    return f"{stored.SEMAPHORES}#{job}", incarnation


def debounce_key(incarnation: str, per: str | None) -> Key:
    return f"key#{scope_of(incarnation, per)}", "debounce"


def memory_key(incarnation: str, per: str | None) -> Key:
    return f"key#{scope_of(incarnation, per)}", "memory"


def memories_of(incarnation: str) -> str:
    return f"memories#{incarnation}"


def limit_key(name: str) -> Key:
    return f"limit#{name}", "limit"


def health_key(job: str) -> Key:
    return f"health#{job}", "health"


def watch_key(source: str) -> Key:
    return f"watch#{source}", "watch"


def slot_range_key(job: str, range_id: str) -> Key:
    return f"{stored.SLOT_RANGES}#{job}", range_id


def join_key(job: str, join_id: str) -> Key:
    return f"join#{job}", join_id


def receipt_key(job: str, receipt_id: str) -> Key:
    return f"receipt#{job}#{receipt_id}", "receipt"


def run_key(run_id: str) -> Key:
    job, stamp, tail = run_id.rsplit(".", 2)
    return f"runs#{job}", f"{stamp}.{tail}"


SPREAD = "k"
"""Ends the id of a run that a store may keep apart from its job's other runs. Without that, the
runs of all of a job's customers would share one DynamoDB partition."""


def wait_queue_of(job: str, incarnation: str, per: str | None = None) -> str:
    if per is not None:
        return f"key-queue#{scope_of(incarnation, per)}"
    return f"{stored.WAIT_QUEUE}#{job}#{incarnation}"


def pause_queue_of(incarnation: str) -> str:
    return f"pause-queue#{incarnation}"


LIMIT_QUEUE = "limit-queue#"
"""Followed by the limit's name."""
HOLD_QUEUE = "hold-queue"

HOLD_KEY = ("installation", "hold")
TICK_KEY = ("installation", "tick")
SETTINGS_KEY = ("installation", "settings")
HANDLER_LIST_KEY = ("installation", "handlers")


class Author(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Who changed a job, and through what."""

    by: str | None = None
    via: str = "api"
    rolled_back_to: int | None = None


FormerNames = tuple[tuple[str, int], ...]
"""A renamed job's earlier names, oldest first, each with the last instant whose runs have it in
their ids. Ids are derived from their cause, and must stay the same across a rename."""


def name_at(former: FormerNames, present: str, instant: int) -> str:
    return (
        next((name for name, until in former if instant <= until), present) if former else present
    )


RENAMES = "renames"


class Rename(Record, kw_only=True):
    """Leads from a name in an older record to the job that had it."""

    old: str
    new: str
    incarnation: str
    until_at: int

    @property
    def key(self) -> Key:
        return RENAMES, f"{self.old} {self.until_at:020}"


class Job(Record, kw_only=True):
    name: str
    incarnation: str
    """Tells this job from an earlier one of the same name."""
    definition: str
    spec: Spec
    created_at: int
    updated_at: int
    revision: int = 1
    """Counts changes of the definition, so that a stale save can be refused."""
    origin: Origin | None = None
    edited: bool = False
    """Changed through the API since it came from its file."""
    paused: bool = False
    schedule_version: str = ""
    """Changes whenever its slots do, so that hints planned before then are ignored."""
    children: tuple[str, ...] = ()
    hook_generation: int = 0
    former_names: FormerNames = ()
    has_keys: bool = False
    """It has, or once had, `per` or run-time schedules."""
    stopped_at: int | None = None
    restarted_at: int | None = None
    """When it was last paused or disabled, and when that ended. For its run-time schedules."""
    author: Author | None = None
    """Of its present revision. None if format 1 saved it."""
    open_as_handler: bool = False
    """Other jobs may take it as their handler without writing it. See `commands/handlers.py`."""

    @property
    def key(self) -> Key:
        return job_key(self.name)

    @property
    def listing(self) -> Place:
        return Place("jobs", self.name)

    @property
    def first_name(self) -> str:
        """Its semaphore, wait queue, joins, receipts and backfills stay under this name."""
        return name_at(self.former_names, self.name, 0)

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys([self.name, *(name for name, _ in self.former_names)])]

    @property
    def active(self) -> bool:
        return self.spec.enabled and not self.paused


class Revision(Record, kw_only=True):
    """A definition that a job no longer has, or a pause, resume or deletion under a definition."""

    job: str
    revision: int
    position: int = 0
    """0 for the definition, and counting up for what followed it."""
    change: Literal["saved", "paused", "resumed", "renamed", "deleted"]
    made_at: int
    author: Author
    definition: str | None = None
    folder: str | None = None
    file: str | None = None

    @property
    def key(self) -> Key:
        return revision_key(self.job, self.revision, self.position)


class HandlerUse(Record, kw_only=True):
    """Says that a job has, or is about to have, this `onFailure` handler."""

    handler: str
    job: str

    @property
    def key(self) -> Key:
        return handler_use_key(self.handler, self.job)


class HandlerList(Record, kw_only=True):
    """How far the jobs that format 1 stored have been given their `HandlerUse`."""

    after: str = ""
    complete: bool = False

    @property
    def key(self) -> Key:
        return HANDLER_LIST_KEY


class KeyedSchedule(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A schedule that was made at run time, such as one customer's."""

    key: str
    written: str
    """JSON: its points, as they were given."""
    input: str | None
    updated_at: int
    follows: str = ""
    """A digest of the job's keys that have shaped its timetable."""


class Cursor(Record, kw_only=True):
    """How far the slots of a job, or of one of its run-time schedules, have records. It is due
    when the next slot is, and repeats what the tick needs of the job."""

    job: str
    incarnation: str
    schedule_version: str
    timetable: Timetable
    passed_at: int
    catch_up: CatchUp
    catch_up_window: int
    retention: int
    catch_up_run: str | None = None
    catch_up_range: str | None = None
    """The newest of each, which the next missed slots replace or wait behind."""
    rewound_from_at: int | None = None
    rewound_to_at: int = 0
    """Where it stood before and after the clock was last set back."""
    schedule: KeyedSchedule | None = None
    former_names: FormerNames = ()

    @property
    def first_name(self) -> str:
        return name_at(self.former_names, self.job, 0)

    @property
    def key(self) -> Key:
        if self.schedule:
            return schedule_key(scope_of(self.incarnation, self.schedule.key))
        return cursor_key(self.job)

    @property
    def listing(self) -> Place | None:
        if self.schedule is None:
            return None
        # In the order of their keys, as far as a page token has room.
        start = self.schedule.key.encode()[:80].hex()
        order = f"{start}-{scope_of(self.incarnation, self.schedule.key)}"
        return Place(schedules_of(self.incarnation), order)

    @property
    def lane(self) -> Lane:
        return "clock"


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
    """The run that read it. Its reruns are given the same."""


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
    """It starts despite `minDelay` or a pause."""
    in_wait_queue: bool = False
    holds_semaphore: bool = False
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
    """Its entry in the queue of a shared limit, of a pause or of the hold."""
    was_parked: bool = False
    was_held: bool = False
    calls: tuple[str, ...] = ()
    """The shared limits at which its turn has come."""
    limits: tuple[tuple[str, int], ...] = ()
    """The shared limits under which it is in flight, each with the time its start counts from."""
    recall: Recall | None = None
    claim: str | None = None
    """The token of the worker that executes it. A running run without one waits for a poll."""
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
    def keyed(self) -> Place | None:
        key = self.per or self.schedule or self.reminder
        return None if key is None else Place(scope_of(self.incarnation, key), self.listing.order)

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
    def listing(self) -> Place:
        job, stamp, tail = self.id.rsplit(".", 2)
        return Place("runs", f"{stamp}.{job}.{tail}")

    @property
    def failing(self) -> Place | None:
        if self.status == "succeeded" or self.status in UNFINISHED:
            return None
        return Place("failed" if self.status in FAILURES else self.status, self.listing.order)

    @property
    def blob_folder(self) -> str | None:
        # A worker saves the log of a slow run as it goes, and the record does not name that.
        slow = (self.finished_at or 0) - (self.started_at or self.finished_at or 0) >= 500
        if (slow and not self.silent) or any(type(one) is Stored for one in self.data.values()):
            return self.id
        return None


class Semaphore(Record, kw_only=True):
    """Kept only for jobs with `minDelay` or an overlap limit. One key's expires when idle."""

    job: str
    incarnation: str
    per: str | None = None
    holders: tuple[str, ...] = ()
    """The runs in flight, oldest first."""
    last_finished_at: int | None = None
    uses_wait_queue: bool = False
    """As in the job, for a writer who read the job just before it became a queue."""

    @property
    def key(self) -> Key:
        return semaphore_key(self.job, self.incarnation, self.per)


class QueueEntry(Record, kw_only=True):
    """A run's place in a wait queue: its job's, or the one that `place` names."""

    job: str
    incarnation: str
    run: str
    place: Key | None = None

    @property
    def key(self) -> Key:
        return self.place or (wait_queue_of(self.job, self.incarnation), run_key(self.run)[1])


class Limit(Record, kw_only=True):
    """A shared limit and its use. It is due when it can call another waiting run."""

    name: str
    rate: Rate | None = None
    concurrency: int | None = None
    holders: tuple[str, ...] = ()
    starts: tuple[tuple[int, int], ...] = ()
    """The times from which recent starts count, in order, each with the number of starts."""
    slow_jobs: tuple[tuple[str, int], ...] = ()
    """Jobs whose runs last long, each with the time from which that is known."""
    waiting: bool = False
    calls: tuple[tuple[str, int], ...] = ()
    """The runs whose turn has come, each with the time until which room is kept for it."""
    turns: tuple[tuple[str, str], ...] = ()
    """The jobs that were called last, newest last, each with its key that was."""

    @property
    def key(self) -> Key:
        return limit_key(self.name)


class Debounce(Record, kw_only=True):
    """The newest trigger of a job or a key, and the burst that it belongs to."""

    incarnation: str
    per: str | None = None
    run: str
    first_at: int
    fires_at: int

    @property
    def key(self) -> Key:
        return debounce_key(self.incarnation, self.per)


class Memory(Record, kw_only=True):
    """What a job or a key remembers: `$previous`."""

    incarnation: str
    per: str | None = None
    output: Payload = "null"
    serial: int = 0
    reader: str = ""
    """As in the Recall of the run that wrote it."""
    scheduled_for: int = 0

    @property
    def key(self) -> Key:
        return memory_key(self.incarnation, self.per)

    @property
    def listing(self) -> Place:
        return Place(memories_of(self.incarnation), scope_of(self.incarnation, self.per))

    @property
    def blob_folder(self) -> str | None:
        return self.output.blob.partition("/")[0] if type(self.output) is Stored else None


class Hold(Record, kw_only=True):
    """The installation's maintenance windows."""

    since_at: int | None = None
    """Set while it is held."""
    by: str | None = None
    past: tuple[tuple[int, int], ...] = ()
    """The last windows' starts and ends, oldest first."""

    @property
    def key(self) -> Key:
        return HOLD_KEY


class Health(Record, kw_only=True):
    """Kept for jobs that have failed or expect successes. It is due when the job turns overdue."""

    job: str
    incarnation: str
    failures: int = 0
    """In a row, counted no further than `notify.after`."""
    attempt_failed: bool = False
    """Since the last success, an attempt has failed that was to be retried."""
    overdue: bool = False
    watcher_failing: bool = False
    expected_since_at: int | None = None
    failed_fan_outs: tuple[str, ...] = ()
    """The last few that were counted, so that their other items are not."""

    @property
    def key(self) -> Key:
        return health_key(self.job)

    @property
    def is_failing(self) -> bool:
        return self.failures > 0 or self.attempt_failed

    @property
    def failing(self) -> Place | None:
        unhealthy = self.is_failing or self.overdue or self.watcher_failing
        return Place(UNHEALTHY, self.job) if unhealthy else None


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
    fired: bool = False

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
        return f"fan-out#{self.job}", self.anchor


class SlotRange(Record, kw_only=True):
    """Slots that run oldest first: a backfill, or `catchUp: all`."""

    job: str
    incarnation: str
    id: str
    trigger: Literal["schedule", "backfill"]
    timetable: Timetable
    next_at: int
    last_at: int
    taken: int = 0
    """How many of the slots at `next_at` are dealt with; several points may share an instant."""
    left_out: Payload = "[]"
    """JSON: the instants of the slots that it leaves out, having run already."""
    successor: str | None = None
    """The slot range that waits for this one to end."""
    schedule: KeyedSchedule | None = None
    former_names: FormerNames = ()

    # The rest is for backfills.
    created_at: int = 0
    first_at: int = 0
    total: int = 0
    parallel: int = 1
    every_slot: bool = False
    roots: Payload = "{}"
    """JSON: by instant, the pipeline runs that had not succeeded when it was asked for."""
    in_flight: tuple[str, ...] = ()
    repairing: str | None = None
    """A root whose failures it has still to rerun."""
    successes: int = 0
    failures: int = 0
    cancelled: bool = False

    @property
    def first_name(self) -> str:
        return name_at(self.former_names, self.job, 0)

    @property
    def key(self) -> Key:
        return slot_range_key(self.first_name, self.id)

    @property
    def blob_folder(self) -> str | None:
        return f"series.{self.id}" if Stored in (type(self.left_out), type(self.roots)) else None


class Reconciliation(Record, kw_only=True):
    """After an edit, looks again at the job's waiting runs, a page at a time. After a hold it has
    no job, and looks at every job's."""

    job: str
    incarnation: str
    id: str
    partitions: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """In place of partitions: the listings of its run-time schedules and of what it remembers."""
    after: str = ""

    @property
    def key(self) -> Key:
        return f"{stored.RECONCILIATIONS}#{self.job}", self.id


class Receipt(Record, kw_only=True):
    """The run that an event, a request, a reminder's key or a backfill's slot has led to."""

    job: str
    id: str
    run: str
    content: str | None = None

    @property
    def key(self) -> Key:
        return receipt_key(self.job, self.id)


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


class Tick(Record, kw_only=True):
    """When the last complete tick began, and how far ahead it sent messages."""

    ticked_at: int
    horizon_at: int
    reached_at: int = 0
    """The latest time that the clock has shown, even to a tick that did not complete."""
    steady_from_at: int = 0
    """The end of the last long gap between ticks."""
    aged_to_at: int = 0
    """How far expiry trusts the clock."""
    set_back_at: int | None = None
    set_back_by: int = 0
    unsettled_until_at: int = 0
    """The clock was set back, and counts as unhealthy until then."""
    damaged: tuple[tuple[Key, str, int], ...] = ()
    """Items that a tick had to leave out, each with the reason and that tick's time."""
    missed_at: int | None = None
    missed_by: str = ""
    """The last job to miss a slot although ticks had sent its hint."""
    replaced_at: int | None = None
    """When this record was found damaged, and made anew."""

    @property
    def key(self) -> Key:
        return TICK_KEY


BURST_LEASES = "burst-leases"


class BurstLease(Record, kw_only=True):
    """On AWS, one of a fixed number of places for a worker that is invoked directly. It lapses at
    `expires_at`, unless that worker has given it back."""

    number: int

    @property
    def key(self) -> Key:
        return BURST_LEASES, f"{self.number:05}"


class Settings(Record, kw_only=True):
    values: dict[str, Any] = {}

    @property
    def key(self) -> Key:
        return SETTINGS_KEY


Item = (
    Job
    | Rename
    | Revision
    | HandlerUse
    | HandlerList
    | Cursor
    | Run
    | Semaphore
    | QueueEntry
    | Limit
    | Debounce
    | Memory
    | Hold
    | Health
    | LatestJoin
    | Join
    | MatchedJoin
    | FanOut
    | SlotRange
    | Reconciliation
    | Receipt
    | Notice
    | Watch
    | Tick
    | BurstLease
    | Settings
)
