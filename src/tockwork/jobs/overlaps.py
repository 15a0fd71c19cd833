"""Finds the edges that would start a job twice for one run of a job above it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product
from typing import NamedTuple

from tockwork.jobs.ancestry import exclude_each_other
from tockwork.jobs.spec import Edge

Graph = Mapping[str, Sequence[Edge]]
"""Each job's points. A job that is not in it has none."""


class SecondRoute(NamedTuple):
    job: str
    ancestor: str
    parents: tuple[str, ...]
    """Those of the two points by which one run of the ancestor reaches the job."""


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


def new_second_routes(graph: Graph, name: str, edges: Sequence[Edge]) -> list[SecondRoute]:
    """Where these points, in place of its own, would newly start this job or one below it twice.
    Two points on one parent are a matter for `overlap`."""
    edited = {**graph, name: edges}
    parents = {job: [one for edge in own for one in edge.parents] for job, own in edited.items()}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:
        return []  # Saving refuses it.
    affected = {name}
    for job in order:
        if not affected.isdisjoint(parents.get(job, ())):
            affected.add(job)
    jobs = [job for job in order if job in affected]
    known = {(one.job, one.parents) for one in _second_routes(graph, jobs)}
    found = dict.fromkeys(_second_routes(edited, jobs))
    return [one for one in found if (one.job, one.parents) not in known]


def _second_routes(graph: Graph, jobs: Iterable[str]) -> Iterator[SecondRoute]:
    # Each parent of a join is followed as if it were a point of its own.
    ways = {job: [way for edge in own for way in _split(edge)] for job, own in graph.items()}
    order = TopologicalSorter({job: [way.parents[0] for way in own] for job, own in ways.items()})
    rank = {job: place for place, job in enumerate(order.static_order())}

    def fork(one: Edge, other: Edge) -> str | None:
        """Walks up both routes, always the lower one, so that they cannot pass each other."""
        seen = set(waiting := list(product(_split(one), _split(other))))
        for pair in waiting:
            upper, lower = sorted(pair, key=lambda way: rank[way.parents[0]])
            if upper.parents != lower.parents:
                further = [(upper, way) for way in ways.get(lower.parents[0], ())]
                waiting += [step for step in further if step not in seen]
                seen.update(further)
            elif not exclude_each_other(upper, lower):
                return upper.parents[0]
        return None

    for job in jobs:
        for one, other in combinations(graph.get(job, ()), 2):
            is_same_work = one.for_each == other.for_each
            is_apart = set(one.parents).isdisjoint(other.parents)
            if is_same_work and is_apart and (ancestor := fork(one, other)):
                yield SecondRoute(job, ancestor, tuple(sorted(one.parents + other.parents)))


def _split(edge: Edge) -> list[Edge]:
    return [Edge("", (parent,), edge.on, edge.branch) for parent in edge.parents]
