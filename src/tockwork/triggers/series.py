"""When the occurrences of one event or series start and end.

`recurring_ical_events` expands the repeats. It is given only wall times of the series' own zone:
with zones, it misreads `UNTIL`, and takes a local time for the same digits in UTC.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple

import icalendar
import recurring_ical_events
from dateutil import tz

from tockwork.schedule.instants import DAY, SECOND, from_datetime, to_datetime
from tockwork.triggers.ics import Entry, Unreadable, parse_moment

TIMES_AN_HOUR = 4
"""A rule that repeats more often is not expanded, as that could take hours."""

_MARGIN = 2 * DAY
"""More than any zone's offset."""
_ONE_DAY = timedelta(days=1)
_ONE_HOUR = timedelta(hours=1)
_LAST_SECOND = time(23, 59, 59)
_STEPS_AN_HOUR = {"SECONDLY": 3600, "MINUTELY": 60}


class Slot(NamedTuple):
    entry: Entry
    start: date
    end: date
    original: date
    """Its start before it was moved. Like the other two, a date or a wall time."""


class Series:
    def __init__(self, first: Entry, changes: list[Entry], job_zone: tzinfo) -> None:
        """`first` is the entry with the repeats, or one of `changes` if the file lacks that."""
        self._owners_zone = first.calendar.owners_zone or job_zone
        self._job_zone = job_zone
        self.repeats = first not in changes and (first.has("RDATE") or bool(first.rules()))
        self.recurs = self.repeats or bool(changes)
        start = _one(first, "DTSTART")
        self._zone = job_zone
        if isinstance(start, datetime):
            # Google writes times in UTC, and the zone in which they repeat beside them.
            own = None if start.tzinfo is UTC else start.tzinfo
            self._zone = own or first.calendar.zone or start.tzinfo or job_zone
        self.start = self._wall(start)
        self._once_a_day = self.repeats and not any(
            rule.get("FREQ") in ("HOURLY", *_STEPS_AN_HOUR) or "," in rule.get("BYHOUR", "")
            for rule in first.rules()
        )
        self._added = {self._wall(m) for m in first.moments("RDATE") if isinstance(m, date)}
        self.written = [self._slot(first)]
        """Each entry's own times."""
        self.spoilt: list[tuple[Entry, Unreadable]] = []
        """The changes that cannot be read. Only their own occurrences are left out."""
        self._unknown: list[date] = []
        for entry in changes:
            try:
                self.written += [] if entry is first else [self._slot(entry)]
            except Unreadable as error:
                self.spoilt.append((entry, error))
                self._unknown.append(self._meant(_one(entry, "RECURRENCE-ID")))

    def instant(self, moment: date) -> int:
        if not isinstance(moment, datetime):
            return from_datetime(datetime.combine(moment, time(), self._job_zone))
        local = moment.replace(tzinfo=self._zone)
        if self._zone is not UTC and not tz.datetime_exists(local):
            # A zone that the file defines would read a skipped time with the later offset.
            return from_datetime(local - _ONE_DAY) + DAY
        return from_datetime(local)

    def end(self, slot: Slot) -> int:
        """The days of a DURATION follow the clock, and its hours are exact (RFC 5545, 3.3.6)."""
        entry = slot.entry
        if entry.has("DTEND") or not entry.has("DURATION") or not _is_timed(slot.start):
            return self.instant(slot.end)
        length = _one(entry, "DURATION")
        if slot.end - slot.start != length:
            return self.instant(slot.end)  # An RDATE may have a length of its own.
        hours = entry.component.values("DURATION")[0].upper().replace(" ", "").partition("T")[2]
        exact = icalendar.vDuration.from_ical(f"PT{hours}") if hours else timedelta()
        last_day = slot.start if exact == length else slot.end - exact
        return self.instant(last_day) + int(exact.total_seconds()) * SECOND

    def is_named_by_midnight(self, entry: Entry) -> bool:
        named = entry.moments("RECURRENCE-ID")[:1]
        return any(self._meant(moment) != self._occurrence(moment) for moment in named)

    def near(self, spans: list[tuple[int, int]]) -> Iterator[Slot]:
        """Every occurrence that starts within one of the spans, or within a day of one, and some
        that start further away."""
        if not self.recurs:
            yield from self.written
            return
        calendar = icalendar.Calendar()
        for number, slot in enumerate(self.written):
            calendar.add_component(self._event(number, slot))
        query = recurring_ical_events.of(calendar)
        for first, last in spans:
            edges = (to_datetime(at) for at in (first - _MARGIN, last + _MARGIN))
            for event in query.between(*(edge.replace(tzinfo=None) for edge in edges)):
                times = (event[name].dt for name in ("DTSTART", "DTEND", "RECURRENCE-ID"))
                yield Slot(self.written[int(event["X-ENTRY"])].entry, *times)

    def _slot(self, entry: Entry) -> Slot:
        written = _one(entry, "DTSTART")
        start = self._wall(written)
        if entry.has("DTEND"):
            end = self._wall(_one(entry, "DTEND"), getattr(written, "tzinfo", None))
        else:
            length = _one(entry, "DURATION") if entry.has("DURATION") else timedelta()
            end = start if not length else (_timed(start) if length.seconds else start) + length
        if isinstance(start, datetime) or isinstance(end, datetime):
            start, end = _timed(start), _timed(end)
        elif end == start:
            end += _ONE_DAY
        if end < start and not getattr(end, "fold", 0):
            start, end = end, start
        original = start
        if entry.has("RECURRENCE-ID"):
            original = self._meant(_one(entry, "RECURRENCE-ID"))
        return Slot(entry, start, end, original)

    def _event(self, number: int, slot: Slot) -> icalendar.Event:
        entry = slot.entry
        event = icalendar.Event(uid="series", sequence=entry.sequence)
        event["X-ENTRY"] = str(number)
        event.add("DTSTART", slot.start)
        event.add("DTEND", slot.end)
        if entry.has("RECURRENCE-ID"):
            onwards = "THISANDFUTURE" in entry.component.lines["RECURRENCE-ID"][0].upper()
            event.add("RECURRENCE-ID", slot.original, {"RANGE": "THISANDFUTURE"} if onwards else {})
        for rule in entry.rules():
            event.add("RRULE", self._rule(rule))
        for moment in entry.moments("EXDATE"):
            # A date excludes every occurrence on that day.
            event.add("EXDATE", [self._meant(moment) if _is_timed(moment) else moment])
        if self._unknown and not number:
            event.add("EXDATE", self._unknown)
        for moment in entry.moments("RDATE"):
            if isinstance(moment, tuple):
                event.add("RDATE", [tuple(map(self._wall, moment))])
            else:
                event.add("RDATE", [self._occurrence(moment)])
        return event

    def _rule(self, rule: dict[str, str]) -> Any:
        text = ";".join(f"{name}={value}" for name, value in rule.items() if name != "UNTIL")
        try:
            parsed: Any = icalendar.vRecur.from_ical(text)
            unit, interval = parsed["FREQ"][0], parsed.get("INTERVAL", [1])[0]
            # Some programs write "for ever" as the last day there is, which no zone can shift.
            if "UNTIL" in rule and not rule["UNTIL"].startswith("9999"):
                parsed["UNTIL"] = [self._until(parse_moment(rule["UNTIL"]))]
        except (ValueError, KeyError):
            raise Unreadable(f"whose RRULE {text[:100]!r} cannot be read") from None
        if interval < 1 or (unit not in ("WEEKLY", "MONTHLY", "YEARLY") and "BYSETPOS" in rule):
            raise Unreadable("whose RRULE might never give a next time")
        times = len(parsed.get("BYMINUTE", [0])) * len(parsed.get("BYSECOND", [0]))
        if times * max(1, _STEPS_AN_HOUR.get(unit, 1) / interval) > TIMES_AN_HOUR:
            raise Unreadable(f"which repeats more than {TIMES_AN_HOUR} times an hour")
        return parsed

    def _until(self, moment: date) -> date:
        if not _is_timed(self.start):
            return self._day(moment)
        return self._wall(moment) if _is_timed(moment) else datetime.combine(moment, _LAST_SECOND)

    def _meant(self, moment: date) -> date:
        """The occurrence that is changed or excluded. Some name it by its day's midnight."""
        wall = self._occurrence(moment)
        if not (isinstance(wall, datetime) and isinstance(moment, datetime)):
            return wall
        usual = datetime.combine(wall, _timed(self.start).time())
        if not self._once_a_day or wall in self._added:
            return wall
        if wall.time() == time():
            return usual
        # Midnight in UTC may be the series' own hour, even if a clock change was overlooked.
        padded = moment.time() == time() and abs(wall - usual) > _ONE_HOUR
        return datetime.combine(moment, usual.time()) if padded else wall

    def _occurrence(self, moment: date) -> date:
        """The occurrence that is meant, whether the file names it by a date or by a time."""
        if not isinstance(self.start, datetime):
            return self._day(moment)
        if not _is_timed(moment):
            return datetime.combine(moment, self.start.time())
        return self._wall(moment)

    def _day(self, moment: date) -> date:
        if not isinstance(moment, datetime):
            return moment
        # Outlook gives its owner's midnight in UTC. Others only pad a date to the form of a time.
        if moment.tzinfo is UTC and moment.time() not in (time(), _LAST_SECOND):
            moment = moment.astimezone(self._owners_zone)
        return moment.date()

    def _wall(self, moment: date, zone: tzinfo | None = None) -> date:
        """`zone` is for a time that names none."""
        if not isinstance(moment, datetime) or not (zone := moment.tzinfo or zone):
            return moment
        return moment.replace(tzinfo=zone).astimezone(self._zone).replace(tzinfo=None)


def _one(entry: Entry, name: str) -> Any:
    moment = next(iter(entry.moments(name)), None)
    if not isinstance(moment, timedelta if name == "DURATION" else date):
        raise Unreadable(f"which has no {name} that can be read")
    return moment


def _is_timed(moment: date) -> bool:
    return isinstance(moment, datetime)


def _timed(moment: date) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())
