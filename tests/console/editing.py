"""Working the editor's controls."""

import re

from testbed.browser import button, card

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
