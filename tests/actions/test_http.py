import asyncio
import json
import threading
from urllib.parse import parse_qs, unquote

import pytest
from standardwebhooks import Webhook

from testbed.loopback import raw, reply, silence
from tests.actions.harness import HOSTILE, Run, run, save
from tockwork.actions.step import ActionFailed

SIGNING_KEY = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz"


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (reply({"rows": [1]}), {"rows": [1]}),
        (reply(7), 7),
        (reply(b'{"a": 1}', content_type="text/html"), {"a": 1}),
        (reply(b"7", content_type="text/plain"), "7"),
        (reply(b"{broken", content_type="application/json"), "{broken"),
        (reply(b"[" * 100_000), "[" * 100_000),
        (reply(status=204), ""),
    ],
    ids=range(7),
)
def test_the_body_is_parsed_if_it_is_json(server, answer, body):
    server.answer = answer
    assert run("http", {"url": server.url})["body"] == body


def test_the_output_has_the_status_and_headers(server):
    server.answer = reply(status=201, X_Request_Id="r1")
    output = run("http", {"url": server.url})
    assert (output["status"], output["headers"]["x-request-id"]) == (201, "r1")


@pytest.mark.parametrize(
    ("fields", "method", "content_type", "body"),
    [
        ({}, "GET", None, b""),
        ({"method": " delete"}, "DELETE", None, b""),
        ({"json": {"n": "{{ 1 + 1 }}"}}, "POST", "application/json", b'{"n":2}'),
        ({"json": None, "method": "{{ 'put' }}"}, "PUT", "application/json", b"null"),
        ({"body": "ä {{ 1 }}"}, "POST", "text/plain; charset=utf-8", "ä 1".encode()),
        ({"body": "a,b", "headers": {"Content-Type": "text/csv"}}, "POST", "text/csv", b"a,b"),
        ({"body": {"a": "b&c"}}, "POST", "application/x-www-form-urlencoded", b"a=b%26c"),
    ],
)
def test_the_request(server, fields, method, content_type, body):
    run("http", {"url": server.url, **fields})
    [sent] = server.requests
    assert (sent.method, sent.headers.get("content-type"), sent.body) == (
        method,
        content_type,
        body,
    )


def test_the_query_adds_to_the_urls_own(server):
    query = {"n": 1, "all": True, "tag": ["a", "b c"], "gone": None}
    run("http", {"url": f"{server.url}/p?x=1#top", "query": query})
    run("http", {"url": server.url, "query": "{{ $input }}"}, input={"a": "b"})
    assert [sent.path for sent in server.requests] == [
        "/p?x=1&n=1&all=true&tag=a&tag=b%20c",
        "/?a=b",
    ]


def test_400_and_up_fails_once_and_keeps_the_answer(server):
    server.answer = reply({"error": "busy"}, 503, retry_after="0")
    with pytest.raises(
        ActionFailed, match=r'127.0.0.1:\d+ answered 503: {"error": "busy"}'
    ) as failure:
        run("http", {"url": server.url})
    assert failure.value.output["body"] == {"error": "busy"}
    assert len(server.requests) == 1


def test_a_dropped_connection_is_not_tried_again(server):
    server.answer = raw(b"")
    with pytest.raises(ActionFailed, match="closed the connection"):
        run("http", {"url": server.url})
    assert len(server.requests) == 1


def test_retries_share_an_idempotency_key_and_steps_do_not(server):
    for place in ({}, {"attempt": 2}, {"index": 1}):
        run("http", {"url": server.url}, **place)
    for own in ("mine", None):
        run("http", {"url": server.url, "headers": {"Idempotency-Key": own}})
    first, retry, second_step, *own = [s.headers.get("idempotency-key") for s in server.requests]
    assert first == retry != second_step
    assert own == ["mine", None]


