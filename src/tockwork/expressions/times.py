"""Filters for times. They take ISO 8601 text or Unix seconds, and work in the job's zone."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from tockwork.errors import ScheduleError
from tockwork.expressions.errors import ExpressionError
from tockwork.expressions.values import type_in_words
from tockwork.schedule.instants import SECOND, from_datetime, to_datetime, to_iso
from tockwork.schedule.moments import parse_instant
from tockwork.schedule.zones import find_zone

_SHORT_UNITS = {
    "years": ("y",),
    "months": ("mo",),
    "weeks": ("w",),
    "days": ("d",),
    "hours": ("h",),
    "minutes": ("m", "min"),
    "seconds": ("s", "sec"),
}
_UNITS = {
    spelling: unit for unit, short in _SHORT_UNITS.items() for spelling in (unit, unit[:-1], *short)
}
_TERM = re.compile(r"\s*+([-+]?)\s*+(\d{1,12})\s*+([a-z]++)\s*+")
_LONGEST_TEXT = 200


def _local(value: Any, zone: str) -> datetime:
    try:
        rules = find_zone(zone)
        if type(value) in (int, float):
            return to_datetime(round(value * SECOND)).astimezone(rules)
        if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
            return to_datetime(parse_instant(value, rules)).astimezone(rules)
    except ScheduleError as error:
        raise ExpressionError(error.message) from None
    except OverflowError:
        raise ExpressionError("the time is out of range; a number is read as seconds") from None
    raise ExpressionError(f"a time is ISO 8601 text or Unix seconds, not {type_in_words(value)}")


def _amounts(text: Any) -> dict[str, float]:
    """`-1d12h`: a sign holds until the next one."""
    refusal = ExpressionError("shift takes an amount such as '-1d', '2h30m' or '+1 month'")
    if not isinstance(text, str) or len(text) > _LONGEST_TEXT or _TERM.sub("", text.lower()):
        raise refusal
    amounts: dict[str, float] = {}
    direction = 1
    for sign, number, unit in _TERM.findall(text.lower()):
        if unit not in _UNITS:
            raise refusal
        direction = int(f"{sign}1") if sign else direction
        amounts[_UNITS[unit]] = amounts.get(_UNITS[unit], 0) + direction * int(number)
    return amounts


def shift(value: Any, by: Any = "", *, zone: str, **units: float) -> str:
    """Days and longer units keep the time on the clock; hours and shorter ones are real time."""
    if unknown := units.keys() - _SHORT_UNITS.keys():
        raise ExpressionError(f"shift has no {min(unknown)}; it has {', '.join(_SHORT_UNITS)}")
    amounts = _amounts(by) | units
    moment = _local(value, zone)
    if months := amounts.pop("years", 0) * 12 + amounts.pop("months", 0):
        year, month = divmod(moment.year * 12 + moment.month - 1 + int(months), 12)
        day = min(moment.day, monthrange(year, month + 1)[1])
        moment = moment.replace(year=year, month=month + 1, day=day, fold=0)
    if days := timedelta(weeks=amounts.pop("weeks", 0), days=amounts.pop("days", 0)):
        moment += days
    return to_iso(from_datetime(moment.astimezone(UTC) + timedelta(**amounts)))


def start_of(value: Any, unit: str, *, zone: str) -> str:
    """A week starts on Monday."""
    moment = _local(value, zone).replace(second=0, microsecond=0)
    midnight = moment.replace(hour=0, minute=0, fold=0)
    starts = {
        "minute": moment,
        "hour": moment.replace(minute=0),
        "day": midnight,
        "week": midnight - timedelta(days=midnight.weekday()),
        "month": midnight.replace(day=1),
        "quarter": midnight.replace(month=(midnight.month - 1) // 3 * 3 + 1, day=1),
        "year": midnight.replace(month=1, day=1),
    }
    if (start := starts.get(unit.strip().lower())) is None:
        raise ExpressionError(f"start_of takes one of {', '.join(starts)}")
    return to_iso(from_datetime(start))


def date(value: Any, format: str = "%Y-%m-%d", *, zone: str) -> str:
    if not isinstance(format, str) or "%" not in format or len(format) > _LONGEST_TEXT:
        raise ExpressionError("a date's format is short text with codes, such as '%Y-%m-%d %H:%M'")
    # The C library would work %s out in the machine's zone.
    seconds = str(epoch(value, zone=zone))
    format = re.sub("%[%s]", lambda code: seconds if code[0] == "%s" else code[0], format)
    return _local(value, zone).strftime(format)


def iso(value: Any, *, zone: str) -> str:
    return _local(value, zone).isoformat(timespec="seconds")


def epoch(value: Any, *, zone: str) -> int:
    return from_datetime(_local(value, zone)) // SECOND


FILTERS: dict[str, Callable[..., Any]] = {
    "date": date,
    "epoch": epoch,
    "iso": iso,
    "shift": shift,
    "start_of": start_of,
    "strftime": date,
}
