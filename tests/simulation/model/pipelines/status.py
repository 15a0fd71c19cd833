"""The status of each pipeline run, while it goes on and at rest."""

from collections import Counter, defaultdict

from tests.simulation.model.history import FAILURES, NEVER
from tests.simulation.model.pipelines.matches import records_by_parent


def counted(family, root, *shared):
    """The runs that count in a pipeline run. `shared` gives the `match` joins below each run."""
    found, waiting = {}, [family.current(family.runs[root])]
    while waiting:
        if (run := waiting.pop()).id not in found:
            found[run.id] = run
            waiting += [child for job in family.points for child in family.children(run, job)]
            waiting += [join for joins in shared for join in joins[run.id]]
    return list(found.values())


def status_of(family, runs):
    if any(run["status"] in {*FAILURES, "cancelled"} for run in runs):
        return "failed"
    return "incomplete" if any(is_missing(family, run) for run in runs) else "succeeded"


def is_missing(family, run):
    """A join by ancestry that could not fire is judged by its cause."""
    excused = run["reason"] == "upstream" and family.joins_by_ancestry(run["job"])
    return run["status"] == "skipped" and run["reason"] != "duplicate" and not excused


def feeds_a_match(family, root):
    parents = {one for p in family.points.values() if "match" in p for one in p["parents"]}
    return any(run["job"] in parents for run in family.members[root])


def statuses_are_right_at_rest(family):
    listed = family.asked("pipelines")[-1].get("answer", [])
    if sorted(one["root"] for one in listed) != sorted(filter(None, family.members)):
        yield "the list of pipeline runs is not that of the roots"
    must, may = records_by_parent(family)
    for shown in listed:
        root = shown["root"]
        least, most = counted(family, root, must), counted(family, root, must, may)
        family.seen[f"pipeline run {shown['status']}"] += 1
        wanted = {status_of(family, [*least, run]) for run in most}
        if shown["status"] not in wanted:
            yield f"{root} is {shown['status']}, not {sorted(wanted)}"
        counts = defaultdict(Counter)
        for run in least:
            counts[run["job"]][run["status"]] += 1
        if len(least) == len(most) and shown["counts"] != counts:
            yield f"{root} has the counts {shown['counts']}, not {dict(counts)}"


def still_to_come(family, root, began, index):
    """The runs that ended after `index`, other than through a rerun asked for since `began`."""
    runs = family.members[root]
    again = [write["index"] for write in family.reruns_in(runs) if write["index"] >= began]
    return [
        run
        for run in runs
        if run.created["index"] < min(again, default=NEVER["index"]) and run.ended["index"] > index
        if not any(map(family.is_withdrawn, family.descent(run)))
    ]


def nothing_follows_the_end(family):
    for look in family.asked("look"):
        if "answer" not in look or look["answer"]["status"] == "running":
            continue
        root, status = look["answer"]["root"], look["answer"]["status"]
        family.seen["seen to have ended"] += 1
        runs = family.members[root]
        if late := still_to_come(family, root, look["began"], look["answered"]):
            yield f"{root} read as {status} at {look['index']}, before {late[0].id} had ended"
        elif not feeds_a_match(family, root):
            rerun = any(write["index"] >= look["began"] for write in family.reruns_in(runs))
            if not rerun and status != status_of(family, counted(family, root)):
                yield f"{root} read as {status} at {look['index']}, which was not its outcome"


def runs_name_their_root(family):
    for root, runs in family.members.items():
        yield from (f"{run.id} names {run.root}" for run in runs if root and run.root != root)


RULES = [statuses_are_right_at_rest, nothing_follows_the_end, runs_name_their_root]
