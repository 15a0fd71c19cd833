"""Fixtures that give all the tests of a module one tab, since opening one costs more than most.

A module uses them by importing them, in place of those of the same names in conftest.py.
"""

import pytest

from testbed.browser import sign_in, tab

FORGET_PLACES = """
    for (const key of Object.keys(localStorage)) {
        if (key.includes("places")) localStorage.removeItem(key);
    }
"""


@pytest.fixture(scope="module")
def signed_in(browser, server):
    with tab(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page, sign_in(page, server.client.url, server.client.token)


@pytest.fixture
def page(signed_in):
    page, _ = signed_in
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.evaluate(FORGET_PLACES)


@pytest.fixture
def visit(signed_in, page, client):
    return signed_in[1]


def lose_the_next_answer(page, method):
    """The server gets the request, and the browser never hears of that."""

    def lose(route):
        if route.request.method != method or lost:
            return route.fallback()
        lost.append(route.fetch())
        return route.abort()

    lost = []
    page.route("**/v1/jobs/*", lose)
