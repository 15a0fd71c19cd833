import pytest

from tests.jobs.building import ACTION, NOW, refusal, spec_of
from tockwork.errors import ScheduleError
from tockwork.jobs.preview import preview
from tockwork.jobs.schedule_text import describe_schedule, read_text, write_text
from tockwork.schedule.instants import to_iso
from tockwork.schedule.text import parse_text

TEXT = "# Yöajo\r\nTZ=europe/oslo\r\n  0 2 * * mon-fri   # after the load\r\n\r\n"
DAILY = {"kind": "daily", "time": "9:00"}
CHILD = {"kind": "AfterParent", "parent": "fetch", "on": "failed"}
JOIN = {"kind": "afterAll", "parents": ["a", "b"]}


def read(definition):
    return read_text(definition, spec_of(definition))


@pytest.mark.parametrize("schedule", [None, [], "@daily", DAILY, CHILD, [DAILY, CHILD, "@daily"]])
@pytest.mark.parametrize("text", [TEXT, "@reboot # warm up\n", "", "# paused for now"])
def test_text_reads_back_exactly_as_written(schedule, text):
    assert read(write_text({"schedule": schedule}, text, settings={})) == text


def test_writing_replaces_clock_points_and_keeps_edges_and_other_keys():
    definition = {"schedule": [DAILY, CHILD, "@daily", JOIN], "action": ACTION}
    written = write_text(definition, TEXT, settings={})
    assert written == {"schedule": [TEXT, CHILD, JOIN], "action": ACTION}
    assert write_text({"schedule": DAILY}, TEXT, settings={}) == {"schedule": TEXT}
    assert definition["schedule"][0] == DAILY


def test_bad_text_names_its_field():
    with pytest.raises(ScheduleError) as caught:
        write_text({}, "TZ=Mars/Base\n0 9 * * *", settings={})
    assert caught.value.field == "timezone"
    assert write_text({}, "TZ=Mars/Base", settings={"unknownTimezone": "fallback"})


def test_points_read_back_as_comments():
    each = {"kind": "afterParent", "parent": "list", "forEach": "[1,\n2]"}
    text = read({"schedule": [DAILY, CHILD, each]})
    assert "09:00" in text
    assert "# After fetch fails\n" in text
    assert parse_text(text) == (None, None, [], False)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "On demand"),
        ({"schedule": "@Reboot"}, "When the server starts"),
        ({"schedule": {"kind": "cron", "expression": "@reboot"}}, "When the server starts"),
        ({"schedule": ["@reboot", DAILY]}, "At 09:00 every day (UTC); When the server starts"),
        ({"schedule": JOIN}, "After all of a, b succeed"),
        (
            {"schedule": CHILD | {"on": "completed", "branch": "x"}},
            "After fetch finishes with branch x",
        ),
        ({"trigger": {"kind": "webhook"}}, "On each webhook event"),
    ],
)
def test_descriptions(keys, words):
    assert describe_schedule(spec_of(keys)) == words


def test_a_preview_reads_only_the_keys_that_decide_slots():
    unfinished = {"schedule": [DAILY, CHILD], "except": {"dates": ["2027-03-03"]}, "action": 5}
    seen = preview(unfinished, settings={"timezone": "Asia/Tokyo"}, now=NOW, count=2)
    assert list(map(to_iso, seen.times)) == ["2027-03-02T00:00:00.000Z", "2027-03-04T00:00:00.000Z"]
    assert seen.zone == "Asia/Tokyo"
    assert seen.description.endswith("; After fetch fails")


def test_a_preview_has_the_jitter_of_the_saved_job():
    keys = {"schedule": {"kind": "interval", "every": "1h"}, "jitter": "10m"}
    [first] = preview(keys, settings={}, now=NOW, count=1, job="job").times
    assert first == NOW + 3_600_000 + spec_of(keys).timetable.jitter


def test_a_bad_preview_names_its_field():
    [problem] = refusal(preview, {"schedule": [{"kind": "daily"}]}, settings={}, now=NOW)
    assert str(problem) == "schedule[0].time: is required"


def test_reboot_has_a_preview_without_times_and_other_text_replaces_it():
    seen = preview({"schedule": "@reboot"}, settings={}, now=NOW)
    assert (seen.description, seen.times) == ("When the server starts", [])
    assert "# When the server starts\n" in read({"schedule": ["@reboot", DAILY]})
    assert not spec_of(write_text({"schedule": "@reboot"}, "@daily", settings={})).at_start
