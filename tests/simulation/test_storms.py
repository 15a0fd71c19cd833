"""The quick set of seeds. `scripts/simulate` runs the long one."""

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.scenario import AWS_FAULTS, LOCAL_FAULTS, OUTAGES, simulate

ROOT = Path(__file__).parents[2]
SEEDS = [*range(200), 296]
"""The last has a `forEach` of several pages, which is rare."""

FAULTS = [
    *(AWS_FAULTS | LOCAL_FAULTS),
    *OUTAGES,
    *[
        "outage of days",
        "backlog of messages",
        "partial batch failure",
        "lost race",
        "restart",
        "expiry",
    ],
    *["clock skew", "clock set back", "clock set forward"],
]
POINTS = ["hourly", "daily", "weekly", "monthly", "cron", "interval", "once"]
FEATURES = [
    *(f"{kind} point" for kind in POINTS),
    *["jitter", "missed slots", "catchUp all", "catchUp latest", "waited in a wait queue", "until"],
    *["afterParent", "afterAll", "branch", "forEach", "forEach in pages", "retry", "onFailure"],
    *["apply", "delete", "pause", "resume", "run now", "remind", "withdraw", "cancel", "rerun"],
    *["backfilled slot", "webhook event", "repeated webhook", "telegram-watch event"],
    *["succeeded", "failed", "timedOut", "interrupted", "claim taken back", "large payload"],
    *(f"skipped: {why}" for why in ("missed", "minDelay", "overlap", "disabled", "filtered")),
    *(f"cancelled: {why}" for why in ("requested", "replaced", "deleted")),
    *(f"notice: {what}" for what in ("failed", "recovered", "succeeded", "overdue")),
]


@pytest.fixture(scope="module")
def results():
    return {seed: simulate(seed)._replace(trace=None) for seed in SEEDS}


def test_no_promise_is_broken(results):
    """To see why a seed fails: scripts/simulate --replay SEED"""
    assert {seed: result.violations for seed, result in results.items() if result.violations} == {}


def test_every_fault_and_feature_occurs(results):
    counts = sum((result.counts for result in results.values()), Counter())
    assert [name for name in FAULTS + FEATURES if not counts[name]] == []


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, check=True
    ).stdout


@pytest.mark.parametrize("seed", [2, 8])
def test_a_seed_replays_exactly_in_another_process(seed):
    here = "".join(f"{json.dumps(event)}\n" for event in simulate(seed).trace).encode()
    there = python("-m", "tests.simulation", "--replay", str(seed), PYTHONHASHSEED=str(seed))
    assert hashlib.sha256(there).digest() == hashlib.sha256(here).digest()


def test_the_model_judges_plain_json_and_imports_none_of_tockwork(tmp_path):
    result = simulate(1)
    start = next(event for event in result.trace if event["kind"] == "start")
    result.trace.insert(result.trace.index(start), start)
    (path := tmp_path / "trace.json").write_text(json.dumps(result.trace))
    script = (
        "import json, sys; sys.modules['tockwork'] = None\n"
        "from tests.simulation.model import judge\n"
        "print(judge(json.load(open(sys.argv[1])))[0])"
    )
    assert f"{start['run']} started 2 times" in python("-c", script, path).decode()
