"""Saving from the editor: conflicts, lost answers, drafts and copies."""

import re

import pytest
from playwright.sync_api import expect

from testbed.browser import button, card, field, sign_in, tab
from testbed.server import Server
from tests.console import one_tab
from tests.console.editing import ACTION, choose, submit, toggle

signed_in, page, visit = one_tab.signed_in, one_tab.page, one_tab.visit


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


def test_a_second_route_is_saved_only_knowingly(page, visit, save, client):
    points = [{"kind": "afterParent", "parent": name} for name in ("extract", "load")]
    save("extract")
    save("load", schedule=points[0])
    save("report", schedule=points)
    visit("/new?like=report")
    field(page, "Name").fill("copy")
    button(page, "Create job").click()
    expect(page.locator(".save-error")).to_contain_text("One run of extract can start copy twice")
    assert "copy" not in [job["name"] for job in client.jobs()]
    button(page, "Let it run twice").click()
    card(page, "History").wait_for()
    assert client.job("copy")["definition"]["schedule"] == points
