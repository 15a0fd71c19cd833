import pytest

from tockwork.backends.aws.account import Stack
from tockwork.backends.aws.transport import StackTransport
from tockwork.errors import TockworkError, Unavailable

HOST = "abc.execute-api.example.com"


@pytest.fixture
def transport(listener, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", listener.url)
    monkeypatch.setattr(Stack, "outputs", lambda stack: {"ApiUrl": f"https://{HOST}"})
    monkeypatch.setattr("tockwork.backends.aws.transport._WAITS_SECONDS", (0, 0))
    return StackTransport("prod")


def test_a_request_is_signed_for_the_api_in_the_one_spelling_that_aws_checks(transport, listener):
    assert transport.request("POST", "/v1/runs?job=a+b&since=9:00&x=", body=b"{}").status == 200
    (request,) = listener.requests
    assert (request.path, request.body) == ("/v1/runs?job=a%20b&since=9%3A00&x=", b"{}")
    assert request.headers["Host"] == HOST
    assert "/us-east-1/execute-api/aws4_request" in request.headers["Authorization"]


@pytest.mark.parametrize(
    ("status", "error", "advice"),
    [(403, TockworkError, "RunPolicyArn"), (429, Unavailable, "Try again")],
)
def test_the_gateways_refusals_are_explained(transport, listener, status, error, advice):
    listener.status = status
    with pytest.raises(error, match=advice):
        transport.request("GET", "/v1/jobs")


@pytest.mark.parametrize(
    ("method", "status", "tries"), [("GET", 503, 3), ("POST", 429, 3), ("POST", 503, 1)]
)
def test_a_throttled_request_is_repeated_unless_it_may_have_had_its_effect(
    transport, listener, method, status, tries
):
    listener.status = status
    with pytest.raises(Unavailable, match="concurrency quota"):
        transport.request(method, "/v1/jobs/a/runs")
    assert len(listener.requests) == tries


@pytest.mark.parametrize(
    ("name", "environment", "advice"),
    [
        ("my stack", {}, "cannot name a stack"),
        ("prod", {"AWS_DEFAULT_REGION": None}, "Set AWS_DEFAULT_REGION"),
        ("prod", {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "aws sso login"),
        ("prod", {"AWS_PROFILE": "nobody"}, "nobody"),
        ("prod", {}, "may not call DescribeStacks"),
    ],
)
def test_whatever_is_missing_gets_a_sentence(listener, monkeypatch, name, environment, advice):
    listener.status = 403
    listener.body = b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
    monkeypatch.setenv("AWS_ENDPOINT_URL", listener.url)
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value) if value else monkeypatch.delenv(variable)
    with pytest.raises(TockworkError, match=advice):
        StackTransport(name)
