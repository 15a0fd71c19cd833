"""The hold, shared limits and schedules by key."""

import re

from playwright.sync_api import expect

from testbed.browser import button, card, field, sign_in
from testbed.server import Server


def test_a_hold_shows_in_every_view_and_keeps_a_run_waiting(page, visit, save):
    save("job")
    button(page, "Scheduler healthy").click()
    button(page, "Hold…").click()
    button(page, "Hold").click()
    expect(button(page, "Scheduler held")).to_be_visible()
    button(page, "Run job now").click()
    page.get_by_role("link", name="View run").click()
    expect(page.locator("main .callout")).to_have_text("Waits for the hold to be released")
    button(page, "Release…").click()
    button(page, "Release").click()
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    expect(page.locator(".banner")).to_have_count(0)


def test_a_limit_shows_who_takes_it_up_and_who_waits(page, tmp_path):
    job = "{limits: [crm], action: {kind: shell, command: sleep 60}}"
    text = (
        f"settings: {{limits: {{crm: {{concurrency: 1}}}}}}\njobs: {{sync: {job}, export: {job}}}"
    )
    (tmp_path / "jobs.yaml").write_text(text)
    with Server(tmp_path, "--drain", "0s") as server:
        sign_in(page, server.client.url, server.client.token)
        button(page, "Run sync now").click()
        expect(page.locator(".toast")).to_contain_text("sync")
        page.keyboard.type("gl")
        expect(card(page, "crm")).to_contain_text("1 of 1 place taken")
        server.client.run("export")
        expect(card(page, "crm").get_by_role("listitem")).to_contain_text(["sync", "export"])
        page.get_by_role("link", name="1 waiting").click()
        expect(page.locator(".callout")).to_contain_text("Waits for the limit crm")


def test_a_customers_schedule_is_made_changed_and_deleted(page, visit, save):
    save("report")
    visit("/jobs/report")
    page.get_by_role("link", name="Schedules by key").click()
    for _ in range(2):
        button(page, "New schedule").click()
        field(page, "Key").fill("acme/eu #1")
        field(page, "Schedule").fill("0 9 1 1 *")
        field(page, "Time zone").fill("Europe/Oslo")
        field(page, "Input").fill('{"id": 9007199254740993}')
        button(page, "Save").click()
        expect(page.locator(".entries li")).to_have_text(re.compile("acme/eu #1.*09:00.*Oslo"))
    expect(page.get_by_role("alert")).to_contain_text("already a schedule with that key")
    page.keyboard.press("Escape")

    button(page, "Edit acme/eu #1").click()
    expect(field(page, "Input")).to_have_value(re.compile("9007199254740993"))
    field(page, "Schedule").fill('{"kind": "interval", "every": "1s"}')
    button(page, "Save").click()
    page.get_by_role("link", name="Runs of acme/eu #1").click()
    expect(page.locator("td.result").first).to_contain_text("acme/eu #1")
    page.go_back()
    button(page, "Delete acme/eu #1").click()
    button(page, "Delete").click()
    expect(page.get_by_role("heading", name="No schedules by key")).to_be_visible()
