"""Finds the edges that would start a job twice for one run of its parent."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from tockwork.jobs.spec import Edge


def overlap(one: Edge, other: Edge) -> str | None:
    """What is wrong with having both, if anything.

    Points with different `forEach` do different work, and so do joins of different runs.
    """
    shared = sorted(set(one.parents) & set(other.parents))
    if not shared or one.for_each != other.for_each:
        return None
    if one.is_join and other.is_join and (one.parents, one.match) != (other.parents, other.match):
        return None
    if one.branch != other.branch and None not in (one.branch, other.branch):
        return None
    if {one.on, other.on} == {"succeeded", "failed"}:
        return None
    on = other.on if one.on == "completed" else one.on
    verb = {"succeeded": "succeeds", "failed": "fails", "completed": "finishes"}[on]
    return f"this job already runs after '{shared[0]}' {verb}, and would run twice"


def overlaps(edges: Sequence[Edge], handled: Iterable[str]) -> list[str]:
    """What is wrong with each pair. `handled` are the jobs whose `onFailure` this job is."""
    ways = [*edges, *(Edge("", (parent,), "failed") for parent in handled)]
    return [fault for pair in combinations(ways, 2) if (fault := overlap(*pair))]
