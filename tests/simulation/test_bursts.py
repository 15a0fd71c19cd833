"""Bursts on AWS. `scripts/simulate --bursts` prints the start times."""

from collections import Counter

import pytest

from tests.simulation import bursts
from tests.simulation.bursts import ACTION, DEFAULTS, start_times
from tockwork.schedule.instants import MINUTE, SECOND


@pytest.mark.parametrize("jobs", [200, 2000])
def test_slow_jobs_start_within_five_seconds_even_if_each_poll_finds_one_message(jobs):
    delays, missed, _ = start_times(jobs, batch=1)
    assert (len(delays), missed) == (jobs, 0)
    assert delays[0] >= 0 and delays[-1] <= 5 * SECOND


def test_the_mapping_alone_starts_them_late_and_misses_none():
    delays, missed, workers = start_times(200, batch=1, burst_workers=0)
    assert (len(delays), missed, workers) == (200, 0, DEFAULTS["WorkerConcurrency"])
    assert 19 * SECOND < delays[99] < 22 * SECOND and delays[100] > ACTION


@pytest.mark.parametrize(
    ("items", "batch", "options"),
    [
        (1500, 10, {"rounds": 3}),
        # Nothing waits, no worker comes free, and one monitor hands over to the next.
        (100, 1, {"rounds": 12, "every": 41 * SECOND, "action": 13 * MINUTE}),
    ],
)
def test_other_jobs_start_within_seconds_while_one_holds_every_worker(items, batch, options):
    waits, started = bursts.waits_beside_a_backlog(items, batch=batch, **options)
    assert started == batch * DEFAULTS["WorkerConcurrency"]
    assert [len(waits[kind]) for kind in bursts.KINDS] == [options["rounds"]] * 4
    assert max(max(some) for some in waits.values()) <= 5 * SECOND


def test_no_promise_is_broken_when_direct_invocations_fail():
    results = {seed: bursts.simulate(seed)._replace(trace=None) for seed in range(15)}
    assert {seed: one.violations for seed, one in results.items() if one.violations} == {}
    counts = sum((one.counts for one in results.values()), Counter())
    names = "direct invocation", "invocation lost", "invocation refused", "monitor"
    assert all(counts[name] for name in names)
