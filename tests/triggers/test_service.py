"""What goes wrong over HTTP, for every watcher that uses it."""

import subprocess
import sys
from typing import Any

import pytest

from testbed.loopback import reply, serving
from testbed.services import SIGN_IN_PAGE, Answer
from tests.triggers.watcher import Watcher
from tockwork.schedule.instants import SECOND
from tockwork.triggers import service

PRIVATE = "4242:private-part"


@pytest.fixture(params=["telegram-watch", "hostaway-watch", "sheet-watch", "calendar-watch"])
def watcher(request, document, clock):
    fields = {
        "telegram-watch": {"secret": "KEY", "baseUrl": document.url, "chats": 7},
        "hostaway-watch": {"secret": "KEY", "baseUrl": document.url},
        "sheet-watch": {"url": document.url},
        "calendar-watch": {"secret": "FEED"},
    }[request.param]
    secrets = {"KEY": PRIVATE, "FEED": f"{document.url}/{PRIVATE}"}
    return Watcher({"kind": request.param, **fields}, clock, secrets=secrets)


@pytest.mark.parametrize(
    ("outage", "words", "wait"),
    [
        (Answer(429, b"", [("Retry-After", "90")]), "asks for a wait of 90 s", 90 * SECOND),
        (Answer(200, SIGN_IN_PAGE), "a web page in place of data", 0),
        (Answer(503, SIGN_IN_PAGE), "has trouble of its own (HTTP 503).", 0),
        (Answer(404, b"\xff"), "was not found", 0),
        (Answer(400, b'{"message": "\xff"}'), "refused the request (HTTP 400).", 0),
    ],
)
def test_failures_are_told_in_plain_words(document, watcher, outage, words, wait):
    document.outage = outage
    failure = watcher.failure()
    assert words in str(failure)
    assert failure.retry_after == wait


def test_a_time_out(document, watcher, monkeypatch):
    monkeypatch.setattr(service, "TIMEOUT_SECONDS", 0.1)
    document.outage = "silence"
    assert "did not answer" in str(watcher.failure())


def test_an_answer_past_the_limit(document, watcher, monkeypatch):
    monkeypatch.setattr(service, "ANSWER_BYTES", 1024)
    document.content = b"x" * 2000
    assert "over 1,024 bytes" in str(watcher.failure())


@pytest.mark.parametrize("watcher", ["telegram-watch", "hostaway-watch"], indirect=True)
def test_a_credential_that_the_service_quotes_is_hidden(document, watcher):
    document.outage = Answer(401, {"message": f"{PRIVATE} is wrong"})
    assert "*** is wrong" in str(watcher.failure())
    document.outage = Answer(200, {"unexpected": True})
    assert "cannot be read" in str(watcher.failure())


def test_no_kind_loads_a_heavy_library_until_it_polls():
    script = (
        "import sys; from tockwork import triggers; list(map(triggers.kind, triggers.KINDS));"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "msgspec" in loaded
    assert not loaded & {"boto3", "cryptography", "icalendar", "imap_tools", "pydantic", "urllib3"}


def test_a_number_that_no_float_holds_keeps_its_digits():
    with serving() as server:
        server.answer = reply(b'{"total": 12345678901234567.89, "price": 3.10}')
        read = service.Service("Shop").fetch_json(server.url, dict[str, Any])
    assert read == {"total": "12345678901234567.89", "price": 3.1}
