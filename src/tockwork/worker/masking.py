"""Hides secrets in text, as they are and as programs commonly encode them."""

import asyncio
import base64
import html
import json
import os
import re
import shlex
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from tockwork.limits import KB

MASK = b"***"
SHORTEST_PART = 4
"""A piece or an encoding of a secret that is shorter than this says nothing about it."""
SHORTEST_VARIANT = 8
"""From this length, a secret's single lines are masked too, and so is another letter case."""

_UNSEEN = re.compile(rb"\x1b\[[0-9;]*[mK]|\x1b\(B|[\x00-\x08\n-\x1f\x7f]")
"""Line breaks, colours and control characters, any of which may stand inside a printed secret."""
_LONG = 16 * KB

_AWS_KEYS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SECRET_KEY",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_LAMBDA_METADATA_TOKEN",
)
_AWS_SESSION_TOKENS = ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN")
SHORTEST_CREDENTIAL = 20
"""AWS's are longer. A shorter value, such as `test`, is a dummy and may be an ordinary word."""
_SIGNED_REQUEST = b"x-amz-security-token"


def _credentials(names: Iterable[str]) -> list[str]:
    values = (os.environ.get(name, "") for name in names)
    return [value for value in values if len(value) >= SHORTEST_CREDENTIAL]


def own_credentials() -> list[str]:
    """This process's AWS credentials, which its jobs inherit."""
    return _credentials(_AWS_KEYS + _AWS_SESSION_TOKENS)


def _all_forms(secrets: Iterable[str]) -> set[bytes]:
    return set[bytes]().union(*map(_forms, secrets))


async def aside_if_long(size: int, mask: Callable[[], str]) -> str:
    """Megabytes can take seconds, for which the event loop would start no other run."""
    return await asyncio.to_thread(mask) if size > _LONG else mask()


