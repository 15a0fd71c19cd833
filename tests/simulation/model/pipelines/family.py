"""Which run descends from which, and which one stands in each place now.

A *place* is a first attempt that is no rerun, together with its retries and reruns.
"""

from collections import defaultdict
from itertools import pairwise

from tests.simulation.model.history import FAILURES, NEVER, History


def is_bad(run):
    """It only records a `forEach` or a `match` that could not be evaluated."""
    return (run["error"] or "").startswith(("forEach:", "match:"))


def has_fired(run):
    return any(name.startswith("parents.") for name in run.data)


def flat(value):
    return [leaf for one in value for leaf in flat(one)] if isinstance(value, list) else [value]


def ids_in(value):
    """Outputs, as the ids of their runs."""
    return [ids_in(one) for one in value] if isinstance(value, list) else value and value["run"]


class Family(History):
    def __init__(self, trace):
        super().__init__(trace)
        self.lives = defaultdict(list)
        self.points = {}
        """How each job starts. Edits change only `on`, and the spelling of expressions."""
        for life in self.incarnations.values():
            self.lives[life.name].append(life)
            self.points.setdefault(life.name, [*life.versions[0].job["schedule"], {}][0])
        self.places, self.place_of = {}, {}
        self.below = defaultdict(list)
        """By run and job, the first runs of places. An ancestry join is below its common run."""
        self.members = defaultdict(list)
        """By root. What follows a `match` is left out, since others may set it going."""
        self._roots = {}
        for run in self.runs.values():
            earlier = run["firstRun"] or run["rerunOf"]
            first = self.place_of[run.id] = self.place_of[earlier] if earlier else run
            self.places.setdefault(first.id, []).append(run)
            above = self.above(run)
            if above and first is run:
                self.below[above.id, run["job"]].append(run)
            root = self._roots[above.id] if above else None if run["parentRun"] else first.id
            self._roots[run.id] = root
            self.members[root].append(run)

    def asked(self, *whats):
        return [one for one in self.requests.values() if one["what"] in whats]

    def root_of(self, run):
        return self._roots[run.id]

    def jobs_above(self, job):
        """The job, and those that its runs descend from, nearest first."""
        point = self.points[job]
        if "parent" in point:
            return [job, *self.jobs_above(point["parent"])]
        if "parents" not in point or "match" in point:
            return [job]
        first, *others = map(self.jobs_above, point["parents"])
        if others:
            return [job, *(one for one in first if all(one in other for other in others))]
        nearest_list = next(at for at, one in enumerate(first) if "forEach" in self.points[one])
        return [job, *first[nearest_list + 1 :]]

    def joins_by_ancestry(self, job):
        return "parents" in self.points[job] and "match" not in self.points[job]

    def above(self, run):
        parent = self.runs.get(run["parentRun"])
        if self.joins_by_ancestry(run["job"]):
            common = self.jobs_above(run["job"])[1]
            return next(one for one in self.lineage(parent) if one["job"] == common)
        shared = "match" in self.points[run["job"]] and run["reason"] != "duplicate"
        return None if shared and not is_bad(self.place_of[run.id]) else parent

    def descent(self, run):
        while run:
            yield run
            run = self.above(run)

    def items_of(self, run):
        return tuple(one.value("item") for one in self.descent(run) if "item" in one.data)[::-1]

    def current(self, run):
        """The last attempt of the last rerun in its place."""
        runs = self.places[self.place_of[run.id].id]
        last = [one for one in runs if one.attempt == 1][-1]
        return [one for one in runs if last.id in (one.id, one["firstRun"])][-1]

    def tried_again(self, run, job):
        """The writes that began to evaluate the job's expression on this run once more."""
        return [
            write
            for (_, old), (write, new) in pairwise(run.states)
            if new.get("retrigger", [None])[0] == job and old.get("retrigger") != new["retrigger"]
        ]

    def is_withdrawn(self, run):
        """The record of a bad expression stops counting when that is tried again."""
        if not is_bad(first := self.place_of[run.id]):
            return False
        again = self.tried_again(self.runs[first["parentRun"]], run["job"])
        return any(write["index"] > first.created["index"] for write in again)

    def children(self, run, job):
        """The current runs of that job directly below this run."""
        firsts = [one for one in self.below[run.id, job] if not self.is_withdrawn(one)]
        return list(map(self.current, firsts[-1:] if self.joins_by_ancestry(job) else firsts))

    def reruns_in(self, runs):
        """The writes by which someone set part of these runs going again."""
        writes = [run.created for run in runs if run["rerunOf"] and run.attempt == 1]
        return writes + [write for run in runs for write, item in run.states if "retrigger" in item]

    def is_repair(self, run):
        """It is a rerun, part of `backfill --all` or a key that a repair fired, or follows one."""
        everything = {one["step"] for one in self.asked("backfill") if one["every_slot"]}
        ids = {item["id"] for write, item in self.writes["series"] if write["step"] in everything}
        repairs = {one["step"] for one in self.asked("repair", "repair everything")}
        return any(
            one["rerunOf"]
            or (has_fired(one) and one.created.get("step") in repairs)
            or one["series"] in ids
            or (one["parentRun"] and self.tried_again(self.runs[one["parentRun"]], one["job"]))
            for one in self.lineage(run)
        )

    def maybe_cancelled_whole(self, run):
        asked = self.asked("cancel pipeline", "cancel backfill")
        root = self.root_of(run)
        return any(
            root is None or "run" not in one or self.runs[one["run"]].root == root for one in asked
        )

    def is_replaced(self, run):
        """A rerun or a later firing has taken its place, or that of a run that it follows."""
        return any(
            self.current(one) is not one
            or (
                self.joins_by_ancestry(one["job"])
                and one not in self.children(self.above(one), one["job"])
            )
            for one in {*self.descent(run), *self.lineage(run)}
        )

    def may_lead_on(self, run):
        unstarted = run["status"] == "cancelled" and run.started is NEVER and run.attempt == 1
        return not (run["nextAttempt"] or run["status"] == "skipped" or unstarted)

    def must_lead_to(self, run, job):
        """False where a cancellation, or an edit of that job's point, leaves it open."""
        life, *later = self.lives[job]
        if later or life.deletion is not NEVER or not self.may_lead_on(run):
            return False
        if (run["status"] == "cancelled" or run["stopReason"]) and self.maybe_cancelled_whole(run):
            return False
        if "replaced" in (run["reason"], run["stopReason"]):
            return False
        if run.was_rerun_before_its_children:
            return False
        *_, top = self.lineage(run)
        if life.versions[0].write["index"] > self.place_of[top.id].created["began"]:
            return False
        return not any(
            new.write["latest"] + 2 * self.skew >= run["finishedAt"]
            and new.write["began"] <= run.states[-1][0]["index"]
            and (new.write["began"] <= run.rested["index"] or self.tried_again(run, job))
            for old, new in pairwise([None, *life.versions])
            if old is None or old.job["schedule"] != new.job["schedule"]
        )

    def meets(self, run, point):
        status = "failed" if run["status"] in FAILURES else run["status"]
        wanted = point.get("on", "succeeded") in (status, "completed")
        return wanted and point.get("branch", run["branch"]) == run["branch"]

    def parents_of(self, run):
        """What a join was given, as ids."""
        return {
            job: ids_in(run.value(f"parents.{job}")) for job in self.points[run["job"]]["parents"]
        }
