from itertools import islice

import msgspec
import pytest

from tockwork import ScheduleError
from tockwork.schedule import points
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, from_iso, to_iso
from tockwork.schedule.preview import coming_starts
from tockwork.schedule.timetable import (
    Slot,
    Timetable,
    count_slots,
    last_slot,
    make_timetable,
    saved_at,
    slots_after,
    through_all_time,
)

NEW_YEAR = from_iso("2029-01-01T00:00Z")


def timetable(*clock_points, zone="UTC", job="job", **bounds):
    return make_timetable(clock_points, zone=zone, job=job, **bounds)


def coming(table, after=NEW_YEAR, count=3):
    """Month, day and time in UTC."""
    return [to_iso(slot.at)[5:19] for slot in islice(slots_after(table, after), count)]


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        (points.hourly("05"), "01-01T00:05:00 01-01T01:05:00 01-01T02:05:00"),
        (points.daily("9:00:30"), "01-01T09:00:30 01-02T09:00:30 01-03T09:00:30"),
        (points.weekly(["Tue", " sunday "], "5pm"), "01-02T17:00:00 01-07T17:00:00 01-09T17:00:00"),
        (points.weekly("sat - sun", "1:00"), "01-06T01:00:00 01-07T01:00:00 01-13T01:00:00"),
        (points.monthly(30, "1:00"), "01-30T01:00:00 02-28T01:00:00 03-30T01:00:00"),
        (points.monthly(31, "1:00"), "01-31T01:00:00 02-28T01:00:00 03-31T01:00:00"),
        (points.monthly(" Last", "1:00"), "01-31T01:00:00 02-28T01:00:00 03-31T01:00:00"),
        (points.once(NEW_YEAR + HOUR), "01-01T01:00:00"),
        (points.once(NEW_YEAR), ""),
        (points.interval(7 * HOUR, NEW_YEAR + DAY), "01-02T00:00:00 01-02T07:00:00 01-02T14:00:00"),
        (points.interval(7 * HOUR, NEW_YEAR - DAY), "01-01T04:00:00 01-01T11:00:00 01-01T18:00:00"),
    ],
)
def test_each_kind_of_point(point, expected):
    assert coming(timetable(point)) == expected.split()


@pytest.mark.parametrize(
    ("make", "field"),
    [
        (lambda: points.hourly(60), "minute"),
        (lambda: points.hourly("*"), "minute"),
        (lambda: points.daily(540), "time"),
        (lambda: points.weekly([], "9:00"), "days"),
        (lambda: points.weekly(["Fri#2"], "9:00"), "days"),
        (lambda: points.monthly(0, "9:00"), "day"),
        (lambda: points.interval(999), "every"),
        (lambda: timetable(start_at=2, end_at=1), "endAt"),
        (lambda: timetable(dates=["2029-02-30"]), "except"),
        (lambda: timetable(holidays="Atlantis"), "except"),
        (lambda: timetable(holidays="US-ZZ"), "except"),
    ],
)
def test_errors(make, field):
    with pytest.raises(ScheduleError) as raised:
        make()
    assert raised.value.field == field


def test_an_interval_counts_from_the_whole_second_after_it_was_saved():
    table = saved_at(timetable(points.interval(90 * SECOND)), NEW_YEAR + 250)
    assert coming(table, count=2) == ["01-01T00:01:31", "01-01T00:03:01"]
    assert coming(table, NEW_YEAR + HOUR + 7, 1) == ["01-01T01:00:01"]


def test_an_interval_of_a_day_is_24_hours_through_a_clock_change():
    start = from_iso("2029-03-24T09:00+01:00")
    table = timetable(points.interval(DAY, start), zone="Europe/Paris")
    assert coming(table, count=2) == ["03-24T08:00:00", "03-25T08:00:00"]


def test_a_point_has_no_slot_until_after_it_was_saved():
    table = saved_at(timetable(points.hourly(0), points.once(NEW_YEAR + 1)), NEW_YEAR + HOUR)
    assert coming(table, count=1) == ["01-01T02:00:00"]


