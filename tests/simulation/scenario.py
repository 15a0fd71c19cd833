"""One seed's story: jobs are set up, a storm of faults and requests passes, and calm returns."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from tests.simulation import model
from tests.simulation.backends import Aws, Local, confined
from tests.simulation.integrations import Integrations
from tests.simulation.people import People
from tests.simulation.world import World
from tockwork.schedule.instants import DAY, HOUR, MINUTE, NEVER, SECOND, from_iso

SKEW = 2 * SECOND
"""How far a function's clock may be from the true time, either way."""

SHARED_FAULTS = {
    "stall": 0.02,
    "stall before a write": 0.15,
    "blob storage failure": 0.1,
    "failed poll": 0.6,
    "failed notice": 0.4,
}
LOCAL_FAULTS = SHARED_FAULTS | {"crash": 0.002, "kill before an action": 0.03}
AWS_FAULTS = SHARED_FAULTS | {
    "crash": 0.02,
    "lost answer": 0.1,
    "write never answered": 0.03,
    "throttling": 0.4,
    "transaction conflict": 0.3,
    "partial read": 0.4,
    "index lag": 0.5,
    "message refused": 0.3,
    "little time left": 0.1,
    "lost tick": 0.4,
    "late tick": 0.7,
    "duplicated tick": 0.5,
    **{
        f"{fault} {channel}": 0.4
        for fault in ("lost", "late", "duplicated", "reordered")
        for channel in ("message", "stream record")
    },
}
"""The highest rate of each. A seed has some of them, so that none always hides another."""

EVERYTHING = frozenset({"api", "tick", "message", "stream record"})
OUTAGES = {
    "outage of the workers": {"message"},
    "outage of the tick": {"tick"},
    "outage of the stream": {"stream record"},
    "outage of the table": {"table"},
    "outage of everything": EVERYTHING,
}

_STARTS = ["2027-03-28T00:45:00Z", "2027-11-07T05:45:00Z", "2027-02-28T21:50:00Z"]
"""Before a clock change in each direction, and the end of a short month."""
_LONGEST_CALM = 12 * HOUR
_MOST_AMBUSHES = 50


class Result(NamedTuple):
    violations: list[str]
    counts: Counter
    trace: list[dict]


class Scenario:
    integrations_kind, people_kind, judge = Integrations, People, staticmethod(model.judge)

    def __init__(self, seed, backend=None):
        self.world = world = World(seed, from_iso(_STARTS[seed % len(_STARTS)]))
        world.clock_origin += world.between(0, 10 * MINUTE)
        world.slowest_request = world.random.choice([5, 20, 150])
        self.integrations = self.integrations_kind(world)
        kind = backend or (Local if world.chance(0.2) else Aws)
        self.backend = kind(world, self.integrations)
        self.people = self.people_kind(world, self.integrations, self.backend)

    def play(self, story):
        world = self.world
        with confined(world, self.integrations):
            self.backend.start()
            world.run_for(SECOND)
            story(self)
            self.calm()
            world.note("end", items=self.backend.table.contents())
        violations, features = self.judge(world.trace)
        return Result(violations, +(world.counts + features), world.trace)

    def outage(self, parts, duration):
        self.world.down = set(parts)
        if parts == EVERYTHING:
            self.backend.crash()
        self.world.run_for(duration)
        self.world.down = set()
        self.backend.repair()

    def calm(self):
        world, table = self.world, self.backend.table
        world.rates, world.on_stall = {}, lambda job: None
        self.people.at_work, self.integrations.slow_rate = False, 0
        self.integrations.failure_rate = min(self.integrations.failure_rate, 0.1)
        world.run_for(3 * MINUTE)
        calm_at = world.time
        for _ in range(_LONGEST_CALM // (2 * MINUTE)):
            asked = self.people.wind_down()
            world.run_for(2 * MINUTE)
            if asked:
                calm_at = world.time
            elif not world.steps_under_way and all(
                self._rests(key, due, calm_at) for key, due in table.due.items()
            ):
                break

    def _rests(self, key, due, calm_at):
        if key[0].startswith("watch#"):
            watch = self.backend.table.plain(key)
            caught_up = watch.get("polledAt", 0) > calm_at and due > self.world.time
            return caught_up and "claim" not in watch
        return due == NEVER


def storm(scenario):
    world, people = scenario.world, scenario.people
    local = isinstance(scenario.backend, Local)
    faulty = world.chance(0.93)
    if faulty and not local and world.chance(0.4):
        world.skew = SKEW
    if not faulty and not local:
        scenario.backend.stream.keeps_order = True
    world.note("weather", faulty=faulty, skew=world.skew)
    people.set_up()
    if faulty:
        share = world.random.choice([0.2, 0.5, 0.9])
        for fault, rate in (LOCAL_FAULTS if local else AWS_FAULTS).items():
            if world.chance(share):
                world.rates[fault] = rate * world.random.choice([0.2, 1])

    def ambush(job):
        """Requests about a job arrive while a step that concerns it is held up."""
        if next(ambushes) < _MOST_AMBUSHES:
            for _ in range(world.random.choice([0, 1, 1, 3])):
                world.after(world.between(0, SECOND), lambda: people.act(job))

    ambushes = count()
    world.on_stall = ambush
    pace = world.random.choice([20, 60, 200]) * SECOND
    for _ in range(2):
        for delay in range(0, 8 * MINUTE, pace // 2):
            world.after(delay + world.between(0, pace), people.act)
        world.run_for(world.between(2 * MINUTE, 8 * MINUTE))
        if faulty and world.chance(0.4):
            _disaster(scenario, local)


def _disaster(scenario, local):
    world, backend = scenario.world, scenario.backend
    if world.chance(0.12):
        world.counts["outage of days"] += 1
        world.run_for(5 * MINUTE)
        scenario.outage(
            EVERYTHING, world.random.choice([1, 1, 2, 16]) * DAY + world.between(0, DAY)
        )
        world.run_for(MINUTE)
        # A slot whose record expired before any tick had seen it would be counted as missed.
        cursors = [due for key, due in backend.table.due.items() if key[1] == "cursor"]
        if min(cursors, default=NEVER) > world.time - DAY:
            backend.table.expire()
    elif local and world.chance(0.6):
        backend.jump(world.between(-6 * MINUTE, world.random.choice([0, 3 * HOUR])))
    else:
        name = "outage of everything" if local else world.random.choice(list(OUTAGES))
        world.counts[name] += 1
        scenario.outage(OUTAGES[name], world.between(10 * SECOND, 8 * MINUTE))


def backlog(scenario):
    """The workers are so far behind that they claim slots just as the tick gives them up."""
    world, messages = scenario.world, scenario.backend.messages
    world.note("weather", faulty=True, skew=0)
    world.counts["backlog of messages"] += 1
    scenario.people.set_up()
    world.rates = {"stall before a write": 0.5, "late tick": 0.7, "duplicated tick": 0.5}
    messages.backlog = world.between(105 * SECOND, 119 * SECOND)
    world.run_for(15 * MINUTE)
    messages.backlog = 0


def simulate(seed):
    return Scenario(seed, Aws).play(backlog) if seed % 25 == 24 else Scenario(seed).play(storm)
