"""`status` names a job for lack of processors only if it is computing."""

from collections import Counter
from contextlib import closing

import pytest

from tests.worker.test_capacity import PYTHON, SHELL, Rig
from tockwork.schedule.instants import MINUTE
from tockwork.worker.processor_use import computing_by_job


def test_a_command_that_sleeps_is_not_counted(bench):
    scripts = {"asleep": "exec sleep 600", "busy": "while :; do :; done"}
    for job, script in scripts.items():
        step = {"kind": "shell", "command": f"echo yes >{job}; {script}"}
        bench.start(bench.attempt(step, job=job))
        bench.read(job)

    bench.wait_until(lambda: computing_by_job() == {"busy": 1})


@pytest.mark.parametrize(
    ("computing", "ending"),
    [
        ({"": 2}, "(processors): function has 2 of the 2 processes that are computing."),
        ({"script": 3, "": 1}, "(processors): script has 3 of the 4 processes that are computing."),
        ({}, "(processors)."),
    ],
)
def test_status_names_the_job_that_computes(tmp_path, monkeypatch, computing, ending):
    monkeypatch.setattr(
        "tockwork.backends.local.worker.computing_by_job", lambda: Counter(computing)
    )
    with closing(Rig(tmp_path)) as rig:
        rig.run({"asleep": SHELL}, times=20)
        rig.turns(20)
        rig.run({"script": SHELL, "function": PYTHON}, times=3)
        rig.turns(2)
        rig.machine.computing = 50
        rig.run({"asleep": SHELL}, times=40)
        rig.turns(5)
        rig.now += MINUTE
        rig.turns(2)

        assert rig.worker.signal()["message"].endswith(ending)
