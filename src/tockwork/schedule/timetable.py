"""All the clock points of one job, and the slots that they give."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache
from heapq import merge
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from tockwork.errors import ScheduleError
from tockwork.schedule.dates import day_number
from tockwork.schedule.firings import Batch, IsRemoved, batches, first_firing
from tockwork.schedule.holidays import find_region, is_holiday
from tockwork.schedule.instants import DAY, MINUTE, SECOND
from tockwork.schedule.moments import YEARS, parse_date
from tockwork.schedule.points import Point as Point
from tockwork.schedule.zones import find_zone

MOST_DATES = 5000
MOST_REGIONS = 20
LONGEST_JITTER = 180 * DAY
"""The cap on jitter: added to the last possible slot, it still gives a valid date."""

_BEGINNING = day_number(date(YEARS.start, 1, 1)) * DAY
_END = day_number(date(YEARS.stop, 1, 1)) * DAY
_END_OF_HOLIDAYS = day_number(date(2100, 12, 31)) * DAY
"""Holiday calendars end here. Past it, a schedule that falls only on holidays would fire."""


class Timetable(Struct, frozen=True, omit_defaults=True, rename="camel"):
    points: tuple[Point, ...] = ()
    zone: str = "UTC"
    jitter: int = 0
    """The job's own stable offset. Slots are nominal: a run starts this long after its slot."""
    start_at: int | None = None
    end_at: int | None = None
    """A slot may fall on either bound."""
    dates: tuple[str, ...] = ()
    """Local dates without slots, in ISO form."""
    holidays: tuple[str, ...] = ()
    """Countries and regions whose public holidays have no slots."""


class Slot(NamedTuple):
    at: int
    point: str


def make_timetable(
    points: Iterable[Point],
    *,
    zone: ZoneInfo | str,
    job: str,
    jitter: int = 0,
    start_at: int | None = None,
    end_at: int | None = None,
    dates: Iterable[date | str] = (),
    holidays: Iterable[str] | str = (),
) -> Timetable:
    if start_at is not None and end_at is not None and end_at < start_at:
        raise ScheduleError("endAt", "is before startAt")
    if jitter > LONGEST_JITTER:
        raise ScheduleError("jitter", f"can be up to {LONGEST_JITTER // DAY}d")
    try:
        removed = {parse_date(day).isoformat() for day in dates}
        regions = set(map(find_region, [holidays] if isinstance(holidays, str) else holidays))
    except ScheduleError as error:
        raise ScheduleError("except", error.message) from None
    if len(removed) > MOST_DATES or len(regions) > MOST_REGIONS:
        raise ScheduleError("except", f"holds up to {MOST_DATES} dates and {MOST_REGIONS} regions")
    return Timetable(
        points=tuple(_with_distinct_ids(points)),
        zone=find_zone(str(zone)).key,
        jitter=_offset_below(jitter, job),
        start_at=start_at,
        end_at=end_at,
        dates=tuple(sorted(removed)),
        holidays=tuple(sorted(regions)),
    )


def _with_distinct_ids(points: Iterable[Point]) -> Iterator[Point]:
    seen: dict[str, int] = {}
    for point in points:
        nth = seen[point.id] = seen.get(point.id, 0) + 1
        yield point if nth == 1 else replace(point, id=f"{point.id} ({nth})")


def _offset_below(jitter: int, job: str) -> int:
    offsets = range(0, jitter, SECOND if jitter >= MINUTE else 1)
    return offsets[crc32(job.encode()) % len(offsets)] if offsets else 0


def saved_at(timetable: Timetable, instant: int, stored: Timetable | None = None) -> Timetable:
    """The timetable as if its points had first been saved at that instant, unless `stored`."""
    since = {point.id: point.since for point in stored.points} if stored else {}
    points = tuple(replace(point, since=since.get(point.id, instant)) for point in timetable.points)
    return replace(timetable, points=points)


def through_all_time(timetable: Timetable) -> Timetable:
    """The timetable as if its points had always existed. Bounds that the user wrote still hold."""

    def timeless(point: Point) -> Point:
        if point.every and point.start is None:
            phase = (first_firing(point) - _BEGINNING) % point.every
            point = replace(point, start=_BEGINNING + phase)
        return replace(point, since=_BEGINNING)

    return replace(timetable, points=tuple(map(timeless, timetable.points)))


def slots_after(timetable: Timetable, after: int) -> Iterator[Slot]:
    """The nominal times later than `after`, ordered by time and then by point."""
    streams = [_slots(timetable, point, after) for point in timetable.points]
    return streams[0] if len(streams) == 1 else iter(merge(*streams))


def count_slots(timetable: Timetable, after: int, through: int) -> int:
    """How many slots are later than `after`, up to and including `through`."""
    return sum(
        len(offsets)
        for point in timetable.points
        for _, offsets in _batches(timetable, point, after, through)
    )


def last_slot(timetable: Timetable, after: int, through: int) -> Slot | None:
    """The last of the slots that `count_slots` counts."""
    reach = DAY
    while through > max(after, _BEGINNING):
        start = max(after, through - reach)
        found = [
            Slot(base + offsets[-1], point.id)
            for point in timetable.points
            for base, offsets in _batches(timetable, point, start, through)
        ]
        if found:
            return max(found)
        through, reach = start, reach * 4
    return None


def _slots(timetable: Timetable, point: Point, after: int) -> Iterator[Slot]:
    for base, offsets in _batches(timetable, point, after, _END):
        for offset in offsets:
            yield Slot(base + offset, point.id)


def _batches(timetable: Timetable, point: Point, after: int, through: int) -> Iterator[Batch]:
    after, through = max(after, point.since, _BEGINNING), min(through, _END)
    if timetable.start_at is not None:
        after = max(after, timetable.start_at - 1)
    if timetable.end_at is not None:
        through = min(through, timetable.end_at)
    if timetable.holidays:
        through = min(through, _END_OF_HOLIDAYS)
    if after >= through:
        return iter(())
    is_removed = _removal(timetable.dates, timetable.holidays)
    return batches(point, timetable.zone, is_removed, after, through)


@lru_cache(maxsize=1024)
def _removal(dates: tuple[str, ...], regions: tuple[str, ...]) -> IsRemoved | None:
    if not dates and not regions:
        return None
    named = {day_number(date.fromisoformat(day)) for day in dates}
    return lambda day: day in named or any(is_holiday(day, region) for region in regions)
