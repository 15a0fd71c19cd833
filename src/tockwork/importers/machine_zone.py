"""The name of the time zone in which this machine's cron reads its hours."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from tockwork.errors import ScheduleError, TockworkError
from tockwork.schedule.zones import find_zone


def machine_zone() -> str:
    for written in _names():
        with suppress(ScheduleError):
            zone = find_zone(re.sub(r"^.*/zoneinfo[^/]*/(posix/|right/)?", "", written))
            if _agrees_with_the_clock(zone):
                return zone.key
    raise TockworkError("this machine's time zone has no known name; give it with --timezone")


def _names() -> Iterator[str]:
    setting = os.environ.get("TZ", "").removeprefix(":")
    yield setting
    yield os.path.realpath(setting if setting.startswith("/") else "/etc/localtime")
    with suppress(OSError):
        yield Path("/etc/timezone").read_text("ascii", "replace")
    yield "UTC"


def _agrees_with_the_clock(zone: ZoneInfo) -> bool:
    """A name can be stale, as in a container that has its host's /etc/localtime mounted."""
    year = time.gmtime().tm_year
    seasons = [datetime(year, month, 15, tzinfo=zone) for month in (1, 7)]
    return all(moment.astimezone().utcoffset() == moment.utcoffset() for moment in seasons)
