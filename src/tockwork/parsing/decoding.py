"""Text from bytes, as editors save it and servers send it."""

import re

BOM = "\ufeff"
# Python has codecs that are not character sets, and some take quadratic time.
_CHARSET = (
    r'charset="?(utf-16(?:[lb]e)?|iso-8859-(?:1[013-6]|[1-9])|windows-125[0-8]'
    r"|shift_jis|euc-(?:jp|kr)|gb2312|gbk|gb18030|big5|koi8-[ru])\b"
)


def without_bom(text: str) -> str:
    return text.removeprefix(BOM)


def decode(content: bytes, charset: str = "utf-8", errors: str = "strict") -> str:
    return without_bom(content.decode(charset, errors))


def decode_leniently(content: bytes, content_type: str) -> str:
    """Never fails: an unknown charset is read as UTF-8, and bad bytes are replaced."""
    named = re.search(_CHARSET, content_type, re.IGNORECASE)
    return decode(content, named[1] if named else "utf-8", "replace")
