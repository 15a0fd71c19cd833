"""A mail message as a run's input."""

import base64
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from tockwork import limits
from tockwork.schedule.instants import from_datetime, to_iso
from tockwork.triggers.mime import Address, Mail

TEXT_CHARACTERS = 250_000
"""For the text, and for the HTML. Even fully escaped, both fit into a run's input."""
LINE_CHARACTERS = 1000
LIST_ITEMS = 500

_OFFSET = re.compile(r"(?:(?<=\s)|(?<=:\d\d))(?:(?:GMT|UTC?) ?)?([+-])(\d\d?)(?::?(\d\d))?\b")
_ZONES = {
    name: offset
    for offset, names in {
        "-1000": "HST",
        "-0900": "AKST",
        "-0800": "AKDT",
        "+0000": "WET",
        "+0100": "CET MET MEZ WEST",
        "+0200": "CEST MEST MESZ EET SAST",
        "+0300": "EEST MSK",
        "+0800": "HKT SGT AWST",
        "+0900": "JST KST",
        "+1000": "AEST",
        "+1100": "AEDT",
        "+1200": "NZST",
        "+1300": "NZDT",
    }.items()
    for name in names.split()
}
"""Beyond those of RFC 5322. Names with several meanings, such as IST, are left out."""


def describe(raw: bytes, *, whole: bool) -> tuple[dict[str, Any], list[str]]:
    """The input, and what could not be read. `whole` is false when `raw` is only the start."""
    mail = Mail(raw)
    cut = not whole

    def within(value: Any, limit: int) -> Any:
        nonlocal cut
        cut |= len(value) > limit
        return value[:limit]

    def line(text: str) -> Any:
        return within(" ".join(text.split()), LINE_CHARACTERS)

    def addresses(header: str) -> list[str]:
        return [line(one.email).lower() for one in within(mail.addresses(header), LIST_ITEMS)]

    sender = next(iter(mail.addresses("from")), None) or Address(mail.header("from"), "")
    attachments = within(mail.attachments, LIST_ITEMS)
    sent = _date(mail)
    if sent and not sent.tzinfo:
        mail.faults.append(f"has a date in no known time zone, {mail.header('date')[:100]!r}")
    described: dict[str, Any] = {
        "messageId": line(mail.header("message-id")),
        "from": line(sender.email).lower(),
        "fromName": line(sender.name),
        "to": addresses("to"),
        "cc": addresses("cc"),
        "replyTo": addresses("reply-to"),
        "subject": line(mail.header("subject")),
        "sentAt": to_iso(from_datetime(sent)) if sent and sent.tzinfo else None,
        "text": within(mail.body.text, TEXT_CHARACTERS),
        "html": within(mail.body.html, TEXT_CHARACTERS),
        "attachments": [
            {
                "name": line(_file_name(one.name)) or "attachment",
                "contentType": line(one.content_type),
                "size": len(one.content),
                "content": None,
            }
            for one in attachments
        ],
    }
    faults = mail.faults + ["is too long, and was cut"] * cut
    room = limits.DATA_BYTES - len(msgspec.json.encode(described)) - 4 * limits.KB
    for entry, one in zip(described["attachments"], attachments, strict=True):
        cut_short = not whole and one is attachments[-1]
        if not cut_short and len(content := base64.b64encode(one.content)) <= room:
            entry["content"] = content.decode()
            room -= len(content)
        else:
            faults.append(f"has an attachment too large for a run's input, {entry['name'][:100]!r}")
    return described | {"truncated": cut or bool(mail.faults)}, faults


def sent_at(mail: Mail) -> int | None:
    """For putting mail in order, so a time in an unknown zone is near enough as UTC."""
    sent = _date(mail)
    return from_datetime(sent.replace(tzinfo=sent.tzinfo or UTC)) if sent else None


def _date(mail: Mail) -> datetime | None:
    """In UTC, or without a zone if the header names none that is known."""
    text = mail.header("date")[:LINE_CHARACTERS].upper()
    text = _OFFSET.sub(lambda m: f" {m[1]}{m[2]:0>2}{m[3] or '00'}", text)
    text = re.sub("[A-Z]+", lambda m: _ZONES.get(m[0], m[0]), text)
    try:
        # -0000 is UTC from a sender who keeps their own zone to themselves.
        sent = parsedate_to_datetime(text.replace(" -0000", " +0000"))
        return sent.astimezone(UTC) if sent.tzinfo else sent
    except (ValueError, OverflowError):
        return None


def _file_name(name: str) -> str:
    """The sender chose it, and a job is likely to save a file under it."""
    parts = re.split(r"[/\\]", name.replace("\0", "").strip())
    # A slash is part of the name, as in an invoice's number, unless the whole is plainly a path.
    is_path = ".." in parts or re.fullmatch(r"[.~]?|[A-Za-z]:", parts[0])
    return (parts[-1] if is_path else "-".join(parts)).strip().lstrip(".")
