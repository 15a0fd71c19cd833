"""A join with `match` fires once for each key, and again only for a repair."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from tests.simulation.model.history import MINUTE, NEVER, duration
from tests.simulation.model.pipelines.family import has_fired, is_bad


@dataclass
class Key:
    job: str
    arrivals: list = field(default_factory=list)
    """The parents' successes that have this key."""
    records: list = field(default_factory=list)
    """The join's firings, and its record of giving up."""


def _key(point, run):
    return (
        run["scheduledFor"] // (60 * MINUTE)
        if point["match"] == "hour"
        else run.value("output")["key"]
    )


def keys(family):
    found = {}
    for job, point in family.points.items():
        for run in family.runs.values() if "match" in point else ():
            if run["job"] in point["parents"] and run["status"] == "succeeded":
                if not any(map(is_bad, family.children(run, job))):
                    found.setdefault((job, _key(point, run)), Key(job)).arrivals.append(run)
            elif run["job"] == job and run.id in family.places and not family.above(run):
                key = _key(point, family.runs[run["parentRun"]])
                found.setdefault((job, key), Key(job)).records.append(run)
    return found


def records_by_parent(family):
    """For each run, the joins' records that must count in its pipeline run, and those that may."""
    must, may = defaultdict(list), defaultdict(list)
    for key in (key for key in keys(family).values() if key.records):
        last = key.records[-1]
        if len(family.lives[key.job]) > 1:
            for run in key.arrivals:
                may[run.id] += map(family.current, key.records)
        elif has_fired(last):
            for parent in family.parents_of(last).values():
                must[parent].append(family.current(last))
        else:
            for run in key.arrivals:
                alone = sum(one["job"] == run["job"] for one in key.arrivals) == 1
                is_sure = family.must_lead_to(run, key.job) and not _was_rerun(family, run)
                (must if alone and is_sure else may)[run.id].append(last)
    return must, may


def matches_combine_equal_keys(family):
    for (job, name), key in keys(family).items():
        point = family.points[job]
        for run in filter(has_fired, key.records):
            family.seen["match by hour" if point["match"] == "hour" else "match by key"] += 1
            parents = [family.runs[one] for one in family.parents_of(run).values()]
            if {_key(point, parent) for parent in parents} != {name}:
                yield f"{run.id} joined runs with different keys"
            latest = max(parent["scheduledFor"] for parent in parents)
            roots = [parent.root for parent in parents if parent["scheduledFor"] == latest]
            if run["scheduledFor"] != latest or run.root not in roots:
                yield f"{run.id} does not belong to its latest parent"


def a_key_takes_no_replaced_run(family):
    """Except the run that makes it fire, whose results the rerun's follow-up stops."""
    for run in (run for key in keys(family).values() for run in filter(has_fired, key.records)):
        for parent in set(family.parents_of(run).values()) - {run["parentRun"]}:
            if _was_rerun(family, family.runs[parent], run.created["began"]):
                yield f"{run.id} took {parent}, which a rerun had replaced"


def a_key_fires_once(family):
    for key in keys(family).values():
        for earlier, later in pairwise(filter(has_fired, key.records)):
            before, after = (set(family.parents_of(run).values()) for run in (earlier, later))
            new = [family.runs[one] for one in after - before]
            family.seen["match fired again"] += 1
            # Several are new if the key had to wait for another parent's rerun too.
            if earlier["life"] == later["life"] and not (
                new and all(_may_be_repair(family, one, key.job) for one in new)
            ):
                yield f"{later.id} fired after {earlier.id}, though nothing was rerun"


def _may_be_repair(family, run, job):
    """A join's run is part of a repair if any of its parents is."""
    if family.is_repair(run) or family.tried_again(run, job):
        return True
    joins = (one for one in family.lineage(run) if family.joins_by_ancestry(one["job"]))
    below = (one for join in joins for one in family.runs.values() if one.root == join.root)
    return any(family.is_repair(one) or family.reruns_in([one]) for one in below)


def every_arrival_is_accounted_for(family):
    for (job, name), key in keys(family).items():
        point = family.points[job]
        sure = [run for run in key.arrivals if family.must_lead_to(run, job)]
        sure = [run for run in sure if not _was_rerun(family, run)]
        if firings := list(filter(has_fired, key.records)):
            yield from _unaccounted(family, key, sure, firings)
        elif sure:
            family.seen["key given up"] += 1
            closes = min(run["finishedAt"] for run in key.arrivals) + duration(point["within"])
            in_time = {run["job"] for run in sure if run["finishedAt"] <= closes}
            # The key may also be given up while a parent's success is still on its way.
            prompt = all(run.states[-1][0]["latest"] + 2 * family.skew < closes for run in sure)
            if in_time == set(point["parents"]) and (prompt or len(sure) == len(in_time)):
                yield f"{job} did not fire for {name}"
            elif len(key.records) != 1 and (key.records or not _was_emptied(family, key, sure)):
                yield f"{job} has {len(key.records)} records of giving up {name}"


def _was_rerun(family, run, before=NEVER["index"]):
    """Itself, or a success above it with no handler in between."""
    above, waiting = set(), [run]
    for one in waiting:
        new = set() if one["trigger"] == "failure" else _sources(family, one) - above
        above |= new
        waiting += new
    successes = (one for one in above if one["status"] == "succeeded")
    return any("rerunBy" in one.state_at(before) for one in (run, *successes))


def _sources(family, run):
    joined = family.parents_of(run).values() if has_fired(run) else ()
    return {family.runs[one] for one in (run["parentRun"], *joined) if isinstance(one, str)}


def _was_emptied(family, key, sure):
    """Each gave its place to a later run of its job, which a rerun then took out of the key."""
    replaced = [run for run in key.arrivals if _was_rerun(family, run)]
    return all(
        any(
            one["job"] == run["job"] and one["scheduledFor"] >= run["scheduledFor"]
            for one in replaced
        )
        for run in sure
    )


def _unaccounted(family, key, arrivals, firings):
    joined = {one for firing in firings for one in family.parents_of(firing).values()}
    first = firings[0]
    for run in (run for run in arrivals if run.id not in joined):
        counted = family.runs[family.parents_of(first)[run["job"]]]
        if family.children(run, key.job):
            family.seen["duplicate"] += 1
            if run["rerunOf"]:
                yield f"the rerun {run.id} was taken for a duplicate"
        elif run.ended["index"] > first.created["index"]:
            # A repair waits for another parent's rerun, and a later one may take its place.
            others = (family.runs[one] for one in joined)
            awaited = any(_was_rerun(family, one) and one["job"] != run["job"] for one in others)
            if not (awaited and _may_be_repair(family, run, key.job)):
                yield f"{run.id} came after {first.id}, and left no record"
        elif run["scheduledFor"] > counted["scheduledFor"]:
            yield f"{first.id} took {counted.id}, though {run.id} is later"


RULES = [
    matches_combine_equal_keys,
    a_key_takes_no_replaced_run,
    a_key_fires_once,
    every_arrival_is_accounted_for,
]
