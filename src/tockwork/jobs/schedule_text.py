"""A definition's schedule as text: what `tockwork schedule` and the API read and write."""

from collections.abc import Iterator, Mapping
from typing import Any

from tockwork.jobs.paths import entries_of
from tockwork.jobs.spec import Edge, Spec
from tockwork.schedule.durations import format_duration
from tockwork.schedule.text import comments_for, parse_text
from tockwork.schedule.words import describe

_OUTCOMES = {"succeeded": "succeeds", "failed": "fails", "completed": "finishes"}


def read_text(definition: Mapping[str, Any], spec: Spec) -> str:
    """The text exactly as written. Comments describe a schedule that no one text holds."""
    clock = [entry for _, entry in entries_of(definition.get("schedule")) if not _is_edge(entry)]
    if len(clock) == 1 and isinstance(clock[0], str):
        return clock[0]
    others = "".join(f"# {' '.join(line.split())}\n" for line in _other_causes(spec))
    if others and not spec.timetable.points:
        return others
    return comments_for(spec.timetable) + others


def write_text(
    definition: Mapping[str, Any], text: str, *, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The definition with `text` in place of its clock points. Raises ScheduleError."""
    parse_text(text, unknown_zone=settings.get("unknownTimezone", "refuse"))
    edges = [entry for _, entry in entries_of(definition.get("schedule")) if _is_edge(entry)]
    return {**definition, "schedule": [text, *edges] if edges else text}


def describe_schedule(spec: Spec) -> str:
    """All that starts a job, in words."""
    clock = [describe(spec.timetable)] if spec.timetable.points else []
    return "; ".join([*clock, *_other_causes(spec)]) or "On demand"


def _is_edge(entry: Any) -> bool:
    kind = str(entry.get("kind")) if isinstance(entry, dict) else ""
    return kind.strip().lower() in ("afterparent", "afterall")


def _other_causes(spec: Spec) -> Iterator[str]:
    if spec.at_start:
        yield "When the server starts"
    yield from map(_describe_edge, spec.edges)
    if trigger := spec.trigger:
        polling = f", polled every {format_duration(trigger.every)}" if trigger.source else ""
        yield f"On each {trigger.kind} event{polling}"


def _describe_edge(edge: Edge) -> str:
    if edge.is_join:
        verb = "finish" if edge.on == "completed" else "succeed"
        within = f" within {format_duration(edge.within)}" if edge.within else ""
        match = f", matched by {edge.match}" if edge.match else ""
        return f"After all of {', '.join(edge.parents)} {verb}{within}{match}"
    branch = f" with branch {edge.branch}" if edge.branch is not None else ""
    each = f", for each of {edge.for_each}" if edge.for_each else ""
    return f"After {edge.parents[0]} {_OUTCOMES[edge.on]}{branch}{each}"
