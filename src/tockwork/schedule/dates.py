"""The dates that cron's day, month and weekday fields choose, as days since 1970-01-01."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

_EPOCH = date(1970, 1, 1).toordinal()
_EVERY_KIND_OF_YEAR = range(2001, 2029)
"""The calendar repeats after 28 years."""


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


def calendar_date(number: int) -> date:
    return date.fromordinal(number + _EPOCH)


class DateRule(NamedTuple):
    months: tuple[int, ...]
    days: tuple[int, ...]
    moving_days: tuple[str, ...]
    """`L`, `L-2`, `LW`, `L-2W` and `15W`."""
    weekdays: tuple[int, ...]
    moving_weekdays: tuple[str, ...]
    """`5#2` and `L5`."""
    either: bool
    """Whether a date need match only one of the day and weekday fields, rather than both."""
    clamp: bool = False
    """Whether a day that the month lacks means its last day."""

    def between(self, first: int, last: int) -> Iterator[int]:
        """The dates from `first` to `last`, inclusive and in order."""
        start, end = calendar_date(first), calendar_date(last)
        for months in range(start.year * 12 + start.month - 1, end.year * 12 + end.month):
            year, month = divmod(months, 12)
            if month + 1 in self.months:
                for day in _dates_in_month(self, year, month + 1):
                    if first <= day <= last:
                        yield day

    def ever_comes(self) -> bool:
        return any(
            _dates_in_month(self, year, month)
            for year in _EVERY_KIND_OF_YEAR
            for month in self.months
        )


@lru_cache(maxsize=8192)
def _dates_in_month(rule: DateRule, year: int, month: int) -> tuple[int, ...]:
    first = date(year, month, 1)
    length = 31 if month == 12 else (date(year, month + 1, 1) - first).days
    days = range(1, length + 1)

    by_day = {min(day, length) if rule.clamp else day for day in rule.days}
    for term in rule.moving_days:
        written = term.removesuffix("W")
        day = length + int(written[1:] or 0) if written.startswith("L") else int(written)
        # croniter would read 31W in a short month as its last weekday.
        if day in days:
            by_day.add(_moving_day(f"{day}W", "*", first) if term.endswith("W") else day)

    by_weekday = {day for day in days if (first.weekday() + day) % 7 in rule.weekdays}
    by_weekday.update(_moving_day("*", term, first) for term in rule.moving_weekdays)

    chosen = by_day | by_weekday if rule.either else by_day & by_weekday
    return tuple(day_number(first) + day - 1 for day in days if day in chosen)


@lru_cache(maxsize=8192)
def _moving_day(day: str, weekday: str, first: date) -> int:
    """The day of that month on which one moving term falls, or 0.

    croniter gets one term at a time, as it mishandles them beside others. It is imported here
    because that takes longer than the rest of the clock does, and most schedules have no such term.
    """
    from croniter import croniter

    eve = datetime(first.year, first.month, 1) - timedelta(minutes=1)
    found = croniter(f"0 0 {day} * {weekday}", eve).get_next(datetime)
    return found.day if found.month == first.month else 0
