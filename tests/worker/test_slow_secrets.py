"""A secret store that is slow to answer holds up only the run that asks."""

import threading

import pytest

from tests.worker.harness import PATIENCE, output, python, value


class SlowSecrets:
    def __init__(self):
        self.asked, self.may_answer = threading.Event(), threading.Event()

    def get(self, name):
        self.asked.set()
        assert self.may_answer.wait(PATIENCE)
        return "hunter2-" + name


@pytest.fixture
def store(bench):
    store = bench.executor._services.secrets = SlowSecrets()
    yield store
    store.may_answer.set()


@pytest.mark.parametrize(
    "step",
    [
        value("{{ $secrets.KEY }}"),
        value("{{ $secrets[$input] | trim }}"),
        {"kind": "shell", "command": "printf %s {{ $secrets.KEY }}"},
        python("main"),
    ],
)
def test_a_neighbour_runs_while_a_secret_is_read(bench, store, step):
    bench.write("def main(ctx): return ctx.secret('KEY')")
    asking = bench.start(bench.attempt(step, input="KEY"))
    bench.wait_until(store.asked.is_set)
    assert output(bench.run(value("done"))) == "done"
    assert not asking.done()
    store.may_answer.set()
    assert output(bench.finish(asking)) == "***"


def test_the_wait_for_a_secret_does_not_count_towards_the_timeout(bench, store):
    asking = bench.start(bench.attempt(value("{{ $secrets.KEY }}"), timeout=1000))
    bench.wait_until(store.asked.is_set)
    neighbour = bench.run({"kind": "shell", "command": "sleep 60"}, timeout=1200)
    assert neighbour.status == "timedOut"
    store.may_answer.set()
    assert output(bench.finish(asking)) == "***"


def test_a_run_that_waits_for_a_secret_can_be_cancelled(bench, store):
    bench.write("def main(ctx): return ctx.secret('KEY')")
    attempt = bench.attempt(python("main"))
    asking = bench.start(attempt)
    bench.wait_until(store.asked.is_set)
    bench.do(lambda: bench.executor.stop(attempt.run_id, "cancelled"))
    assert bench.finish(asking).status == "cancelled"
    store.may_answer.set()
    assert output(bench.run(python("main"))) == "***"
