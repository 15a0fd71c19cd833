"""Counting past and planned runs in buckets of time. The past comes from index keys alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple, Self

from msgspec.structs import replace

from tockwork.engine import ids
from tockwork.engine.core import Engine
from tockwork.engine.queries import indexes
from tockwork.engine.records import Cursor
from tockwork.engine.stored_names import FAILING, Index
from tockwork.schedule.instants import HOUR
from tockwork.schedule.timetable import Timetable, count_slots, slots_after

MOST_KEYS = 100_000
"""Read from each index, nearest to the present first."""
MOST_SCHEDULES = 20_000
MOST_STEPS = 300_000
"""Slots walked, or buckets counted, over all the schedules that differ."""

_STEPS_PER_COUNT = 4

Tally = dict[str, list[int]]
"""For each job, the bucket of each of its runs."""


class Grid(NamedTuple):
    start: int
    width: int
    size: int

    @classmethod
    def around(cls, now: int, reach: int, width: int) -> Self:
        first, last = (now - reach) // width, (now + reach) // width
        return cls(first * width, width, last - first + 1)

    @property
    def end(self) -> int:
        return self.start + self.size * self.width

    def bucket(self, instant: int) -> int:
        return (instant - self.start) // self.width


class Row(NamedTuple):
    runs: list[int]
    failed: list[int]
    skipped: list[int]
    planned: list[int]


class Timeline(NamedTuple):
    total: Row
    rows: dict[str, Row]
    jobs: int
    complete_from: int
    planned_complete: bool


class _Plan(NamedTuple):
    """Jobs that have the same slots ahead."""

    jobs: list[str]
    buckets: Counter[int]


def count(engine: Engine, grid: Grid, now: int, *, search: str, rows: int) -> Timeline:
    search = search.casefold()
    runs, cut = _tally(engine, "listing", "runs", grid, search, grid.start, now)
    first = grid.start if cut is None else cut + 1
    failed, _ = _tally(engine, FAILING, "failed", grid, search, first, now)
    skipped, _ = _tally(engine, FAILING, "skipped", grid, search, first, now)
    waiting, all_waiting = _waiting(engine, grid, now, search)
    plans, all_plans = _plans(engine, grid, now, search)

    plan_of = {name: plan.buckets for plan in plans for name in plan.jobs}
    busy = Counter({name: len(buckets) for name, buckets in runs.items()})
    busy.update({name: len(buckets) for name, buckets in waiting.items()})
    all_planned: Counter[int] = Counter()
    for plan in plans:
        busy.update(dict.fromkeys(plan.jobs, plan.buckets.total()))
        all_planned.update({bucket: n * len(plan.jobs) for bucket, n in plan.buckets.items()})

    def row(names: list[str], slots: Counter[int]) -> Row:
        counts = [
            Counter(bucket for name in names for bucket in tally.get(name, ()))
            for tally in (runs, failed, skipped, waiting)
        ]
        counts[-1].update(slots)
        return Row(*([one[bucket] for bucket in range(grid.size)] for one in counts))

    chosen = nsmallest(rows, busy, key=lambda name: (-len(failed.get(name, ())), -busy[name], name))
    return Timeline(
        total=row(list(busy), all_planned),
        rows={name: row([name], plan_of.get(name, Counter())) for name in chosen},
        jobs=len(busy),
        complete_from=first,
        planned_complete=all_waiting and all_plans,
    )


def planned(engine: Engine, first: int, last: int, search: str) -> Counter[str]:
    """For each job, the slots and waiting runs between these instants that are still to come."""
    grid, now = Grid(first, last + 1 - first, 1), max(engine.now(), first - 1)
    if now >= last:
        return Counter()
    waiting, _ = _waiting(engine, grid, now, search.casefold())
    counts = Counter({name: len(buckets) for name, buckets in waiting.items()})
    for plan in _plans(engine, grid, now, search.casefold())[0]:
        counts.update(dict.fromkeys(plan.jobs, plan.buckets.total()))
    return +counts


def _tally(
    engine: Engine,
    index: Index,
    group: str,
    grid: Grid,
    search: str,
    first: int,
    last: int,
) -> tuple[Tally, int | None]:
    """Also gives the instant at which it stopped, if there were too many keys."""
    tally: Tally = defaultdict(list)
    above, below = indexes.bounds(first, last)
    read = 0
    for page in indexes.entries(engine, index, group, above=above, below=below, reverse=True):
        for key, _ in page:
            tally[key[0]].append(grid.bucket(ids.time_of(key)))
        read += len(page)
        if read >= MOST_KEYS:
            return _named(tally, search), ids.time_of(page[-1].key)
    return _named(tally, search), None


def _named(by_partition: Tally, search: str) -> Tally:
    named = ((ids.job_of((partition, "")), one) for partition, one in by_partition.items())
    return {name: buckets for name, buckets in named if search in name.casefold()}


def _waiting(engine: Engine, grid: Grid, now: int, search: str) -> tuple[Tally, bool]:
    """Reminders and retries. The listing would also count those that were cancelled."""
    tally: Tally = defaultdict(list)
    pages = indexes.due_pages(engine, "queued", grid.end - 1, 1000)
    entries = list(islice((entry for page in pages for entry in page), MOST_KEYS))
    for key, _ in entries:
        if ids.is_run_key(key) and now < (at := ids.time_of(key)) < grid.end:
            tally[key[0]].append(grid.bucket(at))
    return _named(tally, search), len(entries) < MOST_KEYS


def _cursors(engine: Engine, through: int, search: str) -> Iterator[Cursor]:
    """Only active jobs with a slot by then are in the clock's lane."""
    for page in indexes.due_pages(engine, "clock", through, 1000, since=engine.now() - HOUR):
        keys = [key for key, _ in page if search in ids.job_of(key).casefold()]
        found = engine.store.get_many(keys, consistent=False)
        yield from (item for item in found if isinstance(item, Cursor))


