"""What a mail program shows of a message's bytes: its headers, its body and its attachments.

The `email` package parses the structure. Text is decoded here, since that package takes a
charset's label for the name of a Python codec.
"""

import mimetypes
import re
from email import errors
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import unquote
from typing import NamedTuple, cast

from tockwork.parsing.decoding import declared_charset, decode_as_labelled
from tockwork.triggers.html_text import text_of

_HEADER_BYTES = 100_000
"""More than a run's input takes of any header. Parsing a longer one can take quadratic time."""
_WORD = r"=\?[^?\s]+\?[bq]\?[^?]*\?="
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.IGNORECASE)
_META_CHARSET = re.compile(rb"""<meta[^<>]+charset=["']?([\w-]+)""", re.IGNORECASE)
_ADDRESS_TERM = re.compile(rf'{_WORD}|"(?:\\.|[^"\\])*"|\([^()]*\)|<[^<>]*>|[^\s,;:"(<]+|.', re.I)
_OTHER_RENDERINGS = ("text/x-amp-html", "text/watch-html", "text/enriched")


class Address(NamedTuple):
    name: str
    email: str


class Attachment(NamedTuple):
    name: str
    content_type: str
    content: bytes


class Body(NamedTuple):
    plain: str = ""
    html: str = ""

    @property
    def text(self) -> str:
        return self.plain if self.plain.strip() or not self.html else text_of(self.html)


class _Part(Message):
    """Has the parser leave an attached mail as the bytes that were sent."""

    def declared_type(self) -> str:
        return super().get_content_type()

    def get_content_type(self) -> str:
        declared = self.declared_type()
        return "application/octet-stream" if declared.startswith("message/") else declared


class _Policy(Compat32):
    def header_fetch_parse(self, name: str, value: str) -> str:
        text, _ = decode_as_labelled(
            value[:_HEADER_BYTES].encode("ascii", "surrogateescape"), "us-ascii"
        )
        return re.sub(r"[\r\n]", "", text).strip()


class Mail:
    def __init__(self, raw: bytes) -> None:
        self.attachments: list[Attachment] = []
        self.faults: list[str] = []
        """What could not be read, each as the end of a sentence about the message."""
        self.body = Body()
        parser = BytesParser(_Part, policy=_Policy())
        # Files that were saved by hand and then imported can begin with either.
        raw = raw.removeprefix(b"\xef\xbb\xbf").lstrip(b"\r\n")
        try:
            self._message = parser.parsebytes(raw)
            self.body = self._read(cast(_Part, self._message))
        except Exception:
            # Anyone can send mail, and one malformed message must not hold up those behind it.
            self._message = parser.parsebytes(raw, headersonly=True)
            self.faults.append("has parts that cannot be told apart")

    def header(self, name: str) -> str:
        return self._words(self._message.get(name, ""))

    def addresses(self, name: str) -> list[Address]:
        written = ", ".join(self._message.get_all(name, []))[:_HEADER_BYTES]
        # Some programs encode the address together with the name.
        found = _addresses(written) or _addresses(self._words(written))
        return [Address(self._words(one.name), one.email) for one in found]

    def _read(self, part: _Part, *, may_be_body: bool = True) -> Body:
        kind = part.declared_type()
        if part.keys() and _has(part, errors.MissingHeaderBodySeparatorDefect):
            self.faults.append("has a header line that cannot be read, which its text begins with")
        if part.is_multipart():
            return self._read_parts(part)
        content = cast(bytes, part.get_payload(decode=True) or b"")
        if _has(part, errors.InvalidBase64LengthDefect):
            self.faults.append("has a part whose base64 is damaged")
        if kind.startswith("multipart/"):
            self.faults.append("has parts that cannot be told apart")
            kind = "text/plain"
        name, disposition = self._file_name(part), part.get_content_disposition()
        shown = may_be_body and kind in ("text/plain", "text/html") and disposition != "attachment"
        if name or not shown:
            name = name or _name_for(kind, content, len(self.attachments) + 1)
            self.attachments.append(Attachment(name, kind, content))
            if not (shown and part is self._message):
                return Body()
        label = declared_charset(part.get("content-type", ""))
        if kind == "text/html":
            meta = _META_CHARSET.search(content[:1024])
            return Body(html=self._decode(content, label or (meta[1].decode() if meta else None)))
        text = self._decode(content, label).replace("\r\n", "\n")
        if str(part.get_param("format")).lower() == "flowed":
            text = _unwrapped(text, keep_space=str(part.get_param("delsp")).lower() != "yes")
        return Body(plain=text)

    def _read_parts(self, whole: _Part) -> Body:
        parts, kind = cast(list[_Part], whole.get_payload()), whole.get_content_subtype()
        if kind == "related" and parts:
            start = whole.get_param("start")
            named = (one for one in parts if start and unquote(one.get("content-id", "")) == start)
            root = next(named, parts[0])
            bodies = [self._read(one, may_be_body=one is root) for one in parts]
        elif kind == "alternative":
            bodies = [self._read(p) for p in parts if p.declared_type() not in _OTHER_RENDERINGS]
            # The sender's best rendering comes last.
            return Body(
                next((one.plain for one in reversed(bodies) if one.plain.strip()), ""),
                next((one.html for one in reversed(bodies) if one.html.strip()), ""),
            )
        else:
            bodies = [self._read(one) for one in parts]
        html = "".join(one.html for one in bodies)
        if not any(one.plain.strip() for one in bodies):
            return Body(html=html)
        *first, last = [text for one in bodies if (text := one.text).strip()]
        return Body("".join(text.removesuffix("\n") + "\n" for text in first) + last, html)

    def _file_name(self, part: _Part) -> str:
        for parameter, header in (("filename", "content-disposition"), ("name", "content-type")):
            values = [v for name, v in part.get_params([], header) if name.lower() == parameter]
            # Where a name is given twice, the encoded form comes last and is the exact one.
            if values and isinstance(values[-1], tuple):
                label, _, text = values[-1]
                return self._decode(text.encode("raw-unicode-escape"), label)
            if values and values[-1]:
                return self._words(values[-1])
        return ""

    def _words(self, text: str) -> str:
        def decoded(run: re.Match[str]) -> str:
            try:
                return "".join(
                    self._decode(content, label and label.partition("*")[0])
                    for content, label in decode_header(run[0])
                )
            except errors.HeaderParseError:
                self.faults.append("has a header whose base64 is damaged")
                return run[0]

        return _ENCODED_WORDS.sub(decoded, text)

    def _decode(self, content: bytes | str, label: str | None) -> str:
        if isinstance(content, str):
            return content
        text, fault = decode_as_labelled(content, label or "us-ascii")
        if fault:
            self.faults.append(fault)
        return text


