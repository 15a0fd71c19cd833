"""Commands about runs, against a real server."""

import json
import signal
import subprocess
from functools import partial

import pytest

from testbed.server import eventually
from tests.cli.support import COMMAND, ECHO, on_terminal, shell
from tockwork.backends import wall_clock
from tockwork.schedule.instants import HOUR, from_iso

UNTIL_TOLD = "echo first >&2; until [ -e {0} ]; do sleep 0.05; done; echo second >&2"


def ids(runs):
    return [run["id"] for run in runs]


def running(server, job):
    run = server.client.run(job)["id"]
    eventually(lambda: server.client.get_run(run)["status"] == "running")
    return run


def test_run_prints_the_run(server):
    started = server.json("run", server.save("plain"))
    assert (started["job"], started["trigger"]) == ("plain", "manual")
    assert "tockwork logs --follow plain." in server.cli("run", "plain").stdout


def test_input_as_text_file_and_standard_input(server, tmp_path):
    server.save("echo", ECHO)
    windows = '\ufeff{\r\n "name": "Åsa"\r\n}\r\n'.encode()
    (tmp_path / "input.json").write_bytes(windows)
    for given in ('{"name": "Åsa"}', f"@{tmp_path}/input.json", "@-"):
        run = server.json("run", "echo", "--input", given, "--wait", input=windows)
        assert run["output"] == {"name": "Åsa"}
    assert "No such file" in server.cli("run", "echo", "--input", "@nope", exits=1).stderr


def test_a_large_output_is_whole_in_json_and_cut_for_people(server):
    rows = list(range(20_000))
    run = server.json("run", server.save("large", ECHO), "--input", json.dumps(rows), "--wait")
    assert run["output"] == rows
    assert server.json("show", run["id"]) == run
    shown = server.cli("show", run["id"]).stdout
    assert len(shown.splitlines()) < 80
    assert "--json gives all of it" in shown


@pytest.mark.parametrize("state", ["resumed", "enabled"])
def test_wait_gives_up_on_a_retry_that_is_held(server, state):
    job = server.save(f"until-{state}", shell("exit 1"), retry=1, enabled=state != "enabled")
    if state == "resumed":
        server.client.pause(job)
    result = server.cli("run", job, "--wait", "--json", exits=1)
    assert f"The retry stays queued until {job} is {state}." in result.stderr
    assert json.loads(result.stdout)["status"] == "failed"


def test_a_failed_step_is_named_in_the_list(server):
    steps = [{"kind": "value", "value": 1}, shell("exit 3")]
    server.client.save("stepwise", {"steps": steps})
    server.finish("stepwise")
    assert "step 2: the command exited" in server.cli("runs", "stepwise").stdout


def test_wait_follows_retries(server, tmp_path):
    retry = {"count": 1, "delays": ["1s"]}
    server.save("flaky", shell(f"cd {tmp_path}; test -e seen || ! touch seen"), retry=retry)
    result = server.cli("run", "flaky", "--wait", "--json")
    assert result.stderr.startswith("failed: the command exited with status 1")
    run = json.loads(result.stdout)
    assert (run["status"], run["attempt"]) == ("succeeded", 2)


def test_wait_exits_1_unless_it_succeeds(server):
    shown = server.cli("run", server.save("fails", shell("exit 3")), "--wait", exits=1).stdout
    assert "status 3" in shown
    assert "tockwork logs fails." in shown


def test_a_terminal_shows_progress_while_it_waits(server):
    shown = on_terminal(
        "run", server.save("nap", shell("sleep 3")), "--wait", "--state", server.state
    )
    assert "nap is running" in shown
    assert "succeeded" in shown


def test_reminders(server):
    server.save("remind", ECHO, timezone="Asia/Tokyo")
    first = server.json("run", "remind", "--at", "2127-01-01T09:00", "--key", "k")
    assert first["scheduledFor"] == "2127-01-01T00:00:00.000Z"
    before = wall_clock()
    second = server.json("run", "remind", "--at", "2h", "--key", "k")
    assert before + 2 * HOUR <= from_iso(second["scheduledFor"]) <= wall_clock() + 2 * HOUR
    assert ids(server.json("runs", "remind", "--status", "queued")) == [second["id"]]
    assert server.cli("cancel", "remind", "--key", "k").stdout == f"Cancelled {second['id']}.\n"
    assert "no waiting run" in server.cli("cancel", "remind", "--key", "k", exits=1).stderr
    assert server.json("run", "remind", "--at", "2001-01-01", "--wait")["status"] == "succeeded"


