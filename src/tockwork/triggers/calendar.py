"""`calendar-watch`: an iCalendar feed's events as they start, appear, change or are cancelled."""

import json
import re
import threading
from collections import Counter, defaultdict
from hashlib import blake2b
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, NotRequired

from msgspec.structs import replace
from typing_extensions import TypedDict

from tockwork import net
from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.schedule.durations import Duration
from tockwork.schedule.instants import DAY, MINUTE
from tockwork.triggers import PolledKind, snapshot
from tockwork.triggers.service import Address, Service
from tockwork.triggers.snapshot import Versions
from tockwork.triggers.watching import Polled, PollFailed, Request, summary

if TYPE_CHECKING:
    from tockwork.triggers.feed import Feed, Occurrence

AHEAD = 60 * DAY
LONGEST_SPAN = 731 * DAY
LATE_ENTRY = 15 * MINUTE
"""Feeds lag, so an event still fires if it shows up this long after its start. The position moves
in steps of the same length, which keeps most polls from writing it."""

_CANCELLED = "cancelled"
_REMEMBERED = ("uid", "summary", "start", "end", "allDay", "recurring")
"""All that can be said of an event once it has left the feed."""
_STAMP = re.compile(rb"\nDTSTAMP:\d{8}T\d{6}Z")
"""Many services put the time of the request in each event."""
_IDLE_POLLS_KEPT = 10_000


class _Idle(NamedTuple):
    """A poll that found nothing and left the position as it was. So would another with the same
    feed, fields and position, between `since` and `until`."""

    since: int
    until: int
    note: str | None


_idle_polls: dict[str, _Idle] = {}
_idle_polls_lock = threading.Lock()


def _https(url: Any) -> Any:
    return re.sub("^webcals?:", "https:", url.strip(), flags=re.I) if isinstance(url, str) else url


class Fields(TypedDict):
    url: NotRequired[Annotated[Address, Parse(_https)]]
    secret: NotRequired[SecretName]
    on: NotRequired[
        Annotated[list[Literal["starting", "created", "updated", "cancelled"]], one_or_more()]
    ]
    before: NotRequired[Duration]
    ahead: NotRequired[Duration]


def check(fields: Fields) -> None:
    if ("url" in fields) == ("secret" in fields):
        raise ValueError("give either `url`, or `secret` to name a secret that holds the address")
    if _on_start(fields) and set(fields.get("on", ())) - {"starting"}:
        raise ValueError("`starting` cannot be combined with other values of `on`; use two jobs")
    if "before" in fields and not _on_start(fields):
        raise ValueError("`before` goes with `on: starting`")
    if "ahead" in fields and _on_start(fields):
        raise ValueError("`ahead` goes with `on: created`, `updated` or `cancelled`")
    if max(fields.get("before", 0), fields.get("ahead", 0)) > LONGEST_SPAN:
        raise ValueError("`before` and `ahead` are at most two years")


def source(job: str, fields: Fields) -> str:
    return f"{job} {fields.get('url') or fields['secret']} {_on_start(fields)}"


def poll(request: Request) -> Polled:
    from tockwork.triggers.feed import Feed

    url = request.fields.get("url") or _secret_address(request)
    content, charset = Service("The calendar", url).fetch(url)
    unstamped = blake2b(_STAMP.sub(b"\nDTSTAMP:00000000T000000Z", content)).hexdigest()
    key = snapshot.digest([url, unstamped, charset, request.zone, request.fields, request.position])
    if (idle := _idle_polls.get(key)) and idle.since <= request.now < idle.until:
        return Polled([], request.position, note=idle.note)

    feed = Feed(content, charset, request.zone)
    polled = _compare(request, feed, url)
    if not (polled.events or polled.more) and polled.position == request.position:
        with _idle_polls_lock:
            _idle_polls[key] = _Idle(request.now, _idle_until(request, feed), polled.note)
            if len(_idle_polls) > _IDLE_POLLS_KEPT:
                del _idle_polls[next(iter(_idle_polls))]
    return polled


