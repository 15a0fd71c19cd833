"""Events from a source that has no log of changes, by comparing it with how it last looked.

An event's id must survive a crash: a poll that is repeated from the same position has to name each
change as it did before, whatever else has happened to the source since. Yet a value that goes from
A to B, back, and to B again needs a new id each time. So ids hold a round, which ends only when a
poll leaves no backlog, and a count of the item's changes within that round.
"""

from collections.abc import Callable, Collection
from hashlib import blake2b
from typing import Any

import msgspec

from tockwork.triggers.watching import Event, Polled, Request

Versions = dict[str, str]
"""For each item's key, a text that changes when the item does."""

Describe = Callable[[str, str | None], dict[str, Any] | None]
"""From a key and its earlier version to the event's input, which names its `change`."""


def digest(value: Any) -> str:
    return blake2b(msgspec.json.encode(value), digest_size=10).hexdigest()


def baseline(request: Request, current: Versions, **kept: Any) -> dict[str, Any]:
    """A position at which all of `current` has been seen. `kept` is stored with it."""
    earlier = request.position["round"] if request.position else 0
    return {"round": max(request.now, earlier + 1), "counts": {}, "seen": current, **kept}


def compare(request: Request, current: Versions, describe: Describe, on: Collection[str]) -> Polled:
    """An event for each new or changed item whose change is among `on`, in the order of `current`.
    Items that are gone are forgotten without one."""
    position = request.position
    if current == position["seen"] and not position["counts"]:
        return Polled([], dict(position))

    seen = {key: version for key, version in position["seen"].items() if key in current}
    counts = dict(position["counts"])
    events: list[Event] = []
    for key in changed(seen, current):
        described = describe(key, seen.get(key))
        if described and described["change"] in on:
            if len(events) == request.limit:
                return Polled(events, {**position, "counts": counts, "seen": seen}, more=True)
            counts[key] = counts.get(key, 0) + 1
            # If an item is edited between a crash and the repeated poll, only a job that listens
            # for edits gets a new event. For any other job the id stays the same.
            edit = current[key] if "updated" in on else None
            name = (position["round"], counts[key], key, described["change"], edit)
            events.append(Event(digest(name), described))
        seen[key] = current[key]
    return Polled(events, {**position, "round": position["round"] + 1, "counts": {}, "seen": seen})


def created_or_updated(earlier: str | None) -> str:
    return "created" if earlier is None else "updated"


def changed(seen: Versions, current: Versions) -> list[str]:
    """The keys that are new or have another version."""
    return [key for key, version in current.items() if seen.get(key) != version]
