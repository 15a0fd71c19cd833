"""`@tockwork.job`. Each run of a Python job file imports this, so it only takes notes."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta, tzinfo
from types import FrameType
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar, Unpack, overload

Function = TypeVar("Function", bound=Callable[..., Any])

Duration: TypeAlias = timedelta | str
Fields: TypeAlias = Mapping[str, Any]
JobRef: TypeAlias = Callable[..., Any] | str
Point: TypeAlias = str | timedelta | datetime | Fields
Schedule: TypeAlias = Point | Sequence[Point]


class Retry(TypedDict, total=False):
    count: int
    delays: Duration | Sequence[Duration]


class Keys(TypedDict, total=False):
    """The keys of a job file in snake case. None leaves a key at its default."""

    name: str | None
    after: JobRef | Sequence[JobRef] | None
    for_each: str | None
    on: Literal["succeeded", "failed", "completed"] | None
    branch: str | None
    match: str | None
    within: Duration | None
    with_: Fields | str | None
    fresh: bool | None

    action: Fields | None
    steps: Sequence[Fields] | None
    trigger: Fields | None
    timezone: str | tzinfo | None
    jitter: Duration | None
    start_at: date | str | None
    end_at: date | str | None
    except_: Fields | None
    enabled: bool | None
    min_delay: Duration | None
    overlap: Literal["allow", "skip", "queue", "replace"] | None
    concurrency: int | None
    per: str | None
    limits: str | Sequence[str] | None
    debounce: Duration | Mapping[str, Duration] | None
    remember: bool | None
    catch_up: Literal["latest", "all", "none"] | None
    catch_up_window: Duration | None
    timeout: Duration | None
    grace: Duration | None
    retry: int | Retry | None
    on_failure: JobRef | None
    notify: str | Sequence[str] | Fields | None
    expect_success_every: Duration | None
    retention: Duration | None
    description: str | None
    tags: str | Sequence[str] | None
    worker: str | None
    renamed_from: str | None


class Declaration(NamedTuple):
    function: Callable[..., Any]
    keys: Mapping[str, Any]
    file: str
    line: int
    at_top_level: bool
    importers: list[dict[str, Any]]
    """The globals of the modules that were being imported, from the innermost outwards."""


DECLARED: list[Declaration] = []


@overload
def job(function: Function, /) -> Function: ...
@overload
def job(
    schedule: Schedule | None = None, **keys: Unpack[Keys]
) -> Callable[[Function], Function]: ...
def job(schedule: Any = None, **keys: Any) -> Any:
    """Declares a job that calls the function, and returns the function unchanged.

        @tockwork.job("0 9 * * Mon-Fri", timezone="Europe/Oslo", retry=2)
        def fetch(): ...

        @tockwork.job(after=fetch)
        def total(ctx: tockwork.Context): ...

    The keys are checked when Tockwork reads the file, as with `tockwork validate`.
    """
    caller = sys._getframe(1)
    place = caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name == "<module>"
    is_bare = callable(schedule) and not keys
    if not is_bare:
        keys = {"schedule": schedule, **keys}

    def declare(function: Function) -> Function:
        if not callable(function):
            raise TypeError(f"tockwork.job decorates a function, not {type(function).__name__}")
        DECLARED.append(Declaration(function, keys, *place, _importers(sys._getframe(1))))
        return function

    return declare(schedule) if is_bare else declare


def _importers(frame: FrameType | None) -> list[dict[str, Any]]:
    found = []
    while frame:
        if frame.f_code.co_name == "<module>":
            found.append(frame.f_globals)
        frame = frame.f_back
    return found
