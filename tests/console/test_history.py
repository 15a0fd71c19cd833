"""A job's past, on the virtual clock. The viewer is in London."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from testbed.browser import button, card, field, sign_in, tab
from tests.api.caller import Caller
from tests.api.serving import TOKEN, serving
from tockwork.actions.attempt import Finished

FAILED = Finished("failed", error="no route")


@pytest.fixture(scope="module")
def api():
    return Caller()


@pytest.fixture(scope="module")
def page(browser):
    with tab(browser, timezone_id="Europe/London") as page:
        yield page


@pytest.fixture(scope="module")
def visit(page, api):
    with serving(api.answer) as served:
        load = sign_in(page, served.url, TOKEN)

        def visit(path):
            api.world.wait()
            page.clock.set_system_time(datetime.fromtimestamp(api.world.now / 1000, UTC))
            load(path)

        yield visit


def start(api, name, **body):
    run = api("POST", f"/v1/jobs/{name}/runs", body)["id"]
    api.world.wait("1s")
    return run


def cells(page, column):
    return page.locator(f".runs td.{column}")


def test_skips_and_reminders_hide_neither_a_failure_nor_todays_runs(page, visit, api):
    api.save("noisy", schedule="* * * * *", minDelay="1d")
    api.world.outcomes["noisy"] = FAILED
    api.world.wait("90m")
    for day in range(1, 29):
        start(api, "noisy", at=f"2028-02-{day:02}")
    visit("/jobs/noisy")
    expect(page.get_by_role("alert")).to_contain_text("no route")
    expect(cells(page, "result").first).to_have_text("Too soon after the last run")
    button(page, "Show the queued runs").click()
    expect(cells(page, "cause")).to_have_text(["Reminder"] * 20)

    button(page, "Rerun or cancel…").click()
    expect(page.get_by_role("dialog")).to_contain_text("That is 0 runs")
    field(page, "From").fill("2028-02-02T00:00")
    field(page, "Also reminders that are not yet due").check()
    button(page, "Cancel 27 runs").click()
    expect(cells(page, "cause")).to_have_count(1)
    field(page, "Cancelled").check()
    expect(cells(page, "result")).to_have_text(["Cancelled on request"] * 20)
    api("DELETE", "/v1/jobs/noisy", expect=204)


def test_a_retry_counts_as_failing_and_each_cause_has_its_name(page, visit, api):
    api.save("flaky", retry={"count": 1, "delays": ["1h"]})
    api.world.outcomes["flaky"] = FAILED
    start(api, "flaky")
    visit("/jobs")
    expect(page.locator(".heading")).to_contain_text("1 failing")
    api.world.wait("2h")
    del api.world.outcomes["flaky"]
    visit("/jobs/flaky")
    button(page, "Rerun or cancel…").click()
    button(page, "Rerun 1 run").click()
    expect(cells(page, "cause")).to_have_text(["Rerun", "Retry 1", "Run now"])


def test_a_backfill_is_named_by_its_jobs_days_and_is_not_stopped_unawares(page, visit, api):
    api.save(
        "night", schedule="30 0 * * *", timezone="Europe/Helsinki", action={"kind": "callback"}
    )
    api.world.outcomes["night"] = None
    api("POST", "/v1/jobs/night/backfill", {"from": "2027-02-10", "to": "2027-02-12"})
    slot = re.compile("10 Feb, 00:30:00 Helsinki")
    for path in ("/jobs/night", "/runs?job=night"):
        visit(path)
        expect(cells(page, "when")).to_have_text(slot)
    cells(page, "when").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(slot)
    button(page, "Cancel run").click()
    expect(page.get_by_role("dialog")).to_contain_text("its remaining slots will not run")
    button(page, "Stop the backfill").click()
    expect(page.locator(".heading .badge")).to_have_text("Stopping")
    api.world.finish("cancelled")
    visit("/jobs/night/grid")
    expect(card(page, "Backfills")).to_contain_text("0 of 3 slots ended, 3 cancelled")
    expect(page.locator(".grid button")).to_contain_text("10 Feb, 00:30")


def test_cancelled_reminders_do_not_hide_those_that_wait(page, visit, api):
    api.save("remind")
    runs = [start(api, "remind", at=f"2028-02-{day:02}") for day in range(1, 8)]
    for run in runs[2:]:
        api("POST", f"/v1/runs/{run}/cancel")
    visit("/jobs/remind")
    expect(cells(page, "status")).to_have_text(["Queued"] * 2 + ["Cancelled"] * 5)
    expect(page.get_by_text("Runs for later times are left out")).to_have_count(0)


@pytest.mark.parametrize(("waiting", "shown"), [(0, 0), (3, 3), (4, 0)])
def test_cancelled_reminders_fill_what_is_left_of_the_page(page, visit, api, waiting, shown):
    name = f"fill-{waiting}"
    api.save(name)
    start(api, name)
    runs = [start(api, name, at=f"2028-02-{day:02}") for day in range(1, 22 + waiting)]
    for run in runs[:21]:
        api("POST", f"/v1/runs/{run}/cancel")
    visit(f"/jobs/{name}")
    rows = ["Queued"] * shown + ["Succeeded"] + ["Cancelled"] * (19 - shown)
    expect(cells(page, "status")).to_have_text(rows)
    expect(button(page, "Show the queued runs")).to_have_count(int(waiting > shown))
    button(page, "Show the cancelled runs").click()
    expect(cells(page, "status")).to_have_text(["Cancelled"] * 20)


def test_withdrawn_reminders_are_neither_the_last_run_nor_rerun(page, visit, api):
    api.save("withdrawn")
    api.world.outcomes["withdrawn"] = FAILED
    failed = start(api, "withdrawn")
    soon = datetime.fromtimestamp(api.world.now / 1000 + 600, UTC).isoformat()
    for _ in range(25):
        start(api, "withdrawn", at=soon, key="booking")
    api("POST", "/v1/jobs/withdrawn/cancel", {"key": "booking"})
    api.world.wait("1h")
    visit("/jobs?search=withdrawn")
    expect(page.locator("td.last a")).to_have_attribute("href", re.compile(re.escape(failed)))
    visit("/jobs/withdrawn/grid")
    expect(page.locator(".grid button")).to_have_count(1)
    visit("/jobs/withdrawn?status=cancelled")
    button(page, "Rerun or cancel…").click()
    expect(page.get_by_role("dialog")).to_contain_text("That is 0 runs")
    api("DELETE", "/v1/jobs/withdrawn", expect=204)


def backfill_four_days(api, name):
    api.save(name, schedule="0 0 * * *")
    api.world.outcomes[name] = None
    api("POST", f"/v1/jobs/{name}/backfill", {"from": "2027-02-10", "to": "2027-02-13"})
    api.world.wait("1s")


def test_cancelling_one_day_lets_the_backfill_go_on(page, visit, api):
    backfill_four_days(api, "one-day")
    visit("/jobs/one-day?status=running")
    button(page, "Rerun or cancel…").click()
    field(page, "To").fill("2027-02-10T23:59")
    expect(page.get_by_role("dialog")).to_contain_text("A backfill will still start 3 slots")
    button(page, "Cancel 1 run").click()
    expect(page.locator(".toast")).to_contain_text("Cancelled 1 run")
    del api.world.outcomes["one-day"]
    api.world.finish("cancelled")
    api.world.wait("1m")
    visit("/jobs/one-day")
    expect(cells(page, "status")).to_have_text(["Succeeded"] * 3 + ["Cancelled"])
    api("DELETE", "/v1/jobs/one-day", expect=204)


@pytest.mark.parametrize("view", ["run", "grid"])
def test_a_backfill_is_stopped_though_the_chosen_slot_ends_first(page, visit, api, view):
    name = f"late-{view}"
    backfill_four_days(api, name)
    [first] = api.get("/v1/runs", job=name)["items"]
    visit(f"/runs/{first['id']}" if view == "run" else f"/jobs/{name}/grid?run={first['id']}")
    button(page, "Cancel run" if view == "run" else "Cancel pipeline run").click()
    api.world.finish("succeeded")
    api.world.wait("1s")
    button(page, "Stop the backfill").click()
    expect(page.locator(".toast")).to_have_text(f"Stopped the backfill of {name}.")
    api.world.finish("cancelled")
    api.world.wait("1m")
    visit(f"/jobs/{name}")
    expect(card(page, "Backfills")).to_contain_text("1 of 4 slots ended, 3 cancelled")
    expect(cells(page, "status")).to_have_text(["Cancelled", "Succeeded"])
    api("DELETE", f"/v1/jobs/{name}", expect=204)


def test_backfilled_days_are_rerun_by_their_slots_and_the_backfill_follows(page, visit, api):
    api.save("days", schedule="30 0 * * *", timezone="Europe/Helsinki")
    api.world.outcomes["days"] = FAILED
    api("POST", "/v1/jobs/days/backfill", {"from": "2027-02-10", "to": "2027-02-12"})
    api.world.wait("1m")
    del api.world.outcomes["days"]
    for first, last, verb, progress in [
        (11, 12, "Rerun 2 runs", "Failed.*3 of 3 slots ended, 1 failed$"),
        (10, 10, "Rerun 1 run", "Succeeded.*3 of 3 slots ended$"),
    ]:
        visit("/jobs/days")
        button(page, "Rerun or cancel…").click()
        field(page, "From").fill(f"2027-02-{first}T00:00")
        field(page, "To").fill(f"2027-02-{last}T23:59")
        button(page, verb).click()
        expect(page.locator(".toast")).to_contain_text("Rerunning")
        visit("/jobs/days")
        expect(card(page, "Backfills")).to_contain_text(re.compile(progress))

    visit("/timeline?search=days&hours=1")
    page.locator(".figures a").click()
    expect(cells(page, "status")).to_have_text(["Failed"] * 3)
    api("DELETE", "/v1/jobs/days", expect=204)


def test_a_last_run_that_never_started_is_as_old_as_its_record(page, visit, api):
    api.save("unstarted", schedule="0 0 1 1 *")
    api.save("below", schedule={"kind": "afterParent", "parent": "unstarted"}, enabled=False)
    api("POST", "/v1/jobs/unstarted/backfill", {"from": "2027-01-01", "to": "2027-01-01"})
    api.world.wait("5m")
    last = api.get("/v1/jobs/below")["lastRun"]
    assert (last["startedAt"], last["at"]) == (None, last["finishedAt"])
    recent = re.compile(r"5 ?m.* ago")
    visit("/jobs?search=below")
    expect(page.locator("td.last")).to_have_text(recent)
    visit("/graph?job=below")
    expect(card(page, "Selected job")).to_contain_text(recent)


def test_a_job_stays_failing_when_its_retry_is_cancelled(page, visit, api):
    api.save("given-up", retry={"count": 1, "delays": ["1h"]})
    api.world.outcomes["given-up"] = FAILED
    first = start(api, "given-up")
    retry = api.get(f"/v1/runs/{first}")["nextAttempt"]
    api("POST", f"/v1/runs/{retry}/cancel")
    visit("/jobs/given-up")
    expect(page.locator(".heading .badge")).to_have_text("Failing")
    api("DELETE", "/v1/jobs/given-up", expect=204)


def test_an_old_run_shows_no_step_that_was_added_later(page, visit, api):
    steps = [{"kind": "value", "value": 1, "name": name} for name in ("one", "two", "three")]
    api("PUT", "/v1/jobs/grown", {"steps": steps[:2]})
    run = start(api, "grown")
    api("PUT", "/v1/jobs/grown", {"steps": steps})
    visit(f"/runs/{run}")
    expect(card(page, "Steps").get_by_role("listitem")).to_have_text(
        [re.compile("^Succeededone"), re.compile("^Succeededtwo")]
    )


def test_revisions_show_their_differences_and_roll_back(page, visit, api):
    api.save("report", schedule="0 9 * * *")
    api.save("report", schedule="0 7 * * *")
    visit("/jobs/report")
    page.get_by_role("link", name="revision 2").click()
    expect(page.locator(".entries li")).to_contain_text(["Changed schedule", "Created"])
    button(page, "Differences in revision 2").click()
    expect(page.locator("del, ins")).to_contain_text(["0 9", "0 7"])
    page.keyboard.press("Escape")
    button(page, "Roll back to revision 1").click()
    expect(page.locator("del, ins")).to_contain_text(["0 7", "0 9"])
    api.save("report", schedule="0 5 * * *")
    button(page, "Roll back").click()
    expect(page.locator("del, ins")).to_contain_text(["0 5", "0 9"])
    button(page, "Roll back").click()
    expect(card(page, "Definition")).to_contain_text(re.compile("revision 4.*0 9", re.DOTALL))
    assert api.get("/v1/jobs/report/revisions")["items"][0]["via"] == "console"


def test_the_grid_counts_a_large_fan_out_and_repairs_a_slot_by_keyboard(page, visit, api):
    api.save("shops", schedule="0 * * * *")
    api.save(
        "load", schedule={"kind": "afterParent", "parent": "shops", "forEach": "range(60) | list"}
    )
    api.world.wait("1h")
    api.world.outcomes["load"] = lambda attempt: (
        FAILED if attempt.data["item"] == "7" else Finished("succeeded")
    )
    api.world.wait("1h")
    visit("/jobs/load")
    page.get_by_role("link", name="Show runs").click()
    expect(page.locator(".grid-jobs a")).to_have_text(["shops", "load"])
    page.get_by_title("59 succeeded, 1 failed").wait_for()
    page.get_by_title("60 succeeded").wait_for()

    page.locator(".grid button").first.focus()
    for key in ("Enter", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_contain_text("no route")
    page.go_back()
    del api.world.outcomes["load"]
    page.locator(".grid").wait_for()
    button(page, "Rerun failed").click()
    expect(page.locator(".toast")).to_have_text("Rerunning 1 run.")
    api.world.wait()
    expect(page.get_by_title("60 succeeded")).to_have_count(2)


def test_back_returns_to_the_page_and_the_place(page, visit, api):
    api.world.apply({f"many-{n:03}": {} for n in range(110)})
    visit("/jobs?search=many")
    button(page, "Next").click()
    link = page.get_by_role("link", name="many-090", exact=True)
    link.hover()
    place = link.bounding_box()
    assert page.evaluate("scrollY") > 0
    link.click()
    card(page, "History").wait_for()
    page.go_back()
    expect(link).to_be_in_viewport()
    assert link.bounding_box() == place


def test_a_count_of_none_gives_way_to_a_run_that_comes_later(page, visit, api):
    api.save("job")
    visit("/jobs/job")
    button(page, "Rerun or cancel…").click()
    field(page, "What to do").select_option("queued")
    field(page, "Also reminders that are not yet due").check()
    expect(page.get_by_role("dialog")).to_contain_text("That is 0 runs")
    start(api, "job", at="2028-02-01")
    expect(button(page, "Cancel 1 run")).to_be_enabled()
