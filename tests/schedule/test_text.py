import pytest

from tockwork import ScheduleError
from tockwork.schedule import points
from tockwork.schedule.text import ScheduleText, comments_for, parse_text
from tockwork.schedule.timetable import make_timetable


@pytest.mark.parametrize(
    ("text", "zone", "cron"),
    [
        ("", None, None),
        ("# nothing\n\n  #2 yet\n", None, None),
        ("TZ=Asia/Seoul", "Asia/Seoul", None),
        ("\ufefftz = asia/seoul#1\r\n\r\n\t0\t2 * * MON \r\n", "Asia/Seoul", "0 2 * * 1"),
        ('CRON_TZ="Asia/Seoul" # home\n@daily#1', "Asia/Seoul", "0 0 * * *"),
        ("# TZ=Asia/Seoul\n0 2 * * Fri#2 # påske", None, "0 2 * * 5#2"),
        ("0 2 * * Fri#2#payday", None, "0 2 * * 5#2"),
        ("0 2 * * Fri #2", None, "0 2 * * 5"),
        ("0 2 * * Fri#2nd shift", None, "0 2 * * 5"),
        ("0 2 * * *#2", None, "0 2 * * *"),
    ],
)
def test_reading(text, zone, cron):
    assert parse_text(text) == ScheduleText(zone, cron and points.cron(cron), [])


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("0 2 * * *\nTZ=UTC", "line 2: TZ= must come before"),
        ("TZ=UTC\nTZ=Asia/Seoul\n0 2 * * *", "line 2: there is already"),
        ("TZ=Asia/Soul\n0 2 * * *", "did you mean Asia/Seoul"),
        ("TZ=\n0 2 * * *", "not a time zone"),
        ("TZ=Asia/Seoul 0 2 * * *", "a line of its own"),
    ],
)
def test_zone_errors(text, says):
    with pytest.raises(ScheduleError, match=f"^timezone: .*{says}"):
        parse_text(text)


def test_an_unknown_zone_may_fall_back_with_a_warning():
    text = parse_text("TZ=Asia/Soul\n@daily", unknown_zone="fallback")
    assert (text.zone, text.point) == (None, points.daily("0:00"))
    assert "'Asia/Soul'" in text.warnings[0]


def test_later_cron_lines_are_named_and_ignored():
    text = parse_text("0 1 * * *\n# two more\n0 2 * * * # late\nrubbish")
    assert text.point == points.daily("1:00")
    assert text.warnings == [
        "only the first cron line counts; ignoring line 3 ('0 2 * * *') and line 4 ('rubbish')"
    ]


def test_a_step_that_cannot_mean_what_it_seems_to_gets_a_warning():
    assert "/90" in parse_text("*/90 * * * *").warnings[0]
    assert parse_text("*/60 */24 * * *").warnings == []


def test_points_read_back_as_comments():
    table = make_timetable(
        [points.daily("9am"), points.hourly(30)], zone="Asia/Seoul", job="job", holidays="KR"
    )
    comments = comments_for(table)
    assert comments.splitlines() == [
        "# At 09:00 every day",
        "# At 30 minutes past every hour",
        "# Except on public holidays in KR",
        "# Time zone: Asia/Seoul",
    ]
    assert parse_text(comments) == ScheduleText(None, None, [])
