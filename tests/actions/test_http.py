import asyncio
import base64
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


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "application/pdf"),
        (b"%PDF-1.0 all in ASCII", "application/pdf; charset=ISO-8859-1"),
        (b"\x89PNG\r\n", ""),
        (b"\xff\xfe\x41\x42", "application/octet-stream"),
        (b"\x80\x81", "application/octet-stream;charset=ISO-8859-1"),
        (b"\x08\x01\x12", "application/x-unheard-of"),
        (b"caf\xe9", "text/plain"),
        (b"caf\xe9", "text/plain; charset=unheard-of"),
        (b'{"a": "caf\xe9"}', "application/json"),
    ],
)
def test_what_is_not_text_is_kept_whole_and_marked(server, content, content_type):
    server.answer = reply(content, content_type=content_type)
    output = run("http", {"url": server.url})
    assert (base64.b64decode(output["body"]), output["encoding"]) == (content, "base64")


@pytest.mark.parametrize(
    ("text", "codec", "content_type"),
    [
        ("café €", "cp1252", "text/plain; charset=latin1"),
        ("café", "cp1252", 'application/csv;Charset="ISO-8859-1"'),
        ("①", "cp932", "text/csv; charset=Windows-31J"),
        ("café", "utf-16", "text/csv"),
        ("café", "utf-8", "application/octet-stream"),
        ("café", "utf-8", "text/plain; charset=utf8mb4"),
        ("<svg>é</svg>", "utf-8", "image/svg+xml"),
        ("<?xml version='1.0' encoding='ISO-8859-2'?><a>ł</a>", "iso8859-2", "application/xml"),
        ('<html><meta charset="windows-1251">да', "cp1251", "text/html"),
    ],
)
def test_text_is_read_in_its_charset(server, text, codec, content_type):
    server.answer = reply(text.encode(codec), content_type=content_type)
    output = run("http", {"url": server.url})
    assert (output["body"], "encoding" in output) == (text, False)


@pytest.mark.parametrize("status", [301, 302])
def test_a_post_that_is_moved_fails_and_says_where(server, status):
    server.routes["/"] = reply(status=status, location="/new")
    with pytest.raises(ActionFailed, match=f"{status}, a redirect, so the POST") as failure:
        run("http", {"url": server.url, "json": 1})
    assert (failure.value.output["headers"]["location"], len(server.requests)) == ("/new", 1)


@pytest.mark.parametrize(("status", "fields"), [(303, {}), (302, {"followAsGet": True})])
def test_a_redirect_to_a_posts_result_is_followed_and_logged(server, status, fields):
    server.routes["/"] = reply(status=status, location="/result")
    started = Run("http", {"url": server.url, "json": 1, **fields})
    assert started.finish()["body"] == {"ok": True}
    assert [sent.method for sent in server.requests] == ["POST", "GET"]
    assert "The POST was redirected" in started.log


@pytest.mark.parametrize(("method", "status"), [("POST", 307), ("POST", 308), ("PUT", 301)])
def test_other_redirects_send_the_body_again(server, method, status):
    server.routes["/"] = reply(status=status, location="/new")
    run("http", {"url": server.url, "method": method, "json": 1})
    assert [(sent.method, sent.body) for sent in server.requests] == [(method, b"1")] * 2


def test_a_redirect_to_nowhere_fails_but_not_modified_does_not(server):
    server.answer = reply(status=307)
    with pytest.raises(ActionFailed, match="307, a redirect"):
        run("http", {"url": server.url, "json": 1})
    server.answer = reply(status=304)
    assert run("http", {"url": server.url})["status"] == 304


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


@pytest.mark.parametrize(
    ("content", "content_type", "sent"),
    [
        ({"body": {"a": 1}}, "application/json", b'{"a":1}'),
        ({"body": {"a": 1}}, "application/vnd.api+json; charset=UTF-8", b'{"a":1}'),
        ({"body": "ü"}, "text/plain; charset=iso-8859-1", b"\xfc"),
        ({"body": "①"}, "text/plain; charset=Windows-31J", b"\x87\x40"),
        (
            {"body": {"a": "ü +"}},
            "application/x-www-form-urlencoded;charset=latin1",
            b"a=%FC%20%2B",
        ),
        ({"json": "ü"}, "application/json; charset=latin1", b'"\xfc"'),
    ],
)
def test_the_body_is_what_its_content_type_says(server, content, content_type, sent):
    fields = {"url": server.url, "headers": {"Content-Type": content_type}, "sign": "KEY"}
    run("http", fields | content, secrets={"KEY": SIGNING_KEY})
    assert server.requests[0].body == sent


@pytest.mark.parametrize("charset", ["iso-8859-1", "unheard-of"])
def test_a_body_that_its_charset_cannot_hold_is_not_sent(server, charset):
    headers = {"Content-Type": f"text/plain; charset={charset}"}
    with pytest.raises(ActionFailed, match=f"20AC cannot be written in {charset}"):
        run("http", {"url": server.url, "headers": headers, "body": "5 €"})
    assert server.requests == []
