"""The quick set of seeds for flow control. `scripts/simulate --flow` runs more."""

import pytest

from tests.simulation.flow.story import simulate
from tests.simulation.seeds import Played, judged_without_tockwork

SEEDS = [*range(80), 162]  # In the last, a renamed job has a child.

FEATURES = [
    *["a rate was reached", "a limit was full", "waited for a limit", "keys took turns"],
    *["a new limit met a run in flight", "a new per met a run in flight"],
    *["waited for its key", "skipped: debounce", "atMost was reached"],
    *["$previous was handed on", "a rerun got its first $previous", "a rerun made a failure good"],
    *["a customer's slot", "a customer's slots were missed", "put schedule", "delete schedule"],
    *["a slot during a hold", "held webhook", "held manual", "held runs kept their order"],
    *["rename", "a renamed job's child"],
    *(f"repeated {what}" for what in ("start", "remind", "rerun", "webhook")),
    *["apply", "pause", "delete", "cancel", "backfill"],
    *["crash", "restart", "lost answer", "lost race", "lost message", "duplicated message"],
]


@pytest.fixture(scope="module")
def played():
    return Played(simulate, SEEDS)


def test_no_promise_is_broken(played):
    """To see why a seed fails: scripts/simulate --flow --replay SEED"""
    assert played.violations == {}


def test_every_feature_occurs(played):
    assert played.never_saw(FEATURES) == []


def test_the_model_imports_none_of_tockwork():
    trace = simulate(1).trace
    trace[-1]["items"].append({"kind": "limit", "key": "crm", "holders": ["a run"]})
    assert "crm is left due, held or waiting" in judged_without_tockwork("flow.model", trace)
