"""Turns a job's `schedule`, and the keys that shape it, into a timetable and edges."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from tockwork import limits
from tockwork.errors import ScheduleError
from tockwork.jobs import points
from tockwork.jobs.model import Timing, keys_of
from tockwork.jobs.overlaps import overlap
from tockwork.jobs.paths import Path, entries_of
from tockwork.jobs.spec import Edge
from tockwork.jobs.validation import Findings
from tockwork.schedule.cron import is_at_start
from tockwork.schedule.moments import parse_instant
from tockwork.schedule.text import ScheduleText, parse_text
from tockwork.schedule.timetable import Point, Timetable, make_timetable
from tockwork.schedule.zones import find_zone


class Schedule(NamedTuple):
    timetable: Timetable
    edges: tuple[Edge, ...]
    at_start: bool


def compile_schedule(
    definition: Mapping[str, Any],
    timing: Timing | None,
    found: Findings,
    *,
    settings: Mapping[str, Any],
    now: int,
) -> Schedule:
    """`timing` is None if the job's plain keys were refused; its points are still checked."""
    entries = entries_of(definition.get("schedule"))
    if len(entries) > limits.SCHEDULE_POINTS:
        found.error(("schedule",), f"a job can have at most {limits.SCHEDULE_POINTS} points")
        entries = []

    zone = _default_zone(definition.get("timezone"), settings, found)
    text_zone, clock_points, at_start = _read_texts(entries, settings, found)
    zone = find_zone(text_zone) if text_zone else zone
    edges: list[Edge] = []
    for path, entry in entries:
        if not isinstance(entry, str):
            point = _read_point(entry, path, zone, now, found)
            if isinstance(point, Edge):
                if fault := next(filter(None, (overlap(point, edge) for edge in edges)), None):
                    found.warn(path, fault)
                edges.append(point)
            elif point == "start":
                at_start = True
            elif point is not None:
                clock_points.append(point)

    if edges and len({parent for edge in edges for parent in edge.parents}) > limits.PARENTS:
        found.error(("schedule",), f"a job can have at most {limits.PARENTS} parents")
    timetable = _timetable(clock_points, timing, zone, now, found) if timing else Timetable()
    return Schedule(timetable, _numbered(edges) if edges else (), at_start)


def _default_zone(written: Any, settings: Mapping[str, Any], found: Findings) -> ZoneInfo:
    fallback = find_zone(settings.get("timezone", "UTC"))
    if type(written) not in (str, int):
        return fallback
    zone: ZoneInfo | ScheduleError = _outcome(find_zone, str(written))
    if not isinstance(zone, ScheduleError):
        return zone
    if settings.get("unknownTimezone") == "fallback":
        found.warn(("timezone",), f"{zone.message} (using {fallback.key})")
    else:
        found.error(("timezone",), zone.message)
    return fallback


@lru_cache(maxsize=256)
def _outcome(read: Callable[..., Any], text: str, **options: str) -> Any:
    """Caches errors too: a suggestion is slow, and every job of a file may have the same typo."""
    try:
        return read(text, **options)
    except ScheduleError as error:
        return ScheduleError(error.field, error.message)


def _read_texts(
    entries: list[tuple[Path, Any]], settings: Mapping[str, Any], found: Findings
) -> tuple[str | None, list[Point], bool]:
    """The zone, the clock points, and whether any text is `@reboot`."""
    zone: str | None = None
    at_start = False
    clock_points: list[Point] = []
    for path, entry in entries:
        if not isinstance(entry, str):
            continue
        text: ScheduleText | ScheduleError = _outcome(
            parse_text, entry, unknown_zone=settings.get("unknownTimezone", "refuse")
        )
        if isinstance(text, ScheduleError):
            found.error(path, points.cron_message(text))
            continue
        for warning in text.warnings:
            found.warn(path, warning)
        at_start = at_start or text.at_start
        if text.point is not None:
            clock_points.append(text.point)
        if text.zone is not None:
            if zone is not None and zone != text.zone:
                found.error(path, f"a job has one zone, and an earlier text says {zone}")
            zone = zone or text.zone
    return zone, clock_points, at_start


def _read_point(
    entry: Any, path: Path, zone: ZoneInfo, now: int, found: Findings
) -> Point | Edge | Literal["start"] | None:
    if not (kind := found.kind(entry, points.KINDS, path)):
        return None
    fields = {key: value for key, value in entry.items() if key != "kind"}
    if not (model := found.validate(points.KINDS[kind], fields, path)):
        return None
    if isinstance(model, points.Cron) and is_at_start(model.expression):
        return "start"
    try:
        point = model.build(zone)
    except ScheduleError as error:
        if error.field in keys_of(type(model)):
            found.error((*path, error.field), error.message)
        else:
            found.error(path, str(error))
        return None
    if isinstance(model, points.Once) and parse_instant(model.at, zone) <= now:
        found.warn((*path, "at"), f"{model.at} is in the past, so this point will never fire")
    return point


def _timetable(
    clock_points: list[Point], timing: Timing, zone: ZoneInfo, now: int, found: Findings
) -> Timetable:
    start_at = _bound(timing.start_at, zone, "startAt", found)
    end_at = _bound(timing.end_at, zone, "endAt", found)
    if end_at is not None and end_at <= now and clock_points:
        found.warn(("endAt",), f"{timing.end_at} is in the past, so no clock point will fire")
    try:
        return make_timetable(
            clock_points,
            zone=zone,
            job=found.job or "",
            jitter=timing.jitter or 0,
            start_at=start_at,
            end_at=end_at,
            dates=timing.excepted.dates if timing.excepted else (),
            holidays=timing.excepted.holidays if timing.excepted else (),
        )
    except ScheduleError as error:
        found.error((error.field,), error.message)
        return Timetable()


def _bound(written: str | None, zone: ZoneInfo, field: str, found: Findings) -> int | None:
    if written is None:
        return None
    try:
        return parse_instant(written, zone, end_of_day=field == "endAt")
    except ScheduleError as error:
        found.error((field,), error.message)
        return None


def _numbered(edges: list[Edge]) -> tuple[Edge, ...]:
    """Equal points each fire, so each needs an id of its own. Their order does not matter."""
    seen: Counter[str] = Counter()
    numbered = []
    for edge in sorted(edges, key=lambda edge: edge.id):
        seen[edge.id] += 1
        repeat = seen[edge.id]
        numbered.append(edge if repeat == 1 else replace(edge, id=f"{edge.id} #{repeat}"))
    return tuple(numbered)
