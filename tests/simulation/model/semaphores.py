"""Pauses, cooldowns and limits on overlap hold, and no run is turned away without cause."""

from collections import defaultdict
from itertools import pairwise

from tests.simulation.model.history import NEVER, UNFINISHED, duration

_FOR_EVER = 2**47
"""A due time thousands of years away."""


def _is_run_now(history, run):
    """A rerun's request may also store the children that the old run was still owed."""
    asked = history.request_of(run.created)["what"]
    return asked == "run now" or (asked == "rerun" and run["rerunOf"] is not None)


def was_asked_for_during(run, version):
    """The job has been switched off ever since the request."""
    spans = run.incarnation.spans(lambda one: [True] * (not one.active))
    return any(
        span.opened["index"] < run.created["index"] and any(one is version for one in span.versions)
        for span in spans
    )


def _is_limited(job):
    return "minDelay" in job or "overlap" in job


def _predecessors(run):
    """The runs that had started before this one, and that a limit must count."""
    spans = run.incarnation.spans(lambda version: [True] * _is_limited(version.job))
    edits = [span.opened for span in spans if span.opened is not run.incarnation.versions[0].write]
    return [
        other
        for other in run.incarnation.runs
        if other.started["index"] < run.started["index"]
        and not any(_overlooks(edit, other) for edit in edits)
    ]


def _overlooks(edit, run):
    """A new limit counts up to 10 runs in flight among the job's newest 50, but not one that is
    starting while the limit is being saved."""
    if run.started["began"] > edit["index"]:
        return False
    earlier = [other for other in run.incarnation.runs if other.created["index"] < edit["index"]]
    newer = [other for other in earlier if other.id > run.id]
    in_flight = sum(one.started["index"] < edit["index"] < one.ended["index"] for one in newer)
    return run.started["index"] >= edit["began"] or len(newer) >= 50 or in_flight >= 10


def starts_respect_the_limits(history):
    for run in history.runs.values():
        if run.started is NEVER:
            continue
        versions, run_now = run.incarnation.during(run.started), _is_run_now(history, run)
        objections = [_objection(history, run, version, run_now) for version in versions]
        history.seen["waited in a wait queue"] += (
            sum("inLine" in item for _, item in run.states) > 1
        )
        history.seen["was granted a place"] += "grantedAt" in run.state_at(run.started["index"])
        history.seen["gave a place back"] += any("gaveBack" in item for _, item in run.states)
        if all(objections):
            yield f"{run.id} started {objections[0]}"


def _time_between(history, earlier, run):
    """From the end of one to the start of the other. A leap ahead counts as a sleep."""
    end, start = earlier.ended["index"], run.started["index"]
    jumps = [jump["by"] for jump in history.events["jump"] if end < jump["index"] < start]
    set_back = -sum(by for by in jumps if by < 0)
    return run["startedAt"] - earlier.state_at(end + 1)["finishedAt"] + set_back


def _objection(history, run, version, run_now):
    job = version.job
    if not job:
        return "after its job was deleted"
    if not version.active and not (run_now and was_asked_for_during(run, version)):
        return "while its job was switched off"
    if not _is_limited(job):
        return None
    earlier, index = _predecessors(run), run.started["index"]
    in_flight = sum(other.ended["index"] > index for other in earlier)
    free = job.get("concurrency", 1) - in_flight
    if "overlap" in job and free <= 0:
        return f"beside {in_flight} others"
    if "minDelay" in job and not run_now:
        if in_flight:
            return "beside another, despite minDelay"
        for other in earlier:
            if _time_between(history, other, run) < duration(job["minDelay"]):
                return f"in the cooldown of {other.id}"
    if job.get("overlap") == "queue" and version.active:
        moments = run.started["began"], index
        older = [other for other in run.incarnation.runs if other.id < run.id]
        waiting = [one for one in older if all(one.state_at(at).get("inLine") for at in moments)]
        if len(waiting) >= free:
            return f"ahead of {waiting[0].id}"
    return None


def refusals_have_a_cause(history):
    for run in history.runs.values():
        if run["status"] in ("skipped", "cancelled") and not _has_cause(history, run):
            yield f"{run.id} was {run['status']} ({run['reason']}) without cause"


def _left_from_a_queue(run):
    """How many older runs still waited their turn, in a queue that an edit had taken away."""
    end, versions = run.ended, run.incarnation.versions
    edits = [new.write for old, new in pairwise(versions) if old.job.get("overlap") == "queue"]
    last = max((one["latest"] for one in edits if one["index"] < end["index"]), default=0)
    return sum(
        other.id < run.id and other["readyAt"] <= last and "inLine" in other.state_at(end["began"])
        for other in run.incarnation.runs
    )


