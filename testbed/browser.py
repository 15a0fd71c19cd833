"""Debian's Chromium, which can reach nothing but this machine."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 45_000
DESKTOP = {"viewport": {"width": 1360, "height": 820}}
PHONE = {"viewport": {"width": 320, "height": 740}, "has_touch": True, "is_mobile": True}

_ARGUMENTS = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--font-render-hinting=none",
]


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "There is no chromium on PATH. Run scripts/install-system-packages chromium."
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_ARGUMENTS)) as browser,
    ):
        yield browser


@contextmanager
def tab(browser, **options):
    """A viewer in Tokyo. A script error, or a breach of the security policy, fails the test."""
    options = {"locale": "en-GB", "timezone_id": "Asia/Tokyo"} | DESKTOP | options
    faults = []
    with closing(browser.new_context(**options)) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
    assert faults == []


def sign_in(page, url, token):
    """Gives a function that loads a view afresh."""
    page.goto(f"{url}/#token={token}")
    page.get_by_role("heading", name="Jobs", exact=True).wait_for()

    def visit(path):
        page.goto("about:blank")
        page.goto(f"{url}/#{path}")

    return visit


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def field(place, label):
    return place.get_by_label(label, exact=True)


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=5)
    page.mouse.up()
