import pytest

from tockwork.schedule import points
from tockwork.schedule.instants import DAY, HOUR, MINUTE, from_iso
from tockwork.schedule.timetable import make_timetable
from tockwork.schedule.words import describe, describe_point

NOON = from_iso("2029-06-01T12:00Z")


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("* * * * *", "every minute"),
        ("*/15 * * * *", "every 15 minutes"),
        ("*/25 * * * *", "at 0, 25 and 50 minutes past every hour"),
        ("5/20 * * * *", "at 5, 25 and 45 minutes past every hour"),
        ("@hourly", "every hour, on the hour"),
        ("1 * * * *", "at 1 minute past every hour"),
        ("0 9 * * *", "at 09:00 every day"),
        ("0 */7 * * *", "at 00:00, 07:00, 14:00 and 21:00 every day"),
        ("30 */2 * * *", "every 2 hours from 00:30 to 22:30"),
        ("0 9-17 * * 1-5", "every hour from 09:00 to 17:00 on Monday to Friday"),
        ("*/15 22-2 * * *", "every 15 minutes from 22:00 to 02:45"),
        ("* 6,18 * * *", "every minute from 06:00 to 06:59 and from 18:00 to 18:59"),
        ("*/10 */8 * * *", "every 10 minutes in the hours that begin at 00:00, 08:00 and 16:00"),
        ("5,10 8-18 * * *", "at 5 and 10 minutes past the hour from 08:05 to 18:10"),
        ("0 3 * * Sat,Sun", "at 03:00 on Saturday and Sunday"),
        ("0 3 * * Fri-Mon", "at 03:00 on Friday to Monday"),
        ("0 3 * 12 *", "at 03:00 every day in December"),
        ("0 3 * 6-8 Mon", "at 03:00 on Monday in June to August"),
        ("0 3 2,11,23 * *", "at 03:00 on the 2nd, 11th and 23rd of the month"),
        ("0 3 L 2 *", "at 03:00 on the last day of February"),
        ("0 3 L-2 * *", "at 03:00 on the day 2 days before the last day of the month"),
        (
            "0 3 l-1w * *",
            "at 03:00 on the weekday nearest the day before the last day of the month",
        ),
        ("0 3 L-0 * *", "at 03:00 on the last day of the month"),
        ("0 3 15W * *", "at 03:00 on the weekday nearest the 15th of the month"),
        ("0 3 * * Fri#2", "at 03:00 on the second Friday of the month"),
        ("0 3 * * 0L", "at 03:00 on the last Sunday of the month"),
        ("0 3 1 * Fri", "at 03:00 on the 1st of the month, and also on Friday"),
        ("0 3 1-7 * */7", "at 03:00 on the 1st to 7th of the month, but only on Sunday"),
        ("0 3 */3 * *", "at 03:00 on the 1st, 4th and so on to the 31st of the month"),
    ],
)
def test_cron(expression, words):
    assert describe_point(points.cron(expression), "UTC") == words


@pytest.mark.parametrize(
    ("point", "words"),
    [
        (points.daily("9:00:30"), "at 09:00:30 every day"),
        (
            points.monthly(30, "9am"),
            "at 09:00 on the 30th of the month, or its last day if it is shorter",
        ),
        (points.interval(HOUR), "every hour"),
        (points.interval(DAY), "every 24 hours"),
        (points.interval(90 * MINUTE, NOON), "every 1 hour and 30 minutes from 2029-06-01 21:00"),
        (points.once(NOON), "once, at 2029-06-01 21:00"),
    ],
)
def test_other_points(point, words):
    assert describe_point(point, "Asia/Seoul") == words


def test_a_whole_timetable():
    table = make_timetable(
        [points.daily("9am")], zone="Asia/Seoul", job="job", end_at=NOON, dates=["2029-05-01"]
    )
    assert describe(table) == (
        "At 09:00 every day; until 2029-06-01 21:00; except on 2029-05-01 (Asia/Seoul)"
    )


def test_the_zone_is_left_out_where_it_changes_nothing():
    table = make_timetable([points.interval(5 * MINUTE)], zone="Asia/Seoul", job="job")
    assert describe(table) == "Every 5 minutes"
