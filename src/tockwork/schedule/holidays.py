"""Public holidays, by country (`FI`) or region (`US-CA`)."""

from functools import lru_cache
from typing import TYPE_CHECKING

from tockwork.errors import ScheduleError
from tockwork.parsing.spelling import quoted
from tockwork.schedule.dates import calendar_date, day_number

if TYPE_CHECKING:
    from holidays import HolidayBase


def find_region(name: object) -> str:
    """The proper spelling of a country or region code."""
    return _spelling(str(name).strip().upper())


@lru_cache(maxsize=1024)
def _spelling(code: str) -> str:
    from holidays.registry import EntityLoader

    country, dash, region = code.partition("-")
    if country not in EntityLoader.get_country_codes():
        raise ScheduleError(
            "holidays",
            f"no holidays are known for {quoted(code)}; use a code such as FI, GB or US-CA",
        )
    if not dash:
        return country
    regions = _calendar(country).subdivisions
    for known in regions:
        if known.upper() == region:
            return f"{country}-{known}"
    raise ScheduleError(
        "holidays",
        f"{country} has no region {quoted(region)}; its regions: {', '.join(regions) or 'none'}",
    )


def is_holiday(date: int, region: str) -> bool:
    return date in _holidays(region, calendar_date(date).year)


@lru_cache(maxsize=4096)
def _holidays(region: str, year: int) -> frozenset[int]:
    return frozenset(map(day_number, _calendar(region, year)))


def _calendar(region: str, year: int | None = None) -> "HolidayBase":
    from holidays import country_holidays

    country, _, subdivision = region.partition("-")
    return country_holidays(country, subdiv=subdivision or None, years=year)
