"""The console, through `tockwork console --stack`."""

import subprocess

import urllib3
from playwright.sync_api import expect

from testbed.browser import button, card, chromium, field, tab
from testbed.stack import TOCKWORK


def test_a_job_is_made_run_and_read_in_the_console_of_a_stack(stack):
    command = [TOCKWORK, "console", "--stack", stack.name, "--no-browser", "--port", "0"]
    with subprocess.Popen(
        command, env=stack.emulator.environment, stdout=subprocess.PIPE, text=True
    ) as console:
        try:
            link = console.stdout.readline().strip()
            assert urllib3.request("GET", f"{link.partition('#')[0]}v1/jobs").status == 401
            with chromium() as browser, tab(browser) as page:
                page.goto(link)
                make_and_run_a_job(page)
                expect(page.locator(".bar .tag")).to_have_text(stack.name)
            assert stack.api("GET", "/v1/jobs/from-console")["schedule"] == "On demand"
        finally:
            console.terminate()
            stack.cli("delete", "from-console", check=False)
    assert console.returncode == 0


def make_and_run_a_job(page):
    page.get_by_role("link", name="New job").click()
    field(page, "Name").fill("from-console")
    field(page, "On-Demand").check()
    field(page, "YAML").fill("action: {kind: shell, command: 'echo hyvää päivää >&2; echo 7'}")
    button(page, "Create job").click()
    button(page, "Run now").click()
    page.locator(".runs [data-row]").click()
    expect(card(page, "Output").locator("pre")).to_have_text("7", timeout=180_000)
    expect(page.get_by_role("log")).to_contain_text("hyvää päivää")
