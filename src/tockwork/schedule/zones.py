"""Time zones, from the `tzdata` package alone: hosts' own databases disagree with each other.

A date here is a count of days since 1970-01-01, and a wall time is what a local clock shows, in
milliseconds since that date's midnight.
"""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

from tockwork.errors import ScheduleError
from tockwork.parsing.spelling import BARE, nearest, quoted
from tockwork.schedule.instants import DAY, SECOND, to_datetime

_DATABASE = Path(tzdata.__file__).parent
_MILLISECOND = timedelta(milliseconds=1)
_FIRST_MIDNIGHT = datetime(1970, 1, 1)


def find_zone(name: str) -> ZoneInfo:
    """The zone of that IANA name, in any letter case. Its `key` is the proper spelling."""
    spellings = _spellings()
    key = spellings.get(str(name).strip().lower())
    if key is None:
        # Suggest only place names: the closest spelling to UTC+2 or PST is a zone hours away.
        places = {
            spelling: proper
            for lower, proper in spellings.items()
            if "/" in lower and not lower.startswith("etc/")
            for spelling in (lower, lower.rpartition("/")[2])
        }
        place = nearest(str(name), places, likeness=0.75)
        hint = BARE.format(places[place]) if place else ""
        raise ScheduleError(
            "timezone",
            f"{quoted(name)} is not a time zone{hint or '; use a name such as Europe/Oslo'}",
        )
    return _load(key)


@cache
def _spellings() -> dict[str, str]:
    return {key.lower(): key for key in (_DATABASE / "zones").read_text("ascii").split()}


@cache
def _load(key: str) -> ZoneInfo:
    with (_DATABASE / "zoneinfo" / key).open("rb") as rules:
        return ZoneInfo.from_file(rules, key=key)


def local_time(instant: int, zone: str) -> datetime:
    return to_datetime(instant).astimezone(find_zone(zone))


def local_date(instant: int, zone: str) -> int:
    return (instant + _offset(local_time(instant, zone))) // DAY


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // _MILLISECOND


class LocalDay(NamedTuple):
    """How one date's wall times map to instants.

    Wall time `t` is the instant `early + t` until the clocks change, at the instant `change`, and
    `late + t` from then on. On most days `early` and `late` are both the instant of midnight.
    """

    early: int
    late: int
    change: int

    def first_instant(self, wall: int) -> int:
        """When the clock first shows that time, or jumps over it."""
        if self.early + wall < self.change:
            return self.early + wall
        return max(self.late + wall, self.change)


@lru_cache(maxsize=4096)
def local_day(date: int, zone: str) -> LocalDay:
    midnight = date * DAY
    start = (_FIRST_MIDNIGHT + timedelta(date)).replace(tzinfo=find_zone(zone))
    before = _offset(start)
    after = _offset(start.replace(hour=23, minute=59, second=59, fold=1))
    early, late = midnight - before, midnight - after
    if before == after:
        return LocalDay(early, late, early)
    seconds = range(min(early, late), max(early, late) + DAY, SECOND)
    changed = bisect_left(seconds, True, key=lambda at: _offset(local_time(at, zone)) != before)
    return LocalDay(early, late, seconds.start + changed * SECOND)