def _has_cause(history, run):
    end = run.ended
    versions = run.incarnation.during(end)
    again = run.attempt > 1 or run["trigger"] == "backfill" or run["rerunOf"]
    patient = again or any(
        above["trigger"] == "backfill" or above["rerunOf"] for above in history.lineage(run)
    )
    started = (other for other in run.incarnation.runs if other.claimed["index"] < end["index"])
    match run["reason"]:
        case "missed":
            return run["missed"] is not None
        case "filtered":
            return not run.value("input")["wanted"]
        case "disabled":
            return not again and not all(version.active for version in versions)
        case "deleted":
            return run.incarnation.deletion["index"] < end["index"]
        case "overlap":
            in_flight = sum(other.ended["index"] >= end["began"] for other in started)
            in_flight += _left_from_a_queue(run)
            jobs = [one.job for one in versions if one.job.get("overlap") == "skip"]
            return not patient and any(in_flight >= job.get("concurrency", 1) for job in jobs)
        case "minDelay":
            delays = [duration(one.job["minDelay"]) for one in versions if "minDelay" in one.job]
            if patient or not delays or _is_run_now(history, run):
                return False
            return _left_from_a_queue(run) or any(
                other.ended["index"] >= end["began"]
                or run["readyAt"] < other["finishedAt"] + max(delays)
                for other in started
            )
        case "replaced":
            asked = next((write for write, item in run.states if "stopReason" in item), end)
            policies = [
                version.job.get("overlap") for version in run.incarnation.during(asked, end)
            ]
            by_rerun = history.stopped_by_rerun(run)
            return "replace" in policies or by_rerun or history.request_of(end)["what"] == "remind"
        case "requested":
            cancels = (one for one in history.requests.values() if one["what"] == "cancel")
            withdrawn = history.request_of(end)["what"] == "withdraw"
            return withdrawn or any(request["run"] == run.id for request in cancels)
    return False


def no_run_sleeps_without_cause(history):
    """A run that sets itself no time to look again is behind a pause, or behind other runs."""
    for run in history.runs.values():
        asleep = [(write, item.get("dueAt", 0) > _FOR_EVER) for write, item in run.states]
        for write in (w for (_, was), (w, now) in pairwise([(None, False), *asleep]) if now > was):
            version, index = run.incarnation.during(write)[-1], write["index"]
            job, ahead = version.job, 0
            # One that a pause left in the queue takes turns with any reruns that are there.
            takes_turns = run["rerunOf"] or "inLine" in run.state_at(index)
            if job.get("overlap") in ("queue", "replace") or (takes_turns and _is_limited(job)):
                states = [one.state_at(index) for one in run.incarnation.runs if one is not run]
                ahead = sum(one.get("status") == "running" or "inLine" in one for one in states)
            places = 1 if "minDelay" in job else job.get("concurrency", 1)
            if not job or (version.active and ahead < places):
                yield f"{run.id} fell asleep with nothing to wait for"


def no_place_is_left_empty(history):
    """While a queue has a free place and a sleeping run, something is due that will wake it."""
    if history.events["jump"]:
        return
    unfinished = defaultdict(dict)
    for write in history.events["write"]:
        items = [one for one in write["puts"] + write["deletes"] if one["kind"] in ("run", "sweep")]
        for item in items:
            unfinished[item["life"]].pop(item["key"], None)
            if "dueAt" in item and item not in write["deletes"]:
                unfinished[item["life"]][item["key"]] = item
        for life in {item["life"] for item in items}:
            version = history.incarnations[life].during(write)[-1]
            if version.active and version.job.get("overlap") == "queue":
                places = version.job.get("concurrency", 1)
                if stranded := _stranded(unfinished[life].values(), places):
                    yield f"{stranded} slept beside a free place"


def _stranded(items, places):
    if any(
        one.get("status") not in UNFINISHED
        or "gaveBack" in one
        or {"inLine", "grantedAt"} <= {*one}
        for one in items
    ):
        return None
    queue = [one for one in items if "inLine" in one]
    asleep = [one["id"] for one in queue if one["dueAt"] > _FOR_EVER]
    busy = sum(one["status"] == "running" for one in items) + len(queue) - len(asleep)
    return min(asleep, default=None) if busy < places else None


def sleeping_runs_can_be_found(history):
    """One that the due index lacks is in a queue that is listed, until its job is deleted."""
    listed = defaultdict(list)
    for write, item in history.writes["gate"]:
        if write["index"] < history.incarnations[item["life"]].deletion["index"]:
            listed[item["life"]].append((write["index"], "isListed" in item))
    for run in history.runs.values():
        for (write, item), (later, _) in pairwise([*run.states, (NEVER, {})]):
            if item["status"] == "queued" and "unindexed" in item:
                history.seen["slept unindexed"] += 1
                states = listed[item["life"]]
                before = [is_listed for index, is_listed in states if index <= write["index"]]
                during = [one for index, one in states if write["index"] < index < later["index"]]
                if not all([any(before[-1:]), *during]):
                    yield f"{run.id} slept where no search would find it"


RULES = [
    starts_respect_the_limits,
    refusals_have_a_cause,
    no_run_sleeps_without_cause,
    no_place_is_left_empty,
    sleeping_runs_can_be_found,
]
