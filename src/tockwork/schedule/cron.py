"""Reads a cron expression into sets of values, and writes those back in one normal form."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tockwork.errors import ScheduleError
from tockwork.parsing.spelling import BARE, quoted, suggestion
from tockwork.schedule.dates import DateRule

LONGEST_EXPRESSION = 1000

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
AT_START = "@reboot"
_LONGEST_OFFSET = 30


class Field(NamedTuple):
    name: str
    values: range
    names: tuple[str, ...] = ()
    last: int | None = None
    """The highest number accepted, if it is an alias of the first value: weekday 7 is Sunday."""

    def number(self, word: str) -> int:
        first, last = self.values[0], self.last or self.values[-1]
        if re.fullmatch("[0-9]{1,20}", word):
            if first <= int(word) <= last:
                return int(word)
            raise ScheduleError(self.name, f"{quoted(word)} is outside {first}-{last}")
        for number, name in enumerate(self.names, first):
            if word.lower() in (name.lower(), name[:3].lower()):
                return number
        if word == "?":
            raise ScheduleError(self.name, "write * in place of ?")
        if self.names:
            hint = suggestion(word, self.names, BARE, likeness=0.75)
            raise ScheduleError(self.name, f"{quoted(word)} is not a {self.name}{hint}")
        raise ScheduleError(self.name, f"{quoted(word)} is not a number from {first} to {last}")

    def expand(self, term: str) -> list[int]:
        """The values of one term: `*`, `5`, `9-17` or `Fri-Mon`, with or without a step."""
        if not term:
            raise ScheduleError(self.name, "the list has an empty item")
        match = re.fullmatch(r"([^-/]+)(?:-([^-/]+))?(?:/([0-9]{1,20}))?", term)
        if not match:
            raise ScheduleError(
                self.name, f"{quoted(term)} is not a value, a range (1-5) or a step (*/2)"
            )
        low, high, step = match.groups()
        if step and not int(step):
            raise ScheduleError(self.name, f"the step in {quoted(term)} must be 1 or more")
        size, first = len(self.values), self.values[0]
        start = first if low == "*" and not high else self.number(low)
        if high:
            end = self.number(high)
        else:
            end = (self.last or self.values[-1]) if step or low == "*" else start
        if end < start:
            end += size
        return [(value - first) % size + first for value in range(start, end + 1, int(step or 1))]

    def write(self, values: Iterable[int], *, starred: bool, extra: Iterable[str] = ()) -> str:
        rest = set(values)
        terms = []
        if starred:
            steps = range(1, len(self.values) + 1)
            step = next(step for step in steps if rest.issuperset(self.values[::step]))
            terms.append("*" if step == 1 else f"*/{step}")
            rest.difference_update(self.values[::step])
        terms += [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs(sorted(rest))]
        return ",".join([*terms, *extra])


MINUTES = Field("minute", range(60))
HOURS = Field("hour", range(24))
DAYS = Field("day", range(1, 32))
MONTHS = Field(
    "month",
    range(1, 13),
    (
        *("January", "February", "March", "April", "May", "June", "July", "August"),
        *("September", "October", "November", "December"),
    ),
)
WEEKDAYS = Field(
    "weekday",
    range(7),
    ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"),
    last=7,
)
FIELDS = (MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS)


class Cron(NamedTuple):
    text: str
    """The normal form, shared by every spelling. It is part of run ids, so it must not change."""
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    dates: DateRule
    fixed: bool
    """Whether it names fixed times of day, which fire exactly once across a clock change."""


@lru_cache(maxsize=16_384)
def parse_cron(expression: str) -> Cron:
    fields = _split(expression)
    minutes, hours, days, months, weekdays = read = [
        _read(field, text) for field, text in zip(FIELDS, fields, strict=True)
    ]
    either = not (days.starred or weekdays.starred)
    if either and (days.full or weekdays.full):
        return parse_cron(f"{fields[0]} {fields[1]} * {fields[3]} *")
    dates = DateRule(
        months.values, days.values, days.moving, weekdays.values, weekdays.moving, either
    )
    if not dates.ever_comes():
        raise ScheduleError("day", f"the date in {quoted(' '.join(fields))} never comes")
    # A leading star is kept only where it changes the meaning.
    stars = (
        minutes.starred,
        hours.starred,
        days.starred or days.full,
        months.full,
        weekdays.starred or weekdays.full,
    )
    text = " ".join(
        field.write(terms.values, starred=starred, extra=terms.moving)
        for field, terms, starred in zip(FIELDS, read, stars, strict=True)
    )
    return Cron(text, minutes.values, hours.values, dates, not (minutes.starred or hours.starred))


def is_at_start(expression: str) -> bool:
    return expression.strip().lower() == AT_START


def runs(values: Iterable[int]) -> list[list[int]]:
    """Groups consecutive numbers: 1, 2, 3, 7 gives [1, 2, 3] and [7]."""
    groups: list[list[int]] = []
    for value in values:
        if groups and groups[-1][-1] == value - 1:
            groups[-1].append(value)
        else:
            groups.append([value])
    return groups


def _split(expression: str) -> list[str]:
    if len(expression) > LONGEST_EXPRESSION:
        raise ScheduleError("expression", f"is longer than {LONGEST_EXPRESSION} characters")
    fields = expression.split()
    if len(fields) == 1 and fields[0].startswith("@"):
        if fields[0].lower() not in NICKNAMES:
            known = ", ".join([*NICKNAMES, AT_START])
            raise ScheduleError("expression", f"{quoted(fields[0])} is not one of {known}")
        return NICKNAMES[fields[0].lower()].split()
    if len(fields) != len(FIELDS):
        raise ScheduleError(
            "expression",
            f"cron has 5 fields (minute hour day month weekday), "
            f"but {quoted(' '.join(fields))} has {len(fields)}",
        )
    return fields


class _Terms(NamedTuple):
    values: tuple[int, ...]
    moving: tuple[str, ...]
    starred: bool
    full: bool


@lru_cache(maxsize=1024)
def _read(field: Field, text: str) -> _Terms:
    values: set[int] = set()
    moving: set[str] = set()
    for term in text.split(","):
        if found := _moving_term(field, term):
            moving.add(found)
        else:
            values.update(field.expand(term))
    full = len(values) == len(field.values)
    return _Terms(
        tuple(sorted(values)), () if full else tuple(sorted(moving)), text.startswith("*"), full
    )


def _moving_term(field: Field, term: str) -> str | None:
    """The normal form of a term whose date depends on the month, such as `L` or `Fri#2`."""
    if field is DAYS:
        if match := re.fullmatch("L(?:-([0-9]+))?(W?)", term.upper()):
            offset = int(match[1] or 0)
            if offset > _LONGEST_OFFSET:
                raise ScheduleError(
                    field.name, f"the offset in {quoted(term)} is outside 0-{_LONGEST_OFFSET}"
                )
            return f"L-{offset}{match[2]}" if offset else f"L{match[2]}"
        if match := re.fullmatch("([0-9]+)[Ww]", term):
            return f"{field.number(match[1])}W"
    if field is WEEKDAYS:
        if match := re.fullmatch("[Ll]([0-9]+|[A-Za-z]{3,})|([0-9]+|[A-Za-z]{3,})[Ll]", term):
            return f"L{field.number(match[1] or match[2]) % 7}"
        if "#" in term:
            weekday, _, nth = term.partition("#")
            if not re.fullmatch("[1-5]", nth):
                raise ScheduleError(field.name, f"the # in {quoted(term)} must be followed by 1-5")
            return f"{field.number(weekday) % 7}#{nth}"
    return None
