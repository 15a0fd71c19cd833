import pickle
from datetime import UTC, datetime
from itertools import pairwise

import pytest

import tockwork
from tockwork.schedule import points


def coming(expression, after, zone="UTC", count=3):
    times = tockwork.next_times(
        expression, timezone=zone, after=datetime.fromisoformat(after), count=count
    )
    return [time.isoformat(timespec="minutes") for time in times]


@pytest.mark.parametrize(
    ("expression", "dates"),
    [
        ("0 0 * * 0", "01-07 01-14 01-21"),
        ("0 0 * * 7", "01-07 01-14 01-21"),
        ("0 0 * * Sat-Tue", "01-02 01-06 01-07"),
        ("0 0 * * THURSDAY,friday", "01-04 01-05 01-11"),
        ("0 0 * * Wed-Wed", "01-03 01-10 01-17"),
        ("0 0 * * Tue-Sun/2", "01-02 01-04 01-06"),
        ("0 0 4-4 * *", "01-04 02-04 03-04"),
        ("0 0 */12 * *", "01-13 01-25 02-01"),
        ("0 0 20/10 * *", "01-20 01-30 02-20"),
        ("0 0 31 * *", "01-31 03-31 05-31"),
        ("0 0 2 November-feb *", "01-02 02-02 11-02"),
        ("0 0 9 * Thu", "01-04 01-09 01-11"),
        ("0 0 */2 * Thu", "01-11 01-25 02-01"),
        ("0 0 1-7 * */7", "01-07 02-04 03-04"),
        ("0 0 1-31 * Thu", "01-02 01-03 01-04"),
        ("0 0 31 2 Fri", "02-02 02-09 02-16"),
        ("0 0 l * *", "01-31 02-28 03-31"),
        ("0 0 5,L * *", "01-05 01-31 02-05"),
        ("0 0 LW 3,6,9 *", "03-30 06-29 09-28"),
        ("0 0 13W 1,5,6 *", "01-12 05-14 06-13"),
        ("0 0 1W 4,9,12 *", "04-02 09-03 12-03"),
        ("0 0 31W * *", "01-31 03-30 05-31"),
        ("0 0 * * Tue#3", "01-16 02-20 03-20"),
        ("0 0 * * 7#1", "01-07 02-04 03-04"),
        ("0 0 * * Thu#5", "03-29 05-31 08-30"),
        ("0 0 * * Wed#1,Fri", "01-03 01-05 01-12"),
        ("0 0 * * 2L", "01-30 02-27 03-27"),
        ("0 0 * * L0", "01-28 02-25 03-25"),
        ("0 0 * * SatL", "01-27 02-24 03-31"),
        ("0 0 10 * Mon#3", "01-10 01-15 02-10"),
        ("@WEEKLY", "01-07 01-14 01-21"),
        ("@monthly", "02-01 03-01 04-01"),
    ],
)
def test_dates(expression, dates):
    assert coming(expression, "2029-01-01T00:00Z") == [
        f"2029-{date}T00:00+00:00" for date in dates.split()
    ]


def test_a_rare_date_is_found_across_a_century_without_a_leap_day():
    assert coming("0 0 29 2 */7", "2089-01-01T00:00Z", count=1) == ["2128-02-29T00:00+00:00"]


# In 2029 Paris skips 02:00-03:00 on 25 March, and repeats it on 28 October.
@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("30 2 * * *", "03-25T00:00+01:00", "03-25T03:00+02:00 03-26T02:30+02:00"),
        ("10,40 2,3 * * *", "03-25T00:00+01:00", "03-25T03:00+02:00 03-25T03:10+02:00"),
        ("0 2,3 * * *", "03-25T00:00+01:00", "03-25T03:00+02:00 03-26T02:00+02:00"),
        ("30 2 * * *", "03-25T03:00+02:00", "03-26T02:30+02:00 03-27T02:30+02:00"),
        ("30 * * * *", "03-25T01:00+01:00", "03-25T01:30+01:00 03-25T03:30+02:00"),
        ("*/30 2 * * *", "03-25T00:00+01:00", "03-26T02:00+02:00 03-26T02:30+02:00"),
        ("30 2 * * *", "10-28T00:00+02:00", "10-28T02:30+02:00 10-29T02:30+01:00"),
        ("30 2 * * *", "10-28T02:10+01:00", "10-29T02:30+01:00 10-30T02:30+01:00"),
        ("30 0-23 * * *", "10-28T02:00+02:00", "10-28T02:30+02:00 10-28T03:30+01:00"),
        ("30 * * * *", "10-28T02:00+02:00", "10-28T02:30+02:00 10-28T02:30+01:00"),
        ("*/20 2 * * *", "10-28T02:50+02:00", "10-28T02:00+01:00 10-28T02:20+01:00"),
    ],
)
def test_clock_changes(expression, after, expected):
    assert coming(expression, f"2029-{after}", "Europe/Paris", 2) == [
        f"2029-{time}" for time in expected.split()
    ]


