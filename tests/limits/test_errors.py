"""At a limit a request works, and past it there is a short refusal that names the limit."""

import socket

import pytest

from testbed.server import Server
from tests.api.caller import ACTION, Caller
from tockwork import limits
from tockwork.api.errors import MOST_PROBLEMS
from tockwork.api.messages import LAMBDA_BYTES

CENTURY = "36500d"
LAST_INSTANT = "9998-12-31T23:59:59-23:59"


@pytest.fixture
def api():
    return Caller()


def test_the_longest_durations_at_the_latest_instants_still_give_dates(api):
    spans = ("timeout", "retention", "minDelay", "expectSuccessEvery", "catchUpWindow")
    points = [{"kind": "once", "at": "9998-12-31T23:59Z"}, {"kind": "interval", "every": CENTURY}]
    api.save("far", schedule=points, jitter="180d", **dict.fromkeys(spans, CENTURY))
    api("POST", "/v1/jobs/far/runs", {"at": LAST_INSTANT, "key": "k" * 1000})
    api("POST", "/v1/jobs/far/runs")
    api.world.wait()

    assert [run["status"] for run in api.get("/v1/runs")["items"]] == ["queued", "succeeded"]
    preview = {"schedule": points[0], "jitter": "180d", "job": "far"}
    assert api("POST", "/v1/preview", preview)["times"][0].startswith("9999-")
    assert api.names() == ["far"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"jitter": "181d"}, "jitter: can be up to 180d"),
        ({"tags": ["t" * 101]}, "has 101 characters; the limit is 100"),
    ],
)
def test_a_job_past_a_limit(api, keys, message):
    answer = api("PUT", "/v1/jobs/a", {"action": ACTION} | keys, expect=400)
    assert message in answer["message"]


def nested(depth, value):
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("policy", "message"),
    [("p" * limits.DEFINITION_BYTES, "larger than 128 KB"), (nested(70, 1), "more than 64 deep")],
    ids=["large", "deep"],
)
def test_settings_have_the_limits_of_a_job(api, policy, message):
    body = {"jobs": {}, "settings": {"worker": {"policies": [policy]}}}
    assert message in api("POST", "/v1/apply", body, expect=400)["message"]
    assert api.get("/v1/settings") == {}


def test_input_that_is_too_large_is_refused_unread_but_indentation_does_not_count(api):
    api.save("a")
    dense = b'{"input": [' + b"[]," * 2_000_000 + b"not even JSON"
    assert "more than 4 MB" in api("POST", "/v1/jobs/a/runs", dense, expect=413)["message"]

    roomy = b'{"input": ["' + b"\\u00e4" * 1_500_000 + b'"' + b" " * 5_000_000 + b"]}"
    assert api("POST", "/v1/jobs/a/runs", roomy)["sizes"] == {"input": 3_000_004}


def test_a_refusal_stays_short_whatever_it_is_about(api):
    api.save("a")
    long = "x" * 1_000_000
    answers = [
        api.raw("POST", "/v1/jobs/a/runs", {long: 1}),
        api.raw("POST", "/v1/apply", {"jobs": {long: {"definition": {"action": ACTION}}}}),
        api.raw("GET", f"/v1/runs/{long}"),
    ]
    assert [(one.status, len(one.body) < 5000) for one in answers] == [
        (400, True),
        (400, True),
        (404, True),
    ]

    many = {f"a{number}": {"definition": {}} for number in range(MOST_PROBLEMS + 5)}
    problems = api("POST", "/v1/apply", {"jobs": many}, expect=400)["problems"]
    assert (len(problems), problems[-1]["message"]) == (MOST_PROBLEMS + 1, "and 5 more problems")


def test_each_page_of_the_largest_jobs_fits_lambdas_answer(api):
    names = [f"job-{number:02}" for number in range(40)]
    api.world.apply({name: {"description": "d" * 125_000} for name in names})

    assert len(api.raw("GET", "/v1/jobs").body) < LAMBDA_BYTES
    assert api.names() == names


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "tasks.py").write_text("def echo(ctx): return ctx.secret('KEY') and ctx.input")
    jobs = {
        "python": {"action": {"kind": "python", "call": "tasks:echo"}},
        "value": {"action": {"kind": "value", "value": "{{ $input }}"}},
    }
    with Server(folder, jobs=jobs) as server:
        yield server


def first_line_after(server, head):
    """The server may close while the head is still being sent."""
    port = int(server.client.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        try:
            connection.sendall(b"POST /hooks/a HTTP/1.1\r\nhost: a\r\n" + head)
            return connection.recv(12)
        except ConnectionError:
            return b"closed"


def test_headers_are_bounded(server):
    def header(size):
        return b"a: " + b"b" * size

    assert first_line_after(server, header(limits.HEAD_BYTES - 100) + b"\r\n\r\n").endswith(b"401")
    assert first_line_after(server, header(limits.HEAD_BYTES) + b"\r\n\r\n").endswith(b"431")
    assert first_line_after(server, header(4 * limits.MB)) in (b"HTTP/1.1 431", b"closed")


def test_data_nested_as_deep_as_is_promised_passes_through_and_is_masked(server):
    server.client.set_secret("KEY", "hunter22")
    given = nested(limits.DATA_NESTING, "hunter22")

    assert server.finish("value", given)["output"] == given
    assert server.finish("python", given)["output"] == nested(limits.DATA_NESTING, "***")
