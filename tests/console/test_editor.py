import re

import pytest
from playwright.sync_api import expect

from testbed.browser import button, card, field, sign_in, tab
from testbed.server import Server
from tests.console import one_tab

signed_in, page, visit = one_tab.signed_in, one_tab.page, one_tab.visit

ACTION = {"kind": "value", "value": 1}


def choose(page, schedule_type):
    page.get_by_role("radio", name=schedule_type, exact=True).check()


def toggle(page, cron_field, *values):
    page.get_by_role("tab", name=re.compile(f"^{cron_field}")).click()
    for value in values:
        button(page.get_by_role("tabpanel"), value).click()


def lit(page):
    return page.locator(".cron-values [aria-pressed=true]")


def submit(page):
    page.locator("[type=submit]").click()
    card(page, "History").wait_for()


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


@pytest.mark.parametrize("name", ["taken", "", ".."])
def test_a_new_job_needs_a_name_of_its_own(page, visit, save, client, name):
    before = save("taken")["definition"]
    visit("/new")
    field(page, "Name").fill(name)
    button(page, "Create job").click()
    expect(field(page, "Name")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "Name")).to_be_focused()
    assert client.job("taken")["definition"] == before


def test_what_was_not_edited_is_saved_as_it_was_written(page, visit, save, client):
    text = "# Payroll\nTZ=Europe/Oslo  # head office\n0 2 * * Fri#2  # after the load\n"
    action = {"kind": "value", "value": {"chat": 12345678901234567890, "on": "9:00", "n": 1.0}}
    save("job", schedule=text, action=action)
    visit("/jobs/job/edit")
    expect(field(page, "Time zone")).to_have_value("Europe/Oslo")
    expect(field(page, "Cron expression")).to_have_value("0 2 * * Fri#2")
    expect(button(page, "Save changes")).to_be_disabled()
    toggle(page, "Hour", "4")
    field(page, "Time zone").fill("Europe/Rome")
    submit(page)
    saved = client.job("job")["definition"]
    assert saved.pop("schedule") == text.replace("0 2", "0 2,4").replace("Oslo", "Rome")
    assert repr(saved) == repr({"action": action})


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


def test_emptied_fields_say_what_they_need(page, visit):
    visit("/new")
    field(page, "Name").fill("job")
    choose(page, "Simple")
    field(page, "Every").clear()
    expect(page.locator(".field-note.wrong")).to_have_text("Type a number, such as 15.")
    field(page, "YAML").clear()
    button(page, "Create job").click()
    expect(page.locator(".yaml-problems")).to_contain_text("action")


def test_a_stale_save_is_refused(page, visit, save, client):
    save("job", description="first")
    visit("/jobs/job/edit")
    choose(page, "Simple")
    save("job", description="someone else's")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text("this job has changed")
    assert "schedule" not in client.job("job")["definition"]

    button(page, "Load the new version").click()
    expect(field(page, "YAML")).to_have_value(re.compile("someone else's"))
    choose(page, "Simple")
    submit(page)
    assert client.job("job")["description"] == "someone else's"


def test_a_save_does_not_land_on_a_job_that_was_deleted_and_made_again(page, visit, save, client):
    save("job")
    visit("/jobs/job/edit")
    choose(page, "Simple")
    client.delete("job")
    save("job", description="another")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text("this job has changed")
    assert client.job("job")["description"] == "another"


def test_a_conflict_is_compared_and_can_be_copied_or_saved_anyway(page, visit, save, client):
    save("job", description="first")
    visit("/jobs/job/edit")
    choose(page, "Cron")
    save("job", description="theirs")
    button(page, "Save changes").click()
    expect(page.locator(".difference del")).to_have_text(["description: theirs"])
    expect(page.locator(".difference ins").first).to_have_text("description: first")
    button(page, "Copy your version").click()
    button(page, "Copied").wait_for()
    assert "0 9 * * *" in page.evaluate("navigator.clipboard.readText()")

    client.delete("job")
    button(page, "Save anyway").click()
    expect(page.get_by_role("alert")).to_contain_text("this job has been deleted")
    button(page, "Save anyway").click()
    card(page, "History").wait_for()
    assert client.job("job")["description"] == "first"


