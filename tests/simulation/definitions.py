"""Random job definitions, as a user would write them."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from tockwork.schedule.instants import HOUR, MINUTE, SECOND, to_datetime, to_iso

NAMES = ["a", "b", "b-2", "c", "d", "e"]
"""A job follows only earlier ones, and hands its failures only to later ones."""
SOURCES = ["BOT", "OTHER_BOT"]

_ZONES = ["UTC", "Europe/Helsinki", "America/New_York"]
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_VALUE = {"kind": "value", "value": 1}
_SWITCH = {"kind": "switch", "cases": [{"when": "$input", "branch": "a"}], "default": "b"}
_UNTIL = _VALUE | {"until": {"action": _VALUE, "when": "$result", "every": "40s", "timeout": "1h"}}
_LIMITS = ["minDelay", "overlap", "concurrency"]


class Author:
    def __init__(self, world):
        self.world, self.pick, self.chance = world, world.random.choice, world.chance
        self._actions = {name: self.pick([_VALUE, _VALUE, _SWITCH, _UNTIL]) for name in NAMES}
        changes = [self._start, self._points, self._limits, self.add_failure_handling]
        changes += [self._catch_up, self._bounds, self._switch, self._limits]
        self._changes = world.some_of(changes)

    def job(self, name, others):
        job = {"action": self._actions[name], "timeout": self.pick(["20s", "90s", "300s"])}
        job["timezone"] = self.pick(_ZONES)
        for change in (self._start, self._limits, self.add_failure_handling, self._catch_up):
            change(job, name, others)
        if self.chance(0.3):
            self._bounds(job, name, others)
        return job

    def edit(self, job, name, others):
        job = dict(job)
        self.pick(self._changes)(job, name, others)
        return job

    def _choose(self, job, key, probability, values):
        job.pop(key, None)
        if self.chance(probability):
            job[key] = self.pick(values)

    def _start(self, job, name, others):
        job.pop("trigger", None)
        job["schedule"] = []
        earlier = [other for other in others if other < name]
        if self.chance(0.2):
            watcher = {"kind": "telegram-watch", "secret": self.pick(SOURCES), "chats": "any"}
            job["trigger"] = self.pick([{"kind": "webhook"}, watcher | {"every": "180s"}])
            self._choose(job["trigger"], "when", 0.5, ["$input.wanted"])
        elif earlier and self.chance(0.6):
            job["schedule"] = [self._edge(earlier) for _ in range(self.pick([1, 1, 2]))]
            if any("forEach" in edge for edge in job["schedule"]):
                job.pop("minDelay", None)
        else:
            job["schedule"] = [self._point(job, dense=True)]
        if self.chance(0.4):
            self._points(job, name, others)

    def _points(self, job, name, others):
        if "trigger" in job:
            return
        points = self.world.random.sample(job["schedule"], len(job["schedule"]))
        if points and self.chance(0.3):
            points.pop()
        twice = points and self.chance(0.15)
        job["schedule"] = [*points, points[0] if twice else self._point(job, self.chance(0.3))]

    def _point(self, job, dense):
        soon = self.world.time + self.world.between(-2 * MINUTE, 15 * MINUTE)
        local = to_datetime(soon).astimezone(ZoneInfo(job["timezone"]))
        interval = {"kind": "interval", "every": self.pick(["20s", "45s", "60s", "100s"])}
        cron = {"kind": "cron", "expression": f"*/{self.pick([1, 2, 5])} * * * *"}
        if dense:
            return self.pick([interval, interval | {"from": to_iso(soon - 10 * MINUTE)}, cron])
        time = f"{local:%H:%M:%S}"
        return self.pick(
            [
                {"kind": "once", "at": to_iso(soon)},
                {"kind": "once", "at": to_iso(self.world.time + SECOND)},
                {"kind": "hourly", "minute": local.minute},
                {"kind": "daily", "time": time},
                {"kind": "weekly", "days": [_WEEKDAYS[local.weekday()]], "time": time},
                {"kind": "monthly", "day": local.day, "time": time},
            ]
        )

    def _edge(self, earlier):
        if len(earlier) > 1 and self.chance(0.3):
            parents = sorted(self.world.random.sample(earlier, 2))
            join = {"kind": "afterAll", "parents": parents, "match": "latest"}
            return join | {"within": self.pick(["90s", "3600s"])}
        parent = self.pick(earlier)
        edge = {"kind": "afterParent", "parent": parent}
        if self._actions[parent] is _SWITCH and self.chance(0.6):
            return edge | {"branch": self.pick("ab")}
        self._choose(edge, "on", 0.4, ["failed", "completed"])
        self._choose(edge, "forEach", 0.3, ["$parent.list"])
        return edge

    def _limits(self, job, name, others):
        for key in _LIMITS:
            job.pop(key, None)
        self._choose(job, "overlap", 0.6, ["skip", "queue", "queue", "replace"])
        if "overlap" in job:
            self._choose(job, "concurrency", 0.4, [2, 3])
        fans_out = any("forEach" in point for point in job["schedule"])
        if job.get("overlap", "skip") == "skip" and not fans_out:
            self._choose(job, "minDelay", 0.4, ["10s", "70s", "200s"])

    def add_failure_handling(self, job, name, others):
        retries = [1, {"count": 3, "delays": ["1s", "30s"]}, {"count": 1, "delays": ["200s"]}]
        self._choose(job, "retry", 0.4, retries)
        later = [other for other in others if other > name and "trigger" not in others[other]]
        self._choose(job, "onFailure", 0.3 * bool(later), later)
        to = {"to": ["https://one.example/", "https://two.example/"][: self.pick([1, 1, 2])]}
        every = {"on": ["failed", "recovered", "succeeded", "overdue"]}
        self._choose(job, "notify", 0.3, [to, to, to | {"after": 2}, to | every])
        self._choose(job, "expectSuccessEvery", 0.2, ["120s", "400s"])

    def _catch_up(self, job, name, others):
        self._choose(job, "catchUp", 0.7, ["latest", "all", "all", "none"])
        self._choose(job, "retention", 0.3, ["3600s"])
        windows = ["60s", "300s", "900s"]
        self._choose(job, "catchUpWindow", 1 if job.get("catchUp") == "all" else 0.3, windows)

    def _bounds(self, job, name, others):
        now = self.world.time
        days = [f"{to_datetime(now + 12 * HOUR) + timedelta(days):%Y-%m-%d}" for days in (0, 1)]
        self._choose(job, "jitter", 0.7, ["5s", "50s", "200s"])
        self._choose(job, "startAt", 0.2, [to_iso(now + 3 * MINUTE)])
        self._choose(job, "endAt", 0.2, [to_iso(now + 12 * MINUTE)])
        self._choose(job, "except", 0.2, [{"dates": [day]} for day in days])
        self._choose(job, "timezone", 1, _ZONES)

    def _switch(self, job, name, others):
        job["enabled"] = not job.get("enabled", True)
