"""A real server under real faults."""

import random
import resource
import signal
import subprocess

import psutil
import pytest

from testbed.server import Server, eventually
from tests.backends.local.bursts import kill_in_a_burst
from tockwork import Client
from tockwork.errors import Unavailable

TASKS = """
import os, resource, subprocess, sys, time
from pathlib import Path

def wait_for(ctx):
    Path(f"{ctx.input}.began").touch()
    while not Path(ctx.input).exists():
        time.sleep(0.02)
    return "released"

def hang(ctx):
    subprocess.Popen(["sleep", "600"])
    Path("hanging").touch()
    while True:
        pass

def tidy_up(ctx):
    try:
        Path("began").touch()
        time.sleep(600)
    finally:
        while not Path("go").exists():
            time.sleep(0.02)

def flood(ctx):
    while True:
        print("x" * 10_000)

def leave(ctx):
    os._exit(3)

def fork(ctx):
    if os.fork() == 0:
        while not Path("go").exists():
            time.sleep(0.1)
    return "forked"

def hoard(ctx):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))
    return [bytearray(1 << 24) for _ in range(1000)]
"""


def python(function, **keys):
    return {"action": {"kind": "python", "call": f"tasks:{function}"}, **keys}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    return tmp_path


def begin_waiting(server, name):
    run = server.client.run("wait", name)
    eventually((server.folder / f"{name}.began").exists)
    return run["id"]


def all_gone(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(alive, processes)))


@pytest.mark.parametrize("with_commands", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_kill_in_a_burst_loses_no_record_and_repeats_no_run(tmp_path, seed, with_commands):
    interrupted, never_begun = kill_in_a_burst(tmp_path, random.Random(seed), with_commands)
    assert never_begun <= 32
    assert interrupted <= 128  # Those that had a process, of up to 512 that were claimed.


def test_a_killed_server_takes_its_actions_along_and_records_them_at_restart(folder):
    shell = {"action": {"kind": "shell", "command": "sleep 600 & touch sleeping; wait"}}
    jobs = {"hang": python("hang", overlap="skip"), "shell": shell}
    with Server(folder, jobs=jobs) as server:
        ids = [server.client.run(job)["id"] for job in jobs]
        eventually(lambda: (folder / "hanging").exists() and (folder / "sleeping").exists())
        process_tree = psutil.Process(server.process.pid).children(recursive=True)
    assert len(process_tree) >= 4 and all_gone(process_tree)
    with server:
        assert [server.client.get_run(one)["status"] for one in ids] == ["interrupted"] * 2
        again = server.client.run("hang")["id"]
        eventually(lambda: server.client.get_run(again)["status"] == "running")


@pytest.mark.parametrize("kind", ["python", "shell"])
def test_after_a_kill_no_run_begins_beside_an_old_ones_clean_up(folder, kind):
    script = "trap 'until [ -e go ]; do sleep .05; done' TERM; "
    script += "sh -c ': >began; exec sleep 600' & wait"
    slow = python("tidy_up") if kind == "python" else {"action": {"kind": kind, "command": script}}
    other = {"action": {"kind": "value", "value": 1}}
    jobs = {"slow": slow | {"overlap": "skip", "grace": "10m"}, "other": other}
    with Server(folder, jobs=jobs) as server:
        killed = server.client.run("slow")["id"]
        eventually((folder / "began").exists)
    try:
        with server:
            assert server.finish("other")["status"] == "succeeded"
        with server:  # Killed a second time, as in a crash loop.
            assert server.finish("slow")["reason"] == "overlap"
            (folder / "go").touch()
            assert server.client.wait(killed, timeout=90)["status"] == "interrupted"
    finally:
        (folder / "go").touch()


def test_sigterm_drains_and_a_second_signal_interrupts(folder):
    with Server(folder, "--drain", "10m", jobs={"wait": python("wait_for")}) as server:
        quick, stuck = begin_waiting(server, "quick"), begin_waiting(server, "stuck")
        server.process.terminate()
        eventually(lambda: "Stopping" in server.output.read_text())
        late = server.client.run("wait", "quick")["id"]
        (folder / "quick").touch()
        assert server.client.wait(quick, timeout=90)["status"] == "succeeded"
        assert server.client.get_run(late)["status"] == "queued"
        assert server.stop() == 0
        assert not (server.state / "server.json").exists()
    with server:
        assert "scheduler stopped" in server.client.get_run(stuck)["error"]
        assert server.client.wait(late, timeout=90)["status"] == "succeeded"


def test_the_drain_ends_by_itself(folder):
    with Server(folder, "--drain", "1s", jobs={"wait": python("wait_for")}) as server:
        begin_waiting(server, "never")
        assert server.stop(signal.SIGINT) == 0
    assert "interrupted" in server.output.read_text()


def test_a_second_server_on_one_folder_is_refused_and_disturbs_nothing(folder):
    with Server(folder, jobs={"wait": python("wait_for")}) as server:
        run = begin_waiting(server, "go")
        second = subprocess.run(
            server.command, cwd=folder, capture_output=True, text=True, timeout=90
        )
        assert second.returncode == 1 and "already using" in second.stderr
        (folder / "go").touch()
        assert server.client.wait(run, timeout=90)["status"] == "succeeded"


def test_a_full_disk_refuses_new_work_and_loses_no_outcome(folder):
    with Server(folder, jobs={"wait": python("wait_for")}) as server:
        run = begin_waiting(server, "go")
        process = psutil.Process(server.process.pid)
        usual = process.rlimit(resource.RLIMIT_FSIZE)
        # The database's log is longer than this already, and the server's own output is not.
        process.rlimit(resource.RLIMIT_FSIZE, (8192, usual[1]))
        (folder / "go").touch()
        eventually(lambda: "No run starts" in server.output.read_text())
        for given in ("small", "large" * 10_000):
            with pytest.raises(Unavailable):
                server.client.run("wait", given)
        process.rlimit(resource.RLIMIT_FSIZE, usual)
        assert server.client.wait(run, timeout=90)["output"] == "released"
        assert server.finish("wait", "go")["status"] == "succeeded"
        assert len(server.runs()) == 2


def test_an_outcome_that_could_not_be_stored_survives_a_kill(folder):
    with Server(folder, jobs={"wait": python("wait_for", retry={"count": 1})}) as server:
        run = begin_waiting(server, "go")
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (8192, process.rlimit(resource.RLIMIT_FSIZE)[1]))
        (folder / "go").touch()
        eventually(lambda: "No run starts" in server.output.read_text())
        server.stop(signal.SIGKILL)
    with server:
        ended = server.client.wait(run, timeout=90)
        assert (ended["status"], ended["output"]) == ("succeeded", "released")
        assert len(server.runs()) == 1


