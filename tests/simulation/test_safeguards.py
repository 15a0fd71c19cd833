"""The simulation can fail: it notices each safeguard that is taken out of the product."""

import pytest

from tests.simulation import mutations, scenario
from tests.simulation.backends import Local
from tests.simulation.flow import mutations as flow_mutations
from tests.simulation.flow import story as flow_story
from tests.simulation.pipelines import mutations as pipeline_mutations
from tests.simulation.pipelines import story
from tests.simulation.queues import mutations as queue_mutations
from tests.simulation.queues import story as queue_story
from tockwork.engine.commands import control, holders
from tockwork.schedule.instants import MINUTE, SECOND

SEARCHED = 1500
STORIES = {
    mutations: scenario,
    pipeline_mutations: story,
    flow_mutations: flow_story,
    queue_mutations: queue_story,
}
MUTATIONS = {
    safeguard: (mutation, told.simulate)
    for module, told in STORIES.items()
    for safeguard, mutation in module.MUTATIONS.items()
}


@pytest.mark.parametrize("safeguard", MUTATIONS)
def test_the_model_objects_without(safeguard):
    """Any change to the order of the engine's requests gives each seed another course. Further
    seeds are then tried, and the one that is printed should become the known one."""
    mutation, simulate = MUTATIONS[safeguard]

    def objects(seed):
        return any(text.startswith(mutation.rule) for text in simulate(seed).violations)

    with mutation.applied():
        seed = next(filter(objects, [mutation.seed, *range(SEARCHED)]), None)
    print(f"seed {seed}")
    assert seed is not None
    assert not objects(seed), "the model objects to the product as it is"


def cooldown_across_a_set_back(played):
    """A run ends, the clock goes back by five minutes, and the job gets a cooldown of 70 s.
    One trigger comes 30 s after that end, and one 130 s after it."""
    world, people = played.world, played.people
    job = {"action": {"kind": "value", "value": 1}, "schedule": []}

    def then(step):
        step()
        world.run_for(10 * SECOND)

    def trigger():
        given, at = {"tag": world.token()}, world.time

        def call(engine):
            return control.run_at(engine, "a", at, given).id

        people._ask("remind", call, input=given, time=at, key=None)

    world.note("weather", faulty=False, skew=0)
    played.integrations.slow_rate = played.integrations.failure_rate = 0
    then(lambda: people.apply({"a": job}))
    then(trigger)
    then(lambda: played.backend.jump(-5 * MINUTE))
    then(lambda: people.apply({"a": job | {"minDelay": "70s"}}))
    then(trigger)
    world.run_for(90 * SECOND)
    then(trigger)


def test_the_model_times_a_cooldown_by_what_passed_and_not_by_a_clock_that_was_set_back():
    def play():
        return scenario.Scenario(0, Local).play(cooldown_across_a_set_back)

    violations, counts, _ = play()
    assert (violations, counts["succeeded"], counts["skipped: minDelay"]) == ([], 2, 1)
    blind = mutations.Mutation(holders._recent, "now + JUMP", "now", "starts_respect_the_limits", 0)
    with blind.applied():
        (violation,) = play().violations
    assert violation.startswith(blind.rule) and "in the cooldown" in violation
