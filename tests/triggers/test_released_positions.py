"""Positions that version 0.1.0 stored go on, without firing again and without losing what is new.
Those in released_positions.json were written by its code, from the sources beside them."""

import json
from pathlib import Path

import pytest

from testbed.dovecot import PASSWORD, letter
from testbed.services import ics
from tests.triggers.watcher import Watcher, pick
from tockwork.triggers.snapshot import digest

RELEASED = json.loads(Path(__file__).with_name("released_positions.json").read_text("utf-8"))


@pytest.mark.parametrize("case", RELEASED["sheets"].values(), ids=RELEASED["sheets"])
def test_a_sheet(document, clock, case):
    watcher = Watcher({"kind": "sheet-watch", "url": document.url, **case["fields"]}, clock)
    watcher.position = case["position"]
    document.content = (case["text"] + case["added"]).encode()
    assert pick(watcher.poll(), "change", "row") == [("created", case["row"])]
    assert watcher.poll() == [] and watcher.is_idle()


def test_a_sheet_whose_first_tab_was_read_in_place_of_its_gid(sheets, clock):
    sheets.tabs = {"Other": [["Order", "Item"], ["1", "tea"], ["2", "jam"]], **sheets.tabs}
    sheets.rows.extend([["Order", "Item"], ["8", "rye"]])
    trigger = {"kind": "sheet-watch", "url": sheets.link, "secret": "KEY", "baseUrl": sheets.url}
    watcher = Watcher(trigger, clock, secrets={"KEY": sheets.key_file()})
    watcher.position = RELEASED["sheets"]["plain"]["position"]
    assert watcher.poll() == [] and "Another tab" in watcher.last.note
    sheets.rows.append(["9", "oats"])
    assert pick(watcher.poll(), "rowNumber") == [3]


@pytest.mark.parametrize(
    ("name", "fields", "change"),
    [
        ("changes", {"on": ["created", "updated", "cancelled"]}, "created"),
        ("starts", {"before": "3d"}, "starting"),
    ],
)
def test_a_calendar(document, clock, name, fields, change):
    watcher = Watcher({"kind": "calendar-watch", "url": document.url, **fields}, clock)
    watcher.position = RELEASED["calendar"][name] | {"address": digest([document.url, "UTC"])}
    new = "UID:new\nSUMMARY:New\nDTSTART:20270303T100000Z"
    document.content = ics(*RELEASED["calendar"]["events"], new).decode().encode("latin-1")
    document.content_type = "text/calendar; charset=latin1"
    # The second of two events with one UID was never seen before.
    assert pick(watcher.poll(), "change", "summary") == [(change, "Second"), (change, "New")]
    assert watcher.is_idle()


def test_a_mailbox(dovecot, user, clock):
    dovecot.deliver(user, letter("old"), letter("new"))
    watcher = Watcher(dovecot.trigger(user), clock, secrets={"MAIL": PASSWORD})
    with dovecot.open(user) as box:
        validity = box.folder.status()["UIDVALIDITY"]
    watcher.position = {"validity": validity, "uid": 1}
    assert pick(watcher.poll(), "subject") == ["new"]
    assert watcher.ids == {f"{validity}.2"} and watcher.is_idle()


def test_a_bot(telegram, clock):
    trigger = {"kind": "telegram-watch", "secret": "BOT", "chats": 7, "baseUrl": telegram.url}
    watcher = Watcher(trigger, clock, secrets={"BOT": telegram.token})
    telegram.send("old")
    telegram.send("new")
    watcher.position = {"bot": "4242", "offset": 9001, "at": clock.now}
    assert pick(watcher.poll(), "text") == ["new"]
    assert watcher.ids == {"4242.9001"}
