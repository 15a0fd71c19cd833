"""A real server that is hung up on, or loses a part of itself."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest

from testbed.server import Server, eventually
from tockwork.api.site import Site
from tockwork.backends.local.hosting import hosting
from tockwork.backends.local.listening import listen

WAIT = {"action": {"kind": "shell", "command": "touch began; until [ -e go ]; do sleep 0.05; done"}}
ON_A_TERMINAL = """
import fcntl, os, signal, sys, termios
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests themselves may run under nohup.
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""


def begin(server):
    run = server.client.run("wait")["id"]
    eventually((server.folder / "began").exists)
    return run


def unhealthy(server):
    return [one["name"] for one in server.client.status()["signals"] if not one["well"]]


@pytest.mark.parametrize("prefix", [[], ["nohup"]])
def test_sighup_reloads_and_a_closed_terminal_drains_unless_under_nohup(tmp_path, prefix):
    server = Server(tmp_path, "--drain", "5m", jobs={"wait": WAIT})
    window, terminal = os.openpty()
    with server.output.open("ab") as output:
        server.process = subprocess.Popen(
            [sys.executable, "-c", ON_A_TERMINAL, *prefix, *server.command],
            cwd=tmp_path,
            stdin=terminal,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    os.close(terminal)

    def reloads():
        return server.output.read_text().count("Reloaded the job files")

    try:
        server._connect()
        run = begin(server)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: reloads() == 1)
        os.close(window)
        if prefix:
            eventually(lambda: reloads() == 2)
            assert unhealthy(server) == []
            server.process.terminate()
        eventually(lambda: unhealthy(server) == ["stopping"])
        server.process.send_signal(signal.SIGHUP)
        (tmp_path / "go").touch()
        assert server.process.wait(90) == 0
        lines = server.output.read_text().splitlines()
        assert any(run in line and "succeeded" in line for line in lines)
    finally:
        server.stop(signal.SIGKILL)


def test_a_server_whose_database_is_gone_is_unhealthy(tmp_path):
    with Server(tmp_path, jobs={"wait": WAIT}) as server:
        eventually(lambda: unhealthy(server) == [])
        (server.state / "tockwork.db").unlink()
        assert unhealthy(server) == ["state"]


def test_a_server_starts_and_runs_its_other_jobs_beside_a_damaged_one(tmp_path):
    with Server(tmp_path, jobs={"bad": WAIT, "good": {"action": {"kind": "value", "value": 1}}}):
        pass
    server = Server(tmp_path)
    with closing(sqlite3.connect(server.state / "tockwork.db")) as db, db:
        db.execute("UPDATE items SET body = '{' WHERE pk = 'job#bad'")
    with server:
        assert server.finish("good")["status"] == "succeeded"
        assert any("job#bad" in reason for reason in server.client.status()["reasons"])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_site_that_can_no_longer_answer_says_so():
    listener, on_failure = listen(0), Mock()
    listener.close()
    with hosting(Site(Mock(), token="token"), listener, on_failure):
        eventually(lambda: on_failure.called)