@pytest.mark.parametrize("sign", ["KEY", {"secret": "KEY"}, "{{ $secrets.KEY }}"])
def test_a_receiver_accepts_the_signature(server, sign):
    run("http", {"url": server.url, "json": {"a": "ä"}, "sign": sign}, secrets={"KEY": SIGNING_KEY})
    [sent] = server.requests
    assert Webhook(SIGNING_KEY).verify(sent.body, sent.headers) == {"a": "ä"}


@pytest.mark.parametrize(("secrets", "message"), [({}, "is not set"), ({"KEY": "ä"}, "Base64")])
def test_nothing_is_sent_unsigned(server, secrets, message):
    with pytest.raises(ActionFailed, match=message):
        run("http", {"url": server.url, "sign": "KEY"}, secrets=secrets)
    assert not server.requests


@pytest.mark.parametrize("value", HOSTILE)
def test_data_stays_data(server, value):
    fields = {
        "url": server.url + "/users/{{ $input }}/posts?a={{ $input }}&b=1",
        "query": {"c": "{{ $input }}"},
        "headers": {"X-Note": "<{{ $input }}>"},
        "json": {"text": "{{ $input }}", "{{ $input }}": 1},
    }
    run("http", fields, input=value, secrets={"KEY": "hunter2"})
    [sent] = server.requests
    path, query = sent.path.split("?")
    assert [unquote(part) for part in path.split("/")] == ["", "users", value, "posts"]
    assert parse_qs(query, keep_blank_values=True) == {"a": [value], "b": ["1"], "c": [value]}
    note = sent.headers["x-note"].encode("latin-1").decode()
    assert note == f"<{value}>".replace("\r\n", " ").replace("\n", " ")
    assert json.loads(sent.body) == {"text": value, value: 1}


@pytest.mark.parametrize(
    ("url", "value"),
    [
        ("{{ $input }}", "http://127.0.0.1:PORT/"),
        ("{{ $input }}/path", "http://localhost:PORT"),
        ("http://{{ $input }}/", "127.0.0.1:PORT"),
        ("http://127.0.0.{{ $input }}:PORT/", "1"),
        ("{{ $input.url | default($secrets.URL) }}", None),
    ],
)
def test_data_cannot_choose_a_private_host(server, url, value):
    port = str(server.port)
    with pytest.raises(ActionFailed, match="private, loopback or link-local"):
        run(
            "http",
            {"url": url.replace("PORT", port)},
            input=value and value.replace("PORT", port),
            secrets={"URL": server.url},
        )
    assert not server.requests


def test_a_secret_may_name_a_private_host(server):
    fields = {"url": "{{ $secrets.URL }}/{{ $input }}"}
    run("http", fields, input="a/b", secrets={"URL": f"{server.url}/v1"})
    assert server.requests[0].path == "/v1/a%2Fb"


def test_cancelling_hangs_up(server):
    server.answer = silence
    Run("http", {"url": server.url}).cancel_when(lambda: server.requests)
    assert server.hung_up.wait(60)


def test_hundreds_of_calls_wait_side_by_side(server):
    calls = 300
    everyone = threading.Barrier(calls, timeout=120)

    def answer_together(handler):
        everyone.wait()
        reply(handler.received.path)(handler)

    async def call_all(runs):
        return await asyncio.gather(*(each.start() for each in runs))

    server.answer = answer_together
    runs = [Run("http", {"url": server.url + "/{{ $item }}"}, item=n) for n in range(calls)]
    outputs = asyncio.run(call_all(runs))
    assert [output["body"] for output in outputs] == [f"/{n}" for n in range(calls)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"url": "example.com"}, "must begin with https://"),
        ({"url": "https://example.com{{ $input }}"}, "put a /"),
        ({"json": 1, "body": "x"}, "not both"),
        ({"method": "GET /"}, "one word"),
        ({"headers": {"{{ $input }}": "x"}}, "not a header's name"),
        ({"headers": ["X-A: b"]}, "names with values"),
        ({"sign": SIGNING_KEY}, "name of a secret"),
        ({"sign": True}, "name of a secret"),
    ],
)
def test_refused_on_save(fields, message):
    with pytest.raises(ValueError, match=message):
        save("http", **{"url": "https://example.com", **fields})
