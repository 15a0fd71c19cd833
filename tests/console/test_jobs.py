"""The list of jobs, and the page of one."""

import re

import urllib3
from playwright.sync_api import expect

from testbed.browser import button, card, field
from testbed.server import eventually

FAIL = {"kind": "shell", "command": "echo no route >&2; exit 3"}


def names(page):
    return page.locator(".jobs [data-row]")


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def test_an_empty_installation_says_how_to_begin_and_notices_its_first_job(page, visit, save):
    expect(page.locator(".empty")).to_contain_text("and tockwork apply saves its jobs")
    expect(button(page, "Scheduler healthy")).to_be_visible()
    save("first")
    expect(names(page)).to_have_text(["first"])


def test_unhealthy_jobs_come_first_and_each_row_tells_its_state(page, visit, save, server):
    save("a-daily", schedule="0 9 * * Mon-Fri", timezone="Europe/Oslo")
    save("b-by-hand")
    save("y-late", expectSuccessEvery="1s")
    save("z-broken", action=FAIL)
    server.finish("z-broken")
    server.finish("b-by-hand")
    expect(names(page)).to_have_text(["y-late", "z-broken", "a-daily", "b-by-hand"])
    expect(row(page, "y-late")).to_contain_text("Overdue")
    expect(row(page, "z-broken")).to_contain_text("Failing")
    expect(row(page, "z-broken").get_by_role("img", name="1 failed")).to_be_visible()
    expect(row(page, "a-daily")).to_contain_text(re.compile(r"09:00.*Europe/Oslo.*in \d"))
    expect(row(page, "b-by-hand")).to_contain_text(re.compile("Healthy.*On demand"))
    expect(page.locator(".heading")).to_contain_text(re.compile("1 failing.*1 overdue"))


def test_rows_hold_their_places_under_the_pointer(page, visit, save, server):
    save("a")
    save("z", action=FAIL)
    row(page, "z").hover()
    server.client.run("z")

    def has_failed():
        row(page, "z").hover()
        return "Failing" in row(page, "z").inner_text()

    eventually(has_failed)
    assert names(page).all_text_contents() == ["a", "z"]
    page.mouse.move(0, 0)
    expect(names(page)).to_have_text(["z", "a"])


def test_search_and_tags_filter_and_survive_a_reload(page, visit, save):
    save("mail-digest", tags=["mail"])
    save("mail-bounce", tags=["ops"])
    save("backup", tags=["ops"])
    field(page, "Search jobs").fill("MAIL")
    expect(names(page)).to_have_text(["mail-bounce", "mail-digest"])
    button(page, "Tags").click()
    page.get_by_role("option", name="ops 2 jobs").click()
    expect(names(page)).to_have_text(["mail-bounce"])
    page.reload()
    expect(names(page)).to_have_text(["mail-bounce"])
    field(page, "Search jobs").fill("nothing")
    page.get_by_role("link", name="Clear the filters").click()
    expect(names(page)).to_have_count(3)


def test_a_long_list_comes_in_pages(page, visit, save):
    for n in range(53):
        save(f"job-{n:02}")
    visit("/jobs")
    button(page, "Next").click()
    expect(names(page)).to_have_text(["job-50", "job-51", "job-52"])
    expect(button(page, "Next")).to_be_disabled()
    button(page, "Previous").click()
    expect(names(page)).to_have_count(50)


def test_run_now_pause_and_resume_from_the_list(page, visit, save, client, server):
    save("report", schedule="0 9 1 1 *")
    button(page, "Run report now").click()
    expect(row(page, "report").get_by_role("img", name="1 succeeded")).to_be_visible()
    button(page, "Pause report").click()
    expect(row(page, "report")).to_contain_text("Paused")
    assert client.job("report")["paused"]
    button(page, "Resume report").click()
    expect(row(page, "report")).to_contain_text("Healthy")
    assert len(server.runs("report")) == 1


