"""Checks how jobs refer to each other, in time that grows with the number of references."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError

from tockwork import actions, limits
from tockwork.errors import Problem
from tockwork.jobs.ancestry import Ancestry, upstream
from tockwork.jobs.spec import Spec
from tockwork.parsing.spelling import quoted, suggestion, suggestion_or_choices

Links = dict[str, list[str]]

_COMPARISONS = 300_000
"""Each suggestion reads every job's name, so suggestions stop after this many names."""
_NAMES_IN_A_PATH = 20


def check(specs: Mapping[str, Spec], *, only: Collection[str] | None = None) -> list[Problem]:
    """What is wrong with these jobs as a whole.

    With `only`, `specs` need hold just the neighbourhood of those jobs: the problems are those of
    their own references, and of cycles and chains through them.
    """
    chosen = specs.keys() if only is None else set(only)
    names = [name for name in specs if name in chosen]
    fires: Links = {name: [] for name in specs}
    fired_by: Links = {name: [] for name in specs}
    for name, spec in specs.items():
        for source, target in links_of(name, spec):
            if source in specs and target in specs:
                fires[source].append(target)
                fired_by[target].append(source)

    order = _upstream_first(fires)
    shape = list(_cycles(specs, names, fires, _components(order, fired_by)))
    return [
        *_References(specs).problems(names),
        *(shape or _long_chain(names, order, fires, fired_by) or _joins(specs)),
    ]


def links_of(name: str, spec: Spec) -> Iterator[tuple[str, str]]:
    """The pairs of a job and a job that it fires, which this definition brings about."""
    for parent in sorted(spec.parents):
        yield parent, name
    if spec.on_failure:
        yield name, spec.on_failure


def reach(start: str, links: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Every job that `start` leads to, each with the one before it on a shortest way."""
    previous: dict[str, str] = {}
    waiting = deque([start])
    while waiting:
        name = waiting.popleft()
        for following in links.get(name, ()):
            if following not in previous:
                previous[following] = name
                waiting.append(following)
    return previous


class _References:
    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self._specs = specs
        self._children = Counter(parent for spec in specs.values() for parent in spec.parents)
        self._suggestions: dict[str, str] = {}
        self._branches: dict[str, set[str]] = {}

    def problems(self, names: Iterable[str]) -> Iterator[Problem]:
        for name in names:
            spec = self._specs[name]
            for message in self._parent_faults(spec):
                yield Problem(message, name, "schedule")
            if spec.on_failure and (fault := self._handler_fault(spec.on_failure)):
                yield Problem(fault, name, "onFailure")

    def _parent_faults(self, spec: Spec) -> Iterator[str]:
        for parent in sorted(spec.parents):
            if parent not in self._specs:
                yield self._unknown("parent", parent)
            elif self._children[parent] > limits.CHILDREN:
                yield f"'{parent}' would have more than {limits.CHILDREN:,} children"
        for edge in spec.edges:
            if edge.branch is not None and (
                fault := self._branch_fault(edge.parents[0], edge.branch)
            ):
                yield fault

    def _branch_fault(self, parent: str, branch: str) -> str | None:
        # A job without steps stands in for one that was refused, whose branches are not known.
        if parent not in self._specs or not (steps := self._specs[parent].steps):
            return None
        if parent not in self._branches:
            self._branches[parent] = {name for step in steps for name in actions.branches(step)}
        branches = self._branches[parent]
        if branch in branches:
            return None
        advice = suggestion_or_choices(branch, sorted(branches)) or ", which has no switch action"
        return f"unknown branch {quoted(branch)} of '{parent}'{advice}"

    def _handler_fault(self, handler: str) -> str | None:
        if handler not in self._specs:
            return self._unknown("handler", handler)
        if self._specs[handler].trigger:
            return f"'{handler}' has a trigger, so it is always a root and cannot be a handler"
        return None

    def _unknown(self, role: str, name: str) -> str:
        affordable = len(self._suggestions) * len(self._specs) < _COMPARISONS
        if affordable and name not in self._suggestions:
            self._suggestions[name] = suggestion(name, self._specs)
        return f"unknown {role} {quoted(name)}{self._suggestions.get(name, '')}"


def _upstream_first(fires: Links) -> list[str]:
    """Reverse depth-first finishing order: outside cycles, a job precedes all that it fires."""
    finished: list[str] = []
    seen: set[str] = set()
    trail: list[tuple[str, Iterator[str]]] = [("", iter(fires))]
    while trail:
        for following in trail[-1][1]:
            if following not in seen:
                seen.add(following)
                trail.append((following, iter(fires[following])))
                break
        else:
            finished.append(trail.pop()[0])
    return finished[-2::-1]


def _components(order: list[str], fired_by: Links) -> dict[str, str]:
    """Labels each job with its strongly connected component (Kosaraju's second pass)."""
    component: dict[str, str] = {}
    for label in order:
        waiting = [label]
        while waiting:
            name = waiting.pop()
            if name not in component:
                component[name] = label
                waiting.extend(fired_by[name])
    return component


def _cycles(
    specs: Mapping[str, Spec], names: list[str], fires: Links, component: dict[str, str]
) -> Iterator[Problem]:
    """One cycle from each component."""
    within = {
        name: inner
        for name, targets in fires.items()
        if (inner := [target for target in targets if component[target] == component[name]])
    }
    reported: set[str] = set()
    for name in names:
        if name not in within or component[name] in reported:
            continue
        reported.add(component[name])
        previous = reach(name, within)
        path = [name, previous[name]]
        while path[-1] != name:
            path.append(previous[path[-1]])
        path.reverse()
        field = "onFailure" if specs[name].on_failure == path[1] else "schedule"
        if len(path) > _NAMES_IN_A_PATH:
            path[_NAMES_IN_A_PATH - 2 : -2] = ["..."]
        yield Problem(f"jobs fire each other in a cycle: {' -> '.join(path)}", name, field)


def _joins(specs: Mapping[str, Spec]) -> Iterator[Problem]:
    """A join that format 1 stored is left as it is, until it is saved again."""
    joins = [name for name, spec in specs.items() if any(edge.all for edge in spec.edges)]
    # A job without steps stands in for one that was refused, so what lies above it is not known.
    known = {name for name in upstream(specs, joins) if name in specs and specs[name].steps}
    try:
        ancestry = Ancestry({name: specs[name] for name in known})
    except CycleError:
        return  # It goes through no job that is being checked.
    complete = upstream(specs, joins) == known
    for name in joins:
        for edge in specs[name].edges if complete or upstream(specs, [name]) <= known else ():
            if edge.all and (fault := ancestry.fault(edge, specs[name].timetable.zone)):
                yield Problem(fault, name, "schedule")


def _long_chain(names: list[str], order: list[str], fires: Links, fired_by: Links) -> list[Problem]:
    above, below = _depths(order, fired_by), _depths(reversed(order), fires)
    for name in names:
        if (length := above[name] + below[name] - 1) > limits.CHAIN_DEPTH:
            message = f"is in a chain of {length:,} jobs; the limit is {limits.CHAIN_DEPTH:,}"
            return [Problem(message, name)]
    return []


def _depths(order: Iterable[str], links: Links) -> dict[str, int]:
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = 1 + max([depth.get(other, 0) for other in links[name]], default=0)
    return depth
