"""What flow control, holds and renames promise, checked against a trace of plain JSON."""

from tests.simulation.flow.model import debounces, limits, memories, requests, slots
from tests.simulation.flow.model.history import FlowHistory
from tests.simulation.model import attempts, endings

RULES = [
    *endings.RULES,
    attempts.no_attempt_starts_twice,
    attempts.outcomes_are_final,
    attempts.records_tell_what_happened,
    *(rule for module in (limits, debounces, memories, slots, requests) for rule in module.RULES),
]


def judge(trace):
    history = FlowHistory(trace)
    violations = [f"{rule.__name__}: {text}" for rule in RULES for text in rule(history)]
    return violations, history.seen
