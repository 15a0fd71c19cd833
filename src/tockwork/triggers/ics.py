"""The events of an iCalendar file, each read by itself so that a slip in one spoils no other.

`icalendar` reads the unusual values. It is not given the whole file, since it refuses one for a
single bad line, and keeps the zones that a file defines for every other file in the process. Nor is
it given ordinary text, on which it would spend most of a poll.
"""

import io
import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any

import icalendar
from dateutil import tz
from icalendar.parser import Contentline
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from tockwork.errors import ScheduleError
from tockwork.parsing.decoding import BOM, decode_as_labelled
from tockwork.schedule.zones import find_zone
from tockwork.triggers.snapshot import digest
from tockwork.triggers.watching import PollFailed

TEXT_CHARACTERS = 100_000

_FOLD = r"[\r\n]+[ \t]"
_BOUNDARY = re.compile(r"(BEGIN|END): ?(V[A-Z]+|STANDARD|DAYLIGHT|PARTICIPANT|X-[\w-]+)\b", re.I)
_NAME = re.compile(r"([A-Za-z][\w-]*)[;:]")
# Outlook leaves the quotes off a zone's name that has a colon in it.
_TIME = re.compile(r"[\w-]+(.*?):\s*(\d{4}-?\d\d-?\d\d.*|[^:]*)$")
_TZID = re.compile(r';TZID=("[^"]*"|[^;]*)', re.IGNORECASE)
_PARAMETER = r';(?!VALUE=)[A-Z-]+=(?:"[^"\\\x00-\x1f\x7f]*"|[^",:;\\\x00-\x1f\x7f]+)'
_ORDINARY = re.compile(f"[A-Z]+(?:{_PARAMETER})*:")
_ESCAPE = re.compile(r"\\([\\,;:nN])")
_PROSE = ("SUMMARY", "DESCRIPTION", "LOCATION")
_DETAILS = (*_PROSE, "URL", "STATUS", "ORGANIZER", "ATTENDEE")
_TIMES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_ZONE_RULES = ("DTSTART", "TZOFFSETFROM", "TZOFFSETTO", "RRULE", "RDATE")
_READ = {*_DETAILS, *_TIMES, *_ZONE_RULES, "UID", "SEQUENCE", "EXRULE", "TZID", "X-WR-TIMEZONE"}


class Unreadable(Exception):
    """Ends a sentence about an event."""


class Component:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[str, list[str]] = defaultdict(list)
        """Those of the properties in `_READ`."""
        self.parts: list[Component] = []
        self.repaired = False
        """Whether a line break was left unescaped in its text."""
        self.stray: str | None = None
        """A line that belongs to no property."""

    def values(self, name: str) -> list[str]:
        return [line.partition(":")[2].strip() for line in self.lines.get(name, ())]


class Calendar:
    """One VCALENDAR, which has zones of its own."""

    def __init__(self, component: Component) -> None:
        self._defined = {
            _zone_name(name): part
            for part in component.parts
            if part.name == "VTIMEZONE"
            for name in part.values("TZID")
        }
        self._zones: dict[str, tzinfo | None] = {}
        self.zone_name = next(iter(component.values("X-WR-TIMEZONE")), "")
        self.zone = self.find_zone(self.zone_name) if self.zone_name else None
        """For times that name none."""
        self.entries = [Entry(part, self) for part in component.parts if part.name == "VEVENT"]

    @property
    def owners_zone(self) -> tzinfo | None:
        """Where the calendar's owner is, if it says."""
        return self.zone or (self.find_zone(*self._defined) if len(self._defined) == 1 else None)

    def find_zone(self, written: str) -> tzinfo | None:
        name = _zone_name(written)
        if name not in self._zones:
            known, defined = _known_zone(name), self._defined.get(name)
            # A file's copy of an IANA zone is often out of date, or covers only a few years.
            own = _defined_zone(defined) if defined and str(known) != name else None
            self._zones[name] = own or known
        return self._zones[name]


