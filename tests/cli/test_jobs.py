"""Commands about jobs, against a real server."""

import json

from tests.cli.support import ECHO, VALUE, cli, cli_json, on_terminal, shell, write_jobs


def test_an_empty_installation_says_what_to_do_next(empty_server):
    assert "tockwork apply . --state" in empty_server.cli("jobs").stdout
    assert "tockwork run JOB" in empty_server.cli("runs").stdout
    assert "tockwork secret set" in empty_server.cli("secret", "list").stdout
    for command in (["jobs"], ["runs"], ["secret", "list"]):
        assert empty_server.json(*command) == []


def test_the_installation_is_chosen_by_option_before_variable(server, tmp_path):
    here, nowhere = str(server.state), str(tmp_path)
    assert cli_json("status", TOCKWORK_STATE=here)["home"] == "local"
    assert cli_json("status", "--state", here, TOCKWORK_STATE=nowhere)["well"]
    assert cli_json("status", "--state", here, TOCKWORK_STACK="prod")["well"]


def test_jobs_by_tag_and_name(server):
    server.save("tagged-a", tags=["finance"], schedule="0 9 * * *")
    server.save("tagged-b", enabled=False)
    [job] = server.json("jobs", "--tag", "finance")
    assert (job["name"], job["enabled"], job["paused"]) == ("tagged-a", True, False)
    assert len(job["nextRuns"]) == 5
    _, first, second = server.cli("jobs", "--search", "tagged").stdout.splitlines()
    assert first.split()[:4] == ["tagged-a", "active", "At", "09:00"]
    assert second.split() == ["tagged-b", "disabled", "On", "demand"]
    assert "Tags in use: finance" in server.cli("jobs", "--tag", "finanse").stdout


def test_show_a_job(server):
    server.save("shown", schedule="0 9 * * *", timezone="Asia/Tokyo", description="[b]x\x1b[2J")
    assert "tockwork run shown --wait" in server.cli("show", "shown").stdout
    run = server.finish("shown")
    shown = server.cli("show", "shown").stdout
    assert shown.count("09:00:00 JST") == 5
    assert "[b]x\\x1b[2J" in shown
    assert "kind: value" in shown
    assert run["id"] in shown
    assert server.json("show", "shown")["lastRun"]["id"] == run["id"]
    assert "did you mean 'shown'" in server.cli("show", "shwon", exits=1).stderr


def test_a_failing_job_stands_out_but_the_scheduler_is_healthy(server):
    server.finish(server.save("broken", shell("exit 3")))
    assert "1 unhealthy job: tockwork show broken" in server.cli("jobs").stdout
    status = server.cli("status").stdout
    assert status.startswith("The local server is healthy.")
    assert "broken: failing" in status


def test_status_exits_1_when_unhealthy(server, monkeypatch):
    signal = {"name": "tick", "well": False, "message": "The scheduler has stopped."}
    unhealthy = {**server.client.status(), "well": False, "signals": [signal]}
    monkeypatch.setattr("tockwork.client.Client.status", lambda client: unhealthy)
    assert "BAD  The scheduler has stopped." in server.cli("status", exits=1).stdout
    assert server.json("status", exits=1) == unhealthy


def test_status_of_a_server_that_is_not_running(tmp_path):
    health = cli_json("status", "--state", tmp_path, exits=1)
    assert not health["well"]
    assert "No server is running" in health["reasons"][0]


def test_schedule_text_reads_back_exactly(server):
    server.save("texted")
    text = "TZ=Europe/Oslo\r\n0 2 * * Mon  # för säkerhets skull\r\n0 3 * * *"
    result = server.cli("schedule", "texted", "-", input=("\ufeff" + text).encode())
    assert result.stdout.count("02:00:00 CE") == 5
    assert "only the first cron line" in result.stderr
    assert "minute" in server.cli("schedule", "texted", "-", input="61 * * * *", exits=1).stderr
    assert server.cli("schedule", "texted").stdout_bytes == text.encode()
    assert server.json("schedule", "texted") == {"job": "texted", "text": text}
    assert server.json("schedule", "texted", "-", input="")["nextRuns"] == []


