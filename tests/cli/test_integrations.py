"""Secrets, webhooks, watchers and notices, against a real server."""

import pytest
import urllib3

from testbed.loopback import reply, serving
from testbed.server import eventually
from tests.cli.support import ECHO, on_terminal, shell


def holds(server, value):
    """Values cannot be read back, so a job compares."""
    comparison = {"kind": "value", "value": "{{ ($secrets.WORD ~ '.') == $input }}"}
    return server.finish(server.save("compare", comparison), value + ".")["output"]


@pytest.fixture
def receiver():
    """Accepts a POST to /good, and refuses any other."""
    with serving() as http:
        http.routes["/good"], http.answer = reply(status=204), reply(status=404)
        yield http


@pytest.mark.parametrize(
    ("given", "value"),
    [("sesame\n", "sesame"), ("\ufeffsésame\r\n", "sésame"), (" two\nlines\n\n", " two\nlines\n")],
)
def test_a_secret_loses_only_its_final_newline(server, given, value):
    assert server.cli("secret", "set", "WORD", input=given.encode()).output == "Set WORD.\n"
    assert holds(server, value)


def test_a_terminal_is_asked_for_the_secret_without_echo(server):
    shown = on_terminal("secret", "set", "WORD", "--state", server.state, typed="hunter22\n")
    assert "hunter22" not in shown
    assert holds(server, "hunter22")


@pytest.mark.parametrize("words", [["WORD", "hunter22"], ["WORD=hunter22"]])
def test_a_value_on_the_command_line_is_refused_and_not_repeated(server, words):
    result = server.cli("secret", "set", *words, exits=2)
    assert "standard input" in result.stderr
    assert "hunter22" not in result.output


def test_an_empty_secret_is_refused(server):
    assert "empty" in server.cli("secret", "set", "BLANK", input="\n", exits=1).stderr


def test_secrets_are_listed_and_deleted(server):
    assert server.json("secret", "set", "BRIEF", input="value") == {"name": "BRIEF", "set": True}
    assert "BRIEF" in server.json("secret", "list")
    assert "BRIEF" in server.cli("secret", "list").stdout.splitlines()
    assert server.json("secret", "delete", "BRIEF") == {"name": "BRIEF", "deleted": True}
    assert "no secret" in server.cli("secret", "delete", "BRIEF", exits=1).stderr


def test_the_hooks_url_is_ready_to_call_until_it_is_rotated(server):
    server.save("hooked", ECHO, trigger={"kind": "webhook"})
    url = server.cli("hook", "hooked").stdout.removesuffix("\n")
    assert urllib3.request("POST", url, json={}).status == 202
    renewed = server.json("hook", "hooked", "--rotate")["url"]
    assert urllib3.request("POST", url, json={}).status == 401
    assert urllib3.request("POST", renewed, json={}).status == 202
    assert "tockwork hook hooked" in server.cli("show", "hooked").stdout
    assert "no webhook" in server.cli("hook", server.save("unhooked"), exits=1).stderr


def test_a_signed_hook_says_what_its_calls_need(server):
    server.save("signed", trigger={"kind": "webhook", "verify": "github", "secret": "GH"})
    assert "github" in server.cli("hook", "signed").stderr


def test_test_notice(server, receiver):
    url = receiver.url
    server.save("noted", notify={"to": f"{url}/good"})
    assert server.cli("test-notice", "noted").stdout.startswith("Sent to ")
    assert b"noted" in receiver.requests[0].body
    server.save("noted", notify={"to": [f"{url}/good", f"{url}/bad"]})
    sent, unsent = server.cli("test-notice", "noted", exits=1).stdout.splitlines()
    assert (sent[:4], unsent[:8]) == ("Sent", "Not sent")
    assert "404" in unsent
    assert not server.json("test-notice", "noted", exits=1)["sent"]


def test_an_unsent_notice_shows_on_its_job_and_in_status(server, receiver):
    server.finish(server.save("unheard", shell("false"), notify={"to": f"{receiver.url}/bad"}))
    eventually(lambda: server.client.job("unheard")["unsentNotices"])
    assert "404" in server.cli("show", "unheard").stdout
    shown = server.cli("status", exits=int(not server.client.status()["well"])).stdout
    assert "unheard: 'failed' to " in shown


def test_test_trigger_moves_nothing(server, tmp_path):
    trigger = {"kind": "folder-watch", "path": str(tmp_path), "quietFor": "0s", "every": "1d"}
    server.save("watching", trigger=trigger | {"when": "$input.name == 'a.csv'"})
    eventually(lambda: server.client.job("watching")["watcher"]["hasBaseline"])
    assert "Nothing is new" in server.cli("test-trigger", "watching").stdout
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x")
    shown = server.cli("test-trigger", "watching").stdout
    assert "would start a run" in shown
    assert "is filtered out" in shown
    events = server.json("test-trigger", "watching")["events"]
    assert sorted(event["input"]["name"] for event in events) == ["a.csv", "b.csv"]
    assert server.json("runs", "watching") == []


def test_a_poll_that_fails(server, tmp_path):
    server.save("blind", trigger={"kind": "folder-watch", "path": str(tmp_path / "gone")})
    assert "the poll failed" in server.cli("test-trigger", "blind", exits=1).stderr
    assert server.json("test-trigger", "blind", exits=1)["error"]
    eventually(lambda: "Poll error" in server.cli("show", "blind").stdout)