def _has(part: _Part, defect: type) -> bool:
    return any(isinstance(one, defect) for one in part.defects)


def _addresses(written: str) -> list[Address]:
    """Not `email.utils.getaddresses`, which finds no sender in `Doe, John <j@example.com>`, and
    whose answers to other such slips depend on Python's patch release."""
    found: list[Address] = []
    name = comment = bare = ""
    closed = False
    for term in (*_ADDRESS_TERM.findall(written), ","):
        if term in (",", ";") and (bare or closed or not name.strip()):
            if bare and not closed:
                found.append(Address(comment or name.replace(bare, "").strip(), bare))
            name, comment, bare, closed = "", "", "", False
        elif term[0] == "<" and term[-1] == ">":
            if email := term[1:-1].strip():
                found.append(Address(name.strip(), email))
            name, closed = "", True
        elif term[0] == '"' and term[1:]:
            name += re.sub(r"\\(.)", r"\1", term[1:-1])
        else:
            if term[0] == "(" and term[1:]:
                comment = term[1:-1]
            elif "@" in term and not term.startswith("=?"):
                if bare and not closed:
                    found.append(Address("", bare))
                    name = ""
                # What stands directly before the @ was in quotes.
                bare = f'"{name.strip()}"{term}' if term[0] == "@" else term
            name += term
    return found


def _name_for(kind: str, content: bytes, number: int) -> str:
    if kind == "message/rfc822":
        headers = re.split(rb"\r?\n\r?\n", content, maxsplit=1)[0]
        subject = re.search(rb"^subject:.*(?:\n[ \t].*)*", headers, re.IGNORECASE | re.MULTILINE)
        if subject and (title := Mail(subject[0]).header("subject")):
            return re.sub(r"[/\\]", "-", title[:100]) + ".eml"
    ending = ".ics" if kind == "text/calendar" else mimetypes.guess_extension(kind)
    return f"attachment-{number}{ending or ''}"


def _unwrapped(text: str, *, keep_space: bool) -> str:
    """In flowed text (RFC 3676), a line that ends in a space goes on in the next."""
    pieces: list[str] = []
    open_quotes = None
    for line in text.split("\n"):
        quotes = line[: len(line) - len(line.lstrip(">"))]
        words = line[len(quotes) :].removeprefix(" ")
        if quotes != open_quotes:
            pieces.append(f"\n{quotes} " if quotes and words else f"\n{quotes}")
        open_quotes = quotes if words.endswith(" ") and words != "-- " else None
        pieces.append(words if keep_space or open_quotes is None else words[:-1])
    return "".join(pieces)[1:]
