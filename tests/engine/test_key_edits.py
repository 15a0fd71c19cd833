"""What an edit does to the runs that wait, in a job that has keys or is given them."""

import pytest

from tests.engine.test_flow_races import finish_all
from tests.engine.test_semaphores import holding, outcomes, poke
from tockwork.engine.commands import dispatch

PER = {"per": "$input.customer"}


def poke_all(backend, customers):
    ids = [poke(backend, {"customer": one}).id for one in customers]
    backend.wait("1s")
    return ids


def running(backend):
    return sorted(claim.run.per for claim in backend.held)


def test_waiting_runs_keep_their_turns_when_a_queue_becomes_skip_for_each_key(backend):
    holding(backend, concurrency=1)
    ids = poke_all(backend, "xxxyy")
    holding(backend, overlap="skip", **PER)
    backend.wait()
    assert poke(backend, {"customer": "x"}).reason == "overlap"
    assert len(backend.held) == 2
    finish_all(backend)
    assert outcomes(backend)[:5] == ["succeeded"] * 5
    assert [one.run_id for one in backend.started if one.run_id in ids[:3]] == ids[:3]


@pytest.mark.parametrize("terms", [{"concurrency": 1}, {"overlap": "skip"}])
def test_waiting_runs_keep_their_order_when_their_hints_come_backwards(backend, terms):
    holding(backend, concurrency=1)
    ids = poke_all(backend, "xyyy")
    holding(backend, **terms, **PER)
    hints = list(iter(lambda: backend.timer_queue.take(backend.now), None))
    for hint in sorted(hints, key=lambda hint: hint.key, reverse=True):
        for _ in range(2):  # Once to get its key, and once to start.
            if work := dispatch.dispatch(backend.engine, hint):
                backend.work(work)
    for _ in ids:
        backend.wait("10s")
        finish_all(backend)
    assert [one.run_id for one in backend.started] == ids


def test_a_job_whose_queue_was_empty_does_not_look_for_runs_without_keys(backend):
    holding(backend, concurrency=1)
    poke_all(backend, "xx")
    holding(backend, concurrency=1, **PER)
    assert backend.engine.job("a").had_runs_to_key
    backend.wait()
    holding(backend, concurrency=2, **PER)
    assert not backend.engine.job("a").had_runs_to_key


@pytest.mark.parametrize(
    ("edited", "started"),
    [({"concurrency": 2, **PER}, "xxyy"), (PER, "xxxyy"), ({}, "xxxyy")],
)
def test_more_room_for_each_key_starts_its_waiting_runs_at_once(backend, edited, started):
    holding(backend, concurrency=1, **PER)
    poke_all(backend, "xxxyy")
    assert running(backend) == ["x", "y"]
    holding(backend, **edited)
    backend.wait()
    assert running(backend) == list(started)
    finish_all(backend)
    assert outcomes(backend) == ["succeeded"] * 5
