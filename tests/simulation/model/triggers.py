"""Each request and each event leaves one record, however often it is delivered or polled."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.simulation.model.followups import given
from tests.simulation.model.history import NEVER


def each_request_has_one_record(history):
    made = defaultdict(list)
    for run in history.runs.values():
        if run["trigger"] == "manual" and run.attempt == 1:
            made[run.created["step"]].append(run)
    for step, request in history.requests.items():
        if request["what"] not in ("run now", "remind", "rerun"):
            continue
        runs = made.pop(step, [])
        if request["what"] == "rerun" and history.runs[request["run"]].lacked_a_list and not runs:
            continue  # What comes of it are children of its parent.
        if len(runs) > 1 or ("answer" in request and [r.id for r in runs] != [request["answer"]]):
            yield f"a request to {request['what']} left {len(runs)} records"
        for run in runs:
            if request["what"] == "rerun":
                original = history.runs[request["run"]]
                if given(run) != given(original) or run["scheduledFor"] != original["scheduledFor"]:
                    yield f"{run.id} differs from {original.id}"
            elif run.value("input") != request["input"] or run["readyAt"] < request.get("time", 0):
                yield f"{run.id} is not what was asked for"
    yield from (f"nobody asked for {runs[0].id}" for runs in made.values())


def a_key_has_one_waiting_reminder(history):
    for incarnation in history.incarnations.values():
        keyed = [run for run in incarnation.runs if history.request_of(run.created).get("key")]
        for earlier, later in pairwise(keyed):
            if earlier.state_at(later.created["index"] + 1)["status"] == "queued":
                yield f"{later.id} did not replace {earlier.id}"


def backfills_run_their_slots_in_turn(history):
    requests = {}
    for write, slot_range in history.writes["series"]:
        if slot_range["trigger"] == "backfill":
            requests.setdefault(slot_range["id"], (history.request_of(write), slot_range["life"]))
    for slot_range, (request, key) in requests.items():
        incarnation = history.incarnations[key]
        runs = [run for run in incarnation.runs if run["series"] == slot_range]
        for earlier, later in pairwise(runs):
            if later.created["index"] < earlier.ended["index"]:
                yield f"{later.id} was queued before {earlier.id} had ended"
        slots = [run["scheduledFor"] for run in runs if run.attempt == 1]
        history.seen["backfilled slot"] += len(slots)
        promised = request.get("answer", slots)
        cut_short = incarnation.deletion is not NEVER or any(
            run["reason"] == "requested" for run in runs
        )
        owed = [at for at in promised if not cut_short or at < max(slots, default=0)]
        left_out = Counter(owed) - Counter(slots)
        if (
            slots != sorted(slots)
            or Counter(slots) - Counter(promised)
            or not all(_had_a_run(incarnation, at, slot_range) for at in left_out)
        ):
            yield f"a backfill of {incarnation.name} ran {slots} for {promised}"
    stored = {request["step"] for request, _ in requests.values()}
    for step, request in history.requests.items():
        if request["what"] == "backfill" and request.get("answer") and step not in stored:
            yield f"a backfill of {request['job']} was lost"


def _had_a_run(incarnation, slot, backfill):
    """Such a slot is repaired, or left alone. The pipeline simulation checks which."""
    return any(
        run["scheduledFor"] == slot and run["series"] != backfill and run["status"] != "skipped"
        for run in incarnation.runs
        if not run["parentRun"]
    )


def _by_event(incarnation):
    runs = defaultdict(list)
    for run in incarnation.runs:
        if run["trigger"] in ("webhook", "telegram-watch") and run.attempt == 1:
            runs[run.value("input")["event"]].append(run)
    return runs


def each_event_has_one_record(history):
    for incarnation in history.incarnations.values():
        for event, runs in _by_event(incarnation).items():
            history.seen[f"{runs[0]['trigger']} event"] += 1
            if len(runs) > 1:
                yield f"{incarnation.name} has {len(runs)} records of the event {event}"
            triggers = [one.job.get("trigger", {}) for one in incarnation.during(runs[0].created)]
            unwanted = (
                all("when" in one for one in triggers) and not runs[0].value("input")["wanted"]
            )
            if unwanted and runs[0]["reason"] != "filtered":
                yield f"{runs[0].id} should have been filtered"
    for request in history.requests.values():
        if request["what"] == "webhook" and request.get("answer"):
            run = history.runs.get(request["answer"])
            if run is None or run.value("input") != request["input"]:
                yield f"a webhook was answered with {request['answer']}, which is not its run"
            else:
                history.seen["repeated webhook"] += run.created["step"] != request["step"]


def _sources(version):
    trigger = version.job.get("trigger", {})
    return [trigger["secret"]] if "secret" in trigger else []


def watchers_miss_nothing_after_their_baseline(history):
    for incarnation in history.incarnations.values():
        spans, runs = incarnation.spans(_sources), _by_event(incarnation)
        for emit in history.events["emit"] if spans else ():
            watching = [span for span in spans if span.what == emit["source"]]
            watching = [span for span in watching if span.opened["began"] <= emit["index"]]
            if emit["event"] in runs:
                if not watching:
                    yield f"{incarnation.name} fired for {emit['event']}, from before it watched"
            elif watching and _baseline(history, incarnation, watching[-1]) < emit["index"]:
                yield f"{incarnation.name} never fired for {emit['event']}"


def _baseline(history, incarnation, span):
    """Where it was stored. A job that stopped watching is owed nothing."""
    for write, watch in history.writes["watch"] if span.closed is NEVER else ():
        listening = incarnation.name in watch["jobs"] and incarnation.name not in watch.get(
            "newcomers", ()
        )
        if write["index"] > span.opened["index"] and listening and "cursor" in watch:
            return write["index"]
    return NEVER["index"]


RULES = [
    each_request_has_one_record,
    a_key_has_one_waiting_reminder,
    backfills_run_their_slots_in_turn,
    each_event_has_one_record,
    watchers_miss_nothing_after_their_baseline,
]
