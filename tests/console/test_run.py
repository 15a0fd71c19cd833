import re

from playwright.sync_api import expect

from testbed.browser import button, card, field
from testbed.server import eventually


def shell(command, **keys):
    return {"kind": "shell", "command": command, **keys}


def status(page):
    return page.locator(".heading .badge")


def test_running_a_job_and_reading_its_log_as_it_grows(page, visit, save, tmp_path):
    semaphore = tmp_path / "go"
    wait = f"until [ -e {semaphore} ]; do sleep 0.05; done"
    save("slow", action=shell(f"printf '\\033[32mbegun\\033[0m\\n' >&2; {wait}; echo ended >&2"))
    visit("/jobs/slow")
    button(page, "Run now").click()
    page.get_by_role("link", name="View run").click()
    expect(page.get_by_role("log")).to_have_text("begun")
    expect(status(page)).to_have_text("Running")
    semaphore.touch()
    expect(status(page)).to_have_text("Succeeded")
    expect(page.get_by_role("log")).to_have_text("begun ended")


def test_cancel_and_rerun(page, visit, save, client, server):
    save("slow", action=shell("sleep 600"))
    first = client.run("slow", {"n": 1})["id"]
    visit(f"/runs/{first}")
    expect(status(page)).to_have_text("Running")
    button(page, "Cancel run").click()
    expect(status(page)).to_have_text("Cancelled")

    save("slow")
    button(page, "Rerun").click()
    expect(status(page)).to_have_text("Succeeded")
    expect(card(page, "Input")).to_contain_text('"n": 1')
    card(page, "Rerun of").get_by_role("link").click()
    expect(page).to_have_url(re.compile(f"{first}$"))
    assert len(server.runs("slow")) == 2


def test_a_failure_shows_its_step_its_attempts_and_its_handler(page, visit, save, client):
    save("handler")
    steps = [shell("true", name="fetch"), shell("echo full >&2; exit 2"), shell("true")]
    save("job", steps=steps, retry={"count": 1, "delays": ["1s"]}, onFailure="handler")
    visit(f"/runs/{client.run('job')['id']}")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Failed in step 2.*full"))
    expect(card(page, "Steps").get_by_role("listitem")).to_contain_text(
        ["Succeededfetch", "FailedStep 2", "Not runStep 3"]
    )
    card(page, "Attempts").get_by_role("link", name="Attempt 2").click()
    card(page, "Children").get_by_role("link", name="handler").click()
    expect(card(page, "The failure that started it")).to_contain_text('"job": "job"')
    card(page, "Parent").get_by_role("link", name="job").click()
    expect(page.locator(".heading")).to_contain_text("attempt 2")


def test_a_run_shows_its_own_steps_as_it_goes_and_once_cancelled(page, visit, save, client):
    save("job", steps=[shell("true", name="fetch"), shell("sleep 600"), shell("true")])
    visit(f"/runs/{client.run('job')['id']}")
    steps = card(page, "Steps").get_by_role("listitem")
    expect(steps).to_contain_text(["Succeededfetch", "RunningStep 2", "QueuedStep 3"])
    save("job")
    button(page, "Cancel run").click()
    expect(steps).to_contain_text(["Succeededfetch", "CancelledStep 2", "Not runStep 3"])


def test_a_skipped_run_says_why(page, visit, save, server, client):
    save("parent")
    save("child", schedule={"kind": "afterParent", "parent": "parent"})
    client.pause("child")
    server.finish("parent")
    (run,) = eventually(lambda: server.runs("child"))
    visit(f"/runs/{run['id']}")
    expect(status(page)).to_have_text("Skipped")
    expect(page.locator(".callout")).to_contain_text("paused or disabled")
    expect(card(page, "Parent's output")).to_contain_text('"parent"')


def test_large_data_is_cut_on_screen_and_whole_in_a_download(page, visit, save, server):
    save("echo", action={"kind": "value", "value": "{{ $input }}"})
    text = "x" * 3_000_000
    visit(f"/runs/{server.finish('echo', text)['id']}")
    expect(card(page, "Output")).to_contain_text("This is the beginning")
    button(card(page, "Input"), "Show").click()
    with page.expect_download() as download:
        button(page, "Download the input").click()
    assert download.value.path().read_text() == f'"{text}"'


def test_runs_across_jobs_filter_by_status(page, visit, save, server):
    save("fine")
    save("broken", action=shell("exit 1"))
    server.finish("broken")
    server.finish("fine")
    visit("/runs")
    expect(page.locator(".runs td.job").first).to_have_text("fine")
    field(page, "Failed").check()
    expect(page.locator(".runs td.job").first).to_have_text("broken")
    page.locator(".runs td.result").first.click()
    expect(status(page)).to_have_text("Failed")


def test_what_does_not_exist_says_so(page, visit):
    for path in ("/runs/gone.20270101T000000000.ab", "/jobs/gone", "/jobs/gone/edit", "/else"):
        visit(path)
        expect(page.get_by_role("heading", name="Not found")).to_be_visible()
