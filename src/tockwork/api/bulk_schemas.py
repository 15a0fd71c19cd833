"""The answers of the routes that cancel or rerun many runs."""

from typing import TypedDict

RUNS_PER_REQUEST = 100


class RunIds(TypedDict):
    """A page may be empty and yet have a `next`."""

    items: list[str]
    next: str | None


class RunCount(TypedDict):
    """`remaining` is how many runs at the end of the list it had no time for. Send them again."""

    count: int
    remaining: int
