from contextlib import suppress

import pytest

from testbed.browser import chromium, sign_in, tab
from testbed.server import Server
from tockwork.errors import TockworkError


@pytest.fixture(scope="module")
def browser():
    # Playwright occupies this thread's event loop, so it must not outlive the module.
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("console"), paths=()) as server:
        yield server


@pytest.fixture
def client(server):
    yield server.client
    while jobs := list(server.client.jobs()):
        for job in jobs:
            with suppress(TockworkError):  # A parent can go only after its children.
                server.client.delete(job["name"])


@pytest.fixture
def save(client):
    def save(name, **keys):
        action = {} if "steps" in keys else {"action": {"kind": "value", "value": name}}
        return client.save(name, action | keys)

    return save


@pytest.fixture
def visit(page, client):
    return sign_in(page, client.url, client.token)
