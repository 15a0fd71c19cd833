"""What an open tab costs a stack. The page's clock is the test's, and the store counts reads."""

import pytest
from playwright.sync_api import expect

from testbed.browser import button, sign_in
from tests.api.caller import Caller
from tests.api.serving import TOKEN, serving
from tockwork.api.schemas import Signal

JOBS = 1500
ROUNDS = 3
MOST_READ_IN_A_ROUND = 500

# A headless browser never hides a tab.
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
COUNT_FETCHES = """
    const plain = fetch;
    globalThis.asked = [];
    globalThis.waiting = 0;
    globalThis.fetch = async (...given) => {
        asked.push(given[0]);
        waiting++;
        try {
            const answer = await plain(...given);
            const text = await answer.text();
            return Object.assign(answer, { text: async () => text });
        } finally {
            waiting--;
        }
    };
"""

VIEWS = {
    "/jobs": ".jobs",
    "/jobs?search=last": ".jobs",
    "/jobs?tag=rare": ".jobs",
    "/jobs/last": ".runs",
    "/jobs/last/edit": ".preview",
    "/jobs/job-0000/grid": ".cell",
    "/runs": ".runs",
    "/runs?status=failed": ".empty",
    "/graph": ".node",
    "/timeline": ".lanes",
}


@pytest.fixture(scope="module")
def api():
    api = Caller(stack="prod")
    api.world.apply({f"job-{n:04}": {"schedule": "1 8 * * *"} for n in range(JOBS)})
    api.save("last", tags=["rare"], schedule={"kind": "afterParent", "parent": "job-0000"})
    api.world.wait("2m")
    return api


@pytest.fixture
def visit(page, api):
    page.clock.install()
    page.add_init_script(COUNT_FETCHES)
    with serving(api.answer, hooks=False) as served:
        yield sign_in(page, served.url, TOKEN)


@pytest.fixture
def reads(api, monkeypatch):
    """Grows by each item and each index entry that the store hands out."""
    found = []

    def counting(read):
        def counted(*arguments, **options):
            result = read(*arguments, **options)
            found.extend(result)
            return result

        return counted

    for name in ("get_many", "partition", "index", "due"):
        monkeypatch.setattr(api.world.store, name, counting(getattr(api.world.store, name)))
    return found


def requests_after(page, act):
    before = page.evaluate("asked.length")
    act()
    while page.evaluate("waiting"):
        pass
    return page.evaluate("asked")[before:]


def wait_a_round(page):
    """Long enough for every timer to come due, once."""
    return requests_after(page, lambda: page.clock.fast_forward("05:00"))


@pytest.mark.parametrize(("path", "content"), VIEWS.items())
def test_an_open_tab_scans_nothing(page, visit, reads, path, content):
    visit(path)
    page.locator(content).first.wait_for()
    wait_a_round(page)
    for _ in range(ROUNDS):
        reads.clear()
        assert "v1/status" in wait_a_round(page)
        assert len(reads) < MOST_READ_IN_A_ROUND


def test_tags_are_counted_only_on_request(page, visit, reads):
    visit("/jobs")
    page.locator(".jobs").wait_for()
    assert len(reads) < JOBS
    button(page, "Tags").click()
    expect(page.get_by_role("option")).to_have_text(["rare1 job"])
    assert len(reads) > JOBS


@pytest.mark.parametrize("path", ["/jobs", "/jobs/last", "/runs", "/graph"])
def test_a_hidden_tab_stops_polling_and_catches_up_when_shown(page, visit, path):
    visit(path)
    page.locator(VIEWS[path]).first.wait_for()
    wait_a_round(page)
    requests_after(page, lambda: page.evaluate(SET_HIDDEN, True))
    for _ in range(ROUNDS):
        assert wait_a_round(page) == []
    caught_up = requests_after(page, lambda: page.evaluate(SET_HIDDEN, False))
    assert "v1/status" in caught_up and len(caught_up) > 1


def test_an_unhealthy_scheduler_is_in_sight_with_its_reason(page, visit, api, monkeypatch):
    expect(button(page, "Scheduler healthy")).to_be_visible()
    dead = Signal(name="deadLetters", well=False, message="3 messages are dead.")
    monkeypatch.setattr(api, "signals", [dead])
    wait_a_round(page)
    button(page, "Scheduler unhealthy").click()
    expect(page.get_by_role("dialog")).to_contain_text("Unhealthy: 3 messages are dead.")
    expect(page.get_by_role("dialog")).to_contain_text("AWS, stack prod")
