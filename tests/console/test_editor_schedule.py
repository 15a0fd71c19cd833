"""The editor's schedule: the cron builder, further points and the preview."""

import re

from playwright.sync_api import expect

from testbed.browser import button, card, field
from tests.console import one_tab
from tests.console.editing import choose, lit, submit, toggle

signed_in, page, visit = one_tab.signed_in, one_tab.page, one_tab.visit


def test_building_a_cron_schedule_and_saving_it(page, visit, client):
    visit("/jobs")
    page.get_by_role("link", name="New job").click()
    field(page, "Name").fill("digest")
    choose(page, "Cron")
    toggle(page, "Minute", "30", "0")
    toggle(page, "Hour", "17")
    toggle(page, "Weekday", "Mon", "Tue", "Wed", "Sun")
    expect(field(page, "Cron expression")).to_have_value("30 9,17 * * Mon-Wed,Sun")
    field(page, "Time zone").fill("Asia/Kolkata")

    expect(card(page, "Preview")).to_contain_text(re.compile("09:30 and 17:30.*Asia/Kolkata"))
    both_zones = re.compile("09:30.*13:00|17:30.*21:00")
    expect(page.locator(".next-runs tbody tr")).to_have_text([both_zones] * 5)
    assert list(client.jobs()) == []

    submit(page)
    definition = client.job("digest")["definition"]
    assert definition["schedule"] == {"kind": "cron", "expression": "30 9,17 * * Mon-Wed,Sun"}
    assert definition["timezone"] == "Asia/Kolkata"


def test_a_button_gives_the_last_weekday_of_the_month(page, visit):
    visit("/new")
    choose(page, "Cron")
    field(page, "Cron expression").fill("0 9 * * Mon-Fri")
    toggle(page, "Day", "Last weekday of the month")
    expect(field(page, "Cron expression")).to_have_value("0 9 LW * *")
    expect(button(page, "Last weekday of the month")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_role("tabpanel")).not_to_contain_text("cannot show")
    toggle(page, "Day", "15")
    expect(field(page, "Cron expression")).to_have_value("0 9 15 * *")


def test_the_builder_follows_the_text(page, visit):
    visit("/new")
    choose(page, "Cron")
    for expression, cron_field, values in [
        ("5/20 * * * *", "Minute", "5 25 45"),
        ("0 22-2 * * *", "Hour", "0 1 2 22 23"),
        ("0 0 1,L * *", "Day", "1 Last"),
        ("0 0 1 */5 *", "Month", "Jan Jun Nov"),
        ("0 0 * * friday-MON", "Weekday", "Mon Fri Sat Sun"),
        ("0 0 * * 6-7", "Weekday", "Sat Sun"),
        ("0 0 * * L5,1L", "Weekday", "Mon Fri"),
        ("@weekly", "Weekday", "Sun"),
    ]:
        field(page, "Cron expression").fill(expression)
        toggle(page, cron_field)
        expect(lit(page)).to_have_text(values.split())
    field(page, "Cron expression").fill("0 0 * * Fri#5")
    expect(page.get_by_role("tabpanel")).to_contain_text("The buttons cannot show Fri#5")
    toggle(page, "Day", "30", "31", "29", "Last")
    expect(field(page, "Cron expression")).to_have_value("0 0 29-31,L * Fri#5")


def test_switching_the_type_at_any_time(page, visit, save, client):
    save("job", schedule={"kind": "interval", "every": "1h30m"})
    visit("/jobs/job/edit")
    expect(field(page, "Every")).to_have_value("90")
    choose(page, "Cron")
    button(page, "Weekdays").click()
    submit(page)
    assert client.job("job")["definition"]["schedule"]["expression"] == "0 9 * * Mon-Fri"

    visit("/jobs/job/edit")
    choose(page, "On-Demand")
    expect(card(page, "Preview")).to_contain_text("On demand")
    submit(page)
    assert client.job("job")["nextRuns"] == []

    visit("/jobs/job/edit")
    choose(page, "Simple")
    field(page, "Every").fill("2")
    field(page, "Unit").select_option("days")
    submit(page)
    assert client.job("job")["definition"]["schedule"] == {"kind": "interval", "every": "2d"}


def test_further_points_and_on_demand_keeps_only_those_after_jobs(page, visit, save, client):
    save("parent")
    save("job", schedule={"kind": "monthly", "day": "last", "time": "9pm"})
    visit("/jobs/job/edit")
    expect(page.get_by_role("radio", name="Monthly")).to_be_checked()
    choose(page, "Cron")
    expect(field(page, "Cron expression")).to_have_value("0 21 L * *")
    button(page, "Add a point").click()
    field(field(page, "Point 2"), "Also runs").select_option("Weekly")
    field(page, "Days").clear()
    field(page, "Days").press_sequentially("Tue, Thu")
    button(page, "Add a point").click()
    field(field(page, "Point 3"), "Also runs").select_option("After a job")
    field(page, "Job").fill("parent")
    field(page, "When it").select_option("Fails")
    submit(page)
    after = {"kind": "afterParent", "parent": "parent", "on": "failed"}
    assert client.job("job")["definition"]["schedule"] == [
        {"kind": "cron", "expression": "0 21 L * *"},
        {"kind": "weekly", "days": ["Tue", "Thu"], "time": "09:00"},
        after,
    ]

    visit("/jobs/job/edit")
    choose(page, "On-Demand")
    submit(page)
    assert client.job("job")["definition"]["schedule"] == after


def test_an_error_marks_its_field_while_typing(page, visit):
    visit("/new")
    choose(page, "Simple")
    field(page, "Every").fill("0")
    expect(field(page, "Every")).to_have_attribute("aria-invalid", "true")
    choose(page, "Cron")
    field(page, "Cron expression").fill("0 25 * * *")
    expect(page.locator(".cron-tabs .wrong")).to_have_text("Hour25")
    expect(page.locator(".next-runs")).to_have_count(0)

    field(page, "Cron expression").fill("0 5 * * *")
    button(page, "Add a point").click()
    field(page, "Time").fill("half past")
    field(page, "Time zone").fill("Europe/Olso")
    expect(field(page, "Time zone")).to_have_accessible_description(re.compile("Europe/Oslo"))
    expect(field(page, "Time")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("[aria-invalid=true]")).to_have_count(2)


def test_emptied_fields_say_what_they_need(page, visit):
    visit("/new")
    field(page, "Name").fill("job")
    choose(page, "Simple")
    field(page, "Every").clear()
    expect(page.locator(".field-note.wrong")).to_have_text("Type a number, such as 15.")
    field(page, "YAML").clear()
    button(page, "Create job").click()
    expect(page.locator(".yaml-problems")).to_contain_text("action")


def test_the_preview_of_a_stored_job_has_its_real_runs(page, visit, save, client):
    job = save("job", schedule={"kind": "interval", "every": "1h"})
    with page.expect_response("**/v1/preview") as answer:
        visit("/jobs/job/edit")
    assert answer.value.json()["times"] == job["nextRuns"]
    client.pause("job")
    field(page, "Every").fill("2")
    expect(card(page, "Preview")).to_contain_text("This job is paused")
    expect(page.locator(".next-runs")).to_have_count(0)
