"""When one point fires.

Firings come in batches of about a day, so that counting them or finding the last one costs by the
day, however many there are.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from tockwork.schedule.cron import parse_cron
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND
from tockwork.schedule.points import Point
from tockwork.schedule.zones import LocalDay, local_date, local_day

Batch = tuple[int, Sequence[int]]
"""An instant, and ascending offsets from it."""
IsRemoved = Callable[[int], bool]
"""Tells whether a local date is taken out of the schedule."""


def batches(
    point: Point, zone: str, is_removed: IsRemoved | None, after: int, through: int
) -> Iterator[Batch]:
    """The point's firings later than `after` and up to `through`, in order. No batch is empty."""
    if point.cron:
        return _by_calendar(point, point.cron, zone, is_removed, after, through)
    return _by_elapsed_time(_grid(point, after, through), zone, is_removed)


def first_firing(point: Point) -> int:
    """The first firing of an interval, or the only one of a `once` point."""
    if point.start is not None:
        return point.start
    anchor = point.since + -point.since % SECOND
    return anchor + (point.every or 0)


def _grid(point: Point, after: int, through: int) -> range:
    first = first_firing(point)
    if point.every is None:
        return range(max(first, after + 1), min(first, through) + 1)
    passed = max(0, (after - first) // point.every + 1)
    return range(first + passed * point.every, through + 1, point.every)


def _by_elapsed_time(grid: range, zone: str, is_removed: IsRemoved | None) -> Iterator[Batch]:
    if is_removed is None:
        if grid:
            yield 0, grid
        return
    while grid:
        date = local_date(grid[0], zone)
        tomorrow = local_day(date + 1, zone).first_instant(0)
        # Where clocks went back across midnight, tomorrow may have begun once already.
        count = max(1, len(range(grid.start, tomorrow, grid.step)))
        if not is_removed(date):
            yield 0, grid[:count]
        grid = grid[count:]


def _by_calendar(
    point: Point, text: str, zone: str, is_removed: IsRemoved | None, after: int, through: int
) -> Iterator[Batch]:
    cron = parse_cron(text)
    dates = cron.dates._replace(clamp=True) if point.clamp else cron.dates
    times = wall_times(cron.hours, cron.minutes, point.second)
    # A local date is within a day of the date in UTC.
    for date in dates.between(after // DAY - 1, through // DAY + 1):
        if is_removed and is_removed(date):
            continue
        for base, offsets in _on_day(local_day(date, zone), times, cron.fixed):
            first = bisect_right(offsets, after - base)
            end = bisect_right(offsets, through - base)
            if first < end:
                yield base, offsets[first:end]
                # A firing moved out of a gap may coincide with the next one.
                after = base + offsets[end - 1]


def _on_day(day: LocalDay, times: Sequence[int], fixed: bool) -> list[Batch]:
    """Debian cron's rule for clock changes."""
    if day.early == day.late:
        return [(day.early, times)]
    left_at = bisect_left(times, day.change - day.early)
    resumed_at = bisect_left(times, day.change - day.late)
    before = (day.early, times[:left_at])
    if not fixed:
        return [before, (day.late, times[resumed_at:])]
    made_up = (day.change, (0,) if left_at < resumed_at else ())
    return [before, made_up, (day.late, times[max(left_at, resumed_at) :])]


@lru_cache(maxsize=4096)
def wall_times(hours: tuple[int, ...], minutes: tuple[int, ...], second: int) -> tuple[int, ...]:
    return tuple(
        hour * HOUR + minute * MINUTE + second * SECOND for hour in hours for minute in minutes
    )