def test_a_job_shows_history_durations_and_next_runs_in_both_zones(page, visit, save, server):
    save("report", schedule="0 9 * * *", timezone="Asia/Kolkata")
    server.finish("report")
    save("report", schedule="0 9 * * *", timezone="Asia/Kolkata", action=FAIL)
    server.finish("report")
    visit("/jobs/report")
    expect(page.get_by_role("alert")).to_contain_text("no route")
    expect(card(page, "Duration")).to_contain_text("1 of the last 2 runs succeeded")
    expect(page.locator(".chart-bars a")).to_have_count(2)
    expect(page.locator(".next-runs tbody tr")).to_have_text([re.compile("09:00.*12:30")] * 5)
    expect(page.locator(".runs td.status")).to_have_text(["Failed", "Succeeded"])
    field(page, "Succeeded").check()
    expect(page.locator(".runs td.status")).to_have_text(["Succeeded"])


def test_run_with_input_refuses_bad_json_and_keeps_long_numbers(page, visit, save, server):
    save("echo", action={"kind": "value", "value": "{{ $input }}"})
    visit("/jobs/echo")
    button(page, "Run with input…").click()
    dialog = page.get_by_role("dialog")
    field(dialog, "Input").fill("{id: 1")
    expect(dialog).to_contain_text("This is not JSON")
    expect(button(dialog, "Run now")).to_be_disabled()
    field(dialog, "Input").fill('{"id": 9007199254740993}')
    page.keyboard.press("Control+Enter")
    page.get_by_role("link", name="View run").click()
    expect(card(page, "Output")).to_contain_text('"id": 9007199254740993')
    assert [run["input"] for run in server.runs("echo")] == [{"id": 9007199254740993}]


def test_a_backfill_is_counted_before_it_starts(page, visit, save, server):
    save("daily", schedule="0 6 * * *", timezone="Europe/Oslo")
    visit("/jobs/daily")
    button(page, "Backfill…").click()
    field(page, "From").fill("2025-01-01T06:00")
    field(page, "To").fill("2025-01-03T06:00")
    expect(button(page, "Run 3 slots")).to_be_enabled()
    assert server.runs("daily") == []
    button(page, "Run 3 slots").click()
    eventually(lambda: len(server.runs("daily", "succeeded")) == 3)
    assert min(run["scheduledFor"] for run in server.runs("daily")) == "2025-01-01T05:00:00.000Z"


def test_a_webhooks_url_is_shown_on_request_and_can_be_replaced(page, visit, save):
    save("paid", trigger={"kind": "webhook"})
    visit("/jobs/paid")
    button(page, "Show the URL").click()
    first = page.locator(".address").inner_text()
    assert urllib3.request("POST", first, json={}).status == 202
    expect(page.locator(".runs td.cause")).to_have_text(["Webhook"])
    button(page, "Replace the token").click()
    button(page, "Replace").click()
    expect(page.locator(".address")).not_to_have_text(first)
    assert urllib3.request("POST", first, json={}).status == 401


def test_a_watcher_shows_why_its_polls_fail_and_what_it_would_deliver(page, visit, save, tmp_path):
    watched = tmp_path / "inbox"
    save("files", trigger={"kind": "folder-watch", "path": str(watched), "every": "1s"})
    visit("/jobs/files")
    expect(card(page, "Watcher")).to_contain_text("failed in a row")
    watched.mkdir()
    button(page, "Test a poll").click()
    expect(page.get_by_role("dialog")).to_contain_text("This test moved nothing")


def test_deleting_asks_first_and_shows_an_error(page, visit, save, client):
    save("parent")
    save("child", schedule={"kind": "afterParent", "parent": "parent"})
    visit("/jobs/parent")
    button(page, "Delete the job").click()
    button(page, "Delete").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("child")
    page.keyboard.press("Escape")
    card(page, "Pipeline").get_by_role("link", name="child").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("child")
    button(page, "Delete the job").click()
    button(page, "Delete").click()
    expect(names(page)).to_have_text(["parent"])
    assert client.job("parent")["children"] == []
