"""Which runs of a join's parents belong together, as the graph of jobs decides it.

A run descends from the run that started it. A join without `match` descends from its **anchor**:
the run of the nearest job from which all its parents descend. One with `match` starts anew.
"""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import TopologicalSorter
from itertools import combinations, islice
from typing import get_args

from tockwork.jobs.spec import Edge, Period, Spec
from tockwork.parsing.spelling import listed
from tockwork.schedule.instants import from_iso
from tockwork.schedule.timetable import slots_after, through_all_time
from tockwork.schedule.zones import local_time

PERIODS: tuple[str, ...] = get_args(Period)

_FORMATS = {"hour": "%Y-%m-%dT%H%z", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_MOST_ROUTES = 64
_SLOTS_COMPARED = 400
_COMPARED_FROM = from_iso("2028-01-01T00:00:00Z")
"""Any instant would do. A fixed one means that a file which passes today passes tomorrow."""
_CHOICES = (
    "match: hour, day, week or month (runs scheduled in the same period), "
    "an expression such as match: $parent.orderId, "
    "or match: latest (each parent's newest success, which can pair different cycles)"
)

Conditions = dict[str, Edge]
"""The edge by which a route leaves each job on it."""


def period_of(instant: int, period: str, zone: str) -> str:
    return local_time(instant, zone).strftime(_FORMATS[period])


def upstream(specs: Mapping[str, Spec], names: Iterable[str]) -> set[str]:
    """These jobs, and every job that leads to one of them. Some may not be in `specs`."""
    found = set(level := set(names))
    while level := {one for name in level & specs.keys() for one in specs[name].parents} - found:
        found |= level
    return found


class Ancestry:
    """`specs` must hold all that is upstream of the joins that it is asked about."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self._specs = specs
        self._ways_in: dict[str, list[tuple[str, Edge]]] = {}
        """For each job, the jobs that its runs can descend from directly. Parents come first."""
        for name in TopologicalSorter({n: one.parents for n, one in specs.items()}).static_order():
            edges = specs[name].edges if name in specs else ()
            self._ways_in[name] = [(one, edge) for edge in edges for one in self._sources(edge)]

    def anchors(self, edge: Edge) -> list[str]:
        """Empty unless the edge is a join that can pair its parents' runs by ancestry."""
        if not edge.is_join or edge.match:
            return []
        found = self._nearest(edge)
        return [] if self._runs_twice(edge, found) else found

    def routes(self, edge: Edge, anchor: str) -> dict[str, list[str]]:
        """For each parent, the jobs below the anchor that it descends from, itself included."""
        below = self._below([anchor])
        return {one: sorted((self._above(one) & below) - {anchor}) for one in edge.parents}

    def route(self, tops: Iterable[str], name: str) -> list[str]:
        """The jobs through which its runs descend from these, both ends included. May be empty."""
        return sorted(self._above(name) & self._below(tops))

    def fault(self, edge: Edge, zone: str) -> str | None:
        """Why this join cannot tell which runs belong together."""
        if edge.match in PERIODS:
            return next(self._period_faults(edge, zone), None)
        if edge.match or not edge.is_join:
            return None
        if not (anchors := self._nearest(edge)):
            return f"{listed(edge.parents)} start separately, so say which runs to join: {_CHOICES}"
        if twice := self._runs_twice(edge, anchors):
            return (
                f"'{twice[1]}' can run twice for one run of '{twice[0]}', so the join cannot tell "
                "which to take; give it one way to start, or give the join a match"
            )
        return None

    def _sources(self, edge: Edge) -> Iterable[str]:
        return self.anchors(edge) if edge.is_join else edge.parents

    def _below(self, tops: Iterable[str]) -> set[str]:
        found = set(tops)
        for name, ways in self._ways_in.items():
            if any(source in found for source, _ in ways):
                found.add(name)
        return found

    def _above(self, name: str) -> set[str]:
        found, level = {name}, {name}
        while level := {source for one in level for source, _ in self._ways_in[one]} - found:
            found |= level
        return found

    def _nearest(self, edge: Edge) -> list[str]:
        """The nearest common jobs. For a lone parent, those that make the nearest list."""
        gathers = len(edge.parents) == 1
        common = set() if gathers else set.intersection(*map(self._above, edge.parents))
        nearest = common & set(edge.parents)
        seen = set(level := set(edge.parents) - common)
        while level:
            ways = [way for name in level for way in self._ways_in[name]]
            ends = {one for one, way in ways if one in common or (gathers and way.for_each)}
            nearest |= ends
            level = {one for one, _ in ways} - ends - seen
            seen |= level
        if gathers and not nearest:
            return list(edge.parents)
        # An anchor below another would fire the join a second time.
        return sorted(one for one in nearest if self._above(one) & nearest == {one})

    def _runs_twice(self, edge: Edge, anchors: list[str]) -> tuple[str, str] | None:
        for anchor in anchors:
            routes: dict[str, list[Conditions]] = {anchor: [{}]}
            between = set[str]().union(*map(self._above, edge.parents))
            for name, ways in self._ways_in.items():
                if name != anchor and name in between:
                    every = (
                        route | {source: way}
                        for source, way in ways
                        for route in routes.get(source, ())
                    )
                    routes[name] = list(islice(every, _MOST_ROUTES))
            for parent in edge.parents:
                found = routes[parent]
                exclusive = all(_exclusive(*pair) for pair in combinations(found, 2))
                if not exclusive or len(found) == _MOST_ROUTES:
                    return anchor, parent
        return None

    def _period_faults(self, edge: Edge, zone: str) -> Iterator[str]:
        assert edge.match is not None
        for parent in edge.parents:
            above = self._above(parent) & self._specs.keys()
            if any(way.for_each for name in above for _, way in self._ways_in[name]):
                yield (
                    f"'{parent}' runs once for each item of a forEach, so match: {edge.match} "
                    "would take only one item; gather it in a job of its own, and join that"
                )
            periods = [
                period_of(slot.at, edge.match, zone)
                for name in above
                for slot in islice(
                    slots_after(through_all_time(self._specs[name].timetable), _COMPARED_FROM),
                    _SLOTS_COMPARED,
                )
            ]
            if len(set(periods)) < len(periods):
                yield (
                    f"'{parent}' has several slots in one {edge.match}, so match: {edge.match} "
                    "cannot tell which to take; match by a shorter period, or by an expression"
                )


def _exclusive(one: Conditions, other: Conditions) -> bool:
    """Whether no run can take both routes."""
    return any(exclude_each_other(one[job], other[job]) for job in one.keys() & other.keys())


def exclude_each_other(one: Edge, other: Edge) -> bool:
    """Whether no run of a parent that they share can fire both."""
    branches = {one.branch, other.branch} - {None}
    return len(_outcomes(one) | _outcomes(other)) == 2 or len(branches) == 2


def _outcomes(edge: Edge) -> set[str]:
    """The one outcome of its parent that the edge needs, if it needs one."""
    if edge.branch is not None:
        return {"succeeded"}
    return set() if edge.is_join or edge.on == "completed" else {edge.on}