def test_a_gap_that_ends_at_midnight_merges_with_the_next_day():
    assert coming("0 0,23 * * *", "2029-03-24T12:00Z", "America/Scoresbysund", 2) == [
        "2029-03-25T00:00-01:00",
        "2029-03-25T23:00-01:00",
    ]


def test_a_whole_skipped_day_is_one_gap():
    assert coming("0 9,15 * * *", "2011-12-29T16:00-10:00", "Pacific/Apia", 2) == [
        "2011-12-31T00:00+14:00",
        "2011-12-31T09:00+14:00",
    ]


def test_times_in_a_repeated_hour_compare_subtract_and_pickle_as_instants():
    after = datetime(2029, 10, 27, 23, 30, tzinfo=UTC)
    times = tockwork.next_times("@hourly", timezone="Europe/Paris", after=after, count=3)
    assert times == [datetime(2029, 10, 28, hour, tzinfo=UTC) for hour in range(3)]
    assert {(later - earlier).seconds for earlier, later in pairwise(times)} == {3600}
    assert pickle.loads(pickle.dumps(times)) == times


def test_the_calendar_ends_without_an_error():
    assert coming("0 0 1 1 *", "9997-06-01T00:00Z")[0] == "9998-01-01T00:00+00:00"
    assert coming("* * * * *", "9999-12-31T23:00Z", "Pacific/Auckland") == []


@pytest.mark.parametrize(
    ("expression", "field", "says"),
    [
        ("61 * * * *", "minute", "outside 0-59"),
        ("-1 * * * *", "minute", "not a value"),
        ("*-5 * * * *", "minute", "not a number"),
        ("\u0665 * * * *", "minute", "not a number"),
        ("5, * * * *", "minute", "empty item"),
        ("0 */0 * * *", "hour", "1 or more"),
        ("0 1-2-3 * * *", "hour", "not a value"),
        ("0 0 32W * *", "day", "outside 1-31"),
        ("0 0 L-31 * *", "day", "outside 0-30"),
        ("0 0 L-29 2 *", "day", "never comes"),
        ("0 0 ? * 1", "day", "write *"),
        ("0 0 31 4,6 *", "day", "never comes"),
        ("0 0 30W 2 *", "day", "never comes"),
        ("0 0 */31 * Mon#2", "day", "never comes"),
        ("0 0 * 0 *", "month", "outside 1-12"),
        ("0 0 * Mon *", "month", "not a month"),
        ("0 0 * * Fryday", "weekday", "did you mean Friday?"),
        ("0 0 * * Sunny", "weekday", "not a weekday"),
        ("0 0 * * Fri#6", "weekday", "1-5"),
        ("0 0 * * 1-5#2", "weekday", "not a weekday"),
        ("0 0 * * L", "weekday", "not a weekday"),
        ("* * *", "expression", "has 3"),
        ("0 0 * * * 2030", "expression", "has 6"),
        ("@reboot", "expression", "@hourly"),
        ("1," * 600 + "1 * * * *", "expression", "longer than"),
    ],
)
def test_errors_name_their_field(expression, field, says):
    with pytest.raises(tockwork.ScheduleError) as raised:
        tockwork.next_times(expression)
    assert raised.value.field == field
    assert says in raised.value.message


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"after": datetime(2029, 1, 1)}, "after"),
        ({"count": -1}, "count"),
        ({"count": 10**9}, "count"),
    ],
)
def test_bad_arguments(arguments, field):
    with pytest.raises(tockwork.ScheduleError) as raised:
        tockwork.next_times("@daily", **arguments)
    assert raised.value.field == field


# Run ids are made from these, so a change here would repeat runs after an upgrade.
@pytest.mark.parametrize(
    ("normal", "spellings"),
    [
        ("0 9 * * 1-5", ["00 09 * * Mon-Fri", "0\t9-9 * 1-12 5,4,3,2,MONDAY"]),
        ("0 0 * * *", ["@midnight", "0 0 * * Mon-Sun", "0 0 */1 * 0-7", "0 0 5 * 0-6"]),
        ("*/20,5 * * * *", ["*/20,5,40 */1 * * *"]),
        ("0-59 0-23 * * *", ["0/1 0/1 * * *"]),
        ("0 0 1,L * 0#2,L5", ["0 0 l,1 * FriL,7#2"]),
    ],
)
def test_every_spelling_has_one_id(normal, spellings):
    assert {points.cron(spelling).id for spelling in [normal, *spellings]} == {normal}
