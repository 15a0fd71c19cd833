"""An attempt starts at most once and never early, and its record tells what became of it."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

from tests.simulation.model.history import NEVER, UNFINISHED

_OUTCOME = ("status", "reason", "startedAt", "finishedAt", "error", "branch", "missed")
_PROMPTLY = 18_000
"""Less than a tick waits before it sends a hint again."""
_TAKEN_BACK = ("running", "queued")


def no_attempt_starts_twice(history):
    """Only the polls of `until` may be repeated."""
    starts = history.events["start"]
    history.seen["runs"] += len(history.runs)
    history.seen["attempts started"] += sum(not start["segment"] for start in starts)
    history.seen["until"] += sum(start["poll"] for start in starts)
    counts = Counter((start["run"], start["segment"]) for start in starts if not start["poll"])
    yield from (f"{run} started {count} times" for (run, _), count in counts.items() if count > 1)


def attempts_start_when_due_and_recorded(history):
    for start in history.events["start"]:
        run = history.runs.get(start["run"])
        if run is None or run.state_at(start["index"]).get("status") != "running":
            yield f"{start['run']} started without a running record"
            continue
        if start["latest"] + history.skew < run["readyAt"]:
            yield f"{run.id} started early"
        given = run.data | {"key": json.dumps(run["per"] or run["schedule"] or run["reminder"])}
        for name, text in start["data"].items():
            if name not in ("progress", "log") and text != given.get(name):
                yield f"{run.id} was given the wrong {name}"


def outcomes_are_final(history):
    for run in history.runs.values():
        for (_, old), (_, new) in pairwise(run.states):
            history.seen["claim taken back"] += (old["status"], new["status"]) == _TAKEN_BACK
            if old["status"] not in UNFINISHED and any(old.get(n) != new.get(n) for n in _OUTCOME):
                yield f"{run.id} changed after it had finished"


def records_tell_what_happened(history):
    reports = defaultdict(list)
    for finish in history.events["finish"]:
        reports[finish["run"]].append((finish["status"], finish["output"]))
    for run in history.runs.values():
        history.seen[f"{run['status']}: {run['reason']}" if run["reason"] else run["status"]] += 1
        if run["status"] in ("succeeded", "failed", "timedOut") and run.started is not NEVER:
            if (run["status"], run.data.get("output")) not in reports[run.id]:
                yield f"{run.id} has an outcome that its action did not report"
        elif run["status"] == "succeeded":
            yield f"{run.id} succeeded without starting"
        elif run["status"] == "failed" and not run["error"].startswith("forEach"):
            yield f"{run.id} failed without starting: {run['error']}"


def only_a_lost_worker_interrupts(history):
    """Its process died, storage failed it, or it took too long to store the outcome."""
    failing = {event["process"] for event in history.events["error"]}
    failing |= {crash["victim"] for crash in history.events["crash"]}
    finishes = {(event["run"], event["process"]): event for event in history.events["finish"]}
    for run in history.runs.values():
        if run["status"] == "interrupted":
            token = run.state_at(run.ended["index"])["claim"]
            worker = next(one["process"] for one, item in run.states if item.get("claim") == token)
            finish = finishes.get((run.id, worker))
            if finish and finish["index"] > run.ended["index"]:
                yield f"{run.id} was interrupted while its action went on"
            elif not finish and worker not in failing:
                yield f"{run.id} was claimed by a healthy worker, and never began"


def the_time_limit_ends_no_action(history):
    under_way = Counter(event["process"] for event in history.events["start"])
    under_way -= Counter(event["process"] for event in history.events["finish"])
    stalled = {event["process"] for event in history.events["stall"]}
    for timeout in history.events["timeout"]:
        if under_way[timeout["victim"]] and timeout["victim"] not in stalled:
            yield f"process {timeout['victim']} began an action that it had no time for"


def without_faults_nothing_waits_for_a_tick(history):
    """Hints alone start a run that nothing holds back, follow a settled one, and stop one."""
    for run in history.runs.values() if not history.faulty else ():
        held = ("minDelay", "overlap")
        free = all(one.active and not one.job.keys() & held for one in run.incarnation.versions)
        ready_at = max(run["readyAt"], run.created["at"])
        if free and run.started is not NEVER and run.started["at"] > ready_at + _PROMPTLY:
            yield f"{run.id} started late"
        if run.rested["at"] > run.ended["at"] + _PROMPTLY:
            yield f"{run.id} was followed up late"
        asked = next((write for write, item in run.states if "stopReason" in item), NEVER)
        if run.ended["at"] > asked["at"] + _PROMPTLY:
            yield f"{run.id} was stopped late"


RULES = [
    no_attempt_starts_twice,
    attempts_start_when_due_and_recorded,
    outcomes_are_final,
    records_tell_what_happened,
    only_a_lost_worker_interrupts,
    the_time_limit_ends_no_action,
    without_faults_nothing_waits_for_a_tick,
]
