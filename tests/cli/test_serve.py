"""What `serve` prints, and that printing never gets in the scheduler's way."""

import json
import os
import pty
import re
import subprocess

import pytest

from testbed.server import eventually
from tests.cli.support import COMMAND, VALUE, Served, shell, write_jobs


def test_it_prints_the_link_the_jobs_the_runs_and_the_edits(tmp_path):
    jobs = {"good": {"schedule": "0 9 1 1 *", "action": VALUE}}
    jobs["bad"] = {"action": shell(r"printf 'a\033[2Jb' >&2; exit 3")}
    file = write_jobs(tmp_path / "jobs.json", jobs)
    with Served(tmp_path, file) as server:
        eventually(lambda: re.search(r"^good +active +At 09:00", server.stdout, re.M))
        assert f"Console: {server.client.url}\n" in server.stdout

        good, bad = server.finish("good")["id"], server.finish("bad")["id"]
        eventually(lambda: bad in server.stdout)
        assert re.search(rf"^\d\d:\d\d:\d\d  succeeded +\S+  {good}$", server.stdout, re.M)
        assert re.search(rf"failed +\S+  {bad}\s+the command exited with status 3", server.stdout)

        file.write_text("jobs: {good: {shedule: '@daily'}}")
        eventually(lambda: "did you mean 'schedule'" in server.stderr)
        assert "the jobs stay as they were" in server.stderr

        write_jobs(file, {"good": {"schedule": "0 8 1 1 *", "action": VALUE}})
        eventually(lambda: '- bad\n~ good\n    schedule: "0 9 1 1 *" -> "0 8' in server.stdout)
        token = server.client.token
        assert server.stop() == 0
    assert token not in server.stdout + server.stderr
    assert "\x1b" not in server.stdout


def test_a_terminal_gets_a_link_that_signs_in(tmp_path):
    ours, theirs = pty.openpty()
    with Served(tmp_path, stdout=theirs) as server, os.fdopen(ours) as terminal:
        assert "running" in terminal.readline()
        assert f"{server.client.url}/#token={server.client.token}" in terminal.readline()
    os.close(theirs)


def test_the_example_shows_runs(tmp_path):
    with Served(tmp_path, "--example") as server:
        assert eventually(lambda: re.search(r"succeeded .* take-orders\.", server.stdout))


def test_json_prints_the_address_alone(tmp_path):
    with Served(tmp_path, "--json") as server:
        url, run = server.client.url, server.finish(server.save("a"))["id"]
        server.stop()
    assert json.loads(server.stdout) == {"url": url}
    assert run in server.stderr


@pytest.mark.parametrize("reader", ["stuck", "gone"])
def test_runs_go_on_when_nobody_reads(tmp_path, reader):
    """The errors alone fill a pipe several times."""
    each = {"kind": "afterParent", "parent": "start", "forEach": "range(1500) | list"}
    failing = {"kind": "value", "value": "{{ $input." + "long" * 30 + " }}"}
    jobs = {"start": {"action": VALUE}, "each": {"schedule": each, "action": failing}}
    reading, writing = os.pipe()
    with Served(tmp_path, write_jobs(tmp_path / "jobs.json", jobs), stdout=writing) as server:
        os.close(writing)
        if reader == "gone":
            os.close(reading)
        server.finish("start")
        eventually(lambda: len(list(server.client.runs("each", status="failed"))) == 1500)
        assert (server.stop(), server.stderr) == (0, "")
    if reader == "stuck":
        os.close(reading)


def test_it_runs_with_its_standard_streams_closed(tmp_path):
    server = Served(tmp_path)
    server.command = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *server.command]
    with server:
        assert server.finish(server.save("a", shell("echo hello")))["output"].strip() == "hello"
        assert server.stop() == 0


def startup_error(*arguments):
    ended = subprocess.run([*COMMAND, "serve", *arguments], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert ended.stderr.startswith("Error: ")
    return ended.stderr


def test_what_stops_it_from_starting_is_told_in_a_sentence(server, tmp_path):
    file = write_jobs(tmp_path / "jobs.json", {"a": {}})
    port = server.client.url.rpartition(":")[2]
    assert "jobs.json:3: a" in startup_error(file, "--port", "0", "--state", tmp_path / "state")
    assert "another server" in startup_error("--port", "0", "--state", server.state)
    assert f"port {port}" in startup_error("--port", port, "--state", tmp_path / "state")
