import uuid

import boto3
import pytest
from moto import mock_aws

from testbed import services
from testbed.dovecot import OAUTH_USER, running_dovecot
from tests.triggers.watcher import Clock
from tockwork.net import aws_clients
from tockwork.triggers import hostaway as hostaway_kind
from tockwork.triggers import service


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(hostaway_kind, "time", clock)
    monkeypatch.setattr(service, "_tokens", {})
    return clock


def _served(kind):
    @pytest.fixture
    def serve(clock):
        with kind(clock) as server:
            yield server

    return serve


document = _served(services.Document)
telegram = _served(services.Telegram)
sheets = _served(services.Sheets)
hostaway = _served(services.Hostaway)


@pytest.fixture(scope="module")
def token_service():
    with services.TokenService(OAUTH_USER) as server:
        yield server


@pytest.fixture(scope="module")
def dovecot(token_service):
    with running_dovecot(f"{token_service.url}/introspect") as server:
        yield server


@pytest.fixture
def user():
    return uuid.uuid4().hex


@pytest.fixture
def s3(monkeypatch):
    """A client of an account that has the bucket `drop`."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(aws_clients, "_clients", {})
    with mock_aws():
        client = boto3.client("s3")
        client.create_bucket(Bucket="drop")
        yield client