class Entry:
    """One VEVENT: an event, a series, or a change to one occurrence of a series."""

    def __init__(self, component: Component, calendar: Calendar) -> None:
        self.component, self.calendar = component, calendar
        self.faults = [f"has a stray line, {component.stray[:50]!r}"] if component.stray else []
        if "EXRULE" in component.lines:
            self.faults.append("has an EXRULE, which is not applied")
        sequence = next(iter(component.values("SEQUENCE")), "")
        self.sequence = int(sequence) if re.fullmatch(r"[0-9]{1,18}", sequence) else 0

    @cached_property
    def uid(self) -> str:
        with suppress(IndexError, ValueError):
            line = self.component.lines["UID"][0]
            return _ordinary_text("UID", line) or str(Contentline(line).parts()[2])
        # Stored positions hold this name, so its form cannot change.
        start = None
        with suppress(IndexError, ValueError, Unreadable):
            parameters = dict(Contentline(self.component.lines["DTSTART"][0]).parts()[1])
            start = f"vDDDTypes({self.moments('DTSTART')[0]}, Parameters({parameters}))"
        return digest([str(self._parse(["SUMMARY"]).get("SUMMARY")), str(start)])

    def _parse(self, names: list[str]) -> Any:
        lines = [line for name in names for line in self.component.lines.get(name, ())]
        return icalendar.Event.from_ical("\r\n".join(["BEGIN:VEVENT", *lines, "END:VEVENT"]))

    @cached_property
    def _texts(self) -> dict[str, list[str]]:
        texts: dict[str, Any] = {
            name: [_ordinary_text(name, line) for line in lines]
            for name in _DETAILS
            if (lines := self.component.lines.get(name))
        }
        if unusual := [name for name in texts if None in texts[name]]:
            event = self._parse(unusual)
            if event.errors:
                self.faults.append(f"has a line that cannot be read ({event.errors[0][1][:100]})")
            for name in unusual:
                values = event.get(name, [])
                texts[name] = list(map(str, values if isinstance(values, list) else [values]))
        return texts

    def texts(self, name: str) -> list[str]:
        return self._texts.get(name, [])

    def text(self, name: str) -> str:
        text = "\n".join(self._texts.get(name, ())).strip()
        if len(text) > TEXT_CHARACTERS:
            self.faults.append(f"has a {name} that was cut at {TEXT_CHARACTERS:,} characters")
        return text[:TEXT_CHARACTERS]

    def has(self, name: str) -> bool:
        return name in self.component.lines and bool(self._written(name))

    def moments(self, name: str) -> list[Any]:
        """Dates, times and durations. A period is a pair of them."""
        found: list[Any] = []
        for parameters, text in self._written(name):
            named = _TZID.search(parameters)
            for item in filter(None, text.replace(" ", "").upper().split(",")):
                ends = [self._moment(name, end, named and named[1]) for end in item.split("/")]
                found.append(tuple(ends) if ends[1:] else ends[0])
        return found

    def rules(self) -> list[dict[str, str]]:
        if "RRULE" not in self.component.lines:
            return []
        texts = ("".join(text.split()).upper() for text in self.component.values("RRULE"))
        parts = ([part.partition("=") for part in text.split(";")] for text in texts if text)
        return [
            {name: value.strip(",") for name, _, value in rule if value and name[:2] != "X-"}
            for rule in parts
        ]

    def _written(self, name: str) -> list[tuple[str, str]]:
        """Each line's parameters and value. An empty value counts as no line."""
        if not (lines := self.component.lines.get(name)):
            return []
        found = [(m[1], m[2]) if (m := _TIME.match(line)) else ("", line) for line in lines]
        return [one for one in found if one[1]]

    def _moment(self, name: str, text: str, zone_name: str | None) -> date | timedelta:
        try:
            moment = icalendar.vDuration.from_ical(text) if "P" in text else parse_moment(text)
        except ValueError:
            raise Unreadable(f"whose {name} {text[:50]!r} cannot be read") from None
        if not zone_name or not isinstance(moment, datetime):
            return moment
        if zone := self.calendar.find_zone(zone_name):
            return moment.replace(tzinfo=zone)
        if moment.tzinfo or name != "DTSTART":
            return moment
        raise Unreadable(f"whose time zone {zone_name[:50]!r} is unknown")


