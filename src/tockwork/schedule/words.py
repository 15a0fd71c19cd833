"""Schedules in plain English."""

from collections.abc import Callable, Sequence

from tockwork.parsing.spelling import listed
from tockwork.schedule.cron import DAYS, HOURS, MINUTES, MONTHS, WEEKDAYS, Cron, parse_cron, runs
from tockwork.schedule.dates import DateRule
from tockwork.schedule.durations import duration_in_words
from tockwork.schedule.firings import wall_times
from tockwork.schedule.instants import HOUR, MINUTE
from tockwork.schedule.moments import format_time_of_day
from tockwork.schedule.points import Point
from tockwork.schedule.timetable import Timetable
from tockwork.schedule.zones import local_time

_TIMES_NAMED = 6
_DATES_NAMED = 3
_NTH = {"1": "first", "2": "second", "3": "third", "4": "fourth", "5": "fifth"}


def describe(timetable: Timetable) -> str:
    """One line, such as `At 09:00 on Monday to Friday (Europe/Oslo)`."""
    if not timetable.points:
        return "No clock schedule"
    phrases = [describe_point(point, timetable.zone) for point in timetable.points]
    line = "; ".join(phrases + describe_bounds(timetable))
    zone_matters = timetable.dates or timetable.holidays or timetable.start_at or timetable.end_at
    if zone_matters or any(point.cron or point.start for point in timetable.points):
        line += f" ({timetable.zone})"
    return line[0].upper() + line[1:]


def describe_point(point: Point, zone: str) -> str:
    if point.cron:
        cron = parse_cron(point.cron)
        times, dates = _times(cron, point.second), _dates(cron.dates)
        if point.clamp:
            dates += ", or its last day if it is shorter"
        if "hour" not in times and "minute" not in times and not dates.startswith("on "):
            dates = f"every day {dates}".strip()
        return f"{times} {dates}".strip()
    start = "" if point.start is None else _moment(point.start, zone)
    if point.every is None:
        return f"once, at {start}"
    period = duration_in_words(point.every)
    if period == "1 day":
        period = "24 hours"  # Unlike "every day", this does not promise a steady wall time.
    elif " and " not in period:
        period = period.removeprefix("1 ")
    return f"every {period} from {start}" if start else f"every {period}"


def describe_bounds(timetable: Timetable) -> list[str]:
    """Phrases for the options that apply to every point, such as jitter and `except`."""
    phrases = []
    if timetable.start_at is not None:
        phrases.append(f"starting {_moment(timetable.start_at, timetable.zone)}")
    if timetable.end_at is not None:
        phrases.append(f"until {_moment(timetable.end_at, timetable.zone)}")
    removed = list(timetable.dates)
    if len(removed) > _DATES_NAMED:
        removed = [f"{len(removed)} dates"]
    if timetable.holidays:
        removed.append(f"public holidays in {listed(timetable.holidays)}")
    if removed:
        phrases.append(f"except on {listed(removed)}")
    if timetable.jitter:
        phrases.append(f"delayed {duration_in_words(timetable.jitter)} by jitter")
    return phrases


def _moment(instant: int, zone: str) -> str:
    return f"{local_time(instant, zone):%Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _times(cron: Cron, second: int) -> str:
    minutes, hours = cron.minutes, cron.hours
    times = wall_times(hours, minutes, second)
    all_day = len(hours) == len(HOURS.values)
    minute_step = _step(minutes, cycle=len(MINUTES.values))
    hour_step = _step(hours)
    first, last = format_time_of_day(times[0]), format_time_of_day(times[-1])

    if len(times) <= _TIMES_NAMED and not (hour_step == 1 and len(hours) > 3):
        return f"at {listed(map(format_time_of_day, times))}"
    if minute_step and not (all_day and minutes[0]):
        every = _every(minute_step, "minute")
        return every if all_day else f"{every} {_hour_spans(hours, minutes)}"
    if len(minutes) == 1 and hour_step and not all_day:
        return f"{_every(hour_step, 'hour')} from {first} to {last}"
    if minutes == (0,) and all_day:
        return "every hour, on the hour"
    if len(minutes) == 1 and not all_day:
        return f"at {listed(map(format_time_of_day, times))}"
    past = f"at {_spans(minutes, str)} minute{'s' * (minutes != (1,))} past"
    return f"{past} every hour" if all_day else f"{past} the hour {_hour_spans(hours, minutes)}"


