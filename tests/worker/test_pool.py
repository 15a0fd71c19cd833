import asyncio
import fcntl
import subprocess
import sys

import pytest

from tests.worker.harness import is_alive, output, python
from tockwork.worker.process import pool

TASKS = """
    import fcntl, os, pathlib
    pathlib.Path(f"imported-{os.getpid()}").touch()

    def quick(ctx):
        return os.getpid()

    def held(ctx):
        pathlib.Path(f"begun-{ctx.run_id}").touch()
        with open("lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        return os.getpid()
"""


@pytest.fixture
def lock(bench):
    """Holds every call of `held` until it is closed."""
    bench.write(TASKS)
    with (bench.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock


def start_many(bench, function, count, **options):
    return [bench.start(bench.attempt(python(function), **options)) for _ in range(count)]


def pids_of(bench, tasks):
    return {output(outcome) for outcome in bench.finish(asyncio.gather(*tasks))}


def marks(bench, kind):
    return [path.name.partition("-")[2] for path in bench.folder.glob(f"{kind}-*")]


def test_waiting_calls_each_get_a_child_and_idle_ones_go(bench, lock, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.1)
    tasks = start_many(bench, "held", 130)

    bench.wait_until(lambda: len(marks(bench, "begun")) == 130)
    lock.close()

    pids = pids_of(bench, tasks)
    assert len(pids) == 130
    bench.wait_until(lambda: sum(map(is_alive, pids)) == pool.LAST_CHILDREN)


def test_short_calls_share_a_few_children(bench, lock, monkeypatch):
    # On a busy machine any call may be a long one, by the usual measure.
    monkeypatch.setattr(pool, "REVIEW_EVERY", 5)
    assert len(pids_of(bench, start_many(bench, "quick", 500))) <= 2 * pool.SHORT_RUNNING_CHILDREN


def test_calls_one_after_another_share_one_child(bench, lock):
    assert len({output(bench.run(python("quick"))) for _ in range(20)}) == 1


def test_past_the_limit_attempts_wait_and_can_be_stopped_before_they_begin(
    bench, lock, monkeypatch
):
    monkeypatch.setattr(pool, "PYTHON_PROCESSES", 2)
    monkeypatch.setattr(pool, "PROCESSES_PER_FOLDER", 1)
    *tasks, last = start_many(bench, "held", 5)
    bench.wait_until(lambda: len(marks(bench, "begun")) == 2)
    assert (len(bench.executor.full_folders()), bench.executor.waiting, bench.begun) == (1, 0, 0)

    bench.executor.stop("run-5", "cancelled")
    assert "never called" in bench.finish(last).log
    assert (len(bench.executor.full_folders()), bench.begun) == (1, 1)

    lock.close()
    assert len(pids_of(bench, tasks)) == 2
    assert (len(bench.executor.full_folders()), bench.executor.waiting, bench.begun) == (0, 0, 3)
    assert "run-5" not in marks(bench, "begun")


def test_at_the_limit_an_idle_child_makes_way_for_another_folder(bench, lock, monkeypatch):
    monkeypatch.setattr(pool, "PYTHON_PROCESSES", 1)
    monkeypatch.setattr(pool, "PROCESSES_PER_FOLDER", 0)
    bench.write(TASKS, "other/tasks.py")
    here = start_many(bench, "quick", 1)
    there = start_many(bench, "quick", 1, folder=bench.folder / "other")

    assert len(pids_of(bench, here + there)) == 2


def test_at_the_limit_another_folder_still_gets_a_process(bench, lock, monkeypatch):
    monkeypatch.setattr(pool, "PYTHON_PROCESSES", 2)
    monkeypatch.setattr(pool, "PROCESSES_PER_FOLDER", 1)
    bench.write(TASKS, "other/tasks.py")
    held = start_many(bench, "held", 3)
    bench.wait_until(lambda: len(marks(bench, "begun")) == 2)

    assert pids_of(bench, start_many(bench, "quick", 1, folder=bench.folder / "other"))
    lock.close()
    assert all(bench.finish(task).status == "succeeded" for task in held)


def test_an_import_that_hangs_does_not_hold_up_other_jobs(bench, lock, monkeypatch):
    monkeypatch.setattr(pool, "LOADING_PATIENCE", 0.05)
    bench.write("import time; time.sleep(600)", "stuck.py")
    for _ in range(pool.SHORT_RUNNING_CHILDREN):
        bench.start(bench.attempt(python("main", "stuck")))

    assert bench.run(python("quick")).status == "succeeded"


def test_warming_imports_ahead_and_survives_a_broken_module(bench, lock):
    bench.write("raise SystemExit", "broken.py")
    for _ in range(2):
        bench.do(lambda: bench.executor.warm(str(bench.folder), ["broken", "absent", "tasks"], 3))
    bench.wait_until(lambda: len(bench.executor._pool._folders[str(bench.folder)].idle) == 3)

    warmed = set(map(int, marks(bench, "imported")))

    assert pids_of(bench, start_many(bench, "quick", 3)) == warmed


def test_a_folder_that_is_gone_fails_the_run(bench):
    outcome = bench.run(python("quick"), folder=bench.folder / "gone")
    assert "No such file or directory" in outcome.error


def test_without_descriptors_a_run_fails_with_the_reason(bench, lock, monkeypatch):
    def refuse():
        raise OSError(24, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr("os.pipe", refuse)
        assert bench.run(python("quick")).error.endswith("Too many open files")
    assert bench.run(python("quick")).status == "succeeded"


WORKER = """
import asyncio, os, sys
from tockwork.worker.executor import Executor
from tockwork.actions.attempt import Attempt

steps = ({"kind": "shell", "command": "true"}, {"kind": "value", "value": "{{ $run.job }}"})
attempt = Attempt("r", "j", 1, "manual", 0, 0, "r", None, "UTC", None, steps, 60_000, {})
executor = Executor({}, save_log=print, now=int, guard_commands=False)
print(asyncio.run(executor.execute(attempt)).output)
heavy = {"pydantic", "yaml", "boto3", "ctypes", "tockwork.worker.process.fork_server"}
print(*heavy & set(sys.modules))
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no process")
"""


def test_a_worker_without_python_actions_starts_no_process_and_imports_little():
    ended = subprocess.run([sys.executable, "-c", WORKER], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ('"j"\n\nno process\n', "")
