"""Schedule text: an optional `TZ=` line, then one cron line, with comments anywhere."""

import re
from typing import Literal, NamedTuple

from tockwork.errors import ScheduleError
from tockwork.parsing.decoding import without_bom
from tockwork.parsing.spelling import listed, quoted
from tockwork.schedule import points
from tockwork.schedule.cron import AT_START, FIELDS, is_at_start
from tockwork.schedule.timetable import Timetable, make_timetable
from tockwork.schedule.words import describe_bounds, describe_point
from tockwork.schedule.zones import find_zone

LONGEST_TEXT = 65_536

_ZONE_LINE = r"(?i)(?:CRON_)?TZ\s*=([^#]*)"
# A `#` between a weekday and a number belongs to a term such as `Fri#2`.
_COMMENT = r"(?<![0-9A-Za-z])#|#(?![0-9]+\b)"
_LINES_NAMED = 10


class ScheduleText(NamedTuple):
    zone: str | None
    point: points.Point | None
    warnings: list[str]
    at_start: bool = False
    """Its cron line is `@reboot`."""

    def timetable(self, default_zone: str) -> Timetable:
        if self.at_start:
            raise ScheduleError(
                "expression",
                f"{AT_START} runs when the server starts, so it has no times as @hourly has",
            )
        clock_points = [self.point] if self.point else []
        return make_timetable(clock_points, zone=self.zone or default_zone, job="")


def parse_text(
    text: str, *, unknown_zone: Literal["refuse", "fallback"] = "refuse"
) -> ScheduleText:
    if len(text) > LONGEST_TEXT:
        raise ScheduleError("expression", f"schedule text holds up to {LONGEST_TEXT} characters")
    zone_name: str | None = None
    cron_lines: list[tuple[int, str]] = []
    for number, line in enumerate(without_bom(text).splitlines(), 1):
        line = line.strip()
        if setting := re.match(_ZONE_LINE, line):
            if cron_lines:
                raise ScheduleError(
                    "timezone", f"line {number}: TZ= must come before the cron line"
                )
            if zone_name is not None:
                raise ScheduleError("timezone", f"line {number}: there is already a TZ= line")
            if len(setting[1].split()) > len(FIELDS) or "@" in setting[1]:
                raise ScheduleError("timezone", f"line {number}: TZ= needs a line of its own")
            zone_name = setting[1].strip().strip("\"'")
        elif content := _without_comment(line):
            cron_lines.append((number, content))

    warnings = []
    zone = point = None
    if zone_name is not None:
        try:
            zone = find_zone(zone_name).key
        except ScheduleError as error:
            if unknown_zone == "refuse":
                raise
            warnings.append(f"the TZ= line is ignored: {error.message}")
    at_start = bool(cron_lines) and is_at_start(cron_lines[0][1])
    if cron_lines and not at_start:
        point = points.cron(cron_lines[0][1])
        warnings += _oversized_steps(cron_lines[0][1])
    if later := cron_lines[1:]:
        names = [f"line {number} ({quoted(line)})" for number, line in later[:_LINES_NAMED]]
        if later[_LINES_NAMED:]:
            names.append(f"{len(later) - _LINES_NAMED} more")
        warnings.append(f"only the first cron line counts; ignoring {listed(names)}")
    return ScheduleText(zone, point, warnings, at_start)


def comments_for(timetable: Timetable) -> str:
    """What a job without schedule text reads back as. It parses as no schedule."""
    if not timetable.points:
        return "# No clock schedule\n"
    lines = [describe_point(point, timetable.zone) for point in timetable.points]
    lines += [*describe_bounds(timetable), f"time zone: {timetable.zone}"]
    return "".join(f"# {line[0].upper()}{line[1:]}\n" for line in lines)


def _without_comment(line: str) -> str:
    return re.split("#" if line.startswith("@") else _COMMENT, line, maxsplit=1)[0].strip()


def _oversized_steps(line: str) -> list[str]:
    """`*/90` is valid cron, but it does not mean every 90 minutes."""
    return [
        f"the step /{step} is larger than the {field.name} field, so it gives only its first "
        "value; an interval point can repeat at any period"
        for field, text in zip(FIELDS, line.split(), strict=False)
        for step in re.findall("/([0-9]+)", text)
        if int(step) > len(field.values)
    ]
