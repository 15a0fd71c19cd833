"""An iCalendar feed's events, with their recurrences expanded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from time import monotonic
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events

from tockwork.schedule.instants import DAY, from_datetime, to_datetime, to_iso
from tockwork.schedule.zones import find_zone
from tockwork.triggers.snapshot import digest
from tockwork.triggers.watching import PollFailed

OCCURRENCES = 100_000
EXPANSION_SECONDS = 60.0
TIMES_AN_HOUR = 4
"""A rule that repeats more often is not expanded, as that could take hours."""
TEXT_CHARACTERS = 100_000

_MARGIN = 2 * DAY
"""More than any zone's offset. The library has no zone for floating times and whole days."""


class Occurrence(NamedTuple):
    key: str
    """The same after the occurrence has been moved."""
    start: int
    end: int
    cancelled: bool
    details: dict[str, Any]


class Feed:
    def __init__(self, content: bytes, zone: str) -> None:
        try:
            self._calendar = icalendar.Calendar.from_ical(_unfolded(content))
            if self._calendar.name != "VCALENDAR":
                raise ValueError
        except ValueError:
            raise PollFailed("The calendar is not a complete iCalendar (.ics) file.") from None
        self._zone = find_zone(zone)
        self._events_by_uid: dict[str, list[Any]] = defaultdict(list)
        for event in self._calendar.walk("VEVENT"):
            if "UID" not in event:
                event["UID"] = digest([str(event.get("SUMMARY")), str(event.get("DTSTART"))])
            self._events_by_uid[str(event["UID"])].append(event)
        self.unreadable: dict[str, str] = {}
        """By UID, the summaries of the events that had to be left out."""

    def starting(self, first: int, last: int) -> list[Occurrence]:
        found = self._gather(lambda events: self._expand(events, [(first, last)]))
        return [one for one in found if first <= one.start <= last]

    def planned(self, first: int, length: int) -> list[Occurrence]:
        """Every single event, and each recurring event's occurrences within `length` of `first` (or
        of its own start, if later). One that was moved out of that span is still included."""

        def expand(events: list[Any]) -> Iterator[Occurrence]:
            rules = [event for event in events if _repeats(event)]
            starts = [self._instant(_start(event)) for event in events]
            spans = [(start, start) for start in starts]
            if not rules:
                yield from self._expand(events, spans)
                return
            last = max(first, self._instant(_start(rules[0]))) + length
            moved = {
                self._key(event, recurs=True): span
                for event, span in zip(events, spans, strict=True)
                if "RECURRENCE-ID" in event
                and first <= self._instant(event["RECURRENCE-ID"].dt) < last
            }
            for one in self._expand(events, [(first, last), *moved.values()]):
                if first <= one.start < last or one.key in moved:
                    yield one

        return self._gather(expand)

    def _gather(self, expand: Callable[[list[Any]], Iterator[Occurrence]]) -> list[Occurrence]:
        found: dict[str, Occurrence] = {}
        deadline = monotonic() + EXPANSION_SECONDS
        for uid, events in self._events_by_uid.items():
            try:
                found |= {one.key: one for one in expand(events)}
            except Exception:
                # Feeds break the format in many ways, and the libraries fail in as many. Anyone
                # who sends an invitation writes to the feed, so one event must not stop the rest.
                self.unreadable[uid] = _text(events[0], "SUMMARY") or uid
            if len(found) > OCCURRENCES:
                raise PollFailed(f"The calendar has more than {OCCURRENCES:,} occurrences.")
            if monotonic() > deadline:
                raise PollFailed("The calendar's repeats take too long to work out.")
        return sorted(found.values(), key=lambda one: (one.start, one.key))

    def _expand(self, events: list[Any], spans: list[tuple[int, int]]) -> Iterator[Occurrence]:
        recurs = any(_repeats(event) or "RECURRENCE-ID" in event for event in events)
        alone = icalendar.Calendar(self._calendar)
        for event in events:
            _check(event)
            alone.add_component(event)
        query = recurring_ical_events.of(alone)
        for first, last in spans:
            for event in query.between(to_datetime(first - _MARGIN), to_datetime(last + _MARGIN)):
                yield self._occurrence(event, recurs)

    def _occurrence(self, event: Any, recurs: bool) -> Occurrence:
        written = _start(event), event["DTEND"].dt
        start, end = map(self._instant, written)
        all_day = not isinstance(written[0], datetime)
        details = {
            "uid": str(event["UID"]),
            "summary": _text(event, "SUMMARY"),
            "start": written[0].isoformat() if all_day else to_iso(start),
            "end": written[1].isoformat() if all_day else to_iso(end),
            "allDay": all_day,
            "recurring": recurs,
            "description": _text(event, "DESCRIPTION"),
            "location": _text(event, "LOCATION"),
            "url": _text(event, "URL"),
            "organizer": _address(event.get("ORGANIZER", "")),
            "attendees": sorted(map(_address, _each(event, "ATTENDEE"))),
        }
        cancelled = _text(event, "STATUS").upper() == "CANCELLED"
        return Occurrence(self._key(event, recurs), start, end, cancelled, details)

    def _key(self, event: Any, recurs: bool) -> str:
        return f"{event['UID']} {self._instant(event['RECURRENCE-ID'].dt) if recurs else ''}"

    def _instant(self, moment: date) -> int:
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if moment.tzinfo is None:
            return from_datetime(moment.replace(tzinfo=self._zone))
        if isinstance(moment.tzinfo, ZoneInfo):
            # icalendar takes its rules from the host, and Tockwork takes them from tzdata.
            return from_datetime(moment.replace(tzinfo=find_zone(moment.tzinfo.key)))
        return from_datetime(moment)


def _unfolded(content: bytes) -> bytes:
    """A folded line may break inside a UTF-8 character, and icalendar decodes before unfolding."""
    lines = re.sub(rb"(\r\n|\r|\n)[ \t]", b"", content).splitlines()
    return b"\r\n".join(line.rstrip() for line in lines)


def _start(event: Any) -> Any:
    """Not `event.start`, which refuses such common slips as an end beside a duration."""
    return event["DTSTART"].dt


def _rules(event: Any) -> list[Any]:
    return [rule for rule in _each(event, "RRULE") if rule]


def _repeats(event: Any) -> bool:
    return "RDATE" in event or bool(_rules(event))


def _check(event: Any) -> None:
    if "TZID" in event["DTSTART"].params and getattr(_start(event), "tzinfo", UTC) is None:
        raise ValueError("an unknown zone")
    for rule in _rules(event):
        unit = rule["FREQ"][0]
        times = len(rule.get("BYMINUTE", [0])) * len(rule.get("BYSECOND", [0]))
        if unit in ("SECONDLY", "MINUTELY") or times > TIMES_AN_HOUR:
            raise ValueError("too frequent")
        if rule.get("INTERVAL", [1])[0] < 1 or (unit in ("HOURLY", "DAILY") and "BYSETPOS" in rule):
            raise ValueError("the search for its next time might never end")


def _each(event: Any, name: str) -> list[Any]:
    values = event.get(name, [])
    return values if isinstance(values, list) else [values]


def _text(event: Any, name: str) -> str:
    return "\n".join(map(str, _each(event, name))).strip()[:TEXT_CHARACTERS]


def _address(value: object) -> str:
    return str(value).lower().removeprefix("mailto:")
