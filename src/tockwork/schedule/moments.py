"""Dates, times of day and instants as people write them."""

import re
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from tockwork.errors import ScheduleError
from tockwork.parsing.spelling import quoted
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, from_datetime
from tockwork.schedule.zones import local_day

YEARS = range(1900, 9999)

_TIME_OF_DAY = r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?(?:\s*([ap])\.?m\.?)?"


def parse_time_of_day(value: object) -> int:
    """Milliseconds since midnight, from `9:00`, `09:00:30` or `9am`."""
    if match := re.fullmatch(_TIME_OF_DAY, str(value).strip().lower()):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        past_the_hour = minute * MINUTE + second * SECOND
        if match[4] and 1 <= hour <= 12:
            return (hour % 12 + (12 if match[4] == "p" else 0)) * HOUR + past_the_hour
        if match[2] and not match[4] and hour < 24:
            return hour * HOUR + past_the_hour
    raise ScheduleError(
        "time", f"{quoted(value)} is not a time of day such as 09:00, 17:30:15 or 9am"
    )


def format_time_of_day(wall: int) -> str:
    text = f"{wall // HOUR:02}:{wall // MINUTE % 60:02}"
    return f"{text}:{wall // SECOND % 60:02}" if wall % MINUTE else text


def parse_date(value: object) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ScheduleError("date", f"{quoted(value)} is not a date such as 2027-12-24") from None


def parse_instant(text: object, zone: ZoneInfo | str, *, end_of_day: bool = False) -> int:
    """ISO 8601. Without an offset it is a wall time in `zone`, read as a fixed time is.

    A date alone is its first instant, or with `end_of_day` its last.
    """
    written = str(text).strip().upper()
    try:
        # fromisoformat takes any character between date and time, even the sign of an offset.
        if not re.fullmatch(r"[0-9W-]{7,10}([T ].+)?", written):
            raise ValueError(written)
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ScheduleError(
            "instant", f"{quoted(text)} is not a date or time such as 2027-06-01T09:00"
        ) from None
    if moment.year not in YEARS:
        raise ScheduleError("instant", f"the year must be from {YEARS[0]} to {YEARS[-1]}")
    if moment.tzinfo:
        return from_datetime(moment)
    day, wall = divmod(from_datetime(moment.replace(tzinfo=UTC)), DAY)
    if end_of_day and not re.search("[T ]", written):
        return local_day(day + 1, str(zone)).first_instant(0) - 1
    return local_day(day, str(zone)).first_instant(wall)