def _hour_spans(hours: Sequence[int], minutes: Sequence[int]) -> str:
    spans = runs(hours)
    if len(spans) == len(hours) > 2:
        starts = listed(format_time_of_day(hour * HOUR) for hour in hours)
        return f"in the hours that begin at {starts}"
    if spans[1:] and hours[0] == HOURS.values[0] and hours[-1] == HOURS.values[-1]:
        spans = [*spans[1:-1], spans[-1] + spans[0]]
    return listed(
        f"from {format_time_of_day(span[0] * HOUR + minutes[0] * MINUTE)}"
        f" to {format_time_of_day(span[-1] * HOUR + minutes[-1] * MINUTE)}"
        for span in spans
    )


def _step(values: Sequence[int], cycle: int | None = None) -> int | None:
    """The gap between the values, if it is constant. With `cycle`, last to first counts too."""
    ends = [*values[1:], values[0] + cycle] if cycle and values[1:] else values[1:]
    gaps = {end - start for start, end in zip(values, ends, strict=False)}
    return gaps.pop() if len(gaps) == 1 else None


def _every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _dates(rule: DateRule) -> str:
    all_year = len(rule.months) == len(MONTHS.values)
    months = _spans(rule.months, lambda month: MONTHS.names[month - 1])
    of_months = "of the month" if all_year else f"of {months}"
    in_months = "" if all_year else f" in {months}"

    weekdays = _weekdays(rule)
    if weekdays and rule.moving_weekdays:
        on_weekdays = f"on {weekdays} {of_months}"
    else:
        on_weekdays = f"on {weekdays}{in_months}"
    if len(rule.days) == len(DAYS.values):
        return on_weekdays if weekdays else in_months.strip()
    on_days = f"on {_days(rule)} {of_months}"
    if not weekdays:
        return on_days
    if rule.either:
        return f"{on_days}, and also {on_weekdays}"
    return f"{on_days}, but only on {weekdays}"


def _days(rule: DateRule) -> str:
    step = _step(rule.days)
    if step and step > 1 and len(rule.days) > 4:
        first, second, last = map(_ordinal, (*rule.days[:2], rule.days[-1]))
        phrases = [f"the {first}, {second} and so on to the {last}"]
    else:
        phrases = [f"the {_spans(rule.days, _ordinal)}"] if rule.days else []
    return listed([*phrases, *map(_moving_day, rule.moving_days)])


def _moving_day(term: str) -> str:
    if named := {"L": "the last day", "LW": "the last weekday"}.get(term):
        return named
    written = term.removesuffix("W")
    if written == "L-1":
        day = "the day before the last day"
    elif written.startswith("L-"):
        day = f"the day {written[2:]} days before the last day"
    else:
        day = f"the {_ordinal(int(written))}"
    return f"the weekday nearest {day}" if term.endswith("W") else day


def _weekdays(rule: DateRule) -> str:
    if len(rule.weekdays) == len(WEEKDAYS.values):
        return ""
    # Starting after a day off keeps a range such as Friday to Monday in one piece.
    day_off = min(set(WEEKDAYS.values).difference(rule.weekdays))
    week = sorted(day if day > day_off else day + 7 for day in rule.weekdays)
    phrases = [_spans(week, lambda day: WEEKDAYS.names[day % 7])] if week else []
    for term in rule.moving_weekdays:
        nth, weekday = ("last", term[1]) if term[0] == "L" else (_NTH[term[2]], term[0])
        phrases.append(f"the {nth} {WEEKDAYS.names[int(weekday)]}")
    return listed(phrases)


def _spans(values: Sequence[int], name: Callable[[int], str]) -> str:
    phrases: list[str] = []
    for run in runs(values):
        phrases += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return listed(phrases)


def _ordinal(number: int) -> str:
    suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
