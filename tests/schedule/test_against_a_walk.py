"""Compares the clock with a walk over real minutes, which shares none of its logic."""

from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tockwork import ScheduleError, next_times
from tockwork.schedule import points
from tockwork.schedule.instants import DAY, MINUTE, from_datetime
from tockwork.schedule.timetable import count_slots, last_slot, make_timetable, slots_after
from tockwork.schedule.zones import find_zone

ONE_MINUTE = timedelta(minutes=1)
WALKED = 4 * 24 * 60
ZONES = [
    "Europe/Paris",
    "America/Denver",
    "America/Havana",  # Skips midnight, and repeats it.
    "America/Santiago",  # Repeats the last hour of a day.
    "America/Scoresbysund",  # Skips the last hour of a day.
    "Australia/Lord_Howe",  # Changes by half an hour.
    "Antarctica/Troll",  # Changes by two hours.
    "Pacific/Chatham",  # Changes at a quarter to the hour.
]


@cache
def minutes_around_change(zone, which):
    """(instant, wall time) for each minute of four days, with a clock change in the middle."""
    rules = find_zone(zone)
    days = [datetime(2029, 1, 1, tzinfo=UTC) + timedelta(n) for n in range(365)]
    eves = [
        day
        for day in days
        if day.astimezone(rules).utcoffset() != (day + timedelta(1)).astimezone(rules).utcoffset()
    ]
    start = eves[which] - timedelta(days=1.5)
    moments = [start + n * ONE_MINUTE for n in range(WALKED)]
    return [(from_datetime(m), m.astimezone(rules).replace(tzinfo=None)) for m in moments]


class Field(NamedTuple):
    text: str
    values: set[int]

    @property
    def starred(self):
        return self.text[0] == "*"


def fields(low, high, likely=()):
    number = st.sampled_from([*likely, *likely, *range(low, high + 1)])
    step = st.integers(1, max(2, high // 2))
    term = st.one_of(
        st.just(Field("*", set(range(low, high + 1)))),
        step.map(lambda by: Field(f"*/{by}", set(range(low, high + 1, by)))),
        number.map(lambda n: Field(str(n), {n})),
        number.map(lambda n: Field(f"0{n}", {n})),
        st.tuples(number, number, step).map(
            lambda t: Field(
                f"{min(t[:2])}-{max(t[:2])}/{t[2]}", set(range(min(t[:2]), max(t[:2]) + 1, t[2]))
            )
        ),
    )
    return st.lists(term, min_size=1, max_size=3).map(
        lambda terms: Field(
            ",".join(term.text for term in terms), set().union(*(term.values for term in terms))
        )
    )


def anything(low, high):
    return st.just(Field("*", set(range(low, high + 1))))


crons = st.tuples(
    fields(0, 59, likely=[0, 30, 45]),
    fields(0, 23, likely=[0, 1, 2, 3, 23] * 3),
    anything(1, 31) | fields(1, 31),
    anything(1, 12) | fields(1, 12),
    anything(0, 7) | fields(0, 7),
)


def walk(cron, minutes, removed):
    minute, hour, day, month, weekday = cron

    def matches(wall):
        if wall.minute not in minute.values or wall.hour not in hour.values:
            return False
        by_day = wall.day in day.values
        by_weekday = bool({wall.isoweekday(), wall.isoweekday() % 7} & weekday.values)
        both_needed = day.starred or weekday.starred
        by_date = by_day and by_weekday if both_needed else by_day or by_weekday
        return by_date and wall.month in month.values and wall.date() not in removed

    if minute.starred or hour.starred:
        return [instant for instant, wall in minutes if matches(wall)]
    fired, reached = [], minutes[0][1]
    for instant, wall in minutes:
        due = False
        while reached < wall:
            reached += ONE_MINUTE
            due = due or matches(reached)
        if due:
            fired.append(instant)
    return fired


@st.composite
def windows(draw):
    zone = draw(st.sampled_from(ZONES))
    minutes = minutes_around_change(zone, draw(st.integers(0, 1)))
    change = next(n for n in range(1, WALKED) if minutes[n][1] - minutes[n - 1][1] != ONE_MINUTE)
    near = st.integers(change - 130, change + 130)
    first = draw(st.integers(1, change) | near)
    last = draw(st.just(WALKED - 2) | near)
    after = minutes[first][0] + draw(st.sampled_from([-1, 0, 1]))
    through = minutes[last][0] + draw(st.sampled_from([-1, 0, 1]))
    removed = draw(st.sets(st.sampled_from(sorted({w.date() for _, w in minutes})), max_size=2))
    return zone, minutes, after, through, removed


def assert_slots(table, after, through, expected):
    slots = list(takewhile(lambda slot: slot.at <= through, slots_after(table, after)))
    assert [slot.at for slot in slots] == sorted(at for at in expected if after < at <= through)
    assert slots == sorted(set(slots))
    assert count_slots(table, after, through) == len(slots)
    assert last_slot(table, after, through) == (slots[-1] if slots else None)


@settings(max_examples=400)
@given(st.lists(crons, min_size=1, max_size=2), windows())
def test_cron(rules, window):
    zone, minutes, after, through, removed = window
    try:
        clock_points = [points.cron(" ".join(field.text for field in rule)) for rule in rules]
    except ScheduleError as error:
        assume("never comes" not in error.message)
        raise
    table = make_timetable(clock_points, zone=zone, job="job", dates=removed)
    assert_slots(table, after, through, [at for r in rules for at in walk(r, minutes, removed)])


@given(st.integers(1, 2000), st.integers(-30 * DAY // MINUTE, WALKED), windows())
def test_interval(every, start, window):
    zone, minutes, after, through, removed = window
    point = points.interval(every * MINUTE, minutes[0][0] + start * MINUTE)
    table = make_timetable([point], zone=zone, job="job", dates=removed)
    expected = [
        instant
        for n, (instant, wall) in enumerate(minutes)
        if n >= start and (n - start) % every == 0 and wall.date() not in removed
    ]
    assert_slots(table, after, through, expected)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1, max_size=3),
    st.integers(2027, 2056),
)
def test_days_counted_from_the_months_end(terms, year):
    start = datetime(year, 1, 1, 9, tzinfo=UTC)
    days = [start + timedelta(n) for n in range(366)]
    expected = set()
    for number in range(1, 13):
        month = [day for day in days if (day.year, day.month) == (year, number)]
        working = [day for day in month if day.isoweekday() <= 5]
        for offset, nearest in terms:
            for day in month[::-1][offset : offset + 1]:
                expected.add(min((abs(w - day), w) for w in working)[1] if nearest else day)
    field = ",".join(f"L-{offset}{'W' * nearest}" for offset, nearest in terms)
    found = next_times(f"0 9 {field} * *", after=start - ONE_MINUTE, count=len(expected) + 1)
    assert [time for time in found if time.year == year] == sorted(expected)
