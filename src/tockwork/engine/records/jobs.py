"""A job, its earlier names and definitions, and its health."""

from typing import Literal

from msgspec import Struct

from tockwork.engine import stored_names as stored
from tockwork.engine.records.base import Place, Record
from tockwork.engine.records.keys import (
    HANDLER_LIST_KEY,
    RENAMES,
    Key,
    footprint_key,
    handler_use_key,
    health_key,
    job_key,
    revision_key,
)
from tockwork.engine.stored_names import UNHEALTHY, VANISHED
from tockwork.jobs.spec import Origin, Spec


class Author(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Who changed a job, and through what."""

    by: str | None = None
    via: str = "api"
    rolled_back_to: int | None = None

    @property
    def prunes_unasked(self) -> bool:
        """A slip in a file is then enough to remove a job."""
        return self.via in ("serve", "deploy")


FormerNames = tuple[tuple[str, int], ...]
"""A renamed job's earlier names, oldest first, each with the last instant whose runs have it in
their ids. Ids are derived from their cause, and must stay the same across a rename."""


def name_at(former: FormerNames, present: str, instant: int) -> str:
    return (
        next((name for name, until in former if instant <= until), present) if former else present
    )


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
    stops: int = 0
    """Counts the times that it was paused, or was disabled while it was active."""
    schedule_version: str = ""
    """Changes whenever its slots do, so that hints planned before then are ignored."""
    children: tuple[str, ...] = ()
    hook_generation: int = 0
    vanished_at: int | None = None
    """When it left its file. It then counts as deleted, and no other job is linked to it. To its
    own runs it is only disabled, until it returns or is due to be deleted for good."""
    former_names: FormerNames = ()
    has_keys: bool = False
    """It has, or once had, `per` or run-time schedules."""
    stopped_at: int | None = None
    restarted_at: int | None = None
    """When it was last paused or disabled, and when that ended. For its run-time schedules."""
    earlier_stops: tuple[tuple[int, int], ...] = ()
    """The last few such pairs, since a schedule may not have been read between them."""
    catch_up_range: str | None = None
    """That of its cursor, kept here while a pause leaves it without one."""
    queue_ended_at: int = 0
    """When it last stopped being `overlap: queue`. The runs that waited then keep their turns."""
    had_runs_to_key: bool = False
    """Runs were waiting when it was given `per`. Each moves to its key's queue by itself."""
    author: Author | None = None
    """Of its present revision. None if format 1 saved it."""
    open_as_handler: bool = False
    """Other jobs may take it as their handler without writing it. See `commands/handlers.py`."""

    @property
    def key(self) -> Key:
        return job_key(self.name)

    @property
    def listing(self) -> Place:
        return Place(VANISHED if self.awaits_return else "jobs", self.name)

    @property
    def first_name(self) -> str:
        """Its semaphore, wait queue, joins, receipts and backfills stay under this name."""
        return name_at(self.former_names, self.name, 0)

    @property
    def names(self) -> list[str]:
        return [*dict.fromkeys([self.name, *(name for name, _ in self.former_names)])]

    @property
    def active(self) -> bool:
        return self.spec.enabled and not self.paused and not self.awaits_return

    @property
    def awaits_return(self) -> bool:
        """It has vanished from its file and is kept, so its code may be missing."""
        return self.vanished_at is not None


def unless_vanished(job: Job | None) -> Job | None:
    return None if job is None or job.awaits_return else job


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
    newest_at: int = 0
    """When the newest run that has ended was ready. Kept only for runs that wait for an answer."""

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


class Footprint(Record, kw_only=True):
    """On AWS, whether a job's runs keep to their share of a worker's memory. It is no part of the
    job, which a worker of format 1 must still be able to read when its run ends."""

    incarnation: str
    subject: str
    """A digest of the steps and of the share. It says nothing about others."""
    seen_at: int
    large: bool = False

    @property
    def key(self) -> Key:
        return footprint_key(self.incarnation)


Reconciled = Literal["queues", "keys", "inFlight", "holders", "schedules", "leases"]


class Reconciliation(Record, kw_only=True):
    """Looks again at many records after an edit, a page at a time."""

    job: str
    """Empty after a hold or an edit of a shared limit, which concern every job."""
    incarnation: str
    id: str
    of: Reconciled = "queues"
    """
    queues: wakes the waiting runs, or cancels them if the job has been deleted.
    keys: wakes the runs that wait in the queues of the job's keys.
    inFlight: cancels a deleted job's runs that have started and now wait.
    holders: counts the runs in flight towards a new `minDelay`, `overlap`, key or shared limit.
    schedules: has run-time schedules follow the job, or deletes what a deleted job has left.
    leases: indexes the leases of the runs that a replaced cursor stood in for.
    """
    partitions: tuple[str, ...]
    """Those that are left. For schedules they are groups of the listing index, and for holders
    the names of shared limits."""
    after: str = ""
    before: str = "~"
    again: bool = False
    """Whether this pass calls for another."""

    @property
    def key(self) -> Key:
        return f"{stored.RECONCILIATIONS}#{self.job}", self.id
