"""Slow expressions and placeholders, in a real executor and behind a real port."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.waiting import eventually
from tests.api.caller import Caller
from tests.api.serving import serving
from tests.expressions.test_hurry import SLOW, TOTAL, scope_with, too_slow
from tests.worker.conftest import bench, new_loop  # noqa: F401
from tests.worker.harness import output, value
from tockwork.expressions import aside
from tockwork.parsing.data import placeholder


@pytest.fixture
def hold():
    """Occupies the helpers that a job may have, and gives the call that frees them."""
    released = threading.Event()

    def hold(job):
        for _ in range(aside.HELPERS_FOR_ONE_JOB):
            scope = scope_with(job, lambda _name: str(released.wait(150)))
            aside.submit(too_slow(f"{SLOW} ~ $secrets.KEY", scope))
        return released.set

    yield hold
    released.set()


@pytest.fixture
def worker(bench):  # noqa: F811
    return bench


def test_a_command_with_slow_fields_runs_once_and_its_secret_is_masked(worker):
    worker.secrets["KEY"] = "very-private"
    command = f"echo ran >> marks; echo {{{{ {SLOW} ~ $secrets.KEY }}}} $N"
    step = {"kind": "shell", "command": command, "env": {"N": f"{{{{ {SLOW} + 1 }}}}"}}
    assert output(worker.run(step)) == f"{TOTAL}*** {TOTAL + 1}"
    assert worker.read("marks") == "ran\n"


def test_waiting_for_a_helper_holds_up_no_run_and_counts_towards_no_timeout(worker, hold):
    release = hold("job")
    slow = worker.start(worker.attempt(value(f"{{{{ {SLOW} }}}}"), timeout=3000))
    assert output(worker.run(value("{{ 1 + 1 }}"))) == 2
    assert worker.run({"kind": "shell", "command": "sleep 60"}, timeout=3500).status == "timedOut"
    assert not slow.done()
    release()
    assert output(worker.finish(slow)) == TOTAL


def test_a_slow_when_holds_up_neither_the_store_nor_other_webhooks(hold):
    api, seen = Caller(), []
    api.save("slow", trigger={"kind": "webhook", "when": f"{SLOW} > $input.body"})
    api.save("quick", trigger={"kind": "webhook", "when": "$input.body > 0"})
    slow, quick = (
        api("POST", f"/v1/jobs/{job}/hook")["url"].removeprefix("https://hooks.example")
        for job in ("slow", "quick")
    )

    def answer(request):
        seen.append(request.body)
        return api.answer(request)

    release = hold("slow")
    with serving(answer, batch=api.world.store.batch) as site, ThreadPoolExecutor(20) as callers:

        def call(target, number):
            sent = site.send("POST", target, str(number), {"content-type": "application/json"})
            return api.get(f"/v1/runs/{json.loads(sent.data)['run']}")["status"]

        waiting = [callers.submit(call, slow, TOTAL - 10 + number) for number in range(20)]
        try:
            eventually(lambda: len(set(seen)) == 20)
            assert call(quick, 1) == "queued"
            assert not any(one.done() for one in waiting)
        finally:
            release()
        assert [one.result() for one in waiting] == ["queued"] * 10 + ["skipped"] * 10
    assert len(api.world.runs()) == 21


@pytest.mark.parametrize("name", ["big", "alike"])
def test_a_step_that_was_too_large_is_still_known_as_such_after_waits(worker, name):
    worker.secrets["KEY"] = "very-private"
    wait = {"kind": "wait", "for": "1m"}
    attempt = worker.attempt(
        wait | {"name": "big"},
        value({"tooLarge": "{{ $secrets.KEY }}"}, name="alike"),
        wait,
        wait,
        value(f"{{{{ $steps.{name} }}}}"),
    )
    attempt.data["parent"] = placeholder("it printed 9 MB")
    outcome = worker.finish(worker.start(attempt))
    for _ in range(3):
        attempt.data["progress"] = outcome.progress
        outcome = worker.finish(worker.start(attempt))
    if name == "big":
        assert "$steps.big cannot be read: it printed 9 MB" in outcome.error
    else:
        assert output(outcome) == {"tooLarge": "***"}
