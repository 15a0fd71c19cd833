"""Retries, handlers and children follow a run once each, and only its last attempt."""

import json
from collections import Counter, defaultdict

from tests.simulation.model.calendar import points_of
from tests.simulation.model.history import FAILURES, MINUTE, NEVER, duration

_GIVEN = ("input", "parent", "parents.", "item", "failure")
_USUAL_DELAYS = [MINUTE, 5 * MINUTE, 15 * MINUTE]


def given(run):
    return {name: text for name, text in run.data.items() if name.startswith(_GIVEN)}


def last_attempts(history, incarnation):
    """The runs that others may follow. One that was cancelled before it started never happened."""
    for run in incarnation.runs:
        if run.ended is NEVER or run["status"] == "skipped" or run["nextAttempt"]:
            continue
        taken_back = history.request_of(run.ended)["what"] in ("remind", "withdraw")
        unstarted = run["status"] == "cancelled" and run.started is NEVER and run.attempt == 1
        if not taken_back and not unstarted:
            yield run


def failures_are_retried_once(history):
    retries = defaultdict(list)
    for run in history.runs.values():
        if run.attempt > 1:
            history.seen["retry"] += 1
            retries[run["firstRun"], run.attempt - 1].append(run)
    for run in history.runs.values():
        found = retries.pop((run["firstRun"] or run.id, run.attempt), [])
        waits = [None]
        if run["status"] in FAILURES and run.started is not NEVER and not run["stopReason"]:
            waits = [
                _wait(version.job, run.attempt) for version in run.incarnation.during(run.ended)
            ]
        if not found:
            excused = not run["nextAttempt"] and None in waits
            if not excused and run.incarnation.deletion["index"] > run.rested["index"]:
                yield f"{run.id} was not retried"
        elif len(found) > 1 or found[0]["readyAt"] - run["finishedAt"] not in waits:
            yield f"{run.id} was retried wrongly, by {[retry.id for retry in found]}"
        elif given(found[0]) != given(run) or found[0]["scheduledFor"] != run["scheduledFor"]:
            yield f"{found[0].id} was not given what {run.id} was"
    yield from (f"{found[0].id} is a retry of nothing" for found in retries.values())


def _wait(job, attempt):
    retry = job.get("retry", 0)
    count, delays = retry, _USUAL_DELAYS
    if isinstance(retry, dict):
        count, delays = retry["count"], [duration(delay) for delay in retry["delays"]]
    return delays[min(attempt, len(delays)) - 1] if attempt <= count else None


def _children_by_parent(history, trigger):
    runs = defaultdict(list)
    for run in history.runs.values():
        if run["trigger"] == trigger and run.attempt == 1:
            runs[run["parentRun"]].append(run)
    return runs


def handlers_fire_once(history):
    handled = _children_by_parent(history, "failure")
    for incarnation in history.incarnations.values():
        for run in last_attempts(history, incarnation):
            if run["status"] not in FAILURES:
                continue
            found = handled.pop(run.id, [])
            history.seen["onFailure"] += len(found)
            names = {
                version.job.get("onFailure")
                for version in incarnation.during(run.ended, run.rested)
            }
            there = {
                other.name
                for other in history.incarnations.values()
                if other.versions[0].write["index"] < run.ended["began"]
                and other.deletion["index"] > run.rested["index"]
            }
            # Its worker may die before it can stop it, and still nothing follows it.
            replaced = run["unnoticed"] and history.stopped_by_rerun(run)
            if len(found) > 1 or (not found and names <= there and not replaced):
                yield f"{run.id} has {len(found)} handlers"
            elif found and found[0].incarnation.name not in names:
                yield f"{run.id} has the wrong handler"
            elif found and found[0].value("failure")["run"] != run.id:
                yield f"{found[0].id} was told of the wrong failure"
    yield from (f"{found[0].id} handles no last failure" for found in handled.values())


def _edges(incarnation, kind):
    spans = incarnation.spans(lambda version: points_of(version.job))
    return [(edge, span) for span in spans if (edge := json.loads(span.what[0]))["kind"] == kind]


def _must_see(history, span, run):
    saved = span.opened
    in_time = (
        saved["index"] < run.ended["began"]
        and run.incarnation.deletion["index"] > run.rested["index"]
    )
    in_time &= saved["latest"] + history.skew < run["finishedAt"]
    return in_time and span.closed["index"] > run.rested["index"]


def _may_see(history, span, run):
    """A new child does not fire for a parent that had already finished."""
    in_time = span.opened["beganAt"] - history.skew <= run["finishedAt"]
    clock_set_back = run.rested["beganAt"] < span.opened["latest"] and history.events["jump"]
    return (in_time or clock_set_back) and span.closed["index"] >= run.ended["began"]


