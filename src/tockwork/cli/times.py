"""Times for people: as they read them, and as they type them."""

from datetime import datetime

import click

from tockwork.backends import wall_clock
from tockwork.cli.terminal import Line, faint
from tockwork.errors import ScheduleError
from tockwork.schedule.durations import parse_duration
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, from_iso, to_datetime, to_iso
from tockwork.schedule.moments import parse_instant
from tockwork.schedule.zones import local_time

_UNITS = ((365 * DAY, "y"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"))


def on_clock(instant: int, zone: str | None = None) -> datetime:
    """Without a zone, as this machine's clock shows it."""
    return local_time(instant, zone) if zone else to_datetime(instant).astimezone()


def in_full(instant: int, zone: str | None = None) -> str:
    """`Sat 2027-01-02 09:00:00 EET`"""
    return f"{on_clock(instant, zone):%a %Y-%m-%d %H:%M:%S %Z}"


def in_brief(instant: int, present: int) -> str:
    """`09:00:00` today, `Jan 02 09:00` this year, else `2026-12-24 09:00`."""
    moment, today = on_clock(instant), on_clock(present)
    if moment.date() == today.date():
        return f"{moment:%H:%M:%S}"
    return f"{moment:%b %d %H:%M}" if moment.year == today.year else f"{moment:%Y-%m-%d %H:%M}"


def span(duration: int) -> str:
    """`40ms`, `2.5s`, `3m 20s`, `2d 4h`: no more than two units."""
    if duration < SECOND:
        return f"{max(duration, 0)}ms"
    if duration < 10 * SECOND:
        return f"{duration // 100 / 10:g}s"
    parts = []
    for size, symbol in [unit for unit in _UNITS if unit[0] <= duration][:2]:
        count, duration = divmod(duration, size)
        if count:
            parts.append(f"{count}{symbol}")
    return " ".join(parts)


def relative(instant: int, present: int) -> str:
    """`in 3h 20m`, `5s ago`."""
    distance = abs(instant - present)
    if distance < SECOND:
        return "now"
    grain = SECOND if distance < 10 * MINUTE else MINUTE
    rounded = span(round(distance / grain) * grain)
    return f"in {rounded}" if instant > present else f"{rounded} ago"


def told(instant: int | str | None, zone: str | None = None) -> Line:
    """In full, then how far off it is, and this machine's time if that differs."""
    if instant is None:
        return []
    at = from_iso(instant) if isinstance(instant, str) else instant
    here = on_clock(at)
    same = here.utcoffset() == on_clock(at, zone).utcoffset()
    aside = relative(at, wall_clock()) + ("" if same else f", {here:%a %H:%M} here")
    return [in_full(at, zone), "  ", faint(aside)]


def read_time(
    option: str,
    text: str,
    zone: str | None,
    *,
    direction: int,
    origin: int | None = None,
    end_of_day: bool = False,
) -> int:
    """Reads an instant, `now`, or a duration. A duration counts from `origin` or now, backwards if
    `direction` is -1. An instant without an offset is in `zone`, or else this machine's."""
    if text.strip().lower() == "now":
        return wall_clock()
    try:
        if _is_in_words(text):
            return (wall_clock() if origin is None else origin) + direction * parse_duration(text)
        instant = parse_instant(text, zone or "UTC", end_of_day=end_of_day)
    except ScheduleError:
        raise click.BadParameter(
            f"{text!r} is not a time such as 2027-06-01 or 2027-06-01T09:00, "
            "nor a duration such as 30m or 7d.",
            param_hint=f"'{option}'",
        ) from None
    if zone or datetime.fromisoformat(text.strip().upper()).tzinfo:
        return instant
    return round(to_datetime(instant).replace(tzinfo=None).timestamp() * SECOND)


def time_for_job(option: str, text: str, *, direction: int) -> str:
    """As `read_time`, but an instant stays as typed, for the server to read in the job's zone."""
    instant = read_time(option, text, "UTC", direction=direction)
    return to_iso(instant) if _is_in_words(text) else text.strip()


def _read_duration(text: str) -> int:
    try:
        return parse_duration(text)
    except ScheduleError as error:
        raise click.BadParameter(f"{error.message}.") from None


DURATION = click.types.FuncParamType(_read_duration)


def _is_in_words(text: str) -> bool:
    last = text.strip()[-1:].upper()
    return last.isalpha() and last != "Z"
