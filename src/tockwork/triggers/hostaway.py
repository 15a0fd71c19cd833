"""`hostaway-watch`: bookings that are made, changed or cancelled."""

import re
import time
from datetime import date, timedelta
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import urlencode

import msgspec
from typing_extensions import TypedDict

from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.schedule.instants import SECOND, to_datetime
from tockwork.triggers import PolledKind, snapshot
from tockwork.triggers.service import Address, Grant, Service, Throttled, grant, with_token
from tockwork.triggers.watching import Polled, PollFailed, Request, summary

BASE_URL = "https://api.hostaway.com"
PAGE = 100
PAGES = 250
RATE_WINDOW = 10 * SECOND
WAITS = 36
"""How often one poll waits out the rate limit. At 15 requests a window the longest list needs 17,
and the account's other programs share the limit. All of them fit into the poll's lease."""
AFTER_DEPARTURE = timedelta(days=30)
"""How long a stay is still watched."""

_BOOKED = ("new", "modified", "confirmed")
_CALLED_OFF = ("cancelled", "declined", "expired")
_TERMS = (
    *("status", "listingMapId", "arrivalDate", "departureDate", "checkInTime", "checkOutTime"),
    *("guestName", "numberOfGuests", "totalPrice", "currency"),
)
"""A change to one of these is an update."""
_SHOWN = ("id", *_TERMS, "listingName", "channelName", "nights", "reservationDate")
"""The rest, with its door codes and card details, stays out of the history unless asked for."""

Reservation = dict[str, Any]


class Fields(TypedDict):
    secret: SecretName
    account: NotRequired[Annotated[str, Parse(str, int | str)]]
    on: NotRequired[Annotated[list[Literal["created", "updated", "cancelled"]], one_or_more()]]
    include: NotRequired[Annotated[list[str], one_or_more(keep_case=True)]]
    baseUrl: NotRequired[Address]


class _Page(msgspec.Struct):
    result: list[Reservation] | str


def source(job: str, fields: Fields) -> str:
    return f"{job} {_base_url(fields)} {fields.get('account') or fields['secret']}"


def poll(request: Request) -> Polled:
    today = to_datetime(request.now).date()
    day = date.fromisoformat(request.position["day"]) if request.position else today
    horizon = str(day - AFTER_DEPARTURE)
    # Hostaway does not say which changes count as activity, so once a day every stay is read.
    query = {"departureStartDate": horizon}
    if request.position and day == today:
        query["latestActivityStart"] = str(day - timedelta(days=1))
    listed = _reservations(request, query)
    found = {key: one for key, one in listed.items() if _is_readable(one)}
    note = summary(
        f"Left out reservation {key}, whose id, status or day of departure cannot be read."
        for key in listed
        if key not in found
    )

    seen = request.position["seen"] if request.position else {}
    current = seen | {key: _version(one, seen.get(key)) for key, one in reversed(found.items())}
    current = {key: version for key, version in current.items() if version[-10:] >= horizon}
    if request.position is None:
        return Polled([], snapshot.baseline(request, current, day=str(today)), note=note)

    def describe(key: str, earlier: str | None) -> dict[str, Any] | None:
        shown = (*_SHOWN, *request.fields.get("include", ()))
        change = _change(earlier and earlier.split()[0], current[key].split()[0])
        return {"change": change} | {name: found[key].get(name) for name in shown}

    polled = snapshot.compare(request, current, describe, request.fields.get("on", ["created"]))
    if not polled.more:
        polled.position["day"] = str(today)
    polled.note = note
    return polled


def _is_readable(reservation: Reservation) -> bool:
    departure = str(reservation.get("departureDate") or date.max)
    named = reservation.get("id") is not None and reservation.get("status")
    return bool(named and re.fullmatch(r"\d{4}-\d\d-\d\d", departure))


def _version(reservation: Reservation, earlier: str | None) -> str:
    """Its stage, its terms while it is a booking, and last its day of departure."""
    status = reservation.get("status")
    departure = reservation.get("departureDate") or date.max
    if status in _BOOKED:
        return f"booked {snapshot.digest([reservation.get(name) for name in _TERMS])} {departure}"
    if earlier and earlier.startswith("booked"):
        # A booking that goes back to waiting, say for a payment, is still the same booking.
        return f"cancelled {departure}" if status in _CALLED_OFF else earlier
    return f"{'cancelled' if status == 'cancelled' else 'unbooked'} {departure}"


def _change(earlier_stage: str | None, stage: str) -> str | None:
    if stage == "booked":
        return "updated" if earlier_stage == "booked" else "created"
    # With no earlier stage, it was made and cancelled between two polls.
    return "cancelled" if stage == "cancelled" and earlier_stage in ("booked", None) else None


def _base_url(fields: Fields) -> str:
    return fields.get("baseUrl", BASE_URL).rstrip("/")


def _reservations(request: Request, query: dict[str, str]) -> dict[str, Reservation]:
    base, account = _base_url(request.fields), request.fields.get("account")
    key = request.secret(request.fields["secret"]).strip()
    url = f"{base}/v1/reservations?{urlencode({**query, 'limit': PAGE})}"
    if account is None:
        return _read_pages(url, key)

    def issue() -> Grant:
        form = {"grant_type": "client_credentials", "client_id": account, "client_secret": key}
        issued = grant("Hostaway", f"{base}/v1/accessTokens", {**form, "scope": "general"})
        time.sleep(1)  # A token works only from one second after it is issued.
        return issued

    return with_token((base, account, key), request.now, issue, lambda t: _read_pages(url, t))


def _read_pages(url: str, token: str) -> dict[str, Reservation]:
    found: dict[str, Reservation] = {}
    waits = 0

    def read(after: str = "") -> list[Reservation]:
        nonlocal waits
        try:
            page = Service("Hostaway").fetch_json(url + after, _Page, token=token).result
        except Throttled as error:
            # Giving up halfway would start a long list from its top every time.
            waits += 1
            error.retry_after = error.retry_after or RATE_WINDOW
            if not found or waits > WAITS or error.retry_after > RATE_WINDOW:
                raise
            time.sleep(error.retry_after / SECOND)
            return read(after)
        if isinstance(page, str):
            raise PollFailed(f"Hostaway refused the request: {page[:300]}")
        found.update((str(one.get("id")), one) for one in page)
        return [one for one in page if one.get("id") is not None]

    page, pages = read(), 0
    while page:
        # Pages come again after an edit moves the reservation that marks the place.
        if len(found) > PAGES * PAGE or (pages := pages + 1) > 2 * PAGES:
            raise PollFailed(f"Hostaway lists more than {PAGES * PAGE:,} current reservations.")
        page = read(f"&afterId={page[-1]['id']}")
    if pages > 1:
        read()  # A reservation that was edited meanwhile has moved to the first page.
    return found


KIND = PolledKind(name="hostaway-watch", fields=Fields, source=source, poll=poll)
