"""What Tockwork promises, checked against a trace of plain JSON. It imports none of Tockwork.

Each rule is a function of the history that yields a sentence for each promise that was broken.
Where a request races with a decision, either order is accepted, and no third outcome.
"""

from tests.simulation.model import (
    attempts,
    endings,
    followups,
    notices,
    semaphores,
    slots,
    triggers,
)
from tests.simulation.model.history import History

RULES = [
    rule
    for module in (endings, attempts, slots, semaphores, followups, triggers, notices)
    for rule in module.RULES
]


def judge(trace):
    """The broken promises, and how often each feature was seen at work."""
    history = History(trace)
    violations = [f"{rule.__name__}: {text}" for rule in RULES for text in rule(history)]
    return violations, history.seen
