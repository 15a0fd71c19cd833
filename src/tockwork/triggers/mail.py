"""A mail message as a run's input."""

import base64
import re
from datetime import UTC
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
    sent = sent_at(mail)
    described: dict[str, Any] = {
        "messageId": line(mail.header("message-id")),
        "from": line(sender.email).lower(),
        "fromName": line(sender.name),
        "to": addresses("to"),
        "cc": addresses("cc"),
        "replyTo": addresses("reply-to"),
        "subject": line(mail.header("subject")),
        "sentAt": None if sent is None else to_iso(sent),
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
    try:
        sent = parsedate_to_datetime(mail.header("date"))
        return from_datetime(sent.astimezone(UTC) if sent.tzinfo else sent.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        return None


def _file_name(name: str) -> str:
    """The sender chose it, and a job is likely to save a file under it."""
    return re.split(r"[/\\]", name)[-1].replace("\0", "").strip().lstrip(".")
