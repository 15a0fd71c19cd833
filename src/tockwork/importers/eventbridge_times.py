"""EventBridge Scheduler's `cron()`, `rate()` and `at()`, as the job keys that give those times."""

import re
from datetime import date
from typing import Any

from tockwork.importers.eventbridge_export import Schedule, Timestamp
from tockwork.importers.output import NoEquivalent
from tockwork.schedule.cron import WEEKDAYS, Cron, Field, parse_cron, runs
from tockwork.schedule.dates import day_number
from tockwork.schedule.durations import format_duration, parse_duration
from tockwork.schedule.firings import wall_times
from tockwork.schedule.instants import SECOND
from tockwork.schedule.moments import parse_instant
from tockwork.schedule.zones import find_zone, local_day, local_time

Keys = dict[str, Any]

_YEARS = Field("year", range(1970, 2200))
_FROM_SUNDAY = Field("weekday", range(1, 8), WEEKDAYS.names)
_MOST_SPANS_OF_YEARS = 20
_DAYS_CHECKED_FOR_CLOCK_CHANGES = 7 * 365


def timings_for(schedule: Schedule, warnings: list[str]) -> dict[str, Keys]:
    """The keys of each job that the schedule needs, by a suffix for its name. Only years with
    gaps between them need more than one."""
    match = re.fullmatch(r"(?i)(cron|rate|at)\s*\((.*)\)", schedule.schedule_expression.strip())
    if not match:
        raise NoEquivalent("ScheduleExpression is not cron(...), rate(...) or at(...)")
    kind, body = match[1].lower(), match[2].strip()
    zone = find_zone(schedule.schedule_expression_timezone or "UTC").key
    if kind == "at":
        return {"": {"schedule": [{"kind": "once", "at": body}], "timezone": zone}}

    start, end = _instant(schedule.start_date), _instant(schedule.end_date)
    if kind == "rate":
        point = {"kind": "interval", "every": format_duration(parse_duration(body))}
        anchor = start or _instant(schedule.last_modification_date or schedule.creation_date)
        if anchor:
            point["from"] = _written(anchor, zone)
        if not start:
            origin = "the schedule's last change" if anchor else "when the job is saved"
            warnings.append(f"without a StartDate, the interval counts from {origin}")
        return {"": _keys([point], zone, None, end)}

    fields = body.split()
    if len(fields) != 6:
        raise NoEquivalent(f"cron() has 6 fields, not {len(fields)}")
    expression = _five_fields(*fields[:5])
    if difference := _clock_change_difference(parse_cron(expression), zone):
        warnings.append(difference)
    spans = _spans_of_years(fields[5], zone, start, end)
    if len(spans) == 1:
        return {"": _keys(expression, zone, *spans.popitem()[1])}
    years = list(spans)[:_MOST_SPANS_OF_YEARS]
    warnings.append(f"its years have gaps, so it became {len(years)} jobs")
    if left_out := spans.keys() - years:
        warnings.append(f"years from {min(left_out)} on are left out")
    return {f"-{year}": _keys(expression, zone, *spans[year]) for year in years}


def _five_fields(minute: str, hour: str, day: str, month: str, weekday: str) -> str:
    if not {day, weekday} & {"?", "*"}:
        raise NoEquivalent("either the day or the weekday must be ?")
    weekday = "*" if weekday == "?" else ",".join(map(_weekday_term, weekday.split(",")))
    return " ".join([minute, hour, "*" if day == "?" else day, month, weekday])


def _weekday_term(term: str) -> str:
    """EventBridge counts from Sunday as 1. Names leave no room for doubt."""

    def name(word: str) -> str:
        return WEEKDAYS.names[_FROM_SUNDAY.number(word) - 1][:3]

    if term.upper() == "L":
        return "Sat"
    if last := re.fullmatch(r"(\w+)[Ll]", term):
        return f"{_FROM_SUNDAY.number(last[1]) - 1}L"
    days, tail = re.split(r"(?=[/#])|\Z", term, maxsplit=1)
    if days == "*":
        return term
    if tail.startswith("/") and "-" not in days:
        days += "-Sat"
    return "-".join(map(name, days.split("-"))) + tail


def _spans_of_years(
    field: str, zone: str, start: int | None, end: int | None
) -> dict[int, tuple[int | None, int | None]]:
    """The bounds of each unbroken span of years, within `start` and `end`, by its first year."""
    spans = {}
    for years in runs(sorted({year for term in field.split(",") for year in _YEARS.expand(term)})):
        starts, ends = [start], [end]
        if years[0] != _YEARS.values[0]:
            starts.append(parse_instant(f"{years[0]}-01-01", zone))
        if years[-1] != _YEARS.values[-1]:
            ends.append(parse_instant(f"{years[-1]}-12-31T23:59:59", zone))
        first, last = max(filter(None, starts), default=None), min(filter(None, ends), default=None)
        if first is None or last is None or first <= last:
            spans[years[0]] = (first, last)
    if not spans:
        raise NoEquivalent("none of its years is between StartDate and EndDate")
    return spans


def _clock_change_difference(cron: Cron, zone: str) -> str | None:
    """EventBridge drops a time that the clocks skip, and fires once for a time that they repeat."""
    today = day_number(date.today())
    times = wall_times(cron.hours, cron.minutes, 0)
    for number in cron.dates.between(today, today + _DAYS_CHECKED_FOR_CLOCK_CHANGES):
        day = local_day(number, zone)
        left_at, resumed_at = day.change - day.early, day.change - day.late
        if left_at == resumed_at:
            continue
        if cron.fixed and any(left_at <= time < resumed_at for time in times):
            return "when the clocks skip its time it will run just after; EventBridge skipped it"
        if not cron.fixed and any(resumed_at <= time < left_at for time in times):
            return "when the clocks repeat an hour it will run in both; EventBridge ran it once"
    return None


def _keys(schedule: Any, zone: str, start: int | None, end: int | None) -> Keys:
    bounds = {key: _written(at, zone) for key, at in (("startAt", start), ("endAt", end)) if at}
    return {"schedule": schedule, "timezone": zone, **bounds}


def _instant(timestamp: Timestamp | None) -> int | None:
    if isinstance(timestamp, str):
        return parse_instant(timestamp, "UTC")
    return None if timestamp is None else round(timestamp * SECOND)


def _written(instant: int, zone: str) -> str:
    return local_time(instant, zone).isoformat(timespec="seconds")
