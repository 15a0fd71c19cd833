"""Kills a worker between each two steps of a poll, for every kind. Each event gives one run."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import pytest

from testbed.dovecot import PASSWORD, letter
from testbed.rivals import take_all
from testbed.services import ics
from tests.triggers.watcher import BackendOnClock
from tockwork import limits, net, triggers
from tockwork.engine.changes import Hint
from tockwork.engine.commands import dispatch, events, recovery, tick
from tockwork.engine.records import watch_key
from tockwork.schedule.instants import MINUTE, to_datetime
from tockwork.worker import tasks


class Source(NamedTuple):
    trigger: dict
    add: Callable[[str], object]
    name_in: Callable[[dict], str]
    secret: str = ""


def folder(fixture, case):
    path = fixture("tmp_path") / case
    path.mkdir()
    trigger = {"kind": "folder-watch", "path": str(path)}
    return Source(trigger, lambda name: (path / name).touch(), lambda event: event["name"])


def bucket(fixture, case):
    return Source(
        {"kind": "folder-watch", "path": f"s3://drop/{case}"},
        lambda name: fixture("s3").put_object(Bucket="drop", Key=f"{case}/{name}"),
        lambda event: event["name"],
    )


def inbox(fixture, case):
    server, user = fixture("dovecot"), fixture("user") + case
    return Source(
        server.trigger(user, secret="KEY"),
        lambda name: server.deliver(user, letter(name)),
        lambda event: event["subject"],
        PASSWORD,
    )


def calendar(fixture, case, **fields):
    server, entries = fixture("document"), []

    def add(name):
        # The first has begun by the baseline. Each later one jumps the line of those to come.
        minutes = 600 - 30 * len(entries) if entries else 0
        start = to_datetime(server.now() + minutes * MINUTE)
        entries.append(f"UID:{name}\nDTSTART:{start:%Y%m%dT%H%M%SZ}")
        server.content = ics(*entries)

    trigger = {"kind": "calendar-watch", "url": server.url, **(fields or {"before": "1d"})}
    return Source(trigger, add, lambda event: event["uid"])


def calendar_changes(fixture, case):
    return calendar(fixture, case, on=["created", "updated", "cancelled"])


def telegram(fixture, case):
    server = fixture("telegram")
    trigger = {"kind": "telegram-watch", "secret": "KEY", "chats": 7, "baseUrl": server.url}
    return Source(trigger, server.send, lambda event: event["text"], server.token)


def sheet(fixture, case):
    server = fixture("sheets")
    server.rows[:] = [["Name"]]
    return Source(
        {"kind": "sheet-watch", "url": server.link},
        lambda name: server.rows.insert(1, [name]),
        lambda event: event["row"]["Name"],
    )


def hostaway(fixture, case):
    server = fixture("hostaway")
    server.reservations.clear()
    return Source(
        {
            "kind": "hostaway-watch",
            "account": server.account,
            "secret": "KEY",
            "baseUrl": server.url,
        },
        lambda name: server.save(len(server.reservations), guestName=name),
        lambda event: event["guestName"],
        server.key,
    )


SOURCES = [folder, bucket, inbox, calendar, calendar_changes, telegram, sheet, hostaway]


class Killed(BaseException):
    pass


class Fuse:
    """Counts the moments before and after each effect of a poll, and kills at one of them."""

    def __init__(self, patch, backend, moment):
        self.left, self.place = moment, None
        engine = backend.engine
        for owner, name in [
            (engine.store, "commit"),
            (engine.blobs, "put"),
            (engine.blobs, "delete"),
            (tasks, "poll"),
            (net, "request"),
        ]:
            patch.setattr(owner, name, self._around(name, getattr(owner, name)))

    def _around(self, name, effect):
        def fused(*arguments, **options):
            self._burn(f"before {name}")
            result = effect(*arguments, **options)
            self._burn(f"after {name}")
            return result

        return fused

    def _burn(self, place):
        self.left -= 1
        if self.left < 0:
            self.place = place
            raise Killed


def poll_until_killed(backend, moment):
    """Where the worker died, or None if it got through the backlog."""
    key = watch_key(backend.engine.job("watcher").spec.trigger.source)
    with pytest.MonkeyPatch.context() as patch:
        fuse = Fuse(patch, backend, moment)
        try:
            while len(backend.runs()) < 3 or backend.store.get(key).due_at <= backend.now:
                backend.now = backend.store.get(key).due_at
                backend.on_poll(dispatch.dispatch(backend.engine, Hint(backend.now, key)))
        except Killed:
            take_all(backend)
    return fuse.place


@pytest.mark.parametrize("make_source", SOURCES)
def test_each_event_gives_exactly_one_run(request, monkeypatch, clock, make_source):
    # Small bounds bring a backlog, a partly stored batch and a position in a blob within reach.
    monkeypatch.setattr(limits, "EVENTS_PER_POLL", 2)
    monkeypatch.setattr(limits, "INLINE_BYTES", 20)
    monkeypatch.setattr(events, "_PAGE", 1)
    places = set()
    for moment in count():
        source = make_source(request.getfixturevalue, str(moment))
        backend = BackendOnClock(clock)
        backend.secrets["KEY"] = source.secret
        source.add("before the baseline")
        backend.apply({"watcher": {"trigger": source.trigger | {"every": "5m"}}})
        backend.wait()
        for name in "cde":
            source.add(name)

        place = poll_until_killed(backend, moment)
        for name in "ba":
            source.add(name)
        if moment % 3 == 0:  # A local server restarts. On AWS, the lease runs out.
            recovery.recover(backend.engine)
            tick.tick(backend.engine, afresh=True)
        backend.wait("20m")

        runs = backend.runs()
        names = sorted(source.name_in(backend.data(run, "input")) for run in runs)
        assert names == list("abcde"), f"killed {place}, at moment {moment}"
        assert len(backend.started) == 5 and {run.status for run in runs} == {"succeeded"}
        if place is None:
            break
        places.add(place)
    assert places >= {
        f"{side} {step}"
        for side in ("before", "after")
        for step in ("commit", "put", "delete", "poll")
    }


def test_every_watcher_is_covered(request):
    kinds = {make(request.getfixturevalue, "any").trigger["kind"] for make in SOURCES}
    assert kinds == triggers.KINDS.keys() - {"webhook"}
