"""JSON values as text, and as words in messages."""

from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from tockwork.expressions.budget import require_room
from tockwork.parsing.decoding import decode


def as_text(value: Any) -> str:
    """Text is itself, and anything else is its JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def json_or_text(sent: bytes | str) -> Any:
    """What a program or a server sent: parsed if it is JSON."""
    text = sent if isinstance(sent, str) else decode(sent, errors="replace")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def query_string(query: dict[str, Any]) -> str:
    """A list repeats its key, and null leaves it out."""
    pairs = [
        (key, as_text(item))
        for key, value in query.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    require_room(sum(len(str(key)) + len(text) for key, text in pairs))
    return urlencode(pairs, quote_via=quote)


def type_in_words(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true or false"
        case int() | float():
            return "a number"
        case str():
            return "text"
        case dict():
            return "an object"
        case _:
            return "a list"
