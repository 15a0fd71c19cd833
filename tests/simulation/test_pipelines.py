"""The quick set of seeds for pipelines. `scripts/simulate --pipelines` runs more."""

import json
from collections import Counter

import pytest

from tests.simulation.pipelines.story import simulate
from tests.simulation.test_storms import python

SEEDS = range(100)

FEATURES = [
    *["branch", "gather", "empty gather", "nested gather", "diamond below a forEach"],
    *["join of joins", "join skipped", "join fired again", "on completed, with failures"],
    *["match by hour", "match by key", "match fired again", "duplicate", "key given up"],
    *["retry", "rerun", "repaired run", "typo corrected", "cancel pipeline", "callback answered"],
    *["slot repaired", "slot left to another backfill", "slot run again by --all"],
    *["pipeline runs side by side", "seen to have ended", "stopped by a rerun"],
    *(f"pipeline run {status}" for status in ("succeeded", "failed", "incomplete")),
    *(f"backfill {status}" for status in ("succeeded", "failed", "cancelled")),
    *["crash", "restart", "lost answer", "lost race", "lost message", "duplicated message"],
]


@pytest.fixture(scope="module")
def results():
    return {seed: simulate(seed)._replace(trace=None) for seed in SEEDS}


def test_no_promise_is_broken(results):
    """To see why a seed fails: scripts/simulate --pipelines --replay SEED"""
    assert {seed: result.violations for seed, result in results.items() if result.violations} == {}


def test_every_feature_occurs(results):
    counts = sum((result.counts for result in results.values()), Counter())
    assert [name for name in FEATURES if not counts[name]] == []


def test_the_model_imports_none_of_tockwork(tmp_path):
    trace = simulate(0).trace
    listing = [event for event in trace if event["kind"] == "answer" and event["value"]]
    shown = next(one["value"][0] for one in listing if "'counts'" in str(one["value"]))
    shown["status"] = "running"
    (path := tmp_path / "trace.json").write_text(json.dumps(trace))
    script = (
        "import json, sys; sys.modules['tockwork'] = None\n"
        "from tests.simulation.model.pipelines import judge\n"
        "print(judge(json.load(open(sys.argv[1])))[0])"
    )
    assert f"{shown['root']} is running" in python("-c", script, path).decode()