def test_actions_that_misbehave_harm_no_neighbour_and_leave_no_process(folder):
    expected = {
        "hang": "timedOut",
        "flood": "timedOut",
        "leave": "failed",
        "fork": "succeeded",
        "hoard": "failed",
    }
    jobs = {
        name: python(name, timeout="3s" if end == "timedOut" else "5m")
        for name, end in expected.items()
    }
    with Server(folder, jobs=jobs | {"wait": python("wait_for")}) as server:
        neighbour = begin_waiting(server, "go")
        ids = {name: server.client.run(name)["id"] for name in jobs}
        ends = {name: server.client.wait(one, timeout=90)["status"] for name, one in ids.items()}
        assert ends == expected
        assert len(server.client.log(ids["flood"]).encode()) <= 1 << 20
        (folder / "go").touch()
        assert server.client.wait(neighbour, timeout=90)["output"] == "released"
        assert server.stop() == 0

    def started_here():
        return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(folder)]

    assert all_gone(started_here())


def test_a_backup_of_a_running_server_restores_whole(folder, tmp_path_factory):
    echo = {"action": {"kind": "value", "value": ["{{ $input }}", "{{ $secrets.KEY | length }}"]}}
    restored = Server(tmp_path_factory.mktemp("restored"), paths=())
    with Server(folder, jobs={"echo": echo}) as server:
        server.client.set_secret("KEY", "seven..")
        run = server.finish("echo", "x" * 50_000)
        waiting = server.client.run("echo", at="2099-01-01")
        server.client.backup(archive := restored.folder / "archive", with_secrets=True)
    Client(state=restored.state).restore(archive)
    with restored:
        assert restored.client.get_run(run["id"]) == run
        assert restored.client.get_run(waiting["id"])["status"] == "queued"
        restored.client.release()
        assert restored.finish("echo", 1)["output"] == [1, 7]


def test_only_the_owner_can_read_the_state(folder):
    with Server(folder, jobs={"wait": python("wait_for")}) as server:
        server.client.set_secret("KEY", "value")
        private = [".", "server.json", "token", "secrets.json", "tockwork.db", "tockwork.db-wal"]
        assert [name for name in private if (server.state / name).stat().st_mode & 0o077] == []


SLOW_TO_TIDY = """
import os, time

def main(ctx):
    open("lock", "w").close()
    try:
        time.sleep(600)
    finally:
        time.sleep(5.5)
        os.remove("lock")
"""


def test_a_stopping_server_waits_out_a_functions_grace(tmp_path):
    (tmp_path / "tasks.py").write_text(SLOW_TO_TIDY)
    jobs = {"a": python("main", grace="1m")}
    with Server(tmp_path, "--drain", "0s", jobs=jobs) as server:
        server.client.run("a")
        eventually((tmp_path / "lock").exists)
        assert server.stop() == 0
        assert not (tmp_path / "lock").exists()
        assert [run["status"] for run in server.start().runs()] == ["interrupted"]
