"""Whatever is typed, a parser gives a usable value or a ScheduleError that is safe to print."""

from contextlib import contextmanager
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tockwork import ScheduleError
from tockwork.schedule import points
from tockwork.schedule.cron import parse_cron
from tockwork.schedule.durations import LONGEST, format_duration, parse_duration
from tockwork.schedule.instants import DAY, from_iso
from tockwork.schedule.moments import format_time_of_day, parse_instant, parse_time_of_day
from tockwork.schedule.text import parse_text
from tockwork.schedule.timetable import make_timetable, slots_after
from tockwork.schedule.words import describe
from tockwork.schedule.zones import find_zone, local_time

AFTER = from_iso("2029-01-01T00:00Z")
ODD = ["\ufeff", "\r\n", "\t", " ", "\0", "\x1b", "\u0663", "\u00b2", "\u017f", "\ud800", "9" * 30]


def soup(*pieces):
    return st.lists(st.sampled_from([*pieces * 3, *ODD]), max_size=8).map("".join) | st.text()


def field(*terms):
    return st.lists(st.sampled_from(terms), min_size=1, max_size=3).map(",".join)


VALID_FIELDS = (
    field("*", "0", "*/7", "*/90", "50-10", "5/15", "0-59"),
    field("*", "9", "*/5", "22-2", "0-23", "8-18/2"),
    field("*", "*/9", "29", "31", "L", "LW", "1w", "30W", "1-31", "28-3"),
    field("*", "2", "Feb", "nov-MARCH", "*/5"),
    field("*", "*/7", "7", "0-7", "Fri-mon", "5#5", "sun#1", "L3", "TueL", "6/2"),
)
NOISE = soup("*", ",", "-", "/", "#", "L", "W", "0", "7", "31", "60", "mon", "?", "@")
valid_crons = st.tuples(*VALID_FIELDS).map(" ".join)
damaged_crons = st.tuples(st.tuples(*VALID_FIELDS), st.integers(0, 4), NOISE).map(
    lambda t: " ".join([*t[0][: t[1]], t[2], *t[0][t[1] + 1 :]])
)


@contextmanager
def error_allowed():
    try:
        yield
    except ScheduleError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 300


@settings(max_examples=500)
@given(valid_crons | damaged_crons | NOISE)
def test_cron(expression):
    with error_allowed():
        point = points.cron(expression)
        table = make_timetable([point], zone="Europe/Paris", job="job")
        first, second = islice(slots_after(table, AFTER), 2)
        assert AFTER < first.at < second.at
        assert describe(table).isascii()
        written, normal = parse_cron(expression), parse_cron(point.id)
        assert written._replace(dates=None) == normal._replace(dates=None)
        days = (AFTER // DAY, AFTER // DAY + 400)
        assert list(written.dates.between(*days)) == list(normal.dates.between(*days))


ZONES = soup("UTC", "Europe/Paris", "europe/", '"', "#", "* * * * *") | st.just("Asia/Tokyo")
zone_lines = st.tuples(st.sampled_from(["TZ=", "CRON_TZ=", " tz = "]), ZONES).map("".join)


@settings(max_examples=500)
@given(
    st.lists(zone_lines, max_size=2),
    st.lists(valid_crons | damaged_crons | zone_lines | soup("#", "@daily"), max_size=3),
    st.sampled_from(["refuse", "fallback"]),
)
def test_schedule_text(head, lines, unknown_zone):
    with error_allowed():
        text = parse_text("\n".join(head + lines), unknown_zone=unknown_zone)
        assert all(warning.isprintable() for warning in text.warnings)
        assert text.zone is None or find_zone(text.zone).key == text.zone


@given(valid_crons, st.sampled_from([str.upper, str.lower]), st.sampled_from(["\r\n", "\r"]))
def test_how_text_was_saved_makes_no_difference(expression, change_case, newline):
    def read(text):
        try:
            return parse_text(text)
        except ScheduleError as error:
            return error.field

    clean = f"TZ=Europe/Paris\n{expression} # déjà vu\n"
    saved = "\ufeff" + change_case(clean).replace("\n", newline * 2).replace(" ", " \t")
    assert read(saved) == read(clean)


@settings(max_examples=300)
@given(
    soup("1", "30", "999999w", ".", "5m", "2h", "s", "days", "-", "e") | st.integers() | st.floats()
)
def test_durations(written):
    with error_allowed():
        assert 0 <= parse_duration(written) <= LONGEST


@given(st.integers(0, LONGEST))
def test_durations_read_back(duration):
    assert parse_duration(format_duration(duration)) == duration


@settings(max_examples=300)
@given(soup("9", "12", "24", ":00", ":30", "am", "PM", "."))
def test_times_of_day(written):
    with error_allowed():
        wall = parse_time_of_day(written)
        assert 0 <= wall < DAY
        assert parse_time_of_day(format_time_of_day(wall)) == wall


@given(st.dates().map(str), soup("T", "23:59", ":60", "Z", "+23:59", "-14:00", ".5"))
def test_instants(date, rest):
    with error_allowed():
        instant = parse_instant(date + rest, "Pacific/Kiritimati", end_of_day=True)
        assert abs(local_time(instant, "America/Adak").year - int(date[:4])) <= 1


@pytest.mark.parametrize(
    "parse", [points.cron, parse_text, parse_duration, parse_time_of_day, find_zone]
)
@pytest.mark.parametrize("piece", ["1", "1 ", "1s", "a", "1,"])
def test_huge_input_is_refused(parse, piece):
    with pytest.raises(ScheduleError):
        parse(piece * 1_000_000)
