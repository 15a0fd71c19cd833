import os
import ssl
import subprocess

import pytest

from testbed.loopback import reply, serving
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
        ("prod", {"AWS_DEFAULT_REGION": None}, "Set AWS_REGION"),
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


def test_aws_region_comes_first_as_it_does_for_actions(monkeypatch):
    assert Stack("prod").region == "us-east-1"
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    assert Stack("prod").region == "eu-north-1"


def test_credentials_are_asked_for_once_until_the_profile_changes(monkeypatch, tmp_path):
    asked, config = tmp_path / "asked", tmp_path / "config"
    keys = '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b"}'
    (script := tmp_path / "ask").write_text(f"echo >> {asked}; echo '{keys}'")
    config.write_text(f"[default]\ncredential_process = sh {script}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for _ in range(3):
        Stack("prod").session.get_credentials()
    assert asked.read_text().count("\n") == 1
    os.utime(config, (1, 1))
    Stack("prod").session.get_credentials()
    assert asked.read_text().count("\n") == 2


def test_calls_to_the_api_trust_the_ca_bundle(monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    files = "-keyout", key, "-out", certificate
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), names, *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr(Stack, "outputs", lambda stack: {"ApiUrl": f"https://{HOST}"})
    with serving(tls) as server:
        server.answer = reply({})
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_address[1]}")
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            StackTransport("prod").request("GET", "/v1/jobs")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert StackTransport("prod").request("GET", "/v1/jobs").status == 200
