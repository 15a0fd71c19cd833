"""The kinds of point in a `schedule`, each of which gives a clock point or an edge."""

import hashlib
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

import msgspec
from pydantic import Field, WithJsonSchema

from tockwork import limits
from tockwork.errors import ScheduleError
from tockwork.expressions.syntax import parse
from tockwork.jobs.model import Instant, JobName, Span
from tockwork.jobs.spec import Edge, Period
from tockwork.jobs.validation import (
    ExpressionWithoutSecrets,
    Model,
    Word,
    bare_expression,
    one_or_many,
)
from tockwork.parsing.fields import AnyCase, Parse
from tockwork.parsing.spelling import suggestion_or_choices
from tockwork.schedule import points
from tockwork.schedule.durations import Duration
from tockwork.schedule.instants import DAY
from tockwork.schedule.moments import parse_instant
from tockwork.schedule.timetable import Point

_LONGEST_ID = 200

# The schedule package parses these itself; their types are only for editors.
Text = Annotated[Any, WithJsonSchema({"type": "string"})]
TextOrNumber = Annotated[Any, WithJsonSchema({"type": ["string", "integer"]})]


class PointModel(Model):
    def build(self, zone: ZoneInfo) -> Point | Edge:
        """Raises ScheduleError."""
        raise NotImplementedError


class Hourly(PointModel):
    """Every hour."""

    minute: TextOrNumber = Field(0, description="0 to 59.")

    def build(self, zone: ZoneInfo) -> Point:
        return points.hourly(self.minute)


class Daily(PointModel):
    """Every day."""

    time: Text = Field(description="Such as 9:00, 09:00:30 or 9am.")

    def build(self, zone: ZoneInfo) -> Point:
        return points.daily(self.time)


class Weekly(PointModel):
    """On some weekdays."""

    days: Annotated[list[Word], one_or_many(str | int)] = Field(
        description="Such as [Mon, Thu] or Mon-Fri."
    )
    time: Text

    def build(self, zone: ZoneInfo) -> Point:
        return points.weekly(self.days, self.time)


class Monthly(PointModel):
    """Once a month. A day that the month lacks means its last day."""

    day: TextOrNumber = Field(description="1 to 31, or last.")
    time: Text

    def build(self, zone: ZoneInfo) -> Point:
        return points.monthly(self.day, self.time)


class Cron(PointModel):
    """By a cron expression."""

    expression: Word = Field(description="minute hour day month weekday")

    def build(self, zone: ZoneInfo) -> Point:
        try:
            return points.cron(self.expression)
        except ScheduleError as error:
            raise ScheduleError("expression", cron_message(error)) from None


class Interval(PointModel):
    """At a fixed period, counted from `from`, or from when the point was first saved."""

    every: Duration
    start: Instant | None = Field(None, alias="from")

    def build(self, zone: ZoneInfo) -> Point:
        start = None if self.start is None else _read_instant(self.start, zone, "from")
        return points.interval(self.every, start)


class Once(PointModel):
    """Once."""

    at: Instant

    def build(self, zone: ZoneInfo) -> Point:
        return points.once(_read_instant(self.at, zone, "at"))


class AfterParent(PointModel):
    """When a run of another job settles."""

    parent: JobName
    on: Annotated[Literal["succeeded", "failed", "completed"], AnyCase()] = "succeeded"
    branch: Word | None = Field(None, description="Only if the parent's switch chose this.")
    for_each: ExpressionWithoutSecrets | None = Field(
        None, description="An expression that gives a list: one run for each $item."
    )

    def build(self, zone: ZoneInfo) -> Edge:
        identity = _edge_id("afterParent", self.parent, self.on, self.branch, self.for_each)
        return Edge(identity, (self.parent,), self.on, self.branch, self.for_each)


def _match(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    words = (*get_args(Period), "latest")
    if written.strip().lower() in words:
        return written.strip().lower()
    if "$" not in written:
        advice = suggestion_or_choices(written, words)
        raise ValueError(f"must be a period, or an expression such as $parent.orderId{advice}")
    expression = bare_expression(written)
    names = set(parse(expression).names)
    if not names or names - {"parent", "run"}:
        raise ValueError("reads only $parent and $run: each parent's output, and its run")
    return expression


class AfterAll(PointModel):
    """When runs of several jobs that belong together have all succeeded."""

    parents: Annotated[list[JobName], Field(min_length=1), one_or_many(str)]
    on: Annotated[Literal["succeeded", "completed"], AnyCase()] = "succeeded"
    match: Annotated[str, Parse(_match, str)] | None = Field(
        None,
        description="For parents that start separately: hour, day, week, month, latest, "
        "or an expression such as $parent.orderId.",
    )
    within: Span | None = Field(None, description="How far apart the parents' runs may end.")

    def build(self, zone: ZoneInfo) -> Edge:
        parents = tuple(sorted(set(self.parents)))
        if len(parents) < len(self.parents):
            raise ScheduleError("parents", "names the same job twice")
        if len(parents) > limits.PARENTS:
            raise ScheduleError("parents", f"a job can have at most {limits.PARENTS} parents")
        # What format 1 could say keeps its id, and so the parents that have already arrived.
        extras = [one for one in (self.on, self.match) if one not in ("succeeded", "latest", None)]
        identity = _edge_id("afterAll", *parents, self.within or DAY, *extras)
        return Edge(identity, parents, self.on, within=self.within, all=True, match=self.match)


KINDS: dict[str, type[PointModel]] = {
    "hourly": Hourly,
    "daily": Daily,
    "weekly": Weekly,
    "monthly": Monthly,
    "cron": Cron,
    "interval": Interval,
    "once": Once,
    "afterParent": AfterParent,
    "afterAll": AfterAll,
}


def _read_instant(text: str, zone: ZoneInfo, field: str) -> int:
    try:
        return parse_instant(text, zone)
    except ScheduleError as error:
        raise ScheduleError(field, error.message) from None


def cron_message(error: ScheduleError) -> str:
    """Keeps the name of the cron field at fault."""
    return error.message if error.field == "expression" else str(error)


def _edge_id(*content: str | int | None) -> str:
    text = " ".join(
        part if type(part) is str and part.replace("-", "_").isidentifier() else _literal(part)
        for part in content
    )
    # An id is part of a storage key, which has a limit.
    return text if len(text) <= _LONGEST_ID else hashlib.sha256(text.encode()).hexdigest()


def _literal(part: str | int | None) -> str:
    return "-" if part is None else msgspec.json.encode(part).decode()
