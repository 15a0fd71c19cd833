"""A mail message as a run's input."""

import base64
import re
from datetime import UTC
from html.parser import HTMLParser
from typing import Any

import msgspec
from imap_tools import EmailAddress, MailMessage

from tockwork import limits
from tockwork.schedule.instants import from_datetime, to_iso

TEXT_CHARACTERS = 250_000
"""For the text, and for the HTML. Even fully escaped, both fit into a run's input."""
LINE_CHARACTERS = 300
LIST_ITEMS = 50


def describe(raw: bytes, *, whole: bool) -> dict[str, Any]:
    """`whole` is false when `raw` is only the start of the message."""
    message = MailMessage.from_bytes(raw)
    text, html = message.text or _text_of(message.html), message.html
    sent = message.date if message.date.tzinfo else message.date.replace(tzinfo=UTC)
    sender = message.from_values or EmailAddress("", "")
    attachments = message.attachments[:LIST_ITEMS]
    described: dict[str, Any] = {
        "messageId": _line(str(message.obj.get("message-id", ""))),
        "from": _line(sender.email).lower(),
        "fromName": _line(sender.name),
        "to": _addresses(message.to),
        "cc": _addresses(message.cc),
        "replyTo": _addresses(message.reply_to),
        "subject": _line(message.subject),
        # imap-tools gives 1900 for a date that is missing or cannot be read.
        "sentAt": to_iso(from_datetime(sent)) if sent.year > 1900 else None,
        "text": text.replace("\r\n", "\n")[:TEXT_CHARACTERS],
        "html": html[:TEXT_CHARACTERS],
        "truncated": not whole or max(len(text), len(html)) > TEXT_CHARACTERS,
        "attachments": [
            {
                "name": _file_name(one.filename),
                "contentType": _line(one.content_type),
                "size": one.size,
                "content": None,
            }
            for one in attachments
        ],
    }
    room = limits.DATA_BYTES - len(msgspec.json.encode(described)) - 4 * limits.KB
    for entry, one in zip(described["attachments"], attachments, strict=True):
        cut_short = not whole and one is attachments[-1]
        if not cut_short and len(content := base64.b64encode(one.payload)) <= room:
            entry["content"] = content.decode()
            room -= len(content)
    return described


def _line(text: str) -> str:
    return " ".join(text.split())[:LINE_CHARACTERS]


def _addresses(addresses: tuple[str, ...]) -> list[str]:
    return [_line(address).lower() for address in addresses[:LIST_ITEMS]]


def _file_name(name: str) -> str:
    """The sender chose it, and a job is likely to save a file under it."""
    return _line(re.split(r"[/\\]", name)[-1]).lstrip(".")


class _Text(HTMLParser):
    _BLOCKS = frozenset({"br", "p", "div", "li", "tr", "h1", "h2", "h3", "h4", "blockquote"})
    _UNSEEN = frozenset({"script", "style", "title"})

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._unseen = tag in self._UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        self.pieces.append("\n" if tag in self._BLOCKS else " " if tag in ("td", "th") else "")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data.replace("\n", " "))


def _text_of(html: str) -> str:
    parser = _Text()
    parser.feed(html[:TEXT_CHARACTERS])
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines))
