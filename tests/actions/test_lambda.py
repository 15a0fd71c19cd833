"""The real SDK, against a loopback server that speaks Lambda's Invoke API."""

import base64
import json
import socket

import pytest

from testbed.loopback import raw, reply, silence
from tests.actions.harness import HOSTILE, Run, run
from tockwork.actions.step import ActionFailed
from tockwork.net import aws_clients


@pytest.fixture(autouse=True)
def endpoint(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setattr(aws_clients, "_clients", {})


def test_the_result_is_the_output_and_the_functions_log_is_kept(server):
    server.answer = reply({"rows": 3}, X_Amz_Log_Result=base64.b64encode(b"START\n").decode())
    started = Run("lambda", {"function": "rollup", "payload": "{{ $input }}"}, input=HOSTILE)
    assert (started.finish(), started.log) == ({"rows": 3}, "START\n")
    [sent] = server.requests
    assert sent.path == "/2015-03-31/functions/rollup/invocations"
    assert json.loads(sent.body) == HOSTILE


def test_the_functions_error_fails_the_run(server):
    error = {"errorType": "KeyError", "errorMessage": "'day'", "stackTrace": []}
    server.answer = reply(error, X_Amz_Function_Error="Unhandled")
    with pytest.raises(ActionFailed, match="rollup failed: KeyError: 'day'") as failure:
        run("lambda", {"function": "rollup"})
    assert failure.value.output == error


def test_a_binary_result_is_kept_whole(server):
    server.answer = reply(b"\xff\x00")
    assert run("lambda", {"function": "rollup"}) == {"body": "/wA=", "encoding": "base64"}


def test_a_throttled_call_asks_for_its_wait(server):
    server.answer = reply({}, 429, X_Amzn_ErrorType="TooManyRequestsException", Retry_After="9")
    with pytest.raises(ActionFailed, match="TooManyRequests") as failure:
        run("lambda", {"function": "rollup"})
    assert failure.value.retry_after == 9000


def test_a_long_call_is_probed_before_a_nat_drops_it(server, monkeypatch):
    options, connect = [], socket.socket.connect

    def watch(sock, address):
        options.append(sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        options.append(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))
        connect(sock, address)

    monkeypatch.setattr(socket.socket, "connect", watch)
    run("lambda", {"function": "rollup"})
    assert options == [1, 60]


def test_not_waiting(server):
    server.answer = reply(status=202)
    assert run("lambda", {"function": "rollup", "wait": False}) is None
    assert server.requests[0].headers["x-amz-invocation-type"] == "Event"


def test_an_arn_gives_the_region(server):
    run("lambda", {"function": "arn:aws:lambda:eu-north-1:123456789012:function:rollup"})
    assert "/eu-north-1/lambda/" in server.requests[0].headers["authorization"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (
            reply({"message": "Oops"}, 500, X_Amzn_ErrorType="ServiceException"),
            "ServiceException: Oops",
        ),
        (reply({}, 429, X_Amzn_ErrorType="TooManyRequestsException"), "TooManyRequests"),
        (raw(b""), "may or may not"),
        (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"), "response stream|read"),
    ],
)
def test_the_sdk_never_invokes_twice(server, answer, message):
    server.answer = answer
    with pytest.raises(ActionFailed, match=message):
        run("lambda", {"function": "rollup"})
    assert len(server.requests) == 1


def test_nor_after_a_read_timeout(server, monkeypatch):
    asked = []
    real = aws_clients.client

    def impatient(service, *, read_timeout, **options):
        asked.append(read_timeout)
        return real(service, read_timeout=0.1, **options)

    monkeypatch.setattr(aws_clients, "client", impatient)
    server.answer = silence
    started = Run("lambda", {"function": "rollup"})
    with pytest.raises(ActionFailed, match="may or may not"):
        started.finish()
    assert server.hung_up.wait(60)
    assert len(server.requests) == 1
    assert asked[0] * 1000 > started.step.attempt.timeout


def test_cancelling_does_not_wait_for_the_function(server):
    server.answer = silence
    Run("lambda", {"function": "rollup"}).cancel_when(lambda: server.requests)
    assert not server.hung_up.is_set()


def test_a_call_waits_as_long_as_a_function_may_run(server, monkeypatch):
    timeouts, settimeout = [], socket.socket.settimeout

    def watch(sock, seconds):
        timeouts.append(seconds or 0)
        settimeout(sock, seconds)

    monkeypatch.setattr(socket.socket, "settimeout", watch)
    call = Run("lambda", {"function": "rollup"})
    call.step.attempt.timeout = 3_600_000
    call.finish()
    assert max(timeouts) > 30 * 60