def test_backfills_reach_behind_the_save_but_not_behind_a_written_start():
    saved = NEW_YEAR + DAY + MINUTE
    floating = through_all_time(saved_at(timetable(points.interval(10 * HOUR)), saved))
    assert coming(floating) == ["01-01T04:01:00", "01-01T14:01:00", "01-02T00:01:00"]
    anchored = timetable(points.interval(HOUR, NEW_YEAR + 5 * HOUR))
    assert coming(through_all_time(saved_at(anchored, saved)), count=1) == ["01-01T05:00:00"]


def test_equal_points_each_fire_and_order_does_not_matter():
    daily, hourly = points.daily("0:30"), points.hourly(30)
    one = list(islice(slots_after(timetable(daily, hourly, daily), NEW_YEAR), 3))
    other = list(islice(slots_after(timetable(daily, daily, hourly), NEW_YEAR), 3))
    assert one == other == sorted(set(one))
    assert {slot.at for slot in one} == {NEW_YEAR + 30 * MINUTE}


def test_bounds_are_inclusive():
    table = timetable(points.hourly(0), start_at=NEW_YEAR + 2 * HOUR, end_at=NEW_YEAR + 3 * HOUR)
    assert coming(table) == ["01-01T02:00:00", "01-01T03:00:00"]


@pytest.mark.parametrize("point", [points.daily("8:00"), points.interval(DAY, NEW_YEAR - HOUR)])
def test_except_removes_local_dates(point):
    table = timetable(point, zone="Asia/Tokyo", dates=["2029-01-03"])
    assert coming(table, count=2) == ["01-01T23:00:00", "01-03T23:00:00"]


def test_a_region_adds_its_own_holidays():
    # Epiphany is a holiday in Bavaria, but not in all of Germany.
    point = points.cron("0 9 1,6,7 1 *")
    assert coming(timetable(point, holidays="de"), count=1) == ["01-06T09:00:00"]
    assert coming(timetable(point, holidays=["de-by"]), count=1) == ["01-07T09:00:00"]


def test_a_schedule_that_only_falls_on_holidays_ends():
    assert coming(timetable(points.cron("* * 25 12 *"), holidays="SE")) == []


def test_jitter_is_stable_for_a_job_and_spreads_jobs_out():
    offsets = [timetable(job=f"job-{n}", jitter=10 * MINUTE).jitter for n in range(600)]
    assert offsets[7] == timetable(job="job-7", jitter=10 * MINUTE).jitter
    assert {offset // MINUTE for offset in offsets} == set(range(10))


def test_jitter_moves_starts_but_not_slots():
    table = timetable(points.hourly(0), jitter=HOUR)
    assert table.jitter > 0
    assert next(slots_after(table, NEW_YEAR)).at == NEW_YEAR + HOUR
    assert coming_starts(table, NEW_YEAR, 1) == [NEW_YEAR + HOUR + table.jitter]


def test_decades_of_slots_are_counted():
    end = from_iso("2069-01-01T00:00Z")
    minutely, secondly = points.cron("* * * * *"), points.interval(SECOND, NEW_YEAR)
    table = timetable(minutely, secondly, zone="Europe/Paris")
    assert count_slots(table, NEW_YEAR, end) == (end - NEW_YEAR) // MINUTE * 61
    assert last_slot(table, NEW_YEAR, end - 1) == Slot(end - SECOND, secondly.id)
    once = points.once(NEW_YEAR + 1)
    assert last_slot(timetable(once), NEW_YEAR, end) == Slot(NEW_YEAR + 1, once.id)
    assert last_slot(timetable(once), NEW_YEAR + 1, end) is None


def test_a_timetable_is_stored_whole():
    table = timetable(
        points.monthly(29, "1:02:03"), points.interval(HOUR, 0), dates=["2029-05-01"], end_at=5
    )
    assert {msgspec.json.decode(msgspec.json.encode(table), type=Timetable)} == {table}