class Masker:
    """Masks the given secrets, and always this process's own credentials. It matches across line
    breaks, since base64 is often wrapped and line endings converted."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = _all_forms([*secrets, *_credentials(_AWS_KEYS)])
        self._token_forms = _all_forms(_credentials(_AWS_SESSION_TOKENS)) - self._forms
        self._forms |= self._token_forms

    def data(self, data: bytes, *, cut_start: bool = False, cut_end: bool = False) -> bytes:
        """Where the data was cut, the part of a secret that is left is masked too."""
        if not self._forms:
            return data
        flat = _flat(data)
        spans = [span for form in self._forms for span in _occurrences(flat, form)]
        if cut_start:
            length = max(_overlap(flat[: len(form)][::-1], form[::-1]) for form in self._forms)
            spans.append((0, length))
        if cut_end:
            length = max(_overlap(flat[-len(form) :], form) for form in self._forms)
            spans.append((len(flat) - length, len(flat)))
        return _cover(data, sorted(span for span in spans if span[0] < span[1]))

    def text(self, text: str, *, cut_end: bool = False) -> str:
        return self.data(text.encode(errors="replace"), cut_end=cut_end).decode(errors="replace")

    def may_be_in(self, json_text: str) -> bool:
        """Far quicker than parsing the text in order to mask it."""
        whole = json_text.encode(errors="replace")
        unwrapped = whole.replace(b"\\n", b"").replace(b"\\r", b"")
        return any(form in text for text in {whole, unwrapped} for form in self._forms)

    def value(self, value: Any) -> Any:
        """Masks inside a JSON value, so that it stays JSON."""
        # One search of the whole saves searching each of a million strings for each form.
        whole = _flat("\t".join(_leaves(value)).encode(errors="replace"))
        present = copy(self)
        present._forms = {form for form in self._forms if form in whole}
        if present._forms & self._token_forms and _SIGNED_REQUEST in whole.lower():
            # A presigned URL works only with its session token, which is no use without the key.
            keys = _all_forms(_credentials(_AWS_KEYS))
            present._forms -= set() if present._forms & keys else self._token_forms
        return present._masked(value) if present._forms else value

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            flat = _flat(value.encode(errors="replace"))
            return self.text(value) if any(map(flat.__contains__, self._forms)) else value
        if isinstance(value, dict):
            return {self._masked(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(item) for item in value]
        if type(value) in (int, float) and str(value).encode() in self._forms:
            return MASK.decode()
        return value


def _flat(data: bytes) -> bytes:
    return _UNSEEN.sub(b"", data)


def _leaves(value: Any) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += item
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
        else:
            yield str(item)


@lru_cache(maxsize=256)
def spellings(secret: str) -> tuple[str, ...]:
    """The ways in which a secret may be written, in an order that does not depend on its value.
    One that is too short to give the secret away is empty."""
    encoded = (form for text in (secret, secret.strip()) for form in _encodings(text))
    parts = map(str.strip, [secret.lower(), secret.upper(), *secret.splitlines()])
    return (
        secret.strip(),
        " ".join(secret.split()),
        *(form if len(form) >= SHORTEST_PART else "" for form in encoded),
        *(part if len(part) >= SHORTEST_VARIANT else "" for part in parts),
    )


@lru_cache(maxsize=256)
def _forms(secret: str) -> frozenset[bytes]:
    forms = (_flat(text.encode(errors="replace")) for text in set(spellings(secret)))
    return frozenset(filter(None, forms))


def _encodings(secret: str) -> Iterator[str]:
    raw = secret.encode(errors="replace")
    for escaped in (quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="!*'()")):
        yield escaped
        yield re.sub("%..", lambda match: match[0].lower(), escaped)
    for escaped in _escapes(secret):
        # Twice is common: printing a dictionary whose `body` is JSON text does it.
        yield from (escaped, *_escapes(escaped))
    yield from (raw.hex(), raw.hex().upper(), html.escape(secret))
    yield shlex.quote(" " + secret)[2:-1]
    for offset in range(3):
        # Inside longer data, only the characters made of the secret's bits alone are known.
        whole = base64.b64encode(bytes(offset) + raw).decode()
        first = (offset * 8 + 5) // 6
        for part in (whole[first : (offset + len(raw)) * 8 // 6], whole[first:]):
            yield from (part, part.replace("+", "-").replace("/", "_"), quote(part, safe=""))


def _escapes(text: str) -> Iterator[str]:
    """The text inside a string literal of JSON or Python."""
    raw = text.encode(errors="replace")
    for ascii_only in (True, False):
        escaped = json.dumps(text, ensure_ascii=ascii_only)[1:-1]
        yield from (escaped, escaped.replace("/", "\\/"))
    yield from (repr(text)[1:-1], repr(raw)[2:-1])
    # repr escapes an apostrophe only when the whole string also has a double quote.
    yield from (repr('"' + text)[2:-1], repr(b'"' + raw)[3:-1])


def _occurrences(data: bytes, form: bytes) -> Iterator[tuple[int, int]]:
    start = data.find(form)
    while start >= 0:
        yield start, start + len(form)
        start = data.find(form, start + 1)


def _overlap(ending: bytes, form: bytes) -> int:
    """The length of the longest beginning of `form` with which `ending` ends."""
    for start, _ in _occurrences(ending, form[:SHORTEST_PART]):
        if form.startswith(ending[start:]):
            return len(ending) - start
    return 0


def _cover(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    """Replaces sorted spans, whose positions count only what is seen."""
    if not spans:
        return data
    unseen = (at for match in _UNSEEN.finditer(data) for at in range(*match.span()))
    breaks = [at - count for count, at in enumerate(unseen)]
    pieces: list[bytes] = []
    covered = 0
    for flat_start, flat_end in spans:
        start = flat_start + bisect_right(breaks, flat_start)
        if start >= covered:
            pieces += (data[covered:start], MASK)
        covered = max(covered, flat_end + bisect_right(breaks, flat_end - 1))
    return b"".join(pieces) + data[covered:]
