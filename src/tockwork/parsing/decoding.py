"""Text from bytes, as editors save it and servers send it.

A charset's label means what it does in the WHATWG Encoding Standard, as in a browser. Python's own
names are not looked up: some of its codecs are not character sets, and some take quadratic time.
"""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

BOM = "\ufeff"

_PARAMETER = re.compile(r"""(?:^|;)\s*charset\s*=\s*["']?([^\s"';,]+)""", re.IGNORECASE)
_OTHER_LABELS = {
    "latin-1": "latin1",
    "cp874": "windows-874",
    "cp932": "shift_jis",
    "cp936": "gbk",
    "cp949": "euc-kr",
    "cp950": "big5",
}
"""Not in the standard, but written by programs that take the name from their own language."""
_WIDER_CODECS = {"gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
"""The standard's decoders for these read more than Python's of the same name."""


def without_bom(text: str) -> str:
    return text.removeprefix(BOM)


def declared_charset(content_type: str) -> str | None:
    """The label in a Content-Type header, known or not."""
    return named[1] if (named := _PARAMETER.search(content_type)) else None


def is_charset(label: str) -> bool:
    return _standard_name(label) is not None


def decode(content: bytes, charset: str = "utf-8", errors: str = "strict") -> str:
    """Raises LookupError for an unknown label, and UnicodeDecodeError as `errors` says."""
    name = _standard_name(charset)
    if name is None:
        raise LookupError(f"unknown charset {charset[:40]!r}")
    # A byte order mark outranks the label.
    if name == "utf-8" or content.startswith(codecs.BOM_UTF8):
        return without_bom(content.decode("utf-8", errors))
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors)
    return _decoder(name)(content, errors)[0]


def decode_leniently(content: bytes, content_type: str) -> str:
    """Never fails: an unknown charset is read as UTF-8, and bad bytes are replaced."""
    label = declared_charset(content_type)
    return decode(content, label if label and is_charset(label) else "utf-8", "replace")


def decode_as_labelled(content: bytes, label: str) -> tuple[str, str | None]:
    """The text, and if bytes had to be replaced, the end of a sentence that says why."""
    name = _standard_name(label)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        name = label = "utf-16"
    # Servers and mail programs say ASCII or Latin-1 by default, whatever they send, and text that
    # really is Latin-1 is next to never valid UTF-8.
    if name in (None, "windows-1252"):
        with suppress(UnicodeDecodeError):
            if name or not re.search(rb"[\0\x0e\x1b]", content):
                return decode(content), None
    if name is None:
        return decode(content, errors="replace"), f"is in an unknown charset, {label[:40]!r}"
    try:
        return decode(content, label), None
    except UnicodeDecodeError:
        return decode(content, label, "replace"), f"has bytes that are not {name.upper()}"


def _standard_name(label: str) -> str | None:
    if label.lower() == "utf-8":
        return "utf-8"
    import webencodings

    found = label.isascii() and webencodings.lookup(_OTHER_LABELS.get(label.lower(), label))
    # The standard's "replacement" stands for charsets that it declines to read.
    return found.name if found and found.name != "replacement" else None


@cache
def _decoder(name: str) -> Callable[[bytes, str], tuple[str, int]]:
    import webencodings

    codec: codecs.CodecInfo = webencodings.lookup(name).codec_info
    if name in _WIDER_CODECS:
        return codecs.lookup(_WIDER_CODECS[name]).decode
    if not name.startswith("windows-"):
        return codec.decode
    # Python leaves some bytes below 0xA0 undefined, which the standard reads as control characters.
    table = "".join(
        codec.decode(bytes([byte]), "ignore")[0] or (chr(byte) if byte < 0xA0 else "\ufffe")
        for byte in range(256)
    )
    return lambda content, errors: codecs.charmap_decode(content, errors, table)
