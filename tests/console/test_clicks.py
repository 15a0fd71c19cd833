"""Clicks that must not do harm, and what the console says of a start."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from testbed.browser import button, field, middle, sign_in, tab
from testbed.waiting import eventually

NAP = {"kind": "wait", "for": "1h"}


def badge(page):
    return page.locator(".heading .badge")


def statuses(server, job):
    return [run["status"] for run in server.runs(job)]


def test_a_second_or_a_late_click_does_nothing(page, visit, save, client, server):
    save("job", action=NAP, overlap="allow")
    button(page, "Run job now").dblclick(delay=100)
    button(page, "Pause job").dblclick(delay=100)
    button(page, "Resume job").click(trial=True)
    assert (client.job("job")["paused"], len(server.runs("job"))) == (True, 1)
    client.resume("job")

    (running,) = server.runs("job")
    visit(f"/runs/{running['id']}")
    button(page, "Cancel run").click(trial=True)
    place = middle(button(page, "Cancel run"))
    client.cancel(running["id"])
    button(page, "Rerun").click(trial=True)
    page.mouse.click(*place)

    visit(f"/runs/{client.run('job', at='2099-01-01')['id']}")
    button(page, "Cancel run").dblclick(delay=100)
    expect(badge(page)).to_have_text("Cancelled")
    assert statuses(server, "job") == ["cancelled", "cancelled"]
    button(page, "Rerun").dblclick(delay=100)
    expect(badge(page)).to_have_text("Running")
    assert len(server.runs("job")) == 3


def test_a_button_ignores_the_pointer_until_it_has_been_in_sight(page, visit, save, server):
    save("job")
    page.clock.install()
    visit("/jobs/job")
    button(page, "Run with input…").wait_for()
    page.clock.pause_at(datetime.now() + timedelta(hours=1))
    page.keyboard.press("i")
    start = button(page.get_by_role("dialog"), "Run now")
    page.mouse.click(*middle(start))
    field(page, "Input").fill("2")
    page.clock.resume()
    start.click()
    assert [run["input"] for run in eventually(lambda: server.runs("job"))] == [2]


@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_double_click_in_a_dialog_does_not_reach_the_row_beneath(browser, save, server, by):
    save("job", overlap="allow")
    for _ in range(12):
        server.client.run("job")
    with tab(browser, has_touch=by == "touch") as page:
        sign_in(page, server.client.url, server.client.token)("/jobs/job")
        expect(page.locator(".runs tbody tr")).to_have_count(12)
        page.evaluate("scrollTo(0, 100)")  # That puts a row beneath the dialog's buttons.
        button(page, "Rerun or cancel…").click()
        cancel = button(page.get_by_role("dialog"), "Cancel")
        expect(page.get_by_role("dialog")).to_contain_text("That is 0 runs")
        cancel.click(trial=True)
        spot = middle(cancel)
        if by == "touch":
            page.touchscreen.tap(*spot)
            page.touchscreen.tap(*spot)
        else:
            page.mouse.dblclick(*spot, delay=60)
        expect(page.get_by_role("dialog")).to_have_count(0)
        assert page.url.endswith("#/jobs/job")

        def a_later_click_opens_the_run():
            page.mouse.click(*spot)
            return "#/runs/" in page.url

        eventually(a_later_click_opens_the_run)


def test_a_start_that_is_sent_again_after_its_answer_was_lost_runs_once(page, visit, save, server):
    save("job")
    page.route("**/job/runs", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Run job now").click()
    expect(page.locator(".toast")).to_contain_text("does not answer")
    button(page, "Run job now").click()
    expect(page.locator(".toast").last).to_contain_text("Started job")
    assert len(server.runs("job")) == 1
    button(page, "Run job now").click()
    eventually(lambda: len(server.runs("job")) == 2)


def test_a_start_says_what_became_of_it_and_the_job_stays_running(page, visit, save, client):
    for overlap, fate in {"skip": "was skipped. The job already had", "queue": "is queued"}.items():
        save(overlap, action=NAP, overlap=overlap)
        first = client.run(overlap)["id"]
        visit(f"/runs/{first}")
        expect(badge(page)).to_have_text("Running")
        page.get_by_role("link", name=overlap, exact=True).click()
        button(page, "Run now").click()
        expect(page.locator(".toast")).to_contain_text(f"{overlap} {fate}")
        expect(page.locator(".runs td.status")).to_have_count(2)
        expect(badge(page)).to_have_text("Running")


def test_a_time_that_has_passed_in_the_jobs_zone_is_pointed_out(page, visit, save):
    save("job", timezone="Pacific/Auckland")
    visit("/jobs/job")
    button(page, "Run with input…").click()
    there = datetime.now(ZoneInfo("Pacific/Auckland"))
    # That is still to come in Tokyo, where the viewer is.
    field(page, "Start at").fill(f"{there - timedelta(hours=1):%FT%R}")
    expect(page.get_by_role("dialog")).to_contain_text("That time has passed")
    expect(button(page, "Run now instead")).to_be_visible()
    field(page, "Start at").fill(f"{there + timedelta(hours=2):%FT%R}")
    button(page, "Queue the run").click()
    expect(page.locator(".toast")).to_contain_text("Queued a run of job, due in")
    expect(page.locator(".runs td.cause")).to_have_text("Reminder")