def test_a_save_whose_answer_was_lost_can_be_repeated(page, visit, client):
    visit("/new")
    field(page, "Name").fill("once")
    one_tab.lose_the_next_answer(page, "PUT")
    button(page, "Create job").click()
    expect(page.locator(".save-error")).to_contain_text("This may not have been saved")
    assert client.job("once")["revision"] == 1
    field(page, "Description").fill("added since")
    submit(page)
    assert [job["description"] for job in client.jobs()] == ["added since"]


def test_what_is_typed_during_a_slow_save_stays_in_the_editor(page, visit, client):
    visit("/new")
    field(page, "Name").fill("slow")
    held = []
    page.route("**/v1/jobs/slow?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/jobs/slow?*"):
        page.keyboard.press("Control+Enter")
    field(page, "Description").fill("typed meanwhile")
    held[0].continue_()
    expect(page.get_by_role("heading", level=1)).to_have_text("Edit slow")
    expect(field(page, "Description")).to_have_value("typed meanwhile")
    submit(page)
    assert client.job("slow")["description"] == "typed meanwhile"


def test_signing_in_again_keeps_the_draft(page, visit, client):
    visit("/new")
    field(page, "Name").fill("kept")
    page.route("**/v1/**", lambda route: route.fulfill(status=401))
    field(page, "YAML").fill("action: {kind: value, value: 1}")
    field(page, "Token").fill(client.token)
    page.unroute("**/v1/**")
    button(page, "Sign in").click()
    expect(field(page, "Value")).to_have_value("1")
    submit(page)
    assert client.job("kept")["definition"] == {"action": ACTION}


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


def test_the_preview_of_a_stored_job_has_its_real_runs(page, visit, save, client):
    job = save("job", schedule={"kind": "interval", "every": "1h"})
    with page.expect_response("**/v1/preview") as answer:
        visit("/jobs/job/edit")
    assert answer.value.json()["times"] == job["nextRuns"]
    client.pause("job")
    field(page, "Every").fill("2")
    expect(card(page, "Preview")).to_contain_text("This job is paused")
    expect(page.locator(".next-runs")).to_have_count(0)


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


def test_leaving_with_unsaved_changes_asks_first(page, visit):
    visit("/new")
    field(page, "Name").fill("half-done")
    page.once("dialog", lambda question: question.dismiss())
    with page.expect_event("dialog"):
        page.get_by_role("link", name="Timeline").click()
    expect(page).to_have_url(re.compile("#/new$"))
    expect(field(page, "Name")).to_have_value("half-done")


def test_a_job_from_a_file_says_so_and_its_copy_works_in_its_folder(browser, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/note.txt").write_text("from the folder")
    job = "jobs: {filed: {action: {kind: shell, command: cat note.txt}}}"
    (tmp_path / "reports/jobs.yaml").write_text(job)
    with Server(tmp_path, paths=["."]) as server, tab(browser) as page:
        sign_in(page, server.client.url, server.client.token)("/jobs/filed/edit")
        expect(page.locator(".callout")).to_contain_text(re.compile(r"comes from .*jobs\.yaml"))
        choose(page, "Simple")
        submit(page)
        expect(card(page, "Definition")).to_contain_text("jobs.yaml, edited since")

        button(page, "Pause").click()
        button(page, "Resume").wait_for()
        page.get_by_role("link", name="New job like this one").click()
        expect(page.locator(".callout")).to_contain_text("It starts paused, as filed is.")
        field(page, "Name").fill("copy")
        submit(page)
        assert server.client.job("copy")["paused"]
        server.client.resume("copy")
        assert server.finish("copy")["output"] == "from the folder"
