"""Backfills give each slot one pipeline run, keep to `parallel`, and end with the right counts."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.simulation.model.pipelines.status import (
    counted,
    feeds_a_match,
    status_of,
    still_to_come,
)


def _backfills(family):
    """Each one's request, last write, and the first runs that it made."""
    requests, ends = {}, {}
    for write, item in family.writes["series"]:
        requests.setdefault(item["id"], family.request_of(write))
        ends[item["id"]] = write
    firsts = [family.runs[root] for root in family.members if root]
    for name, request in requests.items():
        yield name, request, ends[name], [run for run in firsts if run["series"] == name]


def _was_going_on(family, root, write):
    return still_to_come(family, root.id, write["began"], write["index"])


def a_slot_is_backfilled_once(family):
    by_slot = defaultdict(list)
    for _, request, _, roots in _backfills(family):
        for root in roots:
            by_slot[root["job"], root["scheduledFor"]].append((root, request["every_slot"]))
    for roots in by_slot.values():
        roots.sort(key=lambda pair: pair[0].created["index"])
        for (earlier, _), (later, every_slot) in pairwise(roots):
            family.seen["slot run again by --all"] += 1
            if not every_slot or _was_going_on(family, earlier, later.created):
                yield f"{later.id} doubles {earlier.id}"


def backfills_keep_to_parallel(family):
    for _, request, _, roots in _backfills(family):
        for number, root in enumerate(roots):
            others = [
                one
                for one in roots[:number]
                if still_to_come(family, one.id, one.created["index"], root.created["index"])
            ]
            family.seen["pipeline runs side by side"] += bool(others)
            if len(others) >= request["parallel"]:
                yield f"{root.id} started beside {len(others)} others"


def backfills_end_with_the_right_counts(family):
    shown = {one["id"]: one for one in family.asked("backfills")[-1].get("answer", ())}
    for name, request, end, roots in _backfills(family):
        progress = shown[name]
        family.seen[f"backfill {progress['status']}"] += 1
        if progress["status"] == "running" or progress["running"]:
            yield f"the backfill {name} has not ended"
        if progress["status"] == "cancelled":
            asked = any(one["backfill"] == name for one in family.asked("cancel backfill"))
            if not asked and not any(
                run["reason"] == "requested"
                for run in family.runs.values()
                if run["series"] == name
            ):
                yield f"nobody cancelled the backfill {name}"
            continue
        slots = (request.get("answer") or {}).get("slots", [])
        tried = {run["scheduledFor"] for run in family.lives[request["job"]][0].runs}
        if set(slots) - tried:
            yield f"the backfill {name} left slots out"
        family.seen["slot left to another backfill"] += progress["total"] < len(slots)
        sure = Counter()
        for root, runs in family.members.items():
            reruns = family.reruns_in(runs)
            own = [run.created for run in runs if run["rerunOf"] and run["repair"] == name]
            if root is None or not (own or family.runs[root] in roots):
                continue
            since = min(one["began"] for one in own or [family.runs[root].created])
            if any(one["index"] >= since and one not in own for one in reruns):
                continue  # Someone else has changed it meanwhile.
            family.seen["slot repaired"] += bool(own)
            if any(run.ended["index"] > end["index"] for run in runs if not own or run["backfill"]):
                yield f"the backfill {name} ended before {root}"
            if not feeds_a_match(family, root):
                sure[status_of(family, counted(family, root)) == "succeeded"] += 1
        good, bad = progress["succeeded"], progress["failed"]
        if good < sure[True] or bad < sure[False] or good + bad != progress["total"]:
            yield f"the backfill {name} shows {progress}, with {dict(sure)} known to succeed"


RULES = [a_slot_is_backfilled_once, backfills_keep_to_parallel, backfills_end_with_the_right_counts]
