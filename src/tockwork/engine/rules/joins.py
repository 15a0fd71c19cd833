"""Which runs a join combines, and whether it fires."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from tockwork.engine.ids import digest
from tockwork.engine.records import (
    FAILURES,
    Arrival,
    Hold,
    Join,
    LatestJoin,
    MatchedJoin,
    Run,
    run_key,
)
from tockwork.engine.rules import holds
from tockwork.engine.rules.tree import Tree, keys_of
from tockwork.jobs.spec import Edge
from tockwork.parsing.spelling import listed
from tockwork.schedule.durations import format_duration
from tockwork.schedule.instants import DAY

RESULTS_REMEMBERED = 10
_PERIODS = {"week": 7 * DAY, "month": 31 * DAY}
_ENDINGS = {"timedOut": "timed out", "failed": "failed"}

Found = Run | list["Found"] | None
"""A parent's run, or one entry for each item of a `forEach`. None if it can no longer run."""


@dataclass
class Gathered:
    parents: dict[str, Found] = field(default_factory=dict)
    passed: dict[str, Run] = field(default_factory=dict)
    """Every run on the way to them, themselves included."""
    joins: list[Join] = field(default_factory=list)
    """Those on the way."""
    causes: list[str] = field(default_factory=list)
    """Why a parent, or one of its items, has no success."""
    first_name: Callable[[str], str] = str

    @property
    def signature(self) -> str:
        # By first names, so that a rename does not make the join fire again.
        named = [(self.first_name(job), _ids(found)) for job, found in self.parents.items()]
        # A rerun on the way to a parent counts even if that parent is null before and after.
        way = sorted([*self.passed, *(one.signature or "" for one in self.joins if one.skipped)])
        return digest(sorted(named, key=lambda one: one[0]), way, size=10)

    @property
    def runs(self) -> list[Run]:
        return [run for found in self.parents.values() for run in runs_in(found)]

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.passed.values() if run.status in {*FAILURES, "cancelled"}]

    def others_than(self, run_id: str) -> tuple[str, ...]:
        found = self.parents.values()
        return tuple(one.id for one in found if isinstance(one, Run) and one.id != run_id)


def runs_in(found: Found) -> Iterator[Run]:
    if isinstance(found, list):
        for one in found:
            yield from runs_in(one)
    elif found:
        yield found


def finish_of(run: Run) -> int:
    return run.finished_at or 0


def gather(tree: Tree, anchor: Run, routes: Mapping[str, list[str]]) -> Gathered:
    """Finds each parent's runs below the anchor. All on the routes must have ended."""
    gathered = Gathered(first_name=tree.names.first)

    def find(run: Run | None, parent: str, route: set[str]) -> Found:
        while run:
            gathered.passed[run.id] = run
            if run.job == parent:
                if run.status != "succeeded":
                    gathered.causes.append(_ending(run))
                return run
            links = (one for one in tree.links.get(run.id, ()) if one.job in route)
            link = next((one for one in links if one.kind in ("child", "items", "join")), None)
            if link is None:
                why = _ending(run) if run.status != "succeeded" else f"{run.id} did not lead to it"
                gathered.causes.append(f"{parent} did not run: {why}")
                return None
            if link.kind == "items":
                return [find(tree.current(key), parent, route) for key in keys_of(run, link)]
            (key,) = keys_of(run, link)
            if isinstance(join := tree.items.get(key), Join):
                gathered.joins.append(join)
                key = run_key(join.results[-1]) if join.results else key
            run = tree.current(key)
        gathered.causes.append(f"{parent} did not run, or its record has expired")
        return None

    for parent, route in routes.items():
        gathered.parents[parent] = find(anchor, parent, set(route))
    return gathered


def gathered_by(tree: Tree, join: Join) -> Gathered:
    anchor = tree.items[run_key(join.anchor)]
    assert isinstance(anchor, Run)
    return gather(tree, anchor, tree.routes[join.key])


def outdated_join(tree: Tree) -> Join | None:
    """A join that decided on runs which reruns have replaced since, and has yet to hear of it."""
    if tree.has_gaps:
        return None
    decided = (one for one in tree.items.values() if isinstance(one, Join) and one.signature)
    return next((one for one in decided if gathered_by(tree, one).signature != one.signature), None)


def too_far_apart(edge: Edge, runs: list[Run], hold: Hold | None = None) -> str | None:
    """Format 1 stored a day as `within` where none was written."""
    within = edge.within if edge.all or edge.within != DAY else None
    finishes = list(map(finish_of, runs))
    if within is None or not runs or any(run.repair for run in runs):
        return None
    if holds.elapsed(hold, min(finishes), max(finishes)) <= within:
        return None
    return f"its parents' runs ended more than {format_duration(within)} apart"


def window_of(edge: Edge) -> int:
    """How long a key stays open."""
    return edge.within or _PERIODS.get(edge.match or "", DAY)


def arrive(join: MatchedJoin, edge: Edge, run: Run, counted: Run | None, hold: Hold | None) -> bool:
    """Notes a parent's run, and says whether the join fires. `counted` is the same parent's run
    that has counted so far."""

    def rank(one: Run) -> tuple[bool, int]:
        return one.status == "succeeded", one.scheduled_for

    if counted and not join.fired and rank(run) < rank(counted):
        return False
    join.arrivals = join.arrivals | {run.job: run.id}
    window = window_of(edge)
    waited = holds.elapsed(hold, join.closes_at - window, run.finished_at or 0)
    in_time = waited <= window or run.repair or run.backfill
    return bool(in_time) and len(join.arrivals) == len(join.parents)


def take_parents(join: MatchedJoin, edge: Edge) -> bool:
    """Follows an edit of the parents, and says whether there was one."""
    was_edited, join.parents = join.parents != edge.parents, edge.parents
    join.arrivals = {job: run for job, run in join.arrivals.items() if job in edge.parents}
    return was_edited


def why_given_up(join: MatchedJoin) -> str:
    if absent := [parent for parent in join.parents if parent not in join.arrivals]:
        return f"no run of {listed(absent)} came in time for {join.match}"
    return f"the last run for {join.match} came too late"


def arrive_latest(
    join: LatestJoin, edge: Edge, run: Run, hold: Hold | None
) -> dict[str, str] | None:
    """Notes a parent's run. If that completes the join, empties it and gives the runs by job."""
    assert run.finished_at is not None
    cycle = join.cycles.get(run.job, 0)
    if (run.repair or run.backfill) and run.scheduled_for < cycle:
        return None  # It would be taken for the next cycle's run, and so would each one after it.
    join.cycles = join.cycles | {run.job: max(cycle, run.scheduled_for)}
    known = join.arrivals.get(run.job)
    if run.finished_at < max(join.fired_at, known.finished_at if known else 0):
        return None
    arrivals = join.arrivals | {run.job: Arrival(run.id, run.finished_at)}
    newest = max(arrival.finished_at for arrival in arrivals.values())
    window = window_of(edge)
    fresh = {
        job: one
        for job, one in arrivals.items()
        if holds.elapsed(hold, one.finished_at, newest) <= window
    }
    if fresh.keys() != set(edge.parents):
        join.arrivals = fresh
        return None
    join.arrivals, join.fired_at = {}, newest
    join.firings += 1
    return {job: arrival.run for job, arrival in fresh.items()}


def _ids(found: Found) -> object:
    return [_ids(one) for one in found] if isinstance(found, list) else found and found.id


def _ending(run: Run) -> str:
    return f"{run.id} {_ENDINGS.get(run.status, f'was {run.status}')}"
