"""Real processes in a worker whose memory is limited, as Lambda's is."""

import asyncio
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from testbed.cloud import lambda_context, sqs_event
from tests.worker.harness import Bench, output, python
from tockwork.actions.attempt import Finished
from tockwork.backends.aws import footprints
from tockwork.backends.aws.memory import MemoryGuard
from tockwork.engine.changes import Hint
from tockwork.engine.commands import control
from tockwork.engine.records import Run
from tockwork.limits import MB
from tockwork.schedule.instants import SECOND
from tockwork.worker.process import pool

TASKS = """
    import os, subprocess, sys, time

    def wait():
        while not os.path.exists("go"):
            time.sleep(0.02)

    def keep_pace():
        # On a busy machine the guard's process can stand still while this one runs.
        time.sleep(0.02)
        while not os.path.exists("looked") or os.path.getmtime("looked") < time.time() - 0.05:
            time.sleep(0.005)

    def modest(ctx):
        held = b"x" * (40 << 20)
        open("held", "w").write("yes")
        wait()
        return len(held)

    def grows_later(ctx):
        held = [b"x" * (40 << 20)]
        open("held", "w").write("yes")
        wait()
        for _ in range(10):
            held.append(b"x" * (10 << 20))
            time.sleep(0.05)
        return sum(map(len, held))

    def steady(ctx):
        held = b"x" * (90 << 20)
        open(f"steady-{ctx.run_id}", "w").write("yes")
        wait()

    def one_large(ctx, megabytes):
        held = b"x" * (megabytes << 20)
        time.sleep(600)

    def needs(ctx, megabytes):
        open(f"began-{ctx.run_id}", "a").write("once")
        held = []
        for _ in range(megabytes // 10):
            held.append(b"x" * (10 << 20))
            keep_pace()
        open("filled", "w").write("yes")
        wait()
        return len(held) * 10

    def fills(ctx):
        held = []
        for _ in range(75):
            held.append(b"x" * (10 << 20))
            time.sleep(0.01)

    def keeps(ctx, megabytes):
        global kept
        kept = b"x" * (megabytes << 20)

    def many_small(ctx, megabytes):
        code = "import time; held = b'x' * (25 << 20); time.sleep(600)"
        parts = [subprocess.Popen([sys.executable, "-Sc", code]) for _ in range(megabytes // 25)]
        time.sleep(600)

    def forks(ctx, megabytes):
        held = b"x" * (megabytes << 20)
        for _ in range(5):
            if not os.fork():
                wait()
                os._exit(0)
        open("forked", "w").write("yes")
        wait()
"""
WITH_BOTO3 = """
    import os, boto3, certifi

    def main(ctx):
        boto3.client("s3")
        certifi.where()
        return os.getpid()
"""


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024")
    bench = Bench(tmp_path, asyncio.new_event_loop())
    bench.write(TASKS)
    # The guard's thresholds are shares of the whole, which would grow with what earlier tests left
    # in this process. So it counts for as much as a worker's.
    machine = bench.executor.machine
    for name in ("_weight_of", "_memory_of"):
        real = getattr(machine, name)
        setattr(machine, name, lambda pid, real=real: 60 * MB if pid == "self" else real(pid))
    yield bench
    bench.finish(bench.executor.close())
    bench.loop.close()


@pytest.fixture
def start(bench):
    """Leaves the runs 250 MB beside this process."""
    machine = bench.executor.machine
    assert machine.memory == 1024 * MB
    machine.survey()
    machine.memory = machine.weigh()[0] + (250 + 64) * MB
    guard = bench.guard = MemoryGuard(bench.executor, 10)
    look = guard._look
    guard._look = lambda: (look(), (bench.folder / "looked").touch())

    async def execute(step, at_most=600, **options):
        attempt = bench.attempt(step, **options)
        with guard.watching(attempt.run_id, at_most):
            return await bench.executor.execute(attempt)

    return lambda step, **options: bench.loop.create_task(execute(step, **options))


@pytest.mark.parametrize(
    "greedy",
    [
        python("one_large", megabytes=300),
        python("many_small", megabytes=300),
        {"kind": "shell", "command": "(head -c 300M /dev/zero; sleep 600) | tail -c 300M"},
    ],
)
def test_the_run_with_the_most_memory_is_ended_and_not_its_neighbour(bench, start, greedy):
    neighbour = start(python("grows_later"))
    bench.read("held")
    largest = start(greedy)
    bench.wait_until(lambda: largest.done() or paused(bench.executor.machine))
    bench.write("", "go")
    assert output(bench.finish(neighbour)) == 140 * MB
    outcome = bench.finish(largest)
    assert outcome.status == "failed" and "killed" in outcome.error.lower()
    assert len(bench.guard.over_share) == 2


