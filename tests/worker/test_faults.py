"""Actions that misbehave, and a server that dies."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import uvloop

from testbed.waiting import eventually
from tests.worker.harness import is_alive, output, python
from tockwork.limits import LOG_BYTES
from tockwork.worker.process import fork_server, process_tree
from tockwork.worker.process.wire import INTERRUPTION

TASKS = """
    import asyncio, os, pathlib, signal, subprocess, time

    def note(name, *pids):
        pathlib.Path("note").write_text(" ".join(map(str, pids)))
        os.rename("note", name)

    def neighbour(ctx):
        note("neighbour", os.getpid())
        while not os.path.exists("go"):
            time.sleep(0.01)
        return "unharmed"

    def process_tree(ctx):
        plain = subprocess.Popen(["sleep", "600"])
        pids = [os.getpid(), plain.pid]
        if os.uname().sysname == "Linux":
            daemon = "setsid sleep 600 >/dev/null & echo $!"
            pids.append(int(subprocess.check_output(daemon, shell=True)))
        note("process_tree", *pids)
        return pids

    def hang(ctx):
        process_tree(ctx)
        print("hanging")
        time.sleep(600)

    def deaf(ctx):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        hang(ctx)

    async def hang_async(ctx):
        note("process_tree", os.getpid())
        await wait_for_ever()

    async def wait_for_ever():
        await asyncio.Event().wait()
"""


@pytest.fixture(params=[uvloop.new_event_loop, asyncio.new_event_loop], ids=["uvloop", "asyncio"])
def new_loop(request):
    return request.param


@pytest.fixture(autouse=True)
def tasks(bench):
    bench.write(TASKS)


def wait_for_deaths(bench, pids):
    bench.wait_until(lambda: not any(map(is_alive, pids)))


OUT_OF_MEMORY = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    bytearray(2**31)
"""


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("sys.exit(3)", "called sys.exit(3)"),
        ("sys.exit('no rows')", "called sys.exit('no rows')"),
        ("sys.exit(0)", None),
        ("os._exit(0)", "the process exited with status 0 before the function returned"),
        ("import ctypes; ctypes.string_at(0)", "the process crashed: Segmentation fault"),
        ("os.kill(os.getpid(), 9)", "the process was killed (SIGKILL), as happens when memory"),
        ("os.killpg(0, 15)", "the process crashed: Terminated"),
        ("os.fork() and os._exit(4); time.sleep(600)", "the process exited with status 4"),
        ("os.closerange(3, 1000); time.sleep(600)", "the process was killed"),
        ("os.fork()", None),
        (OUT_OF_MEMORY, "MemoryError"),
    ],
)
def test_a_crash_harms_neither_a_neighbour_nor_the_next_run(bench, body, error):
    neighbour = bench.start(bench.attempt(python("neighbour")))
    bench.read("neighbour")

    outcome = bench.call(body)

    if error is None:
        assert output(outcome) is None
    else:
        assert outcome.status == "failed"
        assert outcome.error.startswith(error)
    assert output(bench.call("return len(bytes(2**30))")) == 2**30
    bench.write("", "go")
    assert output(bench.finish(neighbour)) == "unharmed"


def test_a_segfault_leaves_its_place_in_the_log(bench):
    log = bench.call("print('before'); import ctypes; ctypes.string_at(0)").log

    assert log.startswith("before\n")
    assert "line 3 in main" in log


def test_an_endless_flood_is_bounded_and_can_be_stopped(bench):
    bench.write("import os\ndef main(ctx): print('first'); os.system('yes ää')", "flood.py")
    attempt = bench.attempt(python("main", "flood"))
    flood = bench.start(attempt)
    bench.wait_until(lambda: bench.saved and "left out" in bench.saved[-1])

    assert bench.call("print('quiet')").log == "quiet\n"

    bench.executor.stop(attempt.run_id, "cancelled")
    log = bench.finish(flood).log
    assert log.startswith("first\nää\n")
    assert LOG_BYTES * 0.99 < len(log.encode()) <= LOG_BYTES


@pytest.mark.parametrize("function", ["hang", "deaf"])
@pytest.mark.parametrize("status", ["cancelled", "interrupted"])
def test_stopping_kills_the_function_and_all_that_it_started(bench, function, status):
    attempt = bench.attempt(python(function))
    task = bench.start(attempt)
    pids = bench.read("process_tree").split()

    assert bench.executor.stop(attempt.run_id, status)

    assert bench.finish(task).status == status
    assert not is_alive(pids[0])
    wait_for_deaths(bench, pids)
    assert not bench.executor.stop(attempt.run_id, status)


def test_stopping_a_command_kills_what_it_started_in_other_groups(bench):
    command = "set -m; sleep 600 & echo $! > half; mv half job; wait"
    attempt = bench.attempt({"kind": "shell", "shell": "bash", "command": command})
    task = bench.start(attempt)
    pid = int(bench.read("job"))
    assert os.getpgid(pid) == pid

    bench.executor.stop(attempt.run_id, "cancelled")

    assert bench.finish(task).status == "cancelled"
    wait_for_deaths(bench, [pid])


def test_a_timeout_kills_even_a_function_that_never_yields(bench):
    bench.write("import os\ndef main(ctx): return sum(range(ctx.input)) or os.getpid()", "busy.py")
    pid = output(bench.run(python("main", "busy"), input=0))

    outcome = bench.run(python("main", "busy"), input=10**15, timeout=200, grace=100)

    assert (outcome.status, outcome.error) == ("timedOut", "timed out after 200ms")
    assert not is_alive(pid)


