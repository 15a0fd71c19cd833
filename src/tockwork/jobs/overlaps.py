"""Finds the edges that would start a job twice for one run of its parent."""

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


def overlaps_handler(edge: Edge, parent: str) -> bool:
    """Whether the edge starts its job for a failure of `parent`, as its `onFailure` does."""
    return overlap(edge, Edge("", (parent,), "failed")) is not None
