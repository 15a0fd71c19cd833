"""The next runs of a schedule that has not been saved."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tockwork.errors import Problem
from tockwork.jobs.compile import as_json
from tockwork.jobs.model import Timing, keys_of
from tockwork.jobs.schedule import compile_schedule
from tockwork.jobs.schedule_text import describe_schedule
from tockwork.jobs.spec import Spec
from tockwork.jobs.validation import Findings
from tockwork.schedule.preview import coming_starts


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
) -> Preview:
    """As if the job were saved at `after`, or now. Reads only the keys that decide its slots,
    so the rest of the definition may be unfinished. Raises InvalidJobs."""
    after = now if after is None else after
    written = {key: definition[key] for key in keys_of(Timing) if key in definition}
    as_json(job, written)
    found = Findings(job or None)
    timing = found.validate(Timing, written)
    timetable, edges, at_start = compile_schedule(
        written, timing, found, settings=settings, now=after
    )
    found.raise_errors()

    times = coming_starts(timetable, after, count)
    description = describe_schedule(
        Spec(steps=(), timetable=timetable, edges=edges, at_start=at_start)
    )
    return Preview(description, timetable.zone, times, found.warnings)
