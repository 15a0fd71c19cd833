"""`cancel` and `rerun` with --job."""

import pytest

from testbed.waiting import eventually
from tests.cli.support import on_terminal
from tockwork import Client


def reminders(server, job, count):
    server.save(job)
    for _ in range(count):
        server.client.run(job, at="2999-01-01T00:00")


def test_it_says_how_many_and_asks_first(server):
    reminders(server, "asked", 3)
    words = "cancel", "--job", "asked", "--status", "queued"
    assert "has no queued run to cancel" in server.cli(*words).stderr
    refusal = server.cli(*words, "--future", exits=2).stderr
    assert "cancel 3 queued runs of asked" in refusal and "--yes" in refusal
    shown = on_terminal(*words, "--future", "--state", server.state, typed="y\n")
    assert "Cancel 3 queued runs of asked?" in shown
    assert "3/3" in shown and "Cancelled 3 runs." in shown


def test_an_interrupted_command_goes_on_when_repeated(server, monkeypatch):
    reminders(server, "many", 5)
    words = "cancel", "--job", "many", "--status", "queued", "--future", "--yes"
    monkeypatch.setattr("tockwork.client.bulk.RUNS_PER_REQUEST", 2)
    send, methods = Client._send, []

    def interrupted(client, method, *arguments, **query):
        methods.append(method)
        if methods.count("POST") == 2:
            raise KeyboardInterrupt
        return send(client, method, *arguments, **query)

    with monkeypatch.context() as patch:
        patch.setattr(Client, "_send", interrupted)
        assert "The same command goes on" in server.cli(*words, exits=1).stderr
    assert server.json(*words) == {"count": 3}


def test_rerun_takes_a_relative_time(server):
    server.save("bad", {"kind": "value", "value": "{{ $input.absent }}"})
    server.cli("run", "bad", "--wait", exits=1)
    words = "rerun", "--job", "bad", "--status", "failed", "--yes"
    assert server.json(*words, "--until", "1h") == {"count": 0}
    assert "Rerunning 1 run" in server.cli(*words, "--since", "1h").stdout


@pytest.mark.parametrize(
    "words",
    [
        "cancel",
        "rerun",
        "cancel --job a",
        "cancel --status queued",
        "cancel a --future",
        "cancel a --job a --status queued",
        "rerun --job a --status failed --wait",
        "rerun --job a --status faild",
    ],
)
def test_options_that_do_not_go_together_are_refused(server, words):
    assert "Error" in server.cli(*words.split(), exits=2).stderr


def test_it_says_that_a_backfill_goes_on(server):
    server.save("days", {"kind": "callback"}, schedule="0 6 * * *", endAt="2025-02-01")
    server.client.backfill("days", "2025-01-01", "2025-01-03")
    eventually(lambda: server.runs("days", "running"))
    [backfill] = server.client.backfills("days")
    told = server.cli("cancel", "--job", "days", "--status", "running", "--yes").stderr
    assert "will still start 2 slots" in told and f"--cancel {backfill['id']}" in told
    eventually(lambda: len(server.runs("days")) == 2)

    assert "stops its backfill too" in server.cli("cancel", server.runs("days")[0]["id"]).stderr
    eventually(lambda: server.client.backfills("days")[0]["status"] == "cancelled")
