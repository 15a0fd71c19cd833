"""The same storms, over jobs with keys, shared limits, debounces and customers' schedules."""

import json

from tests.simulation.flow import model
from tests.simulation.flow.customers import Customers, Editors
from tests.simulation.integrations import Integrations
from tests.simulation.scenario import Scenario, storm
from tockwork.actions.attempt import Suspended
from tockwork.schedule.instants import SECOND


class Actions(Integrations):
    """Each output names its run, so `$previous` tells which success it comes from."""

    def __init__(self, world):
        super().__init__(world)
        self.failure_rate, self.long_lists = world.random.choice([0.05, 0.3]), 0

    def _outcome(self, attempt, progress):
        if attempt.steps[0]["kind"] == "wait" and not progress["segment"]:
            return Suspended(20 * SECOND, json.dumps({"segment": 1, "poll": False}), False)
        return super()._outcome(attempt, progress)


class FlowScenario(Scenario):
    integrations_kind, people_kind, judge = Actions, Customers, staticmethod(model.judge)


class EditedScenario(FlowScenario):
    people_kind = Editors


def simulate(seed):
    return (EditedScenario if seed % 10 == 7 else FlowScenario)(seed).play(storm)
