"""How far a schedule has come."""

from typing import Any, Literal, Self

from msgspec import Struct

from tockwork.engine.records.base import Payload, Place, Record, Stored
from tockwork.engine.records.jobs import FormerNames, name_at
from tockwork.engine.records.keys import (
    Key,
    cursor_key,
    schedule_key,
    schedules_of,
    scope_of,
    slot_range_key,
)
from tockwork.engine.stored_names import Lane
from tockwork.jobs.spec import CatchUp
from tockwork.schedule.timetable import Timetable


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
    cycle: int | None = None
    """It stands in the due index at its due time modulo this, so a move by one cycle leaves the
    index as it is. Only the ticks around that time find it there."""

    def copy(self, **changes: Any) -> Self:
        """It has no `cycle`, since the ticks that would find it by that may have passed."""
        return super().copy(cycle=None, **changes)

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
    predecessor: str | None = None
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
