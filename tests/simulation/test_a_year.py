"""Several jobs through a whole year on AWS, while messages go astray and functions crash."""

from collections import Counter

from tests.simulation.backends import Aws
from tests.simulation.scenario import EVERYTHING, Scenario
from tockwork.schedule.instants import DAY

ACTION = {"action": {"kind": "value", "value": 1}}
JOBS = {
    # In Helsinki 03:30 is skipped in March, and comes twice in October.
    "a": {"schedule": [{"kind": "daily", "time": "03:30"}], "timezone": "Europe/Helsinki"},
    "b": {"schedule": [{"kind": "interval", "every": "25200s"}], "minDelay": "60s", "retry": 1},
    "b-2": {"schedule": [{"kind": "monthly", "day": 31, "time": "12:00"}], "catchUp": "none"},
    "c": {"schedule": [{"kind": "weekly", "days": ["Mon"], "time": "09:00"}], "onFailure": "e"},
    "d": {"schedule": [{"kind": "afterParent", "parent": "a"}], "overlap": "queue"},
    "e": {"schedule": []},
}
FAULTS = {
    "crash": 0.005,
    "lost answer": 0.02,
    "lost tick": 0.1,
    "duplicated tick": 0.1,
    "lost message": 0.2,
    "duplicated message": 0.2,
    "lost stream record": 0.2,
    "duplicated stream record": 0.2,
}


def a_year(scenario):
    world = scenario.world
    world.note("weather", faulty=True, skew=0)
    scenario.people.apply({name: ACTION | job for name, job in JOBS.items()})
    world.run_for(1000)
    world.rates = dict(FAULTS)
    for month in range(12):
        world.run_for(30 * DAY)
        scenario.backend.table.expire()
        if month == 5:
            scenario.outage(EVERYTHING, 5 * DAY)


def test_a_year_leaves_one_record_for_each_slot_and_starts_no_attempt_twice():
    violations, counts, trace = Scenario(0, Aws).play(a_year)
    assert violations == []
    slots = {kind: counts[f"{kind} point"] for kind in ("daily", "interval", "monthly", "weekly")}
    # It begins just before a daily slot in winter time, and ends just after one in summer time.
    assert slots == {"daily": 366, "interval": 365 * 24 // 7, "monthly": 12, "weekly": 52}
    starts = Counter(event["run"] for event in trace if event["kind"] == "start")
    assert len(starts) > 1900 and set(starts.values()) == {1}
    assert all(counts[name] for name in [*FAULTS, "interrupted", "missed slots", "expiry"])
