"""Random graphs of jobs. Each job has one way to start, so the graph alone says what must run."""

from tockwork.schedule.instants import MINUTE, to_datetime

NAMES = list("abcdefghi")
"""A job follows only earlier ones."""
HANDLER = "z"
LIST, KEY, TYPO = "$parent.list", "$parent.key", "$parent.typo"

_VALUE = {"kind": "value", "value": 1}
_SWITCH = {"kind": "switch", "cases": [{"when": "$input", "branch": "a"}], "default": "b"}
_CALLBACK = {"kind": "callback", "timeout": "120s"}
_WAIT = {"kind": "wait", "for": "40s"}
_DEEPEST_FAN_OUT = 2


class Graph:
    def __init__(self, world):
        self.world, self.pick, self.chance = world, world.random.choice, world.chance
        self.jobs = {}
        self._above = {}
        """For each job, itself and those that its runs descend from, nearest first."""
        kinds = [self._child, self._child, self._items, self._items, self._gather]
        kinds += [self._diamond] * 3 + [self._match, self._root] * self.pick([0, 0, 1, 2])
        for name in NAMES[: world.between(4, len(NAMES))]:
            job = {"action": self.pick([_VALUE] * 9 + [_SWITCH] * 2 + [_CALLBACK, _WAIT])}
            point, above = None, []
            while point is None:
                point, above = (self.pick(kinds) if self.jobs else self._root)()
            self._above[name] = [name, *above]
            self.jobs[name] = self.with_policies(job | {"schedule": [point], "timeout": "20s"})
        self.jobs[HANDLER] = {"action": _VALUE, "schedule": []}

    def with_policies(self, job):
        policies = {
            "retry": (0.3, [{"count": 1, "delays": ["1s"]}, {"count": 2, "delays": ["20s"]}]),
            "overlap": (0.2, ["skip", "queue", "replace"]),
            "onFailure": (0.15, [HANDLER]),
            "notify": (0.15, [{"to": ["https://one.example/"], "on": ["failed", "succeeded"]}]),
        }
        chosen = {key: self.pick(of) for key, (odds, of) in policies.items() if self.chance(odds)}
        return {key: value for key, value in job.items() if key not in policies} | chosen

    def edit(self, job):
        """Changes its policies, what its join needs, or whether its expression has a typo."""
        point = dict(job["schedule"][0]) if job["schedule"] else {}
        if "forEach" in point:
            point["forEach"] = self._spelt(LIST)
        elif point.get("match") in (KEY, TYPO):
            point["match"] = self._spelt(KEY)
        elif "parents" in point and "match" not in point and self.chance(0.5):
            point["on"] = self.pick(["succeeded", "completed"])
        return self.with_policies(job | {"schedule": [point]}) if point else job

    def _spelt(self, expression):
        return TYPO if self.chance(0.1) else expression

    def _lists_above(self, name):
        return [one for one in self._above[name] if "forEach" in self.jobs[one]["schedule"][0]]

    def _root(self):
        soon = to_datetime(self.world.time + self.world.between(2 * MINUTE, 10 * MINUTE))
        return {"kind": "hourly", "minute": soon.minute}, []

    def _child(self):
        parent = self.pick(list(self.jobs))
        point = {"kind": "afterParent", "parent": parent}
        if self.jobs[parent]["action"] is _SWITCH:
            point["branch"] = self.pick("ab")
        elif self.chance(0.2):
            point["on"] = self.pick(["failed", "completed", "completed"])
        return point, self._above[parent]

    def _items(self):
        parent = self.pick(list(self.jobs))
        if len(self._lists_above(parent)) == _DEEPEST_FAN_OUT:
            return None, []
        point = {"kind": "afterParent", "parent": parent, "forEach": self._spelt(LIST)}
        return point, self._above[parent]

    def _join(self, parents):
        on = self.pick(["succeeded", "succeeded", "completed"])
        return {"kind": "afterAll", "parents": sorted(parents), "on": on}

    def _gather(self):
        parent = self.pick(list(self.jobs))
        if not (lists := self._lists_above(parent)):
            return None, []
        return self._join([parent]), self._above[lists[0]][1:]

    def _some(self):
        count = min(len(self.jobs), self.pick([2, 2, 2, 3]))
        return self.world.random.sample(list(self.jobs)[-5:], count)

    def _diamond(self):
        first, *others = parents = self._some()
        common = [up for up in self._above[first] if all(up in self._above[o] for o in others)]
        return (self._join(parents), common) if others and common else (None, [])

    def _match(self):
        if len(parents := self._some()) < 2:
            return None, []
        by_hour = self.chance(0.5) and not any(map(self._lists_above, parents))
        match, within = "hour" if by_hour else self._spelt(KEY), self.pick(["90s", "1800s"])
        return {
            "kind": "afterAll",
            "parents": sorted(parents),
            "match": match,
            "within": within,
        }, []