def test_cancel_stops_a_running_action(server):
    run = running(server, server.save("endless", shell("sleep 600")))
    assert run in server.cli("cancel", run).stdout
    assert server.client.wait(run, timeout=60)["status"] == "cancelled"
    assert server.json("cancel", run)["status"] == "cancelled"


@pytest.mark.parametrize("command", ["cancel", "rerun"])
def test_a_jobs_name_in_place_of_a_run_gets_advice(server, command):
    assert "tockwork runs" in server.cli(command, "some-job", exits=1).stderr


def test_rerun_uses_the_old_input_and_the_new_definition(server):
    failed = server.finish(server.save("fixed", shell("false")), {"n": 1})
    server.cli("rerun", failed["id"], "--wait", exits=1)
    server.save("fixed", ECHO)
    assert server.json("rerun", failed["id"], "--wait")["output"] == {"n": 1}
    assert server.json("rerun", failed["id"])["scheduledFor"] == failed["scheduledFor"]


def test_runs_are_filtered_and_newest_first(server):
    server.save("mixed", shell("exit {{ $input }}"))
    good, bad, last = (server.finish("mixed", code) for code in (0, 1, 0))
    assert ids(server.json("runs", "mixed")) == ids([last, bad, good])
    assert ids(server.json("runs", "mixed", "--limit", "1")) == [last["id"]]
    assert ids(server.json("runs", "mixed", "--status", "FAILED")) == [bad["id"]]
    assert ids(server.json("runs", "mixed", "--since", bad["scheduledFor"])) == ids([last, bad])
    assert ids(server.json("runs", "mixed", "--until", bad["scheduledFor"])) == ids([bad, good])
    assert good["id"] in ids(server.json("runs", "--since", "1h"))
    assert server.cli("runs", "--until", "1d").stdout == "No run matches.\n"

    narrow = server.cli("runs", "mixed", COLUMNS="60").stdout
    assert max(map(len, narrow.splitlines())) <= 60
    assert bad["id"] in narrow
    assert "status 1" in narrow


def test_a_time_without_an_offset_is_the_jobs_or_else_this_machines(server, in_tokyo):
    server.save("zoned", timezone="America/Lima")
    run = server.client.run("zoned", at="2130-01-01T12:00Z")["id"]
    assert ids(server.json("runs", "zoned", "--since", "2130-01-01T07:00")) == [run]
    assert server.json("runs", "zoned", "--since", "2130-01-01T07:01") == []
    assert ids(server.json("runs", "--since", "2130-01-01T21:00")) == [run]
    assert server.json("runs", "--since", "2130-01-01T21:01") == []
    assert "2130-01-01 21:00" in server.cli("runs", "zoned").stdout


def test_cancelled_reminders_do_not_bury_those_that_wait(server):
    done = server.finish(server.save("withdrawn"))["id"]
    waiting, *others = (
        server.client.run("withdrawn", at=f"2100-01-0{day}")["id"] for day in range(1, 6)
    )
    for run in others:
        server.client.cancel(run)
    assert ids(server.json("runs", "withdrawn", "--limit", "3")) == [waiting, done]


def test_a_withdrawn_reminder_is_not_the_last_run_once_its_time_has_passed(server):
    failed = server.finish(server.save("taken-back", shell("exit 1")))["id"]
    reminder = server.json("run", "taken-back", "--at", "3s")
    server.client.cancel(reminder["id"])
    eventually(lambda: wall_clock() > from_iso(reminder["scheduledFor"]))
    shown = server.cli("show", "taken-back").stdout
    assert failed in shown and reminder["id"] not in shown
    [job] = server.json("jobs", "--search", "taken-back")
    assert job["lastRun"]["id"] == failed


def test_a_jobs_period_goes_by_the_slot_unless_told_otherwise(server):
    server.save("past", schedule="0 6 * * *", endAt="2025-02-01")
    server.cli("backfill", "past", "--from", "2025-01-01", "--to", "2025-01-03", "--wait")
    [run] = server.json("runs", "past", "--since", "2025-01-02", "--until", "2025-01-02")
    assert run["scheduledFor"].startswith("2025-01-02")
    assert server.json("runs", "past", "--since", "1h") == []
    assert len(server.json("runs", "past", "--since", "1h", "--by", "due")) == 3


