"""Reading pipeline runs, by following their runs' links."""

import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tockwork.engine import payloads
from tockwork.engine.core import Engine
from tockwork.engine.ids import time_of
from tockwork.engine.queries import old_runs, run_views
from tockwork.engine.queries.indexes import Page
from tockwork.engine.records import Job, Join, Key, MatchedJoin, Run, job_key, run_key
from tockwork.engine.rules import children, joins, pipelines
from tockwork.engine.rules.names import Names
from tockwork.engine.rules.pipelines import PipelineStatus
from tockwork.engine.rules.tree import Link, Tree, is_unfinished, keys_of
from tockwork.errors import NotFound
from tockwork.jobs.ancestry import Ancestry
from tockwork.jobs.spec import Edge

_KEYS_PER_READ = 100
_READS_AT_ONCE = 16
_RECORDS_PER_CALL = 20_000
"""A page of large pipeline runs is short, so that the request does not time out."""

_decode_links = msgspec.json.Decoder(list[Link]).decode


class Pipeline(NamedTuple):
    root: Run
    status: PipelineStatus
    tree: Tree


def links_of(engine: Engine, run: Run) -> list[Link]:
    if old_runs.lacks_links(run):
        return old_runs.links_of(engine, run)
    stored = run.data.get("links")
    return _decode_links(payloads.load(engine.blobs, stored)) if stored else []


def present_links(engine: Engine, run: Run, names: Names) -> list[Link]:
    """For reading only: each has its job's present name."""

    def present(link: Link) -> Link:
        # A join with `match` is stored under its job's first name.
        name = names.present(link.job, 0 if link.kind == "match" else run.finished_at or 0)
        return replace(link, job=name, stored_under=link.job)

    links = links_of(engine, run)
    return list(map(present, links)) if names else links


def routes_of(engine: Engine, join: Join, names: Names) -> dict[str, list[str]]:
    stored = payloads.load(engine.blobs, join.routes)
    at = time_of(run_key(join.anchor))
    return {
        names.present(parent, at): [names.present(job, at) for job in route]
        for parent, route in msgspec.json.decode(stored, type=dict[str, list[str]]).items()
    }


class Scan:
    """Reads a tree from `start` down. With `jobs`, it reads only the runs of those jobs that are
    below `start` and count now. Without, it reads all, even what reruns have replaced.
    It leaves out a fan-out of more than `most_items`."""

    def __init__(
        self,
        engine: Engine,
        start: Run,
        jobs: Iterable[str] | None = None,
        old_reruns: old_runs.Reruns | None = None,
        most_items: int | None = None,
        names: Names | None = None,
    ) -> None:
        self._names = engine.names() if names is None else names
        self._engine, self._start, self._most_items = engine, self._names.follow(start), most_items
        self._old_reruns = old_reruns or old_runs.Reruns(engine)
        self._jobs = None if jobs is None else set(jobs)
        self.tree = Tree({start.key: start}, names=self._names)

    def first_unfinished(self) -> Run | Join | None:
        """Something to wait for, or None with the whole tree read.

        Items are visited in a shuffled order that is always the same. In whatever order they end,
        a caller who waits for each answer in turn is therefore woken about log(n) times, and reads
        about 2n records in all. No record has to count the items as they end.
        """
        found = next((item for item in self._items() if is_unfinished(item)), None)
        return found or joins.outdated_join(self.tree)

    def read_all(self) -> Tree:
        for _ in self._items(_READS_AT_ONCE):
            pass
        return self.tree

    def _items(self, reads: int = 1) -> Iterator[Run | Join]:
        items = self.tree.items
        waiting, seen = [self._start.key], set[Key]()
        while waiting:
            batch = [key for key in waiting[-reads * _KEYS_PER_READ :] if key not in seen][::-1]
            del waiting[-reads * _KEYS_PER_READ :]
            seen.update(batch)
            self._read(batch)
            for item in filter(None, map(items.get, batch)):
                if isinstance(item, Run | Join):
                    yield item
                if isinstance(item, Run):
                    waiting += self._after_run(item)
                elif isinstance(item, Join):
                    waiting += self._results(item.results)
                    if self._widens(item):
                        waiting, seen = [self._start.key], set()
                        break

    def _read(self, keys: Sequence[Key]) -> None:
        new = [key for key in keys if key not in self.tree.items]
        reads = [new[at : at + _KEYS_PER_READ] for at in range(0, len(new), _KEYS_PER_READ)]
        found = self._engine.each(self._engine.store.get_many, reads)
        self.tree.items.update(zip(new, (item for some in found for item in some), strict=True))
        for item in map(self.tree.items.get, new) if self._names else ():
            if isinstance(item, Run):
                self._names.follow(item)

    def _after_run(self, run: Run) -> Iterator[Key]:
        whole = self._jobs is None
        if run.lacks_root and not run.rerun_by and pipelines.is_broken(run):
            run.rerun_by = self._old_reruns.after(run)
        later = [one for one in (run.rerun_by, run.next_attempt) if one]
        if whole or run is not self._start:
            yield from map(run_key, later if whole else later[:1])
            if later and not whole:
                return
        links = present_links(self._engine, run, self._names)
        if most := self._most_items:
            self.tree.unread.update(link.job for link in links if link.items > most)
            links = [link for link in links if link.items <= most]
        self.tree.links[run.id] = links
        for link in links:
            if link.kind == "match":
                yield from self._matched(run, link) if whole else ()
            elif self._jobs is None or link.job in self._jobs:
                keys = list(keys_of(run, link))
                if len(keys) > 1:
                    random.Random(link.tail).shuffle(keys)
                self.tree.linked += keys
                yield from keys

    def _matched(self, run: Run, link: Link) -> list[Key]:
        (key,) = keys_of(run, link)
        self._read([key])
        join = self.tree.items[key]
        return (
            self._results(pipelines.results_of(join, run)) if isinstance(join, MatchedJoin) else []
        )

    def _results(self, results: Sequence[str]) -> list[Key]:
        keys = list(map(run_key, results if self._jobs is None else results[-1:]))
        self.tree.linked += keys[-1:]
        return keys

    def _widens(self, join: Join) -> bool:
        """A join's decision is checked against its own parents, so those must be read too."""
        routes = self.tree.routes[join.key] = routes_of(self._engine, join, self._names)
        needed = {job for route in routes.values() for job in route}
        if self._jobs is None or needed <= self._jobs:
            return False
        self._jobs |= needed
        return True