def _ordinary_text(name: str, line: str) -> str | None:
    """None unless the line is well formed, and leaves no doubt about its value."""
    if not (head := _ORDINARY.match(line)):
        return None
    text = line[head.end() :]
    if "\\" not in text:
        return text
    if name not in _PROSE:
        return None
    return _ESCAPE.sub(lambda match: "\n" if match[1] in "nN" else match[1], text)


def parse_moment(text: str) -> date:
    if "T" not in text:
        return date.fromisoformat(text.removesuffix("Z"))
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment


def read(content: bytes, charset: str) -> tuple[list[Calendar], str | None]:
    """The file's calendars, and what was wrong with its bytes."""
    # A fold may fall inside a UTF-8 character, and in UTF-16 it is found only after decoding.
    text, fault = decode_as_labelled(re.sub(_FOLD.encode(), b"", content), charset)
    text = re.sub(f"{BOM}?(?=BEGIN:VCALENDAR[\r\n])", "\n", re.sub(_FOLD, "", text))
    calendars = _components([line.rstrip(" \t") for line in re.split(r"[\r\n]+", text)])
    return [Calendar(one) for one in calendars], fault


def _components(lines: list[str]) -> list[Component]:
    calendars: list[Component] = []
    nest: list[Component] = []
    complete, last = True, ""
    for line in filter(None, lines):
        if boundary := _BOUNDARY.match(line):
            name, begins, last = boundary[2].upper(), boundary[1].upper() == "BEGIN", ""
            names = [one.name for one in nest]
            if name == "VCALENDAR" and begins:
                complete &= not nest
                calendars.append(Component(name))
                nest = [calendars[-1]]
            elif begins and nest:
                if name in ("VEVENT", "VTIMEZONE", "VTODO"):
                    del nest[1:]  # In case the one before lacks its END.
                nest[-1].parts.append(Component(name))
                nest.append(nest[-1].parts[-1])
            elif name in names:
                del nest[names.index(name) :]
            elif name == "VEVENT":
                complete = False
        elif not nest:
            continue
        elif name := _property_name(line):
            if (last := name) in _READ:
                nest[-1].lines[name].append(line)
        elif last in _PROSE:
            nest[-1].lines[last][-1] += "\\n" + line
            nest[-1].repaired = True
        elif last in ("", "UID", *_DETAILS, *_TIMES):
            nest[-1].stray = line
    if nest or not calendars or not complete:
        raise PollFailed(
            "The calendar is not a complete iCalendar (.ics) file: each event must lie between a "
            "line BEGIN:VCALENDAR and a line END:VCALENDAR."
        )
    return calendars


def _property_name(line: str) -> str | None:
    """None for a line of prose, such as `Note: bring a pen` or a web address."""
    name = match[1] if (match := _NAME.match(line)) else ""
    known = name.isupper() or name[:2].upper() == "X-" or name in icalendar.TypesFactory.types_map
    return name.upper() if known else None


def _zone_name(written: str) -> str:
    return written.replace("\\", "").strip('" ')


def _known_zone(name: str) -> tzinfo | None:
    name = name.removeprefix("tzone://Microsoft/")
    # Some programs put their own name first, as in /mozilla.org/20050126_1/Europe/Berlin.
    steps = WINDOWS_TO_OLSON.get(name, name).strip("/").split("/")
    for first in range(len(steps) if name.startswith("/") else 1):
        with suppress(ScheduleError):
            return find_zone("/".join(steps[first:]))
    return None


def _defined_zone(zone: Component) -> tzinfo | None:
    lines = ["BEGIN:VTIMEZONE", "TZID:zone"]
    for part in zone.parts:
        if any("FREQ=YEARLY" not in rule.upper() for rule in part.values("RRULE") if rule):
            return None
        rules = [f"{name}:{text}" for name in _ZONE_RULES for text in part.values(name) if text]
        rules = [rule.replace(" ", "").rstrip(";") for rule in rules]
        lines += [f"BEGIN:{part.name}", *rules, f"END:{part.name}"]
    try:
        found: tzinfo = tz.tzical(io.StringIO("\n".join([*lines, "END:VTIMEZONE"]))).get()
    except (ValueError, TypeError):
        return None
    return found
