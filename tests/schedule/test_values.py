"""Durations, times of day, instants and zone names."""

import subprocess
import sys

import pytest

from tockwork import ScheduleError
from tockwork.schedule.durations import parse_duration
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, from_iso
from tockwork.schedule.moments import parse_instant, parse_time_of_day
from tockwork.schedule.zones import find_zone


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("45s", 45 * SECOND),
        ("1h30m", 90 * MINUTE),
        (" 1 Hour 30 MINS\t", 90 * MINUTE),
        ("1.5h", 90 * MINUTE),
        ("30 minutes", 30 * MINUTE),
        ("2w", 14 * DAY),
        ("250ms", 250),
        ("0s", 0),
    ],
)
def test_durations(written, expected):
    assert parse_duration(written) == expected


@pytest.mark.parametrize(
    ("written", "says"),
    [
        (30, "has no unit"),
        ("0", "has no unit"),
        ("1h30", "not a duration"),
        ("-5m", "not a duration"),
        ("\uff15m", "not a duration"),
        (None, "not a duration"),
        (True, "not a duration"),
        ("1mm", "not a unit"),
        ("1 month", "not a unit"),
        ("1y", "not a unit"),
        ("5m5min", "twice"),
        ("99999999d", "100 years"),
    ],
)
def test_bad_durations(written, says):
    with pytest.raises(ScheduleError, match=says):
        parse_duration(written)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("9:00", 9 * HOUR),
        ("23:59:59", DAY - SECOND),
        ("9AM", 9 * HOUR),
        (" 5:30 p.m. ", 17 * HOUR + 30 * MINUTE),
        ("12am", 0),
        ("12pm", 12 * HOUR),
    ],
)
def test_times_of_day(written, expected):
    assert parse_time_of_day(written) == expected


@pytest.mark.parametrize("written", ["24:00", "9", 900, "9:5", "9:60", "13pm", "0am", "\u0669:00"])
def test_bad_times_of_day(written):
    with pytest.raises(ScheduleError, match="not a time of day"):
        parse_time_of_day(written)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2029-07-01", "2029-06-30T22:00Z"),
        (" 2029-07-01 09:00 ", "2029-07-01T07:00Z"),
        ("2029-07-01t09:00:00.5z", "2029-07-01T09:00:00.5Z"),
        ("2029-07-01T09:00-05:00", "2029-07-01T14:00Z"),
        ("2029-03-25T02:30", "2029-03-25T03:00+02:00"),
        ("2029-10-28T02:30", "2029-10-28T02:30+02:00"),
        ("2029-10-28T03:00", "2029-10-28T03:00+01:00"),
    ],
)
def test_instants(written, expected):
    assert parse_instant(written, find_zone("Europe/Paris")) == from_iso(expected)


def test_a_date_as_an_upper_bound_covers_its_whole_day():
    assert (
        parse_instant("2029-10-28", "Europe/Paris", end_of_day=True)
        == from_iso("2029-10-29T00:00+01:00") - 1
    )
    assert parse_instant("2029-10-28T00:00", "UTC", end_of_day=True) == from_iso(
        "2029-10-28T00:00Z"
    )


@pytest.mark.parametrize("written", ["01/02/2029", "2029-02-29", "2029-07-01+02:00", "0001-01-01"])
def test_bad_instants(written):
    with pytest.raises(ScheduleError):
        parse_instant(written, "UTC")


def test_zone_names_ignore_case_and_outer_spaces():
    assert find_zone(" america/port-AU-prince ").key == "America/Port-au-Prince"


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("Europe/Olso", "did you mean Europe/Oslo?"),
        ("helsinki", "did you mean Europe/Helsinki?"),
        ("New York", "did you mean America/New_York?"),
        ("UTC+2", "use a name such as"),
        ("GMT+2", "use a name such as"),
        ("PST", "use a name such as"),
        ("../../zones", "not a time zone"),
        ("localtime", "not a time zone"),
    ],
)
def test_unknown_zones(written, says):
    with pytest.raises(ScheduleError) as raised:
        find_zone(written)
    assert says in raised.value.message


def test_the_package_and_a_preview_load_nothing_heavy():
    program = """
import sys, tockwork
assert "tockwork.schedule" not in sys.modules
tockwork.next_times("0 9 * * Mon-Fri", timezone="Europe/Oslo")
print(sorted({"boto3", "croniter", "holidays", "pydantic", "yaml"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