@pytest.mark.parametrize(("function", "place"), [("hang", "hang"), ("hang_async", "wait_for_ever")])
def test_a_stopped_run_says_where_it_was(bench, function, place):
    attempt = bench.attempt(python(function), grace=60_000)
    task = bench.start(attempt)
    bench.read("process_tree")
    bench.executor.stop(attempt.run_id, "cancelled")

    log = bench.finish(task).log

    assert "Stopped here" in log
    assert f", in {place}\n" in log
    assert "tockwork/worker" not in log


def test_a_stop_that_comes_during_a_native_call_lets_the_next_call_clean_up(bench):
    bench.write(
        """
        import os, signal, sqlite3
        from tockwork.worker.process.wire import INTERRUPTION

        def main(ctx):
            os.mkdir("lock")
            os.mkdir("second")
            holder = sqlite3.connect("db")
            holder.execute("begin exclusive")
            waiter = sqlite3.connect("db", timeout=0.5)
            signal.signal(signal.SIGALRM, signal.getsignal(INTERRUPTION))
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            try:
                waiter.execute("create table t(x)")
            finally:
                os.rmdir("lock")
                os.rmdir("second")
        """
    )
    assert bench.run(python("main"), grace=60_000).error == "stopped"
    # Just as with Ctrl-C, which Python acts on when its next call returns.
    assert [(bench.folder / name).exists() for name in ("lock", "second")] == [False, True]


def test_a_function_is_stopped_before_its_command_is(monkeypatch):
    sent = []
    monkeypatch.setattr(process_tree, "tree", lambda pid: [pid, pid + 1])
    monkeypatch.setattr(process_tree, "children_of", lambda *_, **__: [])
    monkeypatch.setattr(os, "kill", lambda *pid_and_signal: sent.append(pid_and_signal))
    fork_server._interrupt(fork_server._Forked(1000))
    assert sent.index((1000, INTERRUPTION)) < sent.index((1001, signal.SIGTERM))


def test_what_a_finished_function_leaves_running_lives_until_a_freeze(bench):
    child, *left = output(bench.run(python("process_tree")))
    assert not is_alive(child)
    assert all(map(is_alive, left))

    bench.finish(bench.executor.flush())

    wait_for_deaths(bench, left)


def test_a_subprocess_that_is_left_may_print_and_outlives_the_server(bench):
    script = "until [ -e go ]; do sleep .02; done; echo out; echo 1 >printed; exec sleep 600"
    pid = output(
        bench.call(f"import subprocess; return subprocess.Popen(['sh', '-c', {script!r}]).pid")
    )
    bench.write("", "go")
    bench.read("printed")
    bench.finish(bench.executor.close())

    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


def test_a_thread_that_never_ends_is_timed_out(bench):
    outcome = bench.call("import threading; threading.Timer(600, print).start()", timeout=300)
    assert outcome.status == "timedOut"


def test_a_child_that_died_while_idle_costs_no_run(bench):
    bench.write("import os\ndef main(ctx): return os.getpid()", "idle.py")
    pid = output(bench.run(python("main", "idle")))
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))  # The loop stands still, so it misses the death.

    assert output(bench.run(python("main", "idle"))) != pid


def test_a_dead_fork_server_is_replaced(bench):
    outcome = bench.call("os.kill(os.getppid(), 9); time.sleep(600)")

    assert outcome.error == "the process that starts actions died"
    assert output(bench.call("return 1")) == 1


def test_cancelling_the_callers_task_kills_too(bench):
    task = bench.start(bench.attempt(python("hang")))
    pids = bench.read("process_tree").split()

    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        bench.finish(task)
    wait_for_deaths(bench, pids)


def test_closing_interrupts_and_leaves_no_process(bench):
    task = bench.start(bench.attempt(python("hang")))
    pids = bench.read("process_tree").split()

    bench.finish(bench.executor.close())

    assert not any(map(is_alive, pids))
    assert bench.finish(task).status == "interrupted"


SERVER = """
import pathlib, signal, sys, uvloop
from tests.worker.harness import Bench, python

signal.signal(signal.SIGINT, lambda *_: (bench.folder / "go").touch())
bench = Bench(pathlib.Path(sys.argv[1]), uvloop.new_event_loop())
shell = "sleep 600 & echo $PPID $$ $! > half; mv half shell; wait"
bench.start(bench.attempt({"kind": "shell", "command": shell}))
bench.read("shell")
bench.start(bench.attempt(python("deaf")))
bench.read("process_tree")
print(bench.run(python("neighbour")).output, flush=True)
bench.finish(bench.executor.close())
"""


@pytest.fixture
def server(bench):
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, bench.folder],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as server:
        try:
            bench.read("neighbour")
            yield server
        finally:
            server.kill()


def test_nothing_survives_a_killed_server(bench, server):
    pids = [
        pid for name in ("shell", "process_tree", "neighbour") for pid in bench.read(name).split()
    ]
    assert all(map(is_alive, pids))

    server.kill()

    wait_for_deaths(bench, pids)


def test_ctrl_c_reaches_the_server_alone(server):
    os.killpg(server.pid, signal.SIGINT)

    assert server.stdout.read() == b'"unharmed"\n'