def _plans(engine: Engine, grid: Grid, now: int, search: str) -> tuple[list[_Plan], bool]:
    sharing: dict[Timetable, list[str]] = defaultdict(list)
    cursors = list(islice(_cursors(engine, grid.end, search), MOST_SCHEDULES))
    for cursor in cursors:
        sharing[cursor.timetable].append(cursor.job)
    alike: dict[Timetable, list[str]] = defaultdict(list)
    for timetable, names in sharing.items():
        # When a point was saved matters, from now on, only as the anchor of an interval.
        points = tuple(one if one.every else replace(one, since=0) for one in timetable.points)
        alike[replace(timetable, points=points)] += names

    plans: list[_Plan] = []
    steps = 0
    for timetable, names in sorted(alike.items(), key=lambda pair: -len(pair[1])):
        if steps >= MOST_STEPS:
            return plans, False
        buckets, cost = _starts(timetable, grid, now)
        steps += cost
        if buckets:
            plans.append(_Plan(names, buckets))
    return plans, len(cursors) < MOST_SCHEDULES


def _starts(timetable: Timetable, grid: Grid, now: int) -> tuple[Counter[int], int]:
    """Walks the slots of a sparse schedule, and counts those of a dense one by bucket."""
    jitter, ahead = timetable.jitter, range(grid.bucket(now), grid.size)
    most = _STEPS_PER_COUNT * len(ahead)
    total = count_slots(timetable, now - jitter, grid.end - 1 - jitter)
    if total <= most:
        starts = (slot.at + jitter for slot in islice(slots_after(timetable, now - jitter), total))
        return Counter(map(grid.bucket, starts)), total + _STEPS_PER_COUNT
    counts: Counter[int] = Counter()
    for bucket in ahead:
        begins = grid.start + bucket * grid.width
        after, through = max(now, begins - 1), begins + grid.width - 1
        counts[bucket] = count_slots(timetable, after - jitter, through - jitter)
    return counts, most
