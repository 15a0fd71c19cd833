"""Instants and durations are whole milliseconds everywhere inside Tockwork."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

NEVER = 253_402_214_400_000
"""The last day of the year 9999: later than any real instant, yet still a valid date."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + instant * _MILLISECOND


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


@lru_cache(maxsize=256)
def to_iso(instant: int) -> str:
    """`2027-01-02T09:00:00.000Z`, which sorts as the instants do."""
    return to_datetime(instant).isoformat(timespec="milliseconds")[:-6] + "Z"


def from_iso(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))
