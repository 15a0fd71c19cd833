"""The body of a request or an answer, as text if that loses nothing, and otherwise as base64."""

import base64
import codecs
import re

from tockwork.parsing.decoding import declared_charset, decode, is_charset

BASE64 = "base64"
"""The `encoding` that marks a body which is not text."""

# A small file of these types can happen to be valid text, and some servers give every type a
# charset. Others, `application/octet-stream` too, are often put on text, so the content decides.
_BINARY_TYPE = re.compile(
    r"\s*(?:(?:image|audio|video|font)/(?!svg)"
    r"|application/(?:pdf|zip|(?:x-)?(?:gzip|tar|protobuf)|vnd\.openxmlformats))",
    re.IGNORECASE,
)
_TEXT_TYPE = re.compile("text/|json|xml|html", re.IGNORECASE)
_BINARY_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
"""The controls that tell binary data from text in the WHATWG MIME Sniffing Standard."""
_DECLARATION = re.compile(
    rb"""<(?:\?xml\s[^<>]*?encoding|meta\s[^<>]*?charset)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE
)
_DECLARATION_BYTES = 1024
"""HTML's rule for how early in a page its charset must be named."""


def text_of(content: bytes, content_type: str) -> str | None:
    """None if the content is binary, or is not valid in its charset."""
    if content and _BINARY_TYPE.match(content_type):
        return None
    is_text = _TEXT_TYPE.search(content_type)
    label = declared_charset(content_type) or (is_text and _own_charset(content, content_type))
    named = label and is_charset(label) and "octet-stream" not in content_type.lower()
    try:
        text = decode(content, label if label and named else "utf-8")
    except UnicodeDecodeError:
        return None
    return text if is_text or not _BINARY_CHARACTER.search(text) else None


def as_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _own_charset(content: bytes, content_type: str) -> str | None:
    """What a byte order mark says, or the declaration in XML or HTML."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if not re.search("xml|html", content_type, re.IGNORECASE):
        return None
    named = _DECLARATION.search(content, 0, _DECLARATION_BYTES)
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return named[1].decode() if named and b"utf-16" not in named[1].lower() else None
