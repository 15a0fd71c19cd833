"""What is new in an IMAP mailbox, given a connection that is signed in.

A position holds the mailbox's `validity`, the highest `uid` that has been tried, the lower ones
that are still `waiting` to be handed over, and a time `at` which all earlier mail had been sent.
"""

import imaplib
import time

from imap_tools import AND, BaseMailBox, MailboxFolderSelectError

from tockwork.schedule.instants import DAY, HOUR, from_iso, to_datetime
from tockwork.triggers import inbox, mail
from tockwork.triggers.mime import Mail
from tockwork.triggers.watching import Event, Polled, PollFailed, Request, summary

REFUSED_RETRIES = 20
"""After so many waiting messages are refused again, the others are left to the next poll."""


def read(box: BaseMailBox, request: Request) -> Polled:
    name = request.fields.get("mailbox", "INBOX")
    try:
        box.folder.set(name, readonly=True)
    except MailboxFolderSelectError:
        names = ", ".join(one.name for one in box.folder.list())[:300]
        raise PollFailed(f"The mailbox {name!r} cannot be opened. There are: {names}.") from None
    validity = int(box.client.response("UIDVALIDITY")[1][0])
    if request.position and request.position["validity"] == validity:
        return _news(box, request, name)

    newest = max(map(int, box.uids("UID *", charset=None)), default=0)
    polled = Polled([], {"validity": validity, "uid": newest, "waiting": [], "at": request.now})
    if request.position:
        since = request.position.get("at", request.now)
        polled.position["waiting"] = [u for u in _sent(box, since, request.now) if u <= newest]
        polled.more = bool(polled.position["waiting"])
        polled.note = (
            "The server renumbered the mailbox. Of the mail that is in it, only what is dated "
            f"after {to_datetime(since):%F %T} UTC counts as new."
        )
    return polled


def _sent(box: BaseMailBox, since: int, now: int) -> list[int]:
    """Goes by the Date header, since restoring a mailbox may reset the times of arrival."""
    found = []
    for uid in box.uids(AND(sent_date_gte=to_datetime(since - DAY).date()), charset=None):
        sent = mail.sent_at(Mail(_fetch(box, int(uid), "[HEADER]") or b""))
        if sent and since < sent < now + HOUR:
            found.append(int(uid))
    return sorted(found)


def _news(box: BaseMailBox, request: Request, name: str) -> Polled:
    position = {"waiting": [], "at": request.now} | request.position
    earlier, last = position["waiting"], position["uid"]
    listed = set(map(int, box.uids(f"UID {min([last + 1, *earlier])}:*", charset=None)))
    notes = [
        f"Message {u} was deleted before it could be read." for u in earlier if u not in listed
    ]
    waiting = dict.fromkeys(uid for uid in earlier if uid in listed)
    # `n:*` matches the newest message even when its number is below n. New mail goes first, so
    # that no waiting message can use up the poll.
    queue = [*sorted(uid for uid in listed if uid > last), *waiting]

    events: list[Event] = []
    tried = fetched = refused = 0
    deadline, connected = time.monotonic() + inbox.POLL_SECONDS, True
    for uid in queue[: request.limit]:
        try:
            raw = _fetch(box, uid, f"[]<0.{inbox.MESSAGE_BYTES}>")
        except (OSError, imaplib.IMAP4.abort):
            raw, connected = None, False
        tried, position["uid"] = tried + 1, max(position["uid"], uid)
        waiting.pop(uid, None)
        if raw:
            described, faults = mail.describe(raw, whole=len(raw) < inbox.MESSAGE_BYTES)
            described = {"mailbox": name, "uid": uid} | described
            events.append(Event(f"{position['validity']}.{uid}", described))
            notes += [f"Message {uid} {fault}." for fault in faults]
            fetched += len(raw)
        else:
            waiting[uid] = None
            if uid <= last:
                refused += 1
                notes.append(f"The server will not hand over message {uid}; it is asked again.")
        spent = fetched > inbox.POLL_BYTES or time.monotonic() > deadline
        if spent or not connected or refused == REFUSED_RETRIES:
            break

    position["waiting"] = list(waiting)
    if events:
        # A sender's clock may be ahead of this one.
        dates = [from_iso(one.input["sentAt"]) for one in events if one.input["sentAt"]]
        position["at"] = max([request.now, *(at for at in dates if at < request.now + DAY)])
    more = tried < len(queue) and (queue[tried] > last or bool(events))
    return Polled(sorted(events, key=lambda one: one.input["uid"]), position, more, summary(notes))


def _fetch(box: BaseMailBox, uid: int, section: str) -> bytes | None:
    """None if the server refuses, or answers OK without the message, as Microsoft 365 can."""
    try:
        status, parts = box.client.uid("FETCH", str(uid), f"(BODY.PEEK{section})")
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error:
        status, parts = "BAD", []
    if status != "OK":
        # What came before the refusal would otherwise be taken for the next message.
        box.client.response("FETCH")
        return None
    return next((part[1] for part in parts if isinstance(part, tuple)), None)
