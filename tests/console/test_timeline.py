"""On the virtual clock, where a day of history takes no time. It is 17:00 in Tokyo."""

import re

import pytest
from playwright.sync_api import expect

from testbed.browser import PHONE, button, field, sign_in, tab
from tests.api.caller import Caller
from tests.api.serving import TOKEN, serving
from tockwork.actions.attempt import Finished


@pytest.fixture(scope="module")
def url():
    api = Caller()
    api.world.outcomes["flaky"] = Finished("failed", error="no")
    for name in ("first", "second", "third"):
        api.save(name, schedule="0 0 * * *")
    api.save("flaky", schedule="30 */6 * * *")
    api.world.wait("1d")
    with serving(api.answer) as served:
        yield served.url


@pytest.fixture
def timeline(page, url):
    sign_in(page, url, TOKEN)("/timeline")


def test_past_and_planned_runs_are_counted_and_the_pile_up_is_named(page, timeline):
    figures = ["7", "4", "7", re.compile("^3 runs.*09:00$")]
    expect(page.locator(".figures dd")).to_have_text(figures)
    expect(page.locator("a.lane-name")).to_have_text(["flaky", "first", "second", "third"])
    expect(page.get_by_role("img", name="4 runs, 4 failed, 4 planned")).to_be_visible()
    field(page, "Search jobs").fill("fir")
    expect(page.locator("a.lane-name")).to_have_text(["first"])
    field(page, "±1 h").check()
    expect(page.get_by_role("heading", name="No jobs match")).to_be_visible()


def test_a_bar_tells_its_counts_and_opens_its_runs(page, timeline):
    plot = page.locator(".total .lane-plot")
    # The pile-up was 16 hours into the 48 and a quarter that are shown.
    spot = {"x": plot.bounding_box()["width"] * 16.125 / 48.25, "y": 80}
    plot.hover(position=spot)
    expect(page.locator(".reading")).to_have_text(re.compile("^3 ran · all jobs.*09:00 to 09:15"))
    plot.press("ArrowRight")
    plot.press("ArrowRight")
    expect(page.locator(".reading")).to_have_text(re.compile("^1 failed.*09:30 to 09:45"))
    plot.click(position=spot)
    expect(page.locator(".runs td.job")).to_have_text(["third", "second", "first"])


def test_a_count_opens_the_very_runs_that_it_counted(page, timeline):
    button(page, "3 runs").click()
    expect(page.locator("dialog a")).to_have_text(["first", "second", "third"])
    page.keyboard.press("Escape")
    plot = page.locator(".total .lane-plot")
    plot.press("ArrowLeft")
    field(page, "Search jobs").fill("ir")
    expect(page.locator("a.lane-name")).to_have_text(["first", "third"])
    expect(page.locator(".reading")).to_have_text("Point at a bar for its counts.")
    plot.click(position={"x": plot.bounding_box()["width"] * 16.125 / 48.25, "y": 80})
    expect(page.locator(".runs td.job")).to_have_text(["third", "first"])


def test_a_bar_opens_the_backfill_that_it_counted_whatever_its_slots(page):
    api = Caller()
    api.save("night", schedule="0 0 * * *")
    api("POST", "/v1/jobs/night/backfill", {"from": "2027-02-10", "to": "2027-02-11"})
    api.world.wait("1m")
    with serving(api.answer) as served:
        sign_in(page, served.url, TOKEN)("/timeline")
        plot = page.locator("[data-job=night]")
        plot.click(position={"x": plot.bounding_box()["width"] * 24.125 / 48.25, "y": 10})
        expect(page.locator(".runs td.when")).to_contain_text(["11 Feb", "10 Feb"])


def test_a_finger_reads_the_nearest_bar_and_then_opens_it(browser, url):
    with tab(browser, **PHONE) as page:
        sign_in(page, url, TOKEN)("/timeline")
        plot = page.locator("[data-job=first]")
        spot = {"x": plot.bounding_box()["width"] * 16.125 / 48.25 + 8, "y": 10}
        plot.tap(position=spot)
        expect(page.locator(".reading")).to_contain_text("1 ran · first")
        plot.tap(position=spot)
        expect(page.locator(".runs td.job")).to_have_text(["first"])
