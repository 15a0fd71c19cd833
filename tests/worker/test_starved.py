"""A function's timeout, when its process has to wait for a processor."""

import os
from pathlib import Path

import pytest

from tests.worker.harness import python
from tockwork.worker import execution
from tockwork.worker.processor_use import seconds_starved

TASKS = """
    import os, time

    def main(ctx):
        while not os.path.exists("go"):
            time.sleep(0.01)
"""


@pytest.fixture
def readings(bench, monkeypatch):
    """The process is starved for a thousand seconds after the first reading, and then no more."""
    readings = []

    def read(pid):
        readings.append(pid)
        return -5.0 if len(readings) == 1 else 995.0

    monkeypatch.setattr(execution, "seconds_starved", read)
    bench.write(TASKS)
    return readings


def test_time_without_a_processor_is_given_back(bench, readings):
    task = bench.start(bench.attempt(python("main"), timeout=1000))
    bench.wait_until(lambda: len(readings) > 1 or task.done())
    (running,) = bench.executor._running.values()
    assert running.segment.deadline > bench.loop.time() + 900
    (bench.folder / "go").touch()
    assert bench.finish(task).status == "succeeded"


def test_on_lambda_it_is_not(bench, readings):
    bench.executor.machine.dedicated = True
    assert bench.run(python("main"), timeout=300).status == "timedOut" and readings == []


def test_a_process_that_has_ended_has_no_reading():
    assert seconds_starved(2**22 + 1) is None
    assert (seconds_starved(os.getpid()) is None) == (not Path("/proc/self/schedstat").exists())