def root_of(engine: Engine, run: Run) -> Run:
    if root := _find_root(engine, run):
        return root
    raise NotFound(f"the first run of its pipeline run, {run.root_id}, has expired")


def _find_root(engine: Engine, run: Run) -> Run | None:
    while run.lacks_root and (parent := engine.read(Run, run_key(run.parent_run or ""))):
        run = parent
    return run if run.root_id == run.id else engine.read(Run, run_key(run.root_id))


def pipeline(
    engine: Engine, root: Run, old_reruns: old_runs.Reruns | None = None, names: Names | None = None
) -> Pipeline:
    tree = Scan(engine, root, old_reruns=old_reruns, names=names).read_all()
    return Pipeline(root, pipelines.status(tree, root.id), tree)


def newest(
    engine: Engine, *, name: str | None, limit: int, after: str | None = None
) -> Page[Pipeline]:
    """With `name`, the pipeline runs in which that job has a run."""
    found: dict[str, Pipeline] = {}
    room, old_reruns, names = _RECORDS_PER_CALL, old_runs.Reruns(engine), engine.names()
    while True:
        page = run_views.runs(engine, name=name, limit=max(limit, 200), after=after)
        for run in page.items:
            if len(found) == limit or room <= 0:
                return Page(list(found.values()), after)
            after, room = run.order, room - 1
            starts = run.root_id == run.id and run.parent_run is None
            if run.root_id not in found and (starts or (name and run.parent_run)):
                root = _find_root(engine, run)
                if root is None or root.id in found:
                    continue
                if _is_listed_at(run, one := pipeline(engine, root, old_reruns, names)):
                    found[root.id] = one
                    room -= len(one.tree.items)
        if (after := page.next) is None:
            return Page(list(found.values()), None)


def _is_listed_at(run: Run, found: Pipeline) -> bool:
    """A pipeline run is listed once: at its root, or else at the job's newest run in it."""
    own = (one for one in found.tree.items.values() if isinstance(one, Run) and one.job == run.job)
    return run is found.root or all(one.key[1] <= run.key[1] for one in own if one.root == run.root)


def ancestry_above(engine: Engine, jobs: Collection[Job]) -> Ancestry:
    specs = {job.name: job.spec for job in jobs}
    level = list(jobs)
    while names := sorted({name for job in level for name in job.spec.parents} - specs.keys()):
        level = engine.read_many(Job, list(map(job_key, names)))
        specs.update((job.name, job.spec) for job in level)
    return Ancestry(specs)


def downstream(engine: Engine, children: Sequence[Job]) -> list[Job]:
    """These jobs, and all below them."""
    seen = {one.name: one for one in children}
    level = children
    while names := sorted({name for one in level for name in one.children} - seen.keys()):
        level = engine.read_many(Job, list(map(job_key, names)))
        seen.update((one.name, one) for one in level)
    return list(seen.values())


def joins_below(engine: Engine, children: Sequence[Job]) -> list[Job]:
    """Those of these jobs, and of all downstream of them, that have a join without `match`."""
    jobs = downstream(engine, children)
    return [one for one in jobs if any(not edge.match for edge in one.spec.joins)]


class OldDiamond(NamedTuple):
    anchor: str
    arrivals: dict[str, str] | None
    """Each parent's run below the anchor, once all are there."""


def old_diamond(engine: Engine, run: Run, job: Job, edge: Edge) -> OldDiamond | None:
    """Format 1 stored no join with an anchor, so each parent's run looks for the others.
    None where there is no anchor, or a `forEach` below it, which format 1 did not gather."""
    ancestry = ancestry_above(engine, [job])
    anchors = ancestry.anchors(edge)
    anchor = run if anchors else None
    while anchor and anchor.job not in anchors:
        anchor = engine.read(Run, run_key(anchor.parent_run)) if anchor.parent_run else None
    if anchor is None:
        return None
    names = {name for route in ancestry.routes(edge, anchor.job).values() for name in route}
    between = engine.read_many(Job, list(map(job_key, names)))
    if any(way.for_each for one in between for way in one.spec.edges):
        return None
    nodes = pipelines.walk(Scan(engine, anchor).read_all(), anchor.id)
    ended = [node.run for node in nodes if node.run and node.run.finished_at]
    found = {one.job: one for one in ended if children.is_met(edge, one)}
    if len(found) < len(edge.parents) or joins.too_far_apart(edge, list(found.values())):
        return OldDiamond(anchor.id, None)
    return OldDiamond(anchor.id, {name: one.id for name, one in found.items()})


def join_faults(engine: Engine, job: Job) -> list[str]:
    """Why each of its joins that lacks a `match` cannot go by ancestry."""
    if not (edges := [edge for edge in job.spec.joins if not edge.match]):
        return []
    ancestry = ancestry_above(engine, [job])
    return list(filter(None, (ancestry.fault(edge, job.spec.timetable.zone) for edge in edges)))