def test_pause_and_resume(server):
    server.save("pausing", schedule="0 9 * * *")
    assert "tockwork resume pausing" in server.cli("pause", "pausing").stdout
    assert server.client.job("pausing")["paused"]
    assert "Next run: " in server.cli("resume", "pausing").stdout
    assert server.json("pause", "pausing")["paused"]
    assert not server.json("resume", "pausing")["paused"]
    assert "enabled: false" in server.cli("resume", server.save("off", enabled=False)).stdout


def test_delete(server):
    server.save("elder")
    server.save("younger", schedule={"kind": "afterParent", "parent": "elder"})
    assert "younger" in server.cli("delete", "elder", exits=1).stderr
    assert server.cli("delete", "younger").stdout == "Deleted younger.\n"
    assert server.json("delete", "elder") == {"job": "elder", "deleted": True}
    assert "no job named" in server.cli("show", "elder", exits=1).stderr


def test_apply_shows_changes_field_by_field(empty_server, tmp_path):
    server, file = empty_server, tmp_path / "jobs.json"
    same, steps = {"action": VALUE}, [VALUE, {"kind": "http", "url": "https://a.example"}]
    write_jobs(file, {"edited": {"steps": steps, "retry": 1}, "same": same, "gone": same})
    assert server.cli("apply", file).stdout == "+ edited\n+ gone\n+ same\nJobs: 3 created.\n"
    server.save("by-hand")

    steps[1]["url"] = "https://b.example"
    write_jobs(file, {"edited": {"steps": steps, "timeout": "1m"}, "same": same})
    rehearsal = server.cli("apply", file, "--prune", "--dry-run").stdout.splitlines()
    assert rehearsal == [
        "~ edited",
        '    steps[1].url: "https://a.example" -> "https://b.example"',
        '    timeout: (not set) -> "1m"',
        "    retry: 1 -> (not set)",
        "- gone",
        "Jobs: 1 updated, 1 deleted, 1 unchanged. This was a dry run: nothing was saved.",
    ]
    assert [one["job"] for one in server.json("apply", file)["changes"]] == ["edited"]
    assert server.cli("apply", file, "--prune").stdout == "- gone\nJobs: 1 deleted, 2 unchanged.\n"
    assert [job["name"] for job in server.json("jobs")] == ["by-hand", "edited", "same"]


def test_apply_checks_against_saved_jobs_and_an_error_saves_nothing(server, tmp_path):
    server.save("saved-handler")
    jobs = {"one": {"onFailure": "saved-handler", "action": VALUE}}
    file = write_jobs(tmp_path / "a.json", {**jobs, "two": {"onFailure": "no", "action": VALUE}})
    assert f"{file}:11: two: onFailure" in server.cli("apply", file, exits=1).stderr
    assert server.json("jobs", "--search", "one") == []
    server.cli("apply", write_jobs(file, jobs))
    assert str(file) in server.cli("delete", "one").stdout


def test_export_applies_back_unchanged(empty_server, tmp_path):
    server = empty_server
    jobs = {"a": {"schedule": "0 9 * * *", "description": "på", "action": ECHO}}
    file = write_jobs(tmp_path / "jobs.json", jobs, settings={"timezone": "Europe/Oslo"})
    assert 'timezone: (not set) -> "Europe/Oslo"' in server.cli("apply", file).stdout
    assert server.json("export") == json.loads(file.read_text())
    (tmp_path / "exported.yaml").write_bytes(server.cli("export").stdout_bytes)
    assert server.cli("apply", tmp_path / "exported.yaml").stdout == "Jobs: 1 unchanged.\n"


def test_a_narrow_terminal_gets_a_table_that_fits(server):
    server.save("wordy", schedule="5,10 1,2,3 1-9 Jan,Mar Mon", timezone="America/Argentina/Salta")
    shown = on_terminal("jobs", "--search", "wordy", "--state", server.state, NO_COLOR="1")
    assert "…" in shown
    assert max(map(len, shown.splitlines())) <= 80
    assert "Argentina/Salta" in cli("jobs", "--state", server.state).stdout
