"""The history, for jobs that may be renamed and whose runs have keys."""

from collections import defaultdict
from itertools import groupby, pairwise

from tests.simulation.model.history import NEVER, History


class FlowHistory(History):
    def __init__(self, trace):
        self.renames = []
        self.schedules = defaultdict(list)
        """By job and key: each write, and the schedule's points, or None once it is deleted."""
        super().__init__(trace)
        self.seen["rename"] += len(self.renames)
        self.by_key = defaultdict(list)
        for run in self.runs.values():
            self.by_key[run["life"], run["per"]].append(run)
        held = [(write, "sinceAt" in item) for write, item in self.writes["hold"]]
        self.holds = [(since, until) for is_held, since, until in stretches(held) if is_held]

    def _take(self, event):
        if event["kind"] == "write":
            jobs = {item["life"]: item for item in event["puts"] if item["kind"] == "job"}
            moved = [
                one for one in event["deletes"] if one["kind"] == "job" and one["life"] in jobs
            ]
            self.renames += [(event, old, jobs[old["life"]]) for old in moved]
            for verb in ("puts", "deletes"):
                for item in event[verb]:
                    if item["kind"] == "cursor" and (schedule := item.get("schedule")):
                        points = schedule["written"] if verb == "puts" else None
                        self.schedules[item["life"], schedule["key"]].append((event, points))
            event = event | {"deletes": [one for one in event["deletes"] if one not in moved]}
        super()._take(event)


def stretches(values):
    """From writes with a value each: each value, with the writes that began and ended it."""
    firsts = [next(same) for _, same in groupby(values, key=lambda pair: pair[1])]
    ends = [*(write for write, _ in firsts[1:]), NEVER]
    return [(value, write, end) for (write, value), end in zip(firsts, ends, strict=False)]


def keyed_late(run):
    """The write that gave it a key when it was already in flight, if any did."""
    for (_, before), (write, after) in pairwise(run.states):
        if "per" in after.keys() - before.keys():
            was_in_flight = before["status"] == "running" or "holdsGate" in before
            return write if was_in_flight else None
    return None


def jobs_during(run, first, last=None):
    """The definitions that steps from one write to another may have read."""
    return [version.job for version in run.incarnation.during(first, last)]
