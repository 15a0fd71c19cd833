"""Children and joins by ancestry fire once each, with runs that belong together."""

from collections import Counter

from tests.simulation.model.history import FAILURES
from tests.simulation.model.pipelines.family import flat, has_fired, ids_in, is_bad


def each_child_has_one_place(family):
    for job, point in family.points.items():
        for run in family.runs.values() if "parent" in point else ():
            if run["job"] != point["parent"]:
                continue
            found = [one for one in family.below[run.id, job] if not family.is_withdrawn(one)]
            wanted = [None] * (family.may_lead_on(run) and family.meets(run, point))
            if wanted and "forEach" in point and not any(map(is_bad, found)):
                wanted = run.value("output")["list"]
            items = [one.value("item") for one in found]
            family.seen["branch"] += "branch" in point and bool(found)
            family.seen["typo corrected"] += bool(found and family.tried_again(run, job))
            if items != wanted and (items or family.must_lead_to(run, job)):
                yield f"{run.id} has the runs {items} of {job}, not {wanted}"


def _firings(family):
    for (anchor, job), records in list(family.below.items()):
        if family.joins_by_ancestry(job):
            yield from ((family.runs[anchor], run) for run in records if has_fired(run))


def _sources(family, run, known):
    """Every run whose output or failure has gone into this one, itself included."""
    if run.id not in known:
        ids = [ids_in(run.value("parent")), ids_in(run.value("failure"))]
        if has_fired(run):
            ids = [] if "match" in family.points[run["job"]] else [*family.parents_of(run).values()]
        given = (family.runs[one] for one in flat(ids) if one)
        known[run.id] = {run.id}.union(*(_sources(family, one, known) for one in given))
    return known[run.id]


def joins_combine_what_belongs_together(family):
    known = {}
    for anchor, run in _firings(family):
        sources = [family.runs[one] for one in _sources(family, run, known)]
        places = Counter((one["job"], family.items_of(one)) for one in sources)
        if mixed := sorted(place for place, count in places.items() if count > 1):
            yield f"{run.id} descends from several runs of {mixed}"
        if run["scheduledFor"] != anchor["scheduledFor"] or run.root != anchor.root:
            yield f"{run.id} is not in the pipeline run of {anchor.id}"
        for job, found in family.parents_of(run).items():
            family.seen["diamond below a forEach"] += bool(family.items_of(anchor))
            family.seen["join of joins"] += family.joins_by_ancestry(job)
            yield from _misplaced(family, anchor, run, found, family.items_of(anchor))


def _misplaced(family, anchor, join, found, items):
    if isinstance(found, list):
        family.seen["gather" if found else "empty gather"] += 1
        family.seen["nested gather"] += any(isinstance(one, list) for one in found)
        for item, one in enumerate(found):
            yield from _misplaced(family, anchor, join, one, (*items, item))
    elif found:
        run = family.runs[found]
        if anchor not in family.descent(run) or family.items_of(run) != items:
            yield f"{join.id} was given {run.id} for the items {items} below {anchor.id}"


def joins_fire_once_for_each_set(family):
    sets, counts = set(), Counter()
    for anchor, run in _firings(family):
        join = anchor.id, run["job"], run["life"]
        counts[join] += 1
        family.seen["join fired again"] += counts[join] > 1
        parents = family.parents_of(run)
        # Parents without an output cannot be told apart.
        is_told_apart = None not in flat([*parents.values()]) and "[]" not in str(parents)
        if is_told_apart and (join, str(parents)) in sets:
            yield f"{run.id} fired a second time for {parents}"
        sets.add((join, str(parents)))
        below = (one for one in family.runs.values() if anchor in family.descent(one))
        if counts[join] > 1 and counts[join] > 1 + len(family.reruns_in(list(below))):
            yield f"{run.id} fired again without a rerun"


def _outputs(family, run, route):
    """The ids of the successes at the end of the route, in one list for each `forEach` on it."""
    if not route:
        return run.id if run["status"] == "succeeded" else None
    job, *rest = route
    children = family.children(run, job)
    if "forEach" in family.points[job] and run["status"] == "succeeded":
        if not children and run.value("output")["list"]:
            return None
        if not any(map(is_bad, children)):
            return [_outputs(family, child, rest) for child in children]
    return _outputs(family, children[0], rest) if children else None


def _without_gaps(value):
    """An edit of a `forEach` can leave it open whether an empty list was seen."""
    return [_without_gaps(one) for one in value] or None if isinstance(value, list) else value


def joins_end_on_their_parents_last_runs(family):
    for job in filter(family.joins_by_ancestry, family.points):
        common, life = family.jobs_above(job)[1], family.lives[job][0]
        for anchor in (run for run in family.runs.values() if run["job"] == common):
            records = family.below[anchor.id, job]
            if records and not family.may_lead_on(anchor):
                yield f"{records[0].id} follows {anchor.id}, which nothing may follow"
            elif family.must_lead_to(anchor, job) and not family.is_replaced(anchor):
                points = [one.job["schedule"][0] for one in life.during(anchor.ended, family.end)]
                needs = {point.get("on", "succeeded") for point in points}
                yield from _judge_last(family, anchor, job, records, needs)


def _judge_last(family, anchor, job, records, needs):
    wanted, edited = {}, False
    for parent in family.points[job]["parents"]:
        above = family.jobs_above(parent)
        route = above[: above.index(anchor["job"])][::-1]
        wanted[parent] = _outputs(family, anchor, route)
        lists = (family.lives[one][0] for one in route if "forEach" in family.points[one])
        edited |= any(len(life.versions) > 1 for life in lists)
    whole = None not in flat([*wanted.values()])
    if not records:
        yield f"{job} has no record for {anchor.id}"
    elif has_fired(last := records[-1]):
        given = family.parents_of(last)
        if edited:
            given, wanted = ({k: _without_gaps(v) for k, v in d.items()} for d in (given, wanted))
        if given != wanted or not (whole or edited or "completed" in needs):
            yield f"{last.id} was given {given}, but its parents' last runs are {wanted}"
        family.seen["on completed, with failures"] += bool(last.value("failures"))
        for failure in last.value("failures") or ():
            if family.runs[failure["run"]]["status"] not in {*FAILURES, "cancelled"}:
                yield f"{last.id} was told that {failure['run']} failed"
    elif (whole and not edited) or "succeeded" not in needs:
        yield f"{job} did not fire for {wanted}, but left {last.id}"
    else:
        family.seen["join skipped"] += 1


RULES = [
    each_child_has_one_place,
    joins_combine_what_belongs_together,
    joins_fire_once_for_each_set,
    joins_end_on_their_parents_last_runs,
]
