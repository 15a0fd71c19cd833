"""People are told of what they asked to hear of, at least once, and of nothing else."""

from collections import defaultdict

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


def outcomes_are_told_once(history):
    told = defaultdict(list)
    for _, notice in _new_notices(history):
        if run := notice["message"].get("run"):
            told[run].append((notice["message"]["occasion"], notice["to"]))
    for incarnation in history.incarnations.values():
        runs = [run for run in last_attempts(history, incarnation) if run["status"] != "cancelled"]
        runs.sort(key=lambda run: run.ended["index"])
        steady = all(
            one.job.get("notify") == incarnation.versions[0].job.get("notify")
            for one in incarnation.versions
        )
        streak = 0  # None when outcomes raced, so that their order is open.
        for number, run in enumerate(runs):
            found = told.pop(run.id, [])
            if len(found) != len(set(found)):
                yield f"{run.id} was told of twice"
            if number and runs[number - 1].ended["index"] >= run.ended["began"]:
                streak = before = None
            elif run["status"] in FAILURES:
                streak = before = None if streak is None else streak + 1
            else:
                streak, before = 0, streak
            if steady and before is not None:
                choices = _expected(incarnation.versions[0].job, run, before)
                if sorted(found) not in choices:
                    yield f"{run.id} led to the notices {found}, not {choices[0]}"
    yield from (f"{run} was told of, but is no last attempt" for run in told)


def _expected(job, run, failures):
    notify = job.get("notify", {"to": []})
    wanted, enough = notify.get("on", _USUAL), failures >= notify.get("after", 1)
    if run["status"] in FAILURES:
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
                run["finishedAt"] for run in incarnation.runs if run["status"] == "succeeded"
            ]
            quiet = history.end["at"] - max([last.write["latest"], *finishes])
            if quiet > duration(last.job["expectSuccessEvery"]) + 3 * MINUTE:
                yield f"{incarnation.name} never turned overdue"


def _expecting_since(incarnation, write):
    spans = incarnation.spans(lambda one: [True] * (one.active and "expectSuccessEvery" in one.job))
    opened = [span.opened["index"] for span in spans if span.opened["index"] < write["index"]]
    return max(opened, default=NEVER["index"])


RULES = [every_notice_is_sent, outcomes_are_told_once, overdue_means_no_success_for_so_long]