def _idle_until(request: Request, feed: "Feed") -> int:
    """When time alone next moves the position, or makes an event due."""
    if not _on_start(request.fields):
        return (request.now // DAY + 1) * DAY
    next_step = (request.now // LATE_ENTRY + 1) * LATE_ENTRY
    before: int = request.fields.get("before", 0)
    return min(next_step, feed.next_start - before)


def _compare(request: Request, feed: "Feed", url: str) -> Polled:
    address = snapshot.digest([url, request.zone])
    moved = request.position is not None and request.position["address"] != address
    watch = _starts if _on_start(request.fields) else _changes
    polled = watch(request, feed, fresh=moved or request.position is None)
    polled.position |= {"address": address, "repairs": True}
    if moved:
        polled.note = "The address or the time zone has changed, so watching starts anew from here."
    else:
        polled.note = summary(feed.notes)
    return polled


def _on_start(fields: Fields) -> bool:
    return "starting" in fields.get("on", ["starting"])


def _secret_address(request: Request) -> str:
    url: str = _https(request.secret(request.fields["secret"]))
    try:
        net.check_url(url)
    except ValueError:
        raise PollFailed(f"The secret {request.fields['secret']} is not a web address.") from None
    return url


def _starts(request: Request, feed: "Feed", *, fresh: bool) -> Polled:
    since = request.now if fresh else max(request.position["since"], request.now - LONGEST_SPAN)
    found = feed.starting(since, request.now + request.fields.get("before", 0))
    due = _by_start([one for one in found if not one.cancelled])
    current = {name: str(one.start) for name, one in due.items()}
    titles = {name: snapshot.digest(one.details["summary"]) for name, one in due.items()}
    if fresh:
        if request.position is None:
            # A start that is still to come is news. Under an earlier address it has fired already.
            current = {name: start for name, start in current.items() if int(start) <= since}
        titles = {name: titles[name] for name in current}
        return Polled([], snapshot.baseline(request, current, since=since, titles=titles))

    titles = request.position.get("titles", {}) | titles
    seen = _renamed(request.position["seen"], due, titles)
    fired = {name: start for name, start in seen.items() if int(start) >= since}
    polled = snapshot.compare(
        replace(request, position=request.position | {"seen": seen}),
        current | fired,
        lambda name, _: {"change": "starting"} | due[name].details,
        ["starting"],
    )
    polled.position["titles"] = {n: titles[n] for n in polled.position["seen"] if n in titles}
    if not polled.more:
        polled.position["since"] = max(since, (request.now // LATE_ENTRY - 1) * LATE_ENTRY)
    return polled


def _by_start(found: list["Occurrence"]) -> dict[str, "Occurrence"]:
    """Names each start, so that an event that is moved after it has fired is due again."""
    copies: Counter[tuple[str, int]] = Counter()
    due = {}
    for one in found:
        due[f"{one.key}{'+' * copies[one.key, one.start]} {one.start}"] = one
        copies[one.key, one.start] += 1
    return due


def _renamed(fired: Versions, due: dict[str, "Occurrence"], titles: dict[str, str]) -> Versions:
    """Puts each start that has fired under the name that it has now. An event is the same if it
    takes the place of one with its UID, as on joining a series, or else of one with its summary, as
    when a series is split."""
    fired = dict(fired)
    for identity in (lambda name: name.rsplit(" ", 2)[0], titles.get):
        gone = defaultdict(list)
        for name in sorted(fired.keys() - due.keys()):
            gone[identity(name), int(fired[name])].append(name)
        for name, one in due.items():
            if name not in fired and (earlier := gone[identity(name), one.start]):
                fired[name] = fired.pop(earlier.pop())
    return fired


def _changes(request: Request, feed: "Feed", *, fresh: bool) -> Polled:
    window = [request.now // DAY * DAY, request.fields.get("ahead", AHEAD)]
    # Comparing within the last poll's window keeps the passing of time from looking like change.
    earlier_window = window if fresh else request.position["window"]
    planned = _by_key(feed.planned(*earlier_window))
    seen = {} if fresh else _carried_over(request.position["seen"], planned)
    current = _versions(feed, planned, seen)
    if fresh:
        return Polled([], snapshot.baseline(request, current, window=window))

    if not request.position.get("repairs"):
        # This position dates from when slips were not repaired, and a better reading is no edit.
        live = (
            key for key in current if key in planned and seen.get(key, _CANCELLED) != _CANCELLED
        )
        repaired = {key: current[key] for key in live if planned[key].repaired}
        # A moved occurrence may have been listed beside the one that it replaces.
        twins = {_looks(planned[key].details) for key in repaired}
        seen = repaired | {
            key: version
            for key, version in seen.items()
            if key not in repaired
            and (
                key in current
                or version == _CANCELLED
                or _looks(json.loads(version)["details"]) not in twins
            )
        }
    request = replace(request, position=request.position | {"seen": seen})

    for key in sorted(seen.keys() - current.keys()):
        # Many feeds drop an event once it is over.
        if seen[key] != _CANCELLED and json.loads(seen[key])["until"] > request.now:
            current[key] = _CANCELLED

    def describe(key: str, earlier: str | None) -> dict[str, Any]:
        if current[key] != _CANCELLED:
            change = snapshot.created_or_updated(None if earlier == _CANCELLED else earlier)
            return {"change": change} | planned[key].details
        details = planned[key].details if key in planned else json.loads(seen[key])["details"]
        return {"change": "cancelled"} | details

    polled = snapshot.compare(request, current, describe, request.fields["on"])
    if window != earlier_window and not polled.more:
        planned = _by_key(feed.planned(*window))
        polled.position = snapshot.baseline(request, _versions(feed, planned, seen), window=window)
    return polled


def _by_key(found: list["Occurrence"]) -> dict[str, "Occurrence"]:
    """Events that share a UID are told apart by their start and summary."""
    copies = Counter(one.key for one in found)
    return {
        one.key + (f"+{snapshot.digest(_looks(one.details))}" if copies[one.key] > 1 else ""): one
        for one in found
    }


def _carried_over(seen: Versions, planned: dict[str, "Occurrence"]) -> Versions:
    """Puts each version under the key that its event has now, which changes when another event
    takes or gives up the same UID."""
    seen = dict(seen)
    lost = {
        _looks(json.loads(version)["details"]): key
        for key, version in seen.items()
        if key not in planned and version != _CANCELLED
    }
    for key, one in planned.items() if lost else ():
        if (earlier := lost.pop(_looks(one.details), None)) is None:
            continue
        if key not in seen:
            seen[key] = seen.pop(earlier)
        elif not one.details["recurring"]:
            seen[key], seen[earlier] = seen[earlier], seen[key]
    return seen


def _looks(details: dict[str, Any]) -> tuple[str, str, str]:
    return details["uid"], details["start"], details["summary"]


def _versions(feed: "Feed", planned: dict[str, "Occurrence"], seen: Versions) -> Versions:
    versions = {key: seen[key] for key in seen if key.rpartition(" ")[0] in feed.unreadable}
    for key, one in planned.items():
        if not one.cancelled:
            details = {name: one.details[name] for name in _REMEMBERED}
            content = snapshot.digest(one.details)
            versions[key] = json.dumps({"content": content, "until": one.end, "details": details})
    return versions


KIND = PolledKind(name="calendar-watch", fields=Fields, source=source, poll=poll, check=check)