def test_jobs_that_each_need_most_of_a_worker_succeed_from_their_first_batch_on(cloud, bench):
    bench.write(WITH_BOTO3, "light.py")
    worker, machine = cloud.worker, bench.executor.machine
    worker.executor, worker.code = bench.executor, bench.folder
    worker.run_until_complete = bench.loop.run_until_complete
    worker.memory = MemoryGuard(bench.executor, 10)
    machine.survey()
    machine.memory = machine.weigh()[0] + 900 * MB
    calls = {"a": "tasks:fills", "b": "tasks:fills", "light": "light:main"}
    cloud.apply({job: {"action": {"kind": "python", "call": call}} for job, call in calls.items()})
    for night in (1, 2):
        for job in calls:
            control.run_now(cloud.engine, job)
        worker.handle(sqs_event(cloud.messages.receive()), lambda_context())
        cloud.wait("1s")
        assert [(run.status, run.error) for run in cloud.runs()] == [
            ("succeeded", None)
        ] * 3 * night
    assert [footprints.read(cloud.engine, cloud.runs(job)[0]).large for job in calls] == [
        True,
        True,
        False,
    ]
    assert (worker.memory.share, worker.memory.over_share) == (80 * MB, set())


def paused(machine):
    pids = (pid for tree in machine.weigh()[1] for pid in tree)
    return list(filter(is_stopped, pids))


def is_stopped(pid):
    with suppress(FileNotFoundError, ProcessLookupError):  # It has just been killed.
        return ") T " in Path(f"/proc/{pid}/stat").read_text()
    return False


@pytest.mark.parametrize("together", [True, False])
def test_two_runs_that_fit_only_one_at_a_time_take_turns(bench, start, together):
    machine = bench.executor.machine
    machine.memory = machine.weigh()[0] + 900 * MB
    first = start(python("needs", megabytes=600))
    if not together:
        bench.read("filled")
    second = start(python("needs", megabytes=600))
    bench.read("filled")
    bench.wait_until(
        lambda: (
            first.done()
            or second.done()
            or (paused(machine) and machine.used > machine.memory - 128 * MB)
        )
    )
    bench.write("", "go")
    assert [output(bench.finish(run)) for run in (first, second)] == [600, 600]
    assert [file.read_text() for file in bench.folder.glob("began-*")] == ["once", "once"]


def test_a_run_that_fits_alone_waits_for_its_small_neighbours_to_end(bench, start):
    machine = bench.executor.machine
    machine.memory = machine.weigh()[0] + 900 * MB
    neighbours = [start(python("steady")) for _ in range(3)]
    bench.wait_until(lambda: len(list(bench.folder.glob("steady-*"))) == 3)
    large = start(python("needs", megabytes=750))
    bench.wait_until(lambda: large.done() or paused(machine))
    bench.write("", "go")
    assert [bench.finish(run).status for run in neighbours] == ["succeeded"] * 3
    assert output(bench.finish(large)) == 750


NEEDS_AS_A_COMMAND = f"""{sys.executable} -c '
import tasks, types
tasks.needs(types.SimpleNamespace(run_id="command"), 350)'"""


def hold_most_memory(bench, start):
    machine = bench.executor.machine
    machine.memory = machine.weigh()[0] + 900 * MB
    first = start(python("needs", megabytes=600))
    bench.read("filled")
    return first


@pytest.mark.parametrize(
    "step", [python("needs", megabytes=350), {"kind": "shell", "command": NEEDS_AS_A_COMMAND}]
)
def test_a_pause_does_not_count_towards_the_timeout(bench, start, step):
    first = hold_most_memory(bench, start)
    second = start(step, timeout=5000)
    bench.wait_until(lambda: paused(bench.executor.machine))
    bench.finish(asyncio.sleep(5))
    bench.write("", "go")
    assert [bench.finish(run).status for run in (first, second)] == ["succeeded"] * 2


def test_a_pause_postpones_the_timeout_only_as_far_as_is_allowed(bench, start):
    first = hold_most_memory(bench, start)
    second = start(python("needs", megabytes=350), timeout=3000, at_most=4)
    bench.wait_until(lambda: paused(bench.executor.machine))
    assert bench.finish(second).status == "timedOut" and not first.done()


