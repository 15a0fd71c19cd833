"""One job's load does not hold up another's runs, and a run leaves no process behind."""

import signal
import sys

import pytest

from testbed.server import Server, eventually
from tests.worker.harness import is_alive
from tockwork.engine.changes import Cancel, Hint
from tockwork.worker.fair_queue import FairQueue


def hint(job, at):
    return Hint(at, (f"runs#{job}", str(at)))


def drain(fair_queue, through):
    return list(iter(lambda: fair_queue.take(through), None))


def test_jobs_take_turns_and_each_keeps_its_order():
    fair_queue, big = FairQueue(), [hint("big", at) for at in range(1, 5)]
    fair_queue.send([*big, hint("small", 9), hint("later", 11)])
    assert fair_queue.take(10) == big[0]
    cancel = Cancel(("runs#stop", "0"))
    fair_queue.send([big[3], cancel])

    assert fair_queue.take_cancellations() == [cancel]
    assert drain(fair_queue, 10) == [hint("small", 9), *big[1:]]
    assert fair_queue.first() == hint("later", 11)


def test_after_the_clock_is_set_back_nothing_is_taken_early_or_lost():
    fair_queue = FairQueue()
    fair_queue.send([hint("a", 100), hint("a", 101)])
    assert fair_queue.take(200) == hint("a", 100)
    fair_queue.send([hint("a", 40)])

    assert drain(fair_queue, 50) == [hint("a", 40)]
    assert drain(fair_queue, 200) == [hint("a", 101)]


TASKS = """
import os, time

def records(ctx):
    return [{"id": number, "text": "x" * 100} for number in range(ctx.input)]

def hold(ctx):
    while not os.path.exists("go"):
        time.sleep(0.05)
    return len(ctx.parent)
"""
FEW_DESCRIPTORS = """#!{python}
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
import runpy
runpy.run_module("tockwork", run_name="__main__")
"""


def python(function):
    return {"action": {"kind": "python", "call": f"tasks:{function}"}}


def capacity_message(server):
    signals = server.client.status()["signals"]
    return next((one["message"] for one in signals if one["name"] == "capacity"), None)


def test_while_one_job_has_all_that_it_may_others_run_and_status_names_it(tmp_path):
    program, other = tmp_path / "few", tmp_path / "other"
    program.write_text(FEW_DESCRIPTORS.format(python=sys.executable))
    program.chmod(0o700)
    other.mkdir()
    (other / "jobs.yaml").write_text("jobs: {far: {action: {kind: python, call: tasks:records}}}")
    for folder in (tmp_path, other):
        (folder / "tasks.py").write_text(TASKS)
    each = {"kind": "afterParent", "parent": "list", "forEach": "$parent"}
    jobs = {
        "list": python("records"),
        "item": python("hold") | {"schedule": each},
        "near": python("records"),
        "shell": {"action": {"kind": "shell", "command": "echo 1"}},
    }
    with Server(tmp_path, jobs=jobs, program=str(program)) as server:
        server.finish("list", 80)
        eventually(lambda: len(server.runs("item", "running")) == 8)

        assert server.finish("shell")["output"] == 1
        assert server.finish("far", 0)["output"] == []
        assert server.finish("near", 0)["output"] == []
        assert len(server.runs("item", "queued")) > 40
        waiting = eventually(lambda: capacity_message(server))
        assert "(Python processes): item holds 8 " in waiting

        (tmp_path / "go").touch()
        eventually(lambda: len(server.runs("item", "succeeded")) == 80)
        assert {run["output"] for run in server.runs("item")} == {80}


DAEMON = "(env -i setsid sh -c 'echo $$ >pid; exec sleep 600' >&- 2>&- &)"
ONCE_IT_RUNS = "until [ -s pid ]; do sleep .01; done"


@pytest.mark.parametrize("ending", ["cancel", "kill -9"])
def test_a_shell_actions_daemon_ends_with_its_run(tmp_path, ending):
    action = {"kind": "shell", "command": f"{DAEMON}; {ONCE_IT_RUNS}; sleep 600"}
    noted = tmp_path / "pid"
    with Server(tmp_path, jobs={"a": {"action": action}}) as server:
        run = server.client.run("a")
        pid = int(eventually(lambda: noted.exists() and noted.read_text()))
        assert is_alive(pid)
        if ending == "cancel":
            server.client.cancel(run["id"])
        else:
            server.stop(signal.SIGKILL)
        eventually(lambda: not is_alive(pid), 30)


def test_a_command_ends_in_a_server_as_it_does_by_hand(tmp_path):
    commands = {
        "echo out; echo why >&2; exit 3": "the command exited with status 3: why",
        "trap 'trap \"\" TERM; kill 0' EXIT; echo out": None,
        "kill -TERM $$": "the command was ended by signal 15 (Terminated)",
        ("no-such-program",): "cannot run no-such-program: No such file or directory",
    }
    jobs = {f"j{n}": {"action": {"kind": "shell", "command": c}} for n, c in enumerate(commands)}
    with Server(tmp_path, jobs=jobs) as server:
        for job, error in zip(jobs, commands.values(), strict=True):
            run = server.finish(job)
            assert run["error"].startswith(error) if error else run["output"] == "out"
