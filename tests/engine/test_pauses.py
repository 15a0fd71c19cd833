"""Which runs a pause holds back, and what waits while a job is missing from its file."""

import pytest

from tockwork.actions.attempt import Suspended
from tockwork.engine.commands import catalog, control, reruns
from tockwork.engine.records import Author
from tockwork.jobs.spec import Draft
from tockwork.schedule.instants import MINUTE

WAYS_TO_WAIT = [
    {"concurrency": 1},
    {"concurrency": 1, "per": "$run.trigger"},
    {"limits": ["crm"]},
    {"limits": ["crm"], "concurrency": 1, "per": "$run.trigger"},
]


def ask(backend, *inputs):
    for given in inputs:
        backend.now += 1
        control.run_now(backend.engine, "a", given, debounced=True)
    backend.wait()


def pause(backend, paused=True):
    catalog.set_paused(backend.engine, "a", paused)


def vanish(backend):
    """Gives what brings the job back."""
    job = backend.engine.job("a")
    catalog.apply(backend.engine, [], prune=lambda job: True, author=Author(via="serve"))
    return lambda: catalog.apply(backend.engine, [Draft(job.name, job.definition, job.spec)])


def started(backend):
    """After all has run that can."""
    backend.wait("1m")
    while backend.held:
        backend.finish()
        backend.wait("5s")
    return [int(attempt.data["input"]) for attempt in backend.started]


def backlog(backend, job):
    catalog.save_settings(backend.engine, {"limits": {"crm": {"concurrency": 1}}})
    backend.apply({"a": job})
    backend.outcomes["a"] = None
    ask(backend, 0, 1, 2, 3)


@pytest.mark.parametrize("job", WAYS_TO_WAIT)
def test_requests_from_before_a_pause_wait_and_only_a_new_one_runs(backend, job):
    backlog(backend, job)
    pause(backend)
    assert started(backend) == [0]
    ask(backend, 9)
    assert started(backend) == [0, 9]
    pause(backend, False)
    assert started(backend) == [0, 9, 1, 2, 3]


@pytest.mark.parametrize("keys", [{}, {"per": "$run.trigger"}])
def test_a_run_that_waited_for_a_limit_does_not_block_run_now_during_a_pause(backend, keys):
    catalog.save_settings(backend.engine, {"limits": {"crm": {"rate": "1/10s"}}})
    backend.apply({"a": {"limits": ["crm"], "concurrency": 1, **keys}})
    ask(backend, 0, 1, 2)
    pause(backend)
    ask(backend, 9)
    assert started(backend) == [0, 9]
    pause(backend, False)
    assert started(backend) == [0, 9, 1, 2]


def test_a_debounced_request_waits_for_the_resume(backend):
    backlog(backend, {"debounce": "5s"})
    pause(backend)
    assert started(backend) == []
    pause(backend, False)
    assert started(backend) == [3]


def test_a_request_passes_only_the_pause_in_which_it_was_made(backend):
    backlog(backend, {"concurrency": 1})
    pause(backend)
    ask(backend, 9)
    pause(backend, False)
    pause(backend)
    assert started(backend) == [0]


def test_a_rerun_passes_a_pause_only_if_it_is_asked_for_during_it(backend):
    backend.apply("a: {}")
    ask(backend, 0, 1)
    first, second = backend.runs("a")
    reruns.rerun(backend.engine, first.id)
    pause(backend)
    reruns.rerun(backend.engine, second.id)
    assert started(backend) == [0, 1, 1]


@pytest.mark.parametrize("job", WAYS_TO_WAIT)
def test_no_request_starts_until_a_vanished_job_returns(backend, job):
    backlog(backend, job)
    ask(backend, 4)
    bring_back = vanish(backend)
    assert started(backend) == [0]
    bring_back()
    assert started(backend) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("job", WAYS_TO_WAIT)
def test_a_job_that_returns_paused_runs_what_was_asked_for_in_the_pause(backend, job):
    backlog(backend, job)
    ask(backend, 4)
    pause(backend)
    ask(backend, 9)
    bring_back = vanish(backend)
    assert started(backend) == [0]
    bring_back()
    assert started(backend) == [0, 9]


@pytest.mark.parametrize("job", [{}, *WAYS_TO_WAIT])
def test_a_run_that_is_between_steps_waits_for_its_vanished_job(backend, job):
    catalog.save_settings(backend.engine, {"limits": {"crm": {"concurrency": 1}}})
    backend.apply({"a": job})
    backend.outcomes["a"] = Suspended(MINUTE, "{}", repeatable=False)
    ask(backend, 0)
    del backend.outcomes["a"]
    bring_back = vanish(backend)
    backend.wait("10m")
    assert len(backend.started) == 1
    bring_back()
    backend.wait()
    assert [run.status for run in backend.runs("a")] == ["succeeded"]


def test_a_keys_queue_moves_on_after_a_later_pause_took_the_place_of_a_request(backend):
    catalog.save_settings(backend.engine, {"limits": {"crm": {"rate": "1/20s"}}})
    backend.apply({"a": {"limits": ["crm"], "concurrency": 1, "per": "$run.trigger"}})
    ask(backend, 0, 1, 2)
    pause(backend)
    ask(backend, 8, 9)
    backend.wait("30s")
    pause(backend, False)
    backend.wait("2s")
    pause(backend)
    assert started(backend) == [0, 8]
    pause(backend, False)
    backend.wait("1m")
    assert started(backend) == [0, 8, 1, 2, 9]
