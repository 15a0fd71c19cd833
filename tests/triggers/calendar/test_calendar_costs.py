"""The work that a poll leaves out, and that leaving it out changes no result."""

from unittest.mock import Mock

import icalendar
import pytest

from testbed import services
from tests.triggers.calendar.events import CHANGES, LUNCH, WEEKLY, changes, starts, until
from tockwork.schedule.instants import DAY, MINUTE
from tockwork.triggers import calendar, ics


@pytest.fixture
def read(monkeypatch):
    monkeypatch.setattr(calendar, "_idle_polls", {})
    monkeypatch.setattr(ics, "read", spy := Mock(wraps=ics.read))
    return spy


@pytest.mark.parametrize("on", ["starting", CHANGES])
def test_a_feed_that_differs_only_in_its_stamps_is_not_read_again(publish, watch, read, on):
    stamped, broken = LUNCH + "\nDTSTAMP:20270301T12{:02}00Z", "UID:broken"
    publish(stamped.format(0), WEEKLY, broken)
    watcher = watch(on=on)
    for minute in range(1, 10):
        publish(stamped.format(minute), WEEKLY, broken)
        assert watcher.is_idle() and "'broken'" in watcher.last.note
    assert read.call_count == 2


def test_an_edit_after_idle_polls_is_seen_until_its_position_is_stored(publish, watch):
    publish(LUNCH)
    watcher = watch(on=CHANGES)
    assert watcher.is_idle() and watcher.is_idle()
    publish(LUNCH + "\nLOCATION:Hall")
    assert watcher.peek().events
    assert changes(watcher) == [("updated", "03-01T13:00")]


@pytest.mark.parametrize("rule", ["", "\nRRULE:FREQ=DAILY"])
def test_idle_polls_do_not_delay_a_start(publish, watch, rule):
    publish(f"UID:a\nDTSTART;TZID=Pacific/Kiritimati:20270302T023700{rule}")
    watcher = watch(before="30m")
    assert watcher.is_idle() and watcher.poll(after=6 * MINUTE - 1) == []
    assert starts(watcher.poll(after=1)) == ["03-01T12:37"]


def test_time_moves_the_position_of_an_idle_watcher(publish, watch, clock):
    starting, changing = watch(), watch(on=CHANGES)
    assert starting.is_idle() and changing.is_idle()
    until(starting, "03-01T12:30")
    assert starting.position["since"] == clock.now - 15 * MINUTE
    until(changing, "03-02T00:00")
    assert changing.position["window"] == [clock.now, 60 * DAY]


def test_only_so_many_idle_polls_are_kept(publish, watch, read, monkeypatch):
    monkeypatch.setattr(calendar, "_IDLE_POLLS_KEPT", 2)
    assert all(watch(before=f"{minutes}m").is_idle() for minutes in (1, 2, 3))
    assert len(calendar._idle_polls) == 2


@pytest.mark.parametrize(
    "line",
    [
        "SUMMARY:",
        r'SUMMARY;LANGUAGE=de:a\, b\; c\: "d"\ne\Nf\\n\x 100%2C' + "\\",
        'DESCRIPTION;ALTREP="cid:a;b":c:d',
        'DESCRIPTION;ALTREP="cid:a:b',
        r"LOCATION;X-A=b\:c:d",
        r"URL:https://example.com/a%2Cb\,c",
        "URL;VALUE=DATE:20270301",
        'ATTENDEE;CN="Doe, J";ROLE=CHAIR:mailto:j@example.com',
        "ATTENDEE:mailto:a@example.com\nATTENDEE;CN=O;Hara:mailto:o@example.com",
        r"ORGANIZER:mailto:a\nb",
    ],
)
def test_text_is_read_as_the_library_reads_it(line):
    (parsed,), _ = ics.read(services.ics(line), "utf-8")
    (entry,) = parsed.entries
    event = icalendar.Event.from_ical(f"BEGIN:VEVENT\n{line}\nEND:VEVENT")
    (name,) = entry.component.lines
    values = event.get(name, [])
    assert entry.texts(name) == list(map(str, values if isinstance(values, list) else [values]))
    assert len(entry.faults) == len(event.errors)
