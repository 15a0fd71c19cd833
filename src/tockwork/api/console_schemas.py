"""What the routes answer that were made for the console's views."""

from typing import Literal, TypedDict

from tockwork.api.schemas import PipelineStatus, RunStatus


class Step(TypedDict):
    """`status` is null where it was not recorded, as after a worker has died."""

    name: str | None
    kind: str
    status: Literal[RunStatus, "notRun"] | None


class Steps(TypedDict):
    items: list[Step]


class Cell(TypedDict):
    """One job's runs in one pipeline run. `run` is the one that most needs attention, and `status`
    is that run's. `waiting` is for an answer, or with a null `run` for a join's parents. `unread`
    stands for a large fan-out that was left out."""

    run: str | None
    status: Literal[RunStatus, "waiting", "unread"]
    counts: dict[RunStatus, int]


class Column(TypedDict):
    """A pipeline run. `status` is null if it has a fan-out that was left out."""

    root: str
    scheduledFor: str
    trigger: str
    status: PipelineStatus | None
    cells: dict[str, Cell]


class Grid(TypedDict):
    """`jobs` has the job and all that it leads to, each after its parents."""

    jobs: list[str]
    timezone: str
    items: list[Column]
    next: str | None


class Planned(TypedDict):
    """How many jobs have runs planned, and the counts of the 200 that have the most."""

    jobs: int
    counts: dict[str, int]


class SecondRoute(TypedDict):
    """One run of `ancestor` can start `job` twice, by two points that name these `parents`."""

    job: str
    ancestor: str
    parents: list[str]


class SecondRoutes(TypedDict):
    items: list[SecondRoute]
