"""An iCalendar feed's events, with their recurrences expanded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, datetime
from time import monotonic
from typing import Any, NamedTuple

from tockwork.schedule.instants import HOUR, NEVER, to_iso
from tockwork.schedule.zones import find_zone
from tockwork.triggers import ics
from tockwork.triggers.ics import Entry, Unreadable
from tockwork.triggers.series import Series, Slot
from tockwork.triggers.watching import PollFailed

OCCURRENCES = 100_000
EXPANSION_SECONDS = 60.0


class Occurrence(NamedTuple):
    key: str
    """The same after the occurrence has been moved. Events that share a UID may share it too."""
    start: int
    end: int
    cancelled: bool
    details: dict[str, Any]
    repaired: bool
    """Whether its details are other than a strict reading as UTF-8 would give."""


class Feed:
    def __init__(self, content: bytes, charset: str, zone: str) -> None:
        calendars, fault = ics.read(content, charset)
        self._zone = find_zone(zone)
        self._recoded = content.decode(errors="ignore").encode() != content
        self._entries_by_uid: dict[str, list[Entry]] = defaultdict(list)
        self.notes = [f"The calendar {fault}."] if fault else []
        self.unreadable: set[str] = set()
        """The UIDs of the events that had to be left out."""
        self.next_start = NEVER
        """No event starts between the span last given to `starting` and this."""
        for calendar in calendars:
            if calendar.zone_name and not calendar.zone:
                name = calendar.zone_name[:50]
                self.notes.append(f"The calendar's zone {name!r} is unknown, so {zone} is used.")
            for entry in calendar.entries:
                self._entries_by_uid[entry.uid].append(entry)

    def starting(self, first: int, last: int) -> list[Occurrence]:
        self.next_start = last + HOUR  # `near` looks further than this.

        def expand(series: Series) -> Iterator[Slot]:
            for one in series.near([(first, last)]):
                if (start := series.instant(one.start)) > last:
                    self.next_start = min(self.next_start, start)
                elif start >= first:
                    yield one

        return self._gather(expand)

    def planned(self, first: int, length: int) -> list[Occurrence]:
        """Every single event, and each recurring event's occurrences within `length` of `first` (or
        of its own start, if later). One that was moved out of that span is still included."""

        def expand(series: Series) -> Iterator[Slot]:
            last = max(first, series.instant(series.start)) + length
            if not series.recurs:
                yield from series.written
                return

            def within(*moments: date) -> bool:
                return not series.repeats or any(first <= series.instant(m) < last for m in moments)

            starts = [series.instant(one.start) for one in series.written if within(one.original)]
            beyond = [(start, start) for start in starts if not first <= start <= last]
            for one in series.near([(first, last), *beyond]):
                moved = one.entry.has("RECURRENCE-ID") and series.instant(one.start) in starts
                if within(one.start) or (moved and within(one.original)):
                    yield one

        return self._gather(expand)

    def _gather(self, expand: Callable[[Series], Iterator[Slot]]) -> list[Occurrence]:
        found: dict[tuple[str, int, str], Occurrence] = {}
        deadline = monotonic() + EXPANSION_SECONDS
        for entries in self._entries_by_uid.values():
            changes = [one for one in entries if one.has("RECURRENCE-ID")]
            firsts = self._latest([one for one in entries if not one.has("RECURRENCE-ID")])
            for first in firsts or changes[:1]:
                try:
                    series = Series(first, changes, self._zone)
                    for entry, why in series.spoilt:
                        self._leave_out(entry, why)
                    slots = list(expand(series))
                    for one in [self._occurrence(series, slot) for slot in slots]:
                        found.setdefault((one.key, one.start, one.details["summary"]), one)
                    for entry in dict.fromkeys(slot.entry for slot in slots):
                        self.notes += [f"The event {_title(entry)} {end}." for end in entry.faults]
                except Exception as error:
                    # Feeds break the format in many ways, and the libraries fail in as many.
                    # Anyone can send an invitation, so one event must not stop the rest.
                    self._leave_out(first, error)
                if len(found) > OCCURRENCES:
                    raise PollFailed(f"The calendar has more than {OCCURRENCES:,} occurrences.")
                if monotonic() > deadline:
                    raise PollFailed("The calendar's repeats take too long to work out.")
        return sorted(found.values(), key=lambda one: (one.start, one.key))

    def _leave_out(self, entry: Entry, error: Exception) -> None:
        why = error if isinstance(error, Unreadable) else "whose times or repeats cannot be read"
        self.notes.append(f"Left out the event {_title(entry)}, {why}.")
        self.unreadable.add(entry.uid)

    def _latest(self, entries: list[Entry]) -> list[Entry]:
        """Of entries that share a UID, a higher SEQUENCE is a revision, and an equal one is another
        event."""
        highest = max((one.sequence for one in entries), default=0)
        latest = [one for one in entries if one.sequence == highest]
        for entry in entries:
            if entry.sequence < highest and _title(entry) != _title(latest[0]):
                self.notes.append(
                    f"Left out the event {_title(entry)}, since {_title(latest[0])} has the same "
                    "UID and a higher SEQUENCE."
                )
        return latest

    def _occurrence(self, series: Series, slot: Slot) -> Occurrence:
        entry = slot.entry
        start, end = series.instant(slot.start), series.end(slot)
        all_day = not isinstance(slot.start, datetime)
        details = {
            "uid": entry.uid,
            "summary": entry.text("SUMMARY"),
            "start": slot.start.isoformat() if all_day else to_iso(start),
            "end": slot.end.isoformat() if all_day else to_iso(max(start, end)),
            "allDay": all_day,
            "recurring": series.recurs,
            "description": entry.text("DESCRIPTION"),
            "location": entry.text("LOCATION"),
            "url": entry.text("URL"),
            "organizer": _address(entry.text("ORGANIZER")),
            "attendees": sorted(map(_address, entry.texts("ATTENDEE"))),
        }
        repaired = (
            entry.component.repaired
            or end != series.instant(slot.end)
            or series.is_named_by_midnight(entry)
            or (self._recoded and not str(details).isascii())
            or (all_day and entry.moments("DTEND") == entry.moments("DTSTART"))
        )
        key = f"{entry.uid} {series.instant(slot.original) if series.recurs else ''}"
        cancelled = entry.text("STATUS").upper() == "CANCELLED"
        return Occurrence(key, start, end, cancelled, details, repaired)


def _title(entry: Entry) -> str:
    return repr((entry.text("SUMMARY") or entry.uid)[:100])


def _address(value: str) -> str:
    return value.lower().removeprefix("mailto:")
