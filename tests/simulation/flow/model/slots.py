"""Each slot of a job, or of a customer's schedule, has one record, through holds and renames."""

import json
from collections import Counter

from tests.simulation.flow.model.history import stretches
from tests.simulation.model.calendar import firings
from tests.simulation.model.history import NEVER, duration


def _timetables(history):
    for life, incarnation in history.incarnations.items():
        own = [(one.write, one.job.get("schedule")) for one in incarnation.versions]
        yield life, None, stretches(own)
    for (life, key), writes in history.schedules.items():
        yield life, key, stretches([(write, text and json.loads(text)) for write, text in writes])


def _slots(history, incarnation, key, timetable):
    """Those that must have a record, and those that may: an edit and a slot can race."""
    skew, end = 2 * history.skew, history.end["latest"]
    jitter = max(duration(one.job.get("jitter", "0s")) for one in incarnation.versions)
    states = stretches([(one.write, one.active) for one in incarnation.versions])
    certain, possible = set(), set()
    for points, opened, closed in timetable:
        for point in (one for one in points or () if one["kind"] == "interval"):
            first, last = opened["beganAt"] - skew - jitter, min(end, closed["latest"] + skew)
            possible.update(firings(point, {}, 0, first - 1, last))
            for active, since, until in states:
                first = max(opened["latest"], since["latest"]) + skew
                last = min(closed["beganAt"], until["beganAt"], end) - skew - jitter
                certain.update(firings(point, {}, 0, first, last - 1) if active else ())
    pauses = [(since, until) for active, since, until in states if not active]
    for since, until in pauses:
        first, last = since["latest"] + skew, until["beganAt"] - skew - jitter
        possible = {at for at in possible if not first < at < last}
    # Deleting a job deletes its customers' schedules as they stand.
    return set() if key and incarnation.deletion is not NEVER else certain, possible


def each_slot_has_one_record(history):
    for life, key, timetable in _timetables(history):
        incarnation = history.incarnations[life]
        records = [
            run
            for run in incarnation.runs
            if run["trigger"] == "schedule" and run.attempt == 1 and run["schedule"] == key
        ]
        what = f"{incarnation.name}, key {key}"
        runs = Counter(run["scheduledFor"] for run in records if not run["missed"])
        missed = [run["missed"] for run in records if run["missed"]]
        history.seen["a customer's slot"] += bool(key) * len(runs)
        history.seen["a customer's slots were missed"] += bool(key) * len(missed)
        changes = [(one["beganAt"], one["at"]) for _, one, _ in timetable[1:]]
        for at, count in runs.items():
            # The old point and the new one may each have a slot at the moment of a change.
            if count > 1 + any(
                a - 2 * history.skew <= at <= b + 2 * history.skew for a, b in changes
            ):
                yield f"{what}: the slot at {at} has {count} runs"
        if history.events["jump"]:
            continue
        certain, possible = _slots(history, incarnation, key, timetable)
        if stray := runs.keys() - possible:
            yield f"{what}: there is no slot at {min(stray)}"
        covered = {
            at
            for at in possible - runs.keys()
            for one in missed
            if one["firstAt"] <= at <= one["lastAt"]
        }
        if incarnation.deletion is NEVER and (lost := certain - runs.keys() - covered):
            yield f"{what}: the slot at {min(lost)} has no record"
        if (count := sum(one["count"] for one in missed)) > len(covered):
            yield f"{what}: {count} slots are recorded as missed, but only {len(covered)} were"
        for since, until in history.holds:
            history.seen["a slot during a hold"] += any(
                since["at"] < at < until["at"] for at in certain
            )


RULES = [each_slot_has_one_record]
