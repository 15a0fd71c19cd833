"""Each watcher, on a source of `size` things: the CPU time of its first poll, of one that finds
nothing, and of those that find a tenth as many new things. Webhooks are among the routes."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from benchmarks.wide.installation import Costs
from testbed import services
from testbed.backend import MemorySecrets, drafts
from testbed.dovecot import PASSWORD, letter, running_dovecot
from tockwork import triggers
from tockwork.backends import wall_clock
from tockwork.schedule.instants import DAY, HOUR, MINUTE, to_datetime
from tockwork.triggers.watching import Request


class Source(NamedTuple):
    fields: dict[str, Any]
    add: Callable[[range], object]
    secret: str = ""


@contextmanager
def _folder() -> Iterator[Source]:
    def add(numbers: range) -> None:
        for number in numbers:
            Path(folder, f"report-{number}.csv").write_text("a,b\n")

    with tempfile.TemporaryDirectory() as folder:
        yield Source({"path": folder, "quietFor": "0s"}, add)


@contextmanager
def _inbox() -> Iterator[Source]:
    def add(numbers: range) -> None:
        # Straight into the mailbox's folder, which is far quicker than IMAP.
        model = bytes(letter("Order NUMBER", "Thank you. " * 200))
        for number in numbers:
            message = dovecot.folder / "mail/orders/cur" / f"{number}.wide:2,"
            message.write_bytes(model.replace(b"NUMBER", b"%d" % number))

    with services.TokenService("") as tokens, running_dovecot(tokens.url) as dovecot:
        dovecot.deliver("orders", letter("Welcome"))
        yield Source(dovecot.trigger("orders", secret="KEY"), add, PASSWORD)


@contextmanager
def _calendar() -> Iterator[Source]:
    def add(numbers: range) -> None:
        for number in numbers:
            start = f"{to_datetime(first + number % 500 * HOUR):%Y%m%dT%H%M%SZ}"
            repeats = "\nRRULE:FREQ=WEEKLY" * (number % 20 == 0)
            events.append(f"UID:{number}\nSUMMARY:Visit {number}\nDTSTART:{start}{repeats}")
        document.content = services.ics(*events)

    events: list[str] = []
    first = wall_clock() + DAY
    with services.Document() as document:
        yield Source({"url": document.url, "on": "created"}, add)


@contextmanager
def _telegram() -> Iterator[Source]:
    with services.Telegram() as telegram:
        telegram.over_limit = lambda calls, window: False
        yield Source(
            {"secret": "KEY", "chats": 7, "baseUrl": telegram.url},
            lambda numbers: [telegram.send(f"/order {number}") for number in numbers],
            telegram.token,
        )


@contextmanager
def _sheet() -> Iterator[Source]:
    with services.Sheets() as sheets:
        sheets.rows.append([f"Column {number}" for number in range(10)])
        yield Source(
            {"url": sheets.link},
            lambda numbers: sheets.rows.extend([f"{n}-{m}" for m in range(10)] for n in numbers),
        )


@contextmanager
def _hostaway() -> Iterator[Source]:
    with services.Hostaway() as hostaway:
        hostaway.tokens["lasting"], hostaway.allowance = 0, 10**6
        yield Source(
            {"secret": "KEY", "baseUrl": hostaway.url},
            lambda numbers: [hostaway.save(number) for number in numbers],
            "lasting",
        )


_SOURCES = {
    "folder-watch": _folder,
    "inbox": _inbox,
    "calendar-watch": _calendar,
    "telegram-watch": _telegram,
    "sheet-watch": _sheet,
    "hostaway-watch": _hostaway,
}


def measure(size: int) -> Costs:
    costs: Costs = {}
    for name in triggers.KINDS:
        if isinstance(kind := triggers.kind(name), triggers.PolledKind):
            with _SOURCES[name]() as source:
                costs |= _polls(kind, source, size)
    return costs


def _polls(kind: triggers.PolledKind[Any], source: Source, size: int) -> Costs:
    (draft,) = drafts({"watcher": {"trigger": {"kind": kind.name} | source.fields}})
    listeners, secrets = {"watcher": draft.spec.trigger.fields}, MemorySecrets(KEY=source.secret)
    stored, now = b"null", wall_clock()

    def poll(expected: int) -> float:
        """The stand-ins have threads of their own, whose time is left out."""
        nonlocal stored, now
        began, found, polls, more = time.thread_time(), 0, 0, True
        # A new file counts once it has been seen twice.
        while more or (expected and not found and polls < 2):
            position, now, polls = msgspec.json.decode(stored), now + MINUTE, polls + 1
            polled = kind.poll(Request(listeners, position, now, "UTC", None, secrets))
            stored, found = msgspec.json.encode(polled.position), found + len(polled.events)
            more = polled.more
        assert found >= expected and bool(found) == bool(expected), (kind.name, found)
        return time.thread_time() - began

    source.add(range(size))
    costs = {f"`{kind.name}`, its first poll": poll(0), f"`{kind.name}`, no change": poll(0)}
    source.add(range(size, size + size // 10))
    return costs | {f"`{kind.name}`, a tenth more": poll(size // 10)}
