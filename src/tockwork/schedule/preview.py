"""A schedule's coming times, for people and programs that have not saved it."""

from datetime import UTC, datetime, timedelta, timezone
from itertools import islice

from tockwork.errors import ScheduleError
from tockwork.schedule.instants import from_datetime
from tockwork.schedule.text import parse_text
from tockwork.schedule.timetable import Timetable, saved_at, slots_after
from tockwork.schedule.zones import local_time

MOST_TIMES = 100_000


def next_times(
    schedule: str, *, timezone: str = "UTC", after: datetime | None = None, count: int = 5
) -> list[datetime]:
    """The next `count` times of a cron expression or schedule text, all later than `after`.

    `after` is an aware datetime, by default the present. A `TZ=` line in the text beats
    `timezone`. Raises `ScheduleError`, whose `field` names the part at fault.
    """
    after = after or datetime.now(UTC)
    if after.utcoffset() is None:
        raise ScheduleError("after", "must be a datetime with a time zone")
    timetable = parse_text(schedule).timetable(timezone)
    return [
        _with_fixed_offset(local_time(at, timetable.zone))
        for at in coming_starts(timetable, from_datetime(after), count)
    ]


def coming_starts(
    timetable: Timetable, after: int, count: int, stored: Timetable | None = None
) -> list[int]:
    """When the first runs would start, jitter included, if the job were saved at `after`.
    The points that it has `stored` already go on as they were."""
    if not 0 <= count <= MOST_TIMES:
        raise ScheduleError("count", f"must be from 0 to {MOST_TIMES}")
    slots = slots_after(saved_at(timetable, after, stored), after)
    return [slot.at + timetable.jitter for slot in islice(slots, count)]


def _with_fixed_offset(moment: datetime) -> datetime:
    """Python compares and subtracts datetimes of one zone by their wall times, which goes wrong
    across a clock change, and finds one in a repeated hour unequal to the same instant in UTC."""
    offset = timezone(moment.utcoffset() or timedelta(), moment.tzname() or "")
    return moment.replace(tzinfo=offset, fold=0)
