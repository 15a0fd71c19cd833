"""The next runs, and the edges, of a schedule that has not been saved."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tockwork.errors import Problem
from tockwork.jobs.compile import as_json, check_sender
from tockwork.jobs.model import Job, Timing, keys_of
from tockwork.jobs.schedule import compile_schedule
from tockwork.jobs.schedule_text import describe_schedule
from tockwork.jobs.spec import Edge, Spec
from tockwork.jobs.validation import Findings
from tockwork.schedule.preview import coming_starts
from tockwork.schedule.timetable import Timetable


class Preview(NamedTuple):
    description: str
    zone: str
    times: list[int]
    """When the runs would start, jitter included."""
    warnings: list[Problem]


def preview(
    definition: Mapping[str, Any],
    *,
    settings: Mapping[str, Any],
    now: int,
    after: int | None = None,
    count: int = 5,
    job: str = "",
    stored: Timetable | None = None,
    paused: bool = False,
) -> Preview:
    """As if the job were saved at `after`, or now. Only the keys that decide its slots must be
    right, so the rest of the definition may be unfinished. Raises InvalidJobs.

    `stored` and `paused` are those of the job that the definition would replace."""
    after = now if after is None else after
    written = {key: definition[key] for key in keys_of(Timing) if key in definition}
    as_json(job, written)
    found = Findings(job or None)
    timing = found.validate(Timing, written)
    timetable, edges, at_start = compile_schedule(
        written, timing, found, settings=settings, now=after
    )
    found.raise_errors()

    rest = {key: definition[key] for key in ("enabled", "notify") if key in definition}
    keys = Findings(None).validate(Job, rest) or Job.model_validate({})
    check_sender(keys, settings, found)
    times = coming_starts(timetable, after, count, stored)
    if times and (paused or not keys.enabled):
        state = "paused" if paused else "disabled"
        found.warn((), f"this job is {state}, so its schedule starts no runs")
        times = []
    description = describe_schedule(
        Spec(steps=(), timetable=timetable, edges=edges, at_start=at_start)
    )
    return Preview(description, timetable.zone, times, found.warnings)


def edges_of(job: str, schedule: Any, *, settings: Mapping[str, Any], now: int) -> tuple[Edge, ...]:
    """Its `afterParent` and `afterAll` points, less any that saving would refuse."""
    as_json(job, written := {"schedule": schedule})
    return compile_schedule(written, None, Findings(job), settings=settings, now=now).edges