def test_reminders_do_not_bury_the_history(server):
    done = server.finish(server.save("busy"))["id"]
    later = [server.client.run("busy", at=f"2100-01-{day:02}")["id"] for day in range(1, 26)]
    assert ids(server.json("runs", "busy")) == [*reversed(later), done]
    assert ids(server.json("runs", "busy", "--limit", "1")) == [done]
    assert ids(server.json("runs", "busy", "--limit", "3")) == [later[-1], later[-2], done]
    result = server.cli("runs", "busy")
    assert len(result.stdout.splitlines()) == 21
    assert done in result.stdout
    assert "tockwork runs busy --status queued" in result.stderr
    queued = server.cli("runs", "busy", "--status", "queued")
    assert "These are the newest 20" in queued.stderr


def test_logs_stay_text(server):
    run = server.finish(server.save("loud", shell(r"printf '[red]a\033[2Jb\n' >&2; exit 1")))["id"]
    result = server.cli("logs", run)
    assert result.stdout == "[red]a\\x1b[2Jb\n"
    assert "failed" in result.stderr
    assert server.cli("logs", "loud").stdout == result.stdout
    assert server.json("logs", run) == {"run": run, "log": "[red]a\x1b[2Jb\n"}
    for command in (["runs", "loud"], ["show", run], ["logs", run]):
        assert "\x1b[2J" not in on_terminal(*command, "--state", server.state)


def test_an_empty_log_is_explained(server):
    assert "no log" in server.cli("logs", server.save("quiet"), exits=1).stderr
    run = server.finish("quiet")["id"]
    result = server.cli("logs", run)
    assert result.stdout == ""
    assert f"tockwork show {run}" in result.stderr


def test_follow_prints_while_the_run_goes_on(server, tmp_path):
    run = running(server, server.save("followed", shell(UNTIL_TOLD.format(tmp_path / "go"))))
    command = [*COMMAND, "logs", run, "--follow", "--state", server.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "first\n"
        (tmp_path / "go").touch()
        assert follower.stdout.read() == "second\n"
    assert follower.returncode == 0


def test_ctrl_c_leaves_the_run_going_without_a_traceback(server, tmp_path):
    server.save("patient", shell(UNTIL_TOLD.format(tmp_path / "go")))
    command = [*COMMAND, "run", "patient", "--wait", "--state", server.state]
    # Tests that were started in the background inherit an ignored SIGINT.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as entry:
        [run] = eventually(lambda: list(server.client.runs("patient", status="running")))
        entry.send_signal(signal.SIGINT)
        assert "Traceback" not in entry.stderr.read()
    assert entry.returncode == 1
    (tmp_path / "go").touch()
    assert server.client.wait(run["id"], timeout=60)["status"] == "succeeded"


def test_backfill(server):
    server.save("daily", schedule="0 0 * * *", timezone="Asia/Tokyo")
    period = ("backfill", "daily", "--from", "2020-01-01", "--to", "2020-01-03")
    slots = [f"{day}T15:00:00.000Z" for day in ("2019-12-31", "2020-01-01", "2020-01-02")]
    assert server.json(*period, "--dry-run") == {"slots": slots, "succeeded": 0, "running": 0}
    assert server.json("runs", "daily") == []

    assert "Wed 2020-01-01 00:00:00 JST" in server.cli(*period).stdout
    eventually(lambda: len(server.json("runs", "daily", "--status", "succeeded")) == 3)
    assert "3 slots had succeeded; --all" in server.cli(*period).stdout
    assert server.json(*period, "--all", "--dry-run")["slots"] == slots


def test_a_long_backfill_is_listed_by_its_ends(server):
    server.save("long", schedule="@daily")
    shown = server.cli(
        "backfill", "long", "--from", "2020-01-01", "--to", "2020-12-31", "--dry-run"
    )
    lines = shown.stdout.splitlines()
    assert (lines[0], lines[11]) == ("Would run 366 slots of long, oldest first:", "  ... 346 more")
    assert "2020-12-31" in lines[-1]
    assert (
        len(server.json("backfill", "long", "--from", "3d", "--to", "now", "--dry-run")["slots"])
        == 3
    )
