"""Answers about run-time schedules, shared limits and the hold."""

from typing import Any, TypedDict


class KeyedSchedule(TypedDict):
    """`schedule` is as it was given, and `description` says it in words."""

    job: str
    key: str
    schedule: Any
    description: str
    timezone: str
    input: Any
    nextRuns: list[str]
    updatedAt: str


class KeyedSchedulePage(TypedDict):
    items: list[KeyedSchedule]
    next: str | None


class WaitingJob(TypedDict):
    """`runs` has the ids of the first few."""

    job: str
    count: int
    runs: list[str]


class SharedLimit(TypedDict):
    """`running` has the runs that take up its concurrency. `waiting` counts up to 1,000 runs of
    each job, and `truncated` says that there are more."""

    name: str
    rate: str | None
    concurrency: int | None
    running: list[str]
    waiting: list[WaitingJob]
    truncated: bool


class SharedLimits(TypedDict):
    items: list[SharedLimit]


class Hold(TypedDict):
    held: bool
    since: str | None
    by: str | None