def test_large_runs_that_fit_together_run_together(bench, start):
    machine = bench.executor.machine
    machine.memory = machine.weigh()[0] + 900 * MB
    runs = [start(python("needs", megabytes=300)) for _ in range(2)]
    bench.wait_until(lambda: sum(sum(t.values()) > 300 * MB for t in machine.weigh()[1]) == 2)
    bench.write("", "go")
    assert [output(bench.finish(run)) for run in runs] == [300, 300]


def test_a_run_that_leaks_is_ended_and_the_one_that_waited_for_it_goes_on(bench, start):
    machine = bench.executor.machine
    machine.memory = machine.weigh()[0] + 900 * MB
    leaking = start(python("needs", megabytes=2000))
    bench.wait_until(lambda: any(sum(t.values()) > 100 * MB for t in machine.weigh()[1]))
    neighbour = start(python("needs", megabytes=600))
    assert "killed" in bench.finish(leaking).error.lower()
    bench.write("", "go")
    assert output(bench.finish(neighbour)) == 600


def test_a_process_that_is_only_kept_warm_gives_way_first(bench, start):
    bench.write(TASKS, "other.py")
    assert bench.finish(start(python("keeps", "other", megabytes=120))).status == "succeeded"
    runs = start(python("modest")), start(python("forks", megabytes=130))
    bench.read("held"), bench.read("forked")
    machine = bench.executor.machine
    surveys = machine.surveys
    bench.wait_until(lambda: machine.surveys > surveys + 2)
    bench.write("", "go")
    assert [bench.finish(run).status for run in runs] == ["succeeded"] * 2


def test_memory_that_forks_share_counts_once(bench, start):
    runs = start(python("modest")), start(python("forks", megabytes=80))
    bench.read("forked")
    machine = bench.executor.machine
    surveys = machine.surveys
    bench.wait_until(lambda: machine.surveys > surveys + 2)
    assert machine.used > machine.memory
    bench.write("", "go")
    assert [bench.finish(run).status for run in runs] == ["succeeded"] * 2


def test_the_next_batch_finds_its_libraries_imported(bench, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.1)
    bench.write(WITH_BOTO3)

    def batch():
        runs = [bench.start(bench.attempt(python("main"))) for _ in range(2)]
        processes = {output(bench.finish(run)) for run in runs}
        bench.finish(bench.executor.flush())
        return processes

    first = batch()
    bench.finish(asyncio.sleep(0.3))
    assert batch() == first


def test_a_paused_function_cleans_up_when_it_is_cancelled(bench):
    bench.write("""
        import os, signal

        def main(ctx):
            try:
                open("pid", "w").write(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGSTOP)
            finally:
                open("cleaned", "w").write("yes")
    """)
    attempt = bench.attempt(python("main"), grace=5000)
    run, state = bench.start(attempt), Path(f"/proc/{int(bench.read('pid'))}/stat")
    bench.wait_until(lambda: ") T " in state.read_text())
    bench.do(lambda: bench.executor.stop(attempt.run_id, "cancelled"))
    assert bench.finish(run).status == "cancelled" and (bench.folder / "cleaned").exists()


@pytest.mark.parametrize("is_paused", [True, False])
def test_only_a_paused_run_has_its_lease_extended_to_the_end_of_the_invocation(
    cloud, bench, is_paused
):
    worker, seen = cloud.worker, []
    worker.memory, worker.stop_check_seconds = MemoryGuard(bench.executor, 10), 0
    cloud.apply({"job": {"timeout": "1m", "grace": "10s"}})
    run = control.run_now(cloud.engine, "job")

    async def execute(attempt):
        allowance = worker.memory.allowances[run.id]
        allowance.is_used = is_paused
        for _ in range(20):
            await asyncio.sleep(0)
        lease = cloud.engine.read(Run, run.key).due_at - cloud.now
        seen.extend([lease / SECOND, allowance.latest - time.monotonic()])
        return Finished("succeeded")

    cloud.execute = execute
    ended = bench.finish(worker.work(Hint(cloud.now, run.key), cloud.now + 870 * SECOND))
    lease, allowed = (915, 860) if is_paused else (115, 75)
    assert ended.status == "succeeded" and seen[0] == lease
    assert allowed - 10 < seen[1] <= allowed
