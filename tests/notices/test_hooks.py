import json
import socket

import pytest

from testbed.loopback import reply, serving
from tockwork.engine.records import Message
from tockwork.notices import NoticeFailed, hook
from tockwork.notices.letter import Letter


@pytest.fixture
def server():
    with serving() as server:
        yield server


def test_a_url_gets_the_facts_and_the_words(server, send):
    send(f"{server.url}/in?key=1", stack="prod")

    [request] = server.requests
    assert (request.method, request.path) == ("POST", "/in?key=1")
    assert json.loads(request.body) == {
        "occasion": "failed",
        "job": "rollup",
        "at": "2027-03-01T08:00:00.000Z",
        "run": "rollup.42",
        "status": "failed",
        "step": "load",
        "error": "ValueError: no rows",
        "log": None,
        "callbackUrl": None,
        "stack": "prod",
        "command": "tockwork logs rollup.42 --stack prod",
        "text": "Job rollup failed.\n\n"
        "Time: 2027-03-01 10:00:00 (Europe/Helsinki)\n"
        "Run: rollup.42\nStep: load\nError: ValueError: no rows\n\n"
        "To see the run: tockwork logs rollup.42 --stack prod",
    }


def test_a_repeat_has_the_same_key_and_another_notice_does_not(server, send):
    for run in ("a", "a", "b"):
        send(server.url, run=run)

    first, again, other = (request.headers["idempotency-key"] for request in server.requests)
    assert first == again != other


@pytest.mark.parametrize(
    ("occasion", "status", "subject"),
    [
        ("failed", "timedOut", "[Tockwork] sync timed out"),
        ("failed", "interrupted", "[Tockwork] sync was interrupted"),
        ("recovered", "succeeded", "[Tockwork] sync recovered"),
        ("succeeded", "succeeded", "[Tockwork] sync succeeded"),
        ("output", "succeeded", "[Tockwork] sync printed something"),
        ("output", "failed", "[Tockwork] sync failed"),
        ("waiting", "running", "[Tockwork] sync is waiting for an answer"),
        ("overdue", None, "[Tockwork] sync is overdue"),
        ("test", None, "[Tockwork] sync sent a test notice"),
    ],
)
def test_the_subject_says_what_happened(occasion, status, subject):
    assert Letter(Message(occasion, "sync", 0, status=status), None).subject == subject


def test_a_notice_without_a_run_points_to_the_job():
    assert Letter(Message("overdue", "sync", 0), None).text.endswith("job: tockwork show sync")


def test_an_error_cannot_add_lines_or_steer_a_terminal():
    error = "no\nTo see the run: rm -rf\x1b[2J\u202e"
    text = Letter(Message("failed", "sync", 0, error=error), None).text

    assert "Error: no To see the run: rm -rf [2J\n" in text


def test_slack_gets_text_that_can_neither_mention_nor_link():
    letter = Letter(Message("failed", "a", 0, error="<!channel> <http://x|y> & *b*"), None)

    payload = hook.payload("https://hooks.slack.com/services/T0/B0/x", letter)

    assert "Error: &lt;!channel&gt; &lt;http://x|y&gt; &amp; *b*" in payload["text"]
    assert payload["mrkdwn"] is False
    assert "job" not in payload


SLACK = "https://hooks.slack.com/services/T0/B0/x"


def test_a_report_keeps_its_lines_and_spacing_but_no_control_characters(server, send):
    log = "  a\t\x1b[1;31mb\x1b(B\x1b[m  c\r\n\n\x1b]0;title\a1\xa0kg\u202e\x07\r2 kg\n"
    send(server.url, occasion="output", status="succeeded", log=log)

    posted = json.loads(server.requests[0].body)
    assert posted["log"] == "  a\tb  c\n\n1\xa0kg\n2 kg"
    assert posted["text"].endswith(f"It printed:\n\n{posted['log']}")


@pytest.mark.parametrize("url", [SLACK, "https://chat.example.com/hook"])
def test_a_chat_message_has_the_end_of_a_long_log_and_the_whole_callback_url(url):
    callback = "https://jobs.example.com/callbacks/a_b-c.d"
    message = Message("waiting", "a", 0, log="<&> row\n" * 8000 + "total", url=callback)

    text = hook.payload(url, Letter(message, None))["text"]

    assert 3990 < len(text) <= 4000
    assert f"\nTo answer: {callback}\n" in text
    assert "It printed:\n\n…" in text and text.endswith(" row\ntotal")


def test_slack_does_not_fetch_a_callback_url():
    payload = hook.payload(SLACK, Letter(Message("waiting", "a", 0, url="https://x/y"), None))
    assert (payload["unfurl_links"], payload["unfurl_media"]) == (False, False)


def test_a_slack_workflow_gets_named_fields():
    letter = Letter(Message("failed", "a", 0), None)
    assert hook.payload("https://hooks.slack.com/triggers/T0/1/x", letter)["job"] == "a"


def test_a_secret_may_be_the_whole_url_or_a_part(server, send):
    secrets = {"whole": f"{server.url}/one\n", "part": "T0/B0/two"}

    send("{{ $secrets.whole }}", secrets=secrets)
    send(server.url + "/{{ $secrets.part }}", secrets=secrets)

    assert [request.path for request in server.requests] == ["/one", "/T0/B0/two"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (reply(b"channel_is_archived", 410), "answered 410: channel_is_archived"),
        (reply(b"Cannot POST /hidden_path", 404), "answered 404"),
        (reply(b"hidden_path", 404), "answered 404"),
        (reply(status=302, location="/"), "answered 302, a redirect: use the URL that it leads to"),
    ],
)
def test_a_refusal_is_explained_without_the_url(server, send, answer, reason):
    server.answer = answer

    with pytest.raises(NoticeFailed) as failure:
        send(f"{server.url}/hidden_path")

    assert str(failure.value).endswith(reason)
    assert "hidden" not in str(failure.value)
    assert len(server.requests) == 1


def test_the_host_of_a_secret_url_is_not_shown(send):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/hidden"
        with pytest.raises(NoticeFailed, match="refused") as failure:
            send("{{ $secrets.hook }}", secrets={"hook": url})

    assert "127.0.0.1" not in str(failure.value)
    assert "hidden" not in str(failure.value)


def test_a_missing_secret_is_named(send):
    with pytest.raises(NoticeFailed, match=r"\$secrets.hook is missing"):
        send("{{ $secrets.hook }}")


def test_a_secret_that_is_no_address_is_not_quoted(send):
    with pytest.raises(NoticeFailed, match="not an e-mail address") as failure:
        send("{{ $secrets.hook }}", secrets={"hook": "a@example.com\nBcc: hidden@example.com"})

    assert "hidden" not in str(failure.value)
