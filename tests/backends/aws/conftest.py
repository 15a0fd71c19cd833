import pytest

from testbed.cloud import Cloud
from testbed.loopback import reply, serving
from tests.backends.aws.account import mock_account


@pytest.fixture
def account():
    with mock_account() as account:
        yield account


@pytest.fixture
def cloud(account):
    return Cloud(account)


@pytest.fixture
def listener():
    """A web server on loopback that keeps its `requests`, and answers with `status` and `body`."""
    with serving() as server:
        server.status, server.body = 200, b""
        server.answer = lambda handler: reply(server.body, server.status)(handler)
        yield server
