"""What Tockwork promises of pipeline runs. Like the rest of the model, it imports none of Tockwork.

It reads the definitions, the runs with what they were given, and the API's answers. It reads none
of the engine's bookkeeping for joins and pipeline runs.
"""

from tests.simulation.model import attempts, endings, followups, notices, semaphores
from tests.simulation.model.pipelines import backfills, joins, matches, repairs, status
from tests.simulation.model.pipelines.family import Family

RULES = [
    *endings.RULES,
    attempts.no_attempt_starts_twice,
    attempts.attempts_start_when_due_and_recorded,
    attempts.outcomes_are_final,
    followups.failures_are_retried_once,
    semaphores.starts_respect_the_limits,
    notices.every_notice_is_sent,
    *(rule for module in (joins, matches, status, repairs, backfills) for rule in module.RULES),
]


def judge(trace):
    family = Family(trace)
    violations = [f"{rule.__name__}: {text}" for rule in RULES for text in rule(family)]
    return violations, family.seen