def _items(edge, run):
    """The `$item` of each child that the edge gives."""
    status = "failed" if run["status"] in FAILURES else run["status"]
    wanted = edge.get("on", "succeeded") in (status, "completed")
    if not wanted or edge.get("branch", run["branch"]) != run["branch"]:
        return []
    return run.value("output")["list"] if "forEach" in edge and run.value("output") else [None]


def children_fire_once(history):
    children = _children_by_parent(history, "parent")
    edges = defaultdict(list)
    for key, incarnation in history.incarnations.items():
        for edge, span in _edges(incarnation, "afterParent"):
            edges[edge["parent"]].append((key, edge, span))
    for incarnation in history.incarnations.values():
        for run in last_attempts(history, incarnation):
            owed, allowed, found = Counter(), Counter(), Counter()
            for key, edge, span in edges[incarnation.name]:
                items = [(key, item) for item in _items(edge, run)]
                if _may_see(history, span, run):
                    allowed.update(items)
                if _must_see(history, span, run):
                    owed.update(items)
                    history.seen["branch"] += len(items) * ("branch" in edge)
                    history.seen["forEach"] += len(items) * ("forEach" in edge)
                    history.seen["forEach in pages"] += len(items) >= 50
            # A repair evaluates a bad `forEach` once more, as it is written then.
            for name, _ in dict.fromkeys(
                tuple(item["retrigger"]) for _, item in run.states if "retrigger" in item
            ):
                bad = [one for one in children[run.id] if one["job"] == name and one.lacked_a_list]
                for key, edge, _ in edges[incarnation.name] if bad else ():
                    if history.incarnations[key].name == name and "forEach" in edge:
                        allowed.update((key, item) for item in _items(edge, run))
            for child in children.pop(run.id, ()):
                if not any(name.startswith("parents.") for name in child.data):
                    history.seen["afterParent"] += 1
                    found[child["life"], child.value("item")] += 1
                if child.value("parent") != run.value("output"):
                    yield f"{child.id} was not given its parent's output"
            is_replaced = history.stopped_by_rerun(run) or run.was_rerun_before_its_children
            if owed - found and not is_replaced:
                yield f"{run.id} lacks the children {list(owed - found)}"
            if found - allowed:
                yield f"{run.id} has the spare children {list(found - allowed)}"
    yield from (f"{found[0].id} follows no last attempt" for found in children.values() if found)


def joins_fire_once_for_each_meeting(history):
    for incarnation in history.incarnations.values():
        edges = _edges(incarnation, "afterAll")
        firings = [
            (run, [history.runs[run.value(name)["run"]] for name in sorted(names)])
            for run in incarnation.runs
            if run["trigger"] == "parent" and run.attempt == 1
            if (names := [name for name in run.data if name.startswith("parents.")])
        ]
        history.seen["afterAll"] += len(firings)
        uses, reruns = Counter(), defaultdict(set)
        for run, met in firings:
            # A rerun takes the old run's place, however late, beside the same other runs.
            finishes = [parent["finishedAt"] for parent in met if not parent["repair"]] or [0]
            if not any(
                edge["parents"] == [parent.incarnation.name for parent in met]
                and max(finishes) - min(finishes) <= duration(edge["within"])
                and all(_may_see(history, span, parent) for parent in met)
                for edge, span in edges
            ):
                yield f"{run.id} joined runs that do not meet"
            uses.update(parent.id for parent in met)
            for parent in met:
                reruns[parent.id] |= {one for one in met if one["repair"] and one is not parent}
        for parent, count in ((history.runs[one], count) for one, count in uses.items()):
            points = sum(parent.incarnation.name in edge["parents"] for edge, _ in edges)
            if count > points * (1 + len(reruns[parent.id])):
                yield f"{parent.id} was joined {count} times by {incarnation.name}"
        last_firing = max((run.created["latest"] for run, _ in firings), default=0)
        for edge, span in edges:
            if span.closed is NEVER and _have_met(history, edge, span, last_firing):
                yield f"{incarnation.name} did not fire when {edge['parents']} had all succeeded"


def _have_met(history, edge, span, since):
    newest = {}
    for run in history.runs.values():
        if run["status"] == "succeeded" and run.incarnation.name in edge["parents"]:
            known = newest.setdefault(run.incarnation.name, run)
            newest[run.incarnation.name] = max(known, run, key=lambda run: run["finishedAt"])
    # A rerun or a backfill may belong to an earlier cycle.
    arrived = (
        run for run in newest.values() if not (run["rerunBy"] or run["repair"] or run["backfill"])
    )
    finishes = [run["finishedAt"] for run in arrived if _must_see(history, span, run)]
    if len(finishes) < len(edge["parents"]) or min(finishes) <= since + history.skew:
        return False
    return max(finishes) - min(finishes) <= duration(edge["within"])


RULES = [
    failures_are_retried_once,
    handlers_fire_once,
    children_fire_once,
    joins_fire_once_for_each_meeting,
]
