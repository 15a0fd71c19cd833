"""Durations as people write them: `30s`, `1h30m`, `30 minutes`."""

import re
from typing import Annotated

from tockwork.errors import ScheduleError
from tockwork.parsing.fields import Parse
from tockwork.parsing.spelling import listed, quoted
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND

LONGEST = 36_500 * DAY

_UNITS = (
    (DAY, "d", "day"),
    (HOUR, "h", "hour"),
    (MINUTE, "m", "minute"),
    (SECOND, "s", "second"),
    (1, "ms", "millisecond"),
)
_LONG_NAMES = {name: size for size, _, name in _UNITS} | {
    "week": 7 * DAY,
    "hr": HOUR,
    "min": MINUTE,
    "sec": SECOND,
}
_SIZES = (
    {symbol: size for size, symbol, _ in _UNITS}
    | {"w": 7 * DAY}
    | {name + plural: size for name, size in _LONG_NAMES.items() for plural in ("", "s")}
)
_PART = r"([0-9]{1,15}(?:\.[0-9]{1,6})?)\s*([a-z]+)"


def parse_duration(value: object) -> int:
    text = str(value).strip().lower()
    if re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,6})?", text):
        raise ScheduleError("duration", f"{text} has no unit; write {text}s, {text}m or {text}h")
    if not re.fullmatch(rf"{_PART}(?:\s*{_PART}){{0,5}}", text):
        raise ScheduleError(
            "duration", f"{quoted(value)} is not a duration such as 30s, 20m, 1h30m or 7d"
        )
    amounts: dict[int, float] = {}
    for amount, unit in re.findall(_PART, text):
        if unit not in _SIZES:
            raise ScheduleError("duration", f"{quoted(unit)} is not a unit; use s, m, h, d or w")
        if _SIZES[unit] in amounts:
            raise ScheduleError("duration", f"{quoted(value)} has the same unit twice")
        amounts[_SIZES[unit]] = float(amount)
    total = round(sum(size * amount for size, amount in amounts.items()))
    if total > LONGEST:
        raise ScheduleError("duration", f"{quoted(value)} is longer than 100 years")
    return total


def format_duration(duration: int) -> str:
    """`1h30m`, which `parse_duration` reads back."""
    return "".join(f"{count}{symbol}" for count, symbol, _ in _parts(duration)) or "0s"


def duration_in_words(duration: int) -> str:
    """`1 hour and 30 minutes`."""
    parts = [f"{count} {name}{'s' * (count != 1)}" for count, _, name in _parts(duration)]
    return listed(parts or ["0 seconds"])


def _parts(duration: int) -> list[tuple[int, str, str]]:
    parts = []
    for size, symbol, name in _UNITS:
        count, duration = divmod(duration, size)
        if count:
            parts.append((count, symbol, name))
    return parts


Duration = Annotated[int, Parse(parse_duration, str)]
