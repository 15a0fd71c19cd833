"""The editor's forms and its YAML."""

import re

from playwright.sync_api import expect

from testbed.browser import button, card, field
from tests.console import one_tab
from tests.console.editing import ACTION, choose, submit, toggle

signed_in, page, visit = one_tab.signed_in, one_tab.page, one_tab.visit


def test_problems_in_the_yaml_are_marked_on_their_lines(page, visit, client):
    visit("/new")
    field(page, "Name").fill("job")
    field(page, "YAML").fill("description: x\naction: [")
    expect(page.locator(".yaml-lines .wrong")).to_have_count(1)
    field(page, "YAML").fill("# mine\naction:\n  kind: http\n  url: http://a.test\n  methd: GET\n")
    button(page, "Create job").click()
    expect(page.locator(".yaml-problems")).to_contain_text(re.compile("Line 5.*method"))
    expect(page.locator(".yaml-lines .wrong")).to_have_text(["5"])
    assert list(client.jobs()) == []


def test_a_pasted_job_has_its_schedule_moved_into_the_form(page, visit):
    visit("/new")
    field(page, "YAML").fill("schedule: '15 3 * * *'\naction: {kind: value, value: 1}")
    field(page, "Name").click()
    expect(field(page, "Cron expression")).to_have_value("15 3 * * *")
    expect(field(page, "YAML")).to_have_value("action:\n  kind: value\n  value: 1\n")


def test_a_pasted_file_of_one_job_fills_the_form(page, visit, client):
    visit("/new")
    expect(field(page, "Name")).to_be_focused()
    expect(field(page, "On-Demand")).to_be_checked()
    field(page, "YAML").fill("jobs:\n  pasted:\n    action: {kind: value, value: 1}")
    field(page, "YAML").blur()
    expect(field(page, "Name")).to_have_value("pasted")
    submit(page)
    assert client.job("pasted")["definition"]["action"] == ACTION


def test_a_pasted_job_without_a_schedule_is_on_demand_and_enter_saves_nothing(page, visit, client):
    visit("/new")
    choose(page, "Simple")
    page.evaluate("navigator.clipboard.writeText('pasted:\\n  action: {kind: value, value: 1}')")
    field(page, "YAML").press("Control+a")
    page.keyboard.press("Control+v")
    expect(field(page, "On-Demand")).to_be_checked()
    field(page, "Name").press("Enter")
    page.keyboard.press("End")
    page.keyboard.type("-job")
    page.keyboard.press("Control+Enter")
    card(page, "History").wait_for()
    [job] = client.jobs()
    assert (job["name"], job["schedule"]) == ("pasted-job", "On demand")


def test_errors_about_other_jobs_mark_their_own_place(page, visit, save):
    switch = {"kind": "switch", "cases": [{"when": "true", "branch": "big"}]}
    save("parent")
    save("job", action=switch, schedule=[{"kind": "afterParent", "parent": "parent"}, "0 9 * * *"])
    save("child", schedule={"kind": "afterParent", "parent": "job", "branch": "big"})
    visit("/jobs/job/edit")
    field(page, "Job").fill("absent")
    for schedule_type in ("Cron", "On-Demand"):
        choose(page, schedule_type)
        button(page, "Save changes").click()
        expect(field(page, "Job")).to_have_accessible_description(re.compile("'absent'"))
        expect(page.locator("[aria-invalid=true]")).to_have_count(1)

    field(page, "Job").fill("parent")
    field(page, "Branch").fill("large")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text("child: unknown branch 'big'")
    expect(page.locator("[aria-invalid=true]")).to_have_count(0)


def test_a_job_is_made_with_the_forms_alone(page, visit, client):
    visit("/new")
    field(page, "Name").fill("report")
    choose(page, "Cron")
    field(page, "Time of day").press("Backspace")
    field(page, "Time of day").press_sequentially("0745")
    expect(field(page, "Cron expression")).to_have_value("45 7 * * *")
    field(page, "Time of day").fill("17:45")
    toggle(page, "Day", "Last")
    toggle(page, "Weekday", "Fri")
    expect(field(page, "Cron expression")).to_have_value("45 17 * * FriL")
    button(page, "Second").click()
    expect(card(page, "Preview")).to_contain_text("second Friday")

    field(page, "What it does").select_option("Make an HTTP request")
    field(page, "URL").fill("https://a.test/")
    page.get_by_text("More options").click()
    button(page, "Add to Headers").click()
    field(page, "Key").fill("X-Version")
    field(page, "Value").press_sequentially("3.10")
    field(page, "JSON").press_sequentially('{"id": 12345678901234567890}')
    field(page, "Timeout").fill("soon")
    field(page, "Retries").fill("2")
    field(page, "Waits between").press_sequentially("10s, 1m")
    field(page, "Tell").fill("ops@example.com")
    field(page, "Recovered").uncheck()
    expect(card(page, "Preview")).to_contain_text("No e-mail can be sent")
    expect(field(page, "YAML")).to_have_value(re.compile("retry:\n  count: 2"))

    button(page, "Create job").click()
    expect(field(page, "Timeout")).to_be_focused()
    field(page, "Timeout").fill("30s")
    submit(page)
    assert client.job("report")["definition"] == {
        "schedule": {"kind": "cron", "expression": "45 17 * * Fri#2"},
        "action": {
            "kind": "http",
            "url": "https://a.test/",
            "headers": {"X-Version": "3.10"},
            "json": {"id": 12345678901234567890},
        },
        "timeout": "30s",
        "retry": {"count": 2, "delays": ["10s", "1m"]},
        "notify": {"to": ["ops@example.com"], "on": ["failed", "overdue", "waiting"]},
    }


def test_an_empty_count_of_retries_shows_how_many_there_will_be(page, visit):
    visit("/new")
    expect(field(page, "Retries")).to_have_attribute("placeholder", "None")
    field(page, "Waits between").press_sequentially("10s, 1m")
    expect(field(page, "Retries")).to_have_attribute("placeholder", "2, one for each wait")


def test_the_forms_follow_the_yaml_and_keep_what_they_do_not_show(page, visit, client):
    visit("/new")
    field(page, "Name").fill("job")
    field(page, "YAML").fill("action: [")
    expect(field(page, "Command")).to_be_disabled()
    steps = "steps:\n- {kind: shell, name: one, command: [echo, '# hi']}  # mine\n"
    field(page, "YAML").fill(steps + "retry: 3\ntags: [a]")
    expect(field(page, "Retries")).to_have_value("3")
    for kind in [*field(page, "What it does").locator("option").all_inner_texts(), "Run a command"]:
        field(page, "What it does").select_option(kind)
        expect(card(page, "Step 1").locator(".field").nth(1)).to_be_visible()
    expect(field(page, "Command")).to_have_value('["echo","# hi"]')
    field(page, "Retries").clear()
    expect(field(page, "YAML")).to_have_value(re.compile(r"^# mine\n(?![\s\S]*retry)"))
    expect(page.locator("aside")).to_contain_text("comments in the YAML will not be saved")
    submit(page)
    step = {"kind": "shell", "name": "one", "command": ["echo", "# hi"]}
    assert client.job("job")["definition"] == {"steps": [step], "tags": ["a"]}
