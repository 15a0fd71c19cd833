"""Clock points, made from values as users write them."""

from collections.abc import Iterable

from msgspec import Struct

from tockwork.errors import ScheduleError
from tockwork.schedule.cron import DAYS, MINUTES, WEEKDAYS, Field, parse_cron
from tockwork.schedule.durations import format_duration
from tockwork.schedule.instants import HOUR, MINUTE, SECOND, to_iso
from tockwork.schedule.moments import parse_time_of_day


class Point(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """One clock point, normalised: a cron rule, an interval, or `start` alone for one instant."""

    id: str
    """Its normalised content, so that reordering or respelling points changes nothing."""
    since: int = 0
    """When it was first saved, set by the engine. It has no slot at or before that instant."""
    cron: str | None = None
    second: int = 0
    clamp: bool = False
    """Whether a day that the month lacks means its last day."""
    every: int | None = None
    start: int | None = None


def cron(expression: str) -> Point:
    text = parse_cron(expression).text
    return Point(text, cron=text)


def hourly(minute: int | str = 0) -> Point:
    return cron(f"{_number(MINUTES, minute)} * * * *")


def daily(time: object) -> Point:
    return _at(time)


def weekly(days: str | int | Iterable[str | int], time: object) -> Point:
    """`days` holds names, numbers or ranges, as a list or separated by commas."""
    written = str(days) if isinstance(days, str | int) else ",".join(map(str, days))
    terms = "".join(written.split())
    if not terms:
        raise ScheduleError("days", "name at least one weekday")
    try:
        numbers = {number for term in terms.split(",") for number in WEEKDAYS.expand(term)}
    except ScheduleError as error:
        raise ScheduleError("days", error.message) from None
    return _at(time, weekday=",".join(map(str, numbers)))


def monthly(day: int | str, time: object) -> Point:
    number = 31 if str(day).strip().lower() == "last" else _number(DAYS, day)
    if number == 31:
        return _at(time, day="L")
    return _at(time, day=str(number), clamp=number > 28)


def interval(every: int, start: int | None = None) -> Point:
    if every < SECOND:
        raise ScheduleError("every", "must be 1s or more")
    anchor = "" if start is None else f" from {to_iso(start)}"
    return Point(f"every {format_duration(every)}{anchor}", every=every, start=start)


def once(at: int) -> Point:
    return Point(f"at {to_iso(at)}", start=at)


def _number(field: Field, value: object) -> int:
    return field.number(str(value).strip())


def _at(time: object, *, day: str = "*", weekday: str = "*", clamp: bool = False) -> Point:
    wall = parse_time_of_day(time)
    text = parse_cron(f"{wall // MINUTE % 60} {wall // HOUR} {day} * {weekday}").text
    second = wall // SECOND % 60
    name = text + (f" +{second}s" if second else "") + (" or last" if clamp else "")
    return Point(name, cron=text, second=second, clamp=clamp)
