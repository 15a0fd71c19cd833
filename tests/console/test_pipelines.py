import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

from testbed.browser import button, card, field, sign_in
from testbed.server import Server
from testbed.waiting import eventually
from tests.api.caller import Caller
from tests.api.serving import TOKEN, serving
from tockwork.backends.local.store import SqliteStore

OLD_DATABASE = Path(__file__).parents[1] / "formats/format-1-pipelines/tockwork.db"
MARKUP = "<img src=x onerror=alert(1)>"


def value(template):
    return {"kind": "value", "value": template}


def after(parent, **keys):
    return {"kind": "afterParent", "parent": parent, **keys}


def lines(page):
    return card(page, "Pipeline run").get_by_role("listitem")


def test_approving_and_repairing_a_pipeline_run(page, visit, save, client):
    save("shops", action=value([{"n": 1}, {}, {"n": 3}]))
    fails = {"kind": "shell", "command": f"echo '{MARKUP}' >&2; test {{{{ $item | length }}}} = 1"}
    save("load", schedule=after("shops", forEach="$parent"), action=fails)
    save("approve", schedule=after("shops"), action={"kind": "callback"})
    join = {"kind": "afterAll", "parents": ["load", "approve"]}
    save("publish", schedule=join, action=value("{{ $parents.approve }}"))
    visit(f"/runs/{client.run('shops')['id']}")
    load = lines(page).filter(has_text="2 succeeded, 1 failed")
    expect(load).to_contain_text(MARKUP)
    expect(lines(page).last).to_contain_text("publishwaits for its parents")

    lines(page).get_by_role("link", name="approve").click()
    expect(page.locator(".heading .badge")).to_have_text("Waiting")
    field(page, "Answer").fill("{no")
    expect(button(page, "Approve")).to_be_disabled()
    field(page, "Answer").fill('{"id": 12345678901234567891}')
    button(page, "Approve").click()
    expect(card(page, "Run")).to_contain_text("Answered by")
    expect(card(page, "Pipeline run").locator("header .state")).to_have_text("Failed")

    save("load", schedule=after("shops", forEach="$parent"))
    button(page, "Rerun failed").click()
    expect(card(page, "Pipeline run").locator("header .state")).to_have_text("Succeeded")
    expect(lines(page).filter(has_text="load")).to_contain_text("3 succeeded")
    lines(page).get_by_role("link", name="publish").click()
    expect(card(page, "Output")).to_contain_text("12345678901234567891")


def test_rejecting_and_cancelling_within_a_backfill(page, visit, save, client, server):
    nap = {"kind": "wait", "for": "1h"}
    save("daily", schedule="0 6 * * *", endAt="2025-02-01", action={"kind": "callback"})
    save("nap", schedule=after("daily", on="completed"), action=nap)
    client.backfill("daily", "2025-01-01", "2025-01-03")
    (first,) = eventually(lambda: server.runs("daily"))
    visit(f"/runs/{first['id']}")
    button(page, "Reject").click()
    expect(page.get_by_role("alert")).to_contain_text("rejected by")
    expect(lines(page).last).to_contain_text("Runningnap")
    button(page, "Cancel pipeline run").click()
    expect(lines(page).last).to_contain_text("Cancellednap")

    visit("/jobs/daily")
    expect(card(page, "Backfills")).to_contain_text("1 of 3 slots ended, 1 failed, 1 running")
    button(card(page, "Backfills"), "Cancel").click()
    expect(card(page, "Backfills")).to_contain_text(
        re.compile("Cancelled.*1 of 3 slots ended, 1 failed, 2 cancelled")
    )
    assert [run["status"] for run in client.runs("daily")] == ["cancelled", "failed"]


def test_rejecting_an_older_approval_leaves_the_job_healthy(page, visit, save, client, server):
    save("ask", action={"kind": "callback"}, overlap="allow")
    older = client.run("ask")["id"]
    visit(f"/runs/{older}")
    button(page, "Reject").wait_for()
    visit(f"/runs/{client.run('ask')['id']}")
    button(page, "Approve").click()
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    visit(f"/runs/{older}")
    button(page, "Reject").click()
    expect(page.locator(".heading .badge")).to_have_text("Failed")
    visit("/jobs/ask")
    expect(page.locator(".heading .badge")).to_have_text("Healthy")


def test_a_join_from_format_1_warns_until_it_is_given_a_match(page, tmp_path):
    api = Caller()
    api.world.engine.store = SqliteStore(Path(shutil.copy(OLD_DATABASE, tmp_path)))
    with serving(api.answer, hooks=False) as served:
        sign_in(page, served.url, TOKEN)("/jobs/both")
        expect(page.locator(".callout")).to_contain_text("Its afterAll runs as match: latest")
        page.get_by_role("link", name="Edit the job").click()
        field(page, "Match").fill("day")
        page.locator("[type=submit]").click()
        expect(card(page, "Schedule")).to_contain_text("succeed, matched by day")
        card(page, "History").wait_for()
        expect(page.locator(".callout")).to_have_count(0)


def test_the_demos_failure_is_repaired_as_its_file_says(page, tmp_path):
    with Server(tmp_path, "--example", paths=()) as server:
        client = server.client
        failed = eventually(lambda: server.runs("settle-cards", "failed"))[0]
        client.pause("close-till")  # New slots would move the columns.
        sign_in(page, client.url, client.token)("/jobs/close-till")
        page.get_by_role("link", name="Show runs").click()
        page.locator(".grid button.tone-bad").first.click()
        badge = page.locator(".pipelines header .badge")
        expect(badge).to_have_text("Failed")
        button(page, "Rerun failed").click()
        expect(badge).to_have_text("Succeeded", timeout=30_000)
        assert client.pipeline(failed["id"])["counts"]["do-the-books"] == {"succeeded": 1}
        page.goto("about:blank")
