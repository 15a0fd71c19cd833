"""Random jobs and limits that use flow control."""

from tockwork.schedule.instants import MINUTE, to_iso

FAMILIES = "abcd"
NAMES = [f"{family}{number}" for family in FAMILIES for number in range(3)]
"""A job is renamed within its family. The last is for a child of the first."""
CUSTOMERS = ["x", "y", "z"]

_VALUE = {"kind": "value", "value": 1}
_WAIT = {"kind": "wait", "for": "20s"}
_UNTIL = _VALUE | {"until": {"action": _VALUE, "when": "$result", "every": "10s", "timeout": "1h"}}
_RULES = [
    {"rate": "2/10s"},
    {"rate": "3/30s"},
    {"concurrency": 1},
    {"concurrency": 2},
    {"rate": "1/5s", "concurrency": 1},
    {"rate": "4/20s", "concurrency": 2},
]


class Author:
    def __init__(self, world):
        self.world, self.pick, self.chance = world, world.random.choice, world.chance
        self._origin = to_iso(world.time // MINUTE * MINUTE - MINUTE)
        self._changes = [self._per, self._overlap, self._limits, self._debounce, self._timing]

    def limits(self):
        return {"crm": self.pick(_RULES), "mail": self.pick(_RULES)}

    def point(self):
        return {"kind": "interval", "every": self.pick(["50s", "90s"]), "from": self._origin}

    def job(self):
        job = {"action": self.pick([_VALUE, _VALUE, _WAIT, _UNTIL]), "timeout": "20s"}
        job["schedule"] = [self.point()] if self.chance(0.4) else []
        if not job["schedule"]:
            job["trigger"] = {"kind": "webhook"}
        self._choose(job, "remember", 0.4, [True])
        self._choose(job, "retry", 0.3, [{"count": 1, "delays": ["10s"]}])
        for change in self._changes:
            change(job)
        return job

    def child(self, parent):
        job = {"action": _VALUE, "timeout": "20s"}
        job["schedule"] = [{"kind": "afterParent", "parent": parent}]
        for change in self._changes:
            change(job)
        return job

    def edit(self, job):
        job = dict(job)
        self.pick(self._changes)(job)
        return job

    def toggled(self, job):
        job = dict(job)
        for key, change in ("per", self._per), ("limits", self._limits):
            if job.pop(key, None) is None:
                change(job)
        return job

    def _choose(self, job, key, probability, values):
        job.pop(key, None)
        if self.chance(probability):
            job[key] = self.pick(values)

    def _per(self, job):
        """A job's own slots have no input."""
        self._choose(job, "per", 0.7, ["$input.customer" if "trigger" in job else "$run.trigger"])

    def _overlap(self, job):
        job.pop("concurrency", None)
        self._choose(job, "overlap", 0.6, ["queue", "queue", "queue", "skip", "replace"])
        if "overlap" in job and "remember" not in job:
            self._choose(job, "concurrency", 0.4, [2])
        self._choose(job, "minDelay", 0.25 * (job.get("overlap", "skip") == "skip"), ["15s"])

    def _limits(self, job):
        self._choose(job, "limits", 0.7, [["crm"], ["crm"], ["mail"], ["crm", "mail"]])

    def _debounce(self, job):
        self._choose(job, "debounce", 0.3, [{"for": "8s", "atMost": f"{n}s"} for n in (12, 30)])

    def _timing(self, job):
        job["catchUp"], job["catchUpWindow"] = self.pick(["latest", "all", "none"]), "300s"
        self._choose(job, "jitter", 0.2, ["20s"])
