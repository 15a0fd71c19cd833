"""People are told of what they asked to hear of, at least once, and of nothing else."""

from collections import defaultdict
from typing import NamedTuple

from tests.simulation.model.followups import last_attempts
from tests.simulation.model.history import FAILURES, MINUTE, NEVER, duration

_USUAL = ["failed", "recovered", "overdue"]


def _new_notices(history):
    """A notice that has been leased counts its attempts."""
    return [(write, item) for write, item in history.writes["notice"] if "attempts" not in item]


def every_notice_is_sent(history):
    sent = {(one["job"], one["occasion"], one["of"], one["to"]) for one in history.events["sent"]}
    for _, notice in _new_notices(history):
        message = notice["message"]
        history.seen[f"notice: {message['occasion']}"] += 1
        if (notice["job"], message["occasion"], message["at"], notice["to"]) not in sent:
            yield f"{notice['key']} was never sent"


class _Outcome(NamedTuple):
    """The end of a run, or of a fan-out. `status` is None if a rerun leaves it open."""

    write: dict
    name: str
    status: str | None
    backfill: bool
    fan_out: str | None = None


def _fan_out(history, run):
    """The run that made the outermost list above it. A join with `match` starts anew."""
    maker = None
    for one in history.lineage(run):
        if any(name.startswith("parents.") for name in one.data):
            break
        maker = one["parentRun"] if "item" in one.data else maker
    return maker


def _outcomes(history, key):
    """In the order of their writes. The successes of a fan-out count once, when all have ended."""
    incarnation = history.incarnations[key]
    outcomes = [
        _Outcome(run.ended, run.id, run["status"], run["backfill"], _fan_out(history, run))
        for run in last_attempts(history, incarnation)
        # A run that a rerun has replaced is no outcome, even if its worker dies before it stops.
        if run["status"] != "cancelled" and not (run["unnoticed"] and history.stopped_by_rerun(run))
    ]
    for write, item in history.writes["fanout"]:
        if item["life"] == key and item.get("pending") is False:
            runs = [run for run in incarnation.runs if _fan_out(history, run) == item["anchor"]]
            statuses = {run["status"] for run in runs if not run["nextAttempt"]} - {"skipped"}
            if any(run["repair"] or run["rerunBy"] for run in runs):
                outcomes.append(_Outcome(write, item["anchor"], None, False))
            elif statuses == {"succeeded"}:
                outcomes.append(_Outcome(write, item["anchor"], "succeeded", runs[0]["backfill"]))
    return sorted(outcomes, key=lambda outcome: outcome.write["index"])


def outcomes_are_told_once(history):
    told = defaultdict(list)
    for write, notice in _new_notices(history):
        message = notice["message"]
        if run := history.runs.get(message.get("run")):
            whole = _fan_out(history, run) and run["status"] == "succeeded"
            told[write["index"] if whole else run.id].append((message["occasion"], notice["to"]))
    for key, incarnation in history.incarnations.items():
        job = incarnation.versions[0].job
        steady = all(one.job.get("notify") == job.get("notify") for one in incarnation.versions)
        streak = 0  # None when outcomes raced, so that their order is open.
        outcomes, failed, reopened = _outcomes(history, key), set(), set()
        for number, outcome in enumerate(outcomes):
            write, name, status, backfill, fan_out = outcome
            found = told.pop(name, []) if history.runs[name].ended is write else []
            found += told.pop(write["index"], [])
            if len(found) != len(set(found)):
                yield f"{name} was told of twice"
            raced = number and outcomes[number - 1].write["index"] >= write["began"]
            if status is None:
                reopened.add(name)
            if raced or status is None or (fan_out in reopened and status in FAILURES):
                streak = before = None
            elif fan_out and (status == "succeeded" or fan_out in failed):
                before = None
                if found:
                    yield f"{name} was told of apart from its fan-out"
            elif backfill:
                before = int(status in FAILURES)
            elif status in FAILURES:
                streak = before = None if streak is None else streak + 1
            else:
                streak, before = 0, streak
            if fan_out and status in FAILURES:
                failed.add(fan_out)
            if steady and before is not None:
                choices = _expected(job, status, before)
                if sorted(found) not in choices:
                    yield f"{name} led to the notices {found}, not {choices[0]}"
        if steady and "succeeded" in job.get("notify", {}).get("on", ()):
            judged = {outcome.name for outcome in outcomes} | failed
            for run in incarnation.runs:
                fan_out = _fan_out(history, run)
                whole = (one for one in incarnation.runs if _fan_out(history, one) == fan_out)
                unjudged = fan_out and fan_out not in judged
                if unjudged and all(one["status"] == "succeeded" for one in whole):
                    yield f"the fan-out of {fan_out} was never told of"
    yield from (f"{run} was told of, but is no last attempt" for run in told)


def _expected(job, status, failures):
    notify = job.get("notify", {"to": []})
    wanted, enough = notify.get("on", _USUAL), failures >= notify.get("after", 1)
    if status in FAILURES:
        occasions = ["failed" if enough else None]
    else:
        occasions = ["recovered" if enough else "succeeded", "recovered"]
    return [[(one, to) for to in notify["to"] if one in wanted] for one in occasions]


def overdue_means_no_success_for_so_long(history):
    overdue = {}
    for write, health in history.writes["health"]:
        was, overdue[health["life"]] = overdue.get(health["life"]), health.get("overdue")
        if was or not health.get("overdue"):
            continue
        history.seen["overdue"] += 1
        incarnation = history.incarnations[health["life"]]
        jobs = [version.job for version in incarnation.during(write) if version.active]
        periods = [
            duration(job["expectSuccessEvery"]) for job in jobs if "expectSuccessEvery" in job
        ]
        successes = [
            (run.ended["index"], run["finishedAt"])
            for run in incarnation.runs
            if run["status"] == "succeeded" and run.ended["index"] < write["began"]
            if not run["backfill"] and not _fan_out(history, run)
            if run.ended["began"] > _expecting_since(incarnation, write)
        ]
        last = max(successes, default=(0, 0))[1]
        # Successes within a second of each other share a write.
        quiet = write["latest"] + history.skew - last + 1000
        if not periods or quiet < min(periods):
            yield f"{incarnation.name} turned overdue too soon"
    for key, incarnation in history.incarnations.items():
        last = incarnation.versions[-1]
        if last.active and "expectSuccessEvery" in last.job and not overdue.get(key):
            finishes = [
                outcome.write["at"]
                for outcome in _outcomes(history, key)
                if outcome.status not in FAILURES and not outcome.backfill and not outcome.fan_out
            ]
            quiet = history.end["at"] - max([last.write["latest"], *finishes])
            if quiet > duration(last.job["expectSuccessEvery"]) + 3 * MINUTE:
                yield f"{incarnation.name} never turned overdue"


def _expecting_since(incarnation, write):
    spans = incarnation.spans(lambda one: [True] * (one.active and "expectSuccessEvery" in one.job))
    opened = [span.opened["index"] for span in spans if span.opened["index"] < write["index"]]
    return max(opened, default=NEVER["index"])


RULES = [every_notice_is_sent, outcomes_are_told_once, overdue_means_no_success_for_so_long]
