"""JSON values as text, and as words in messages."""

import math
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn
from urllib.parse import quote, urlencode

import msgspec

from tockwork.expressions.budget import require_room
from tockwork.expressions.errors import ExpressionError
from tockwork.parsing.decoding import decode

_FLOAT_DIGITS = 15
"""A float keeps so many whatever they are, and often two more."""


class Unreadable:
    """Stands among the steps' or the parents' outputs for one that was too large to keep, so that
    only an expression that uses this one fails."""

    def __init__(self, message: str) -> None:
        self._message = message

    def fail(self, *_: object) -> NoReturn:
        raise ExpressionError(self._message)

    __bool__ = __eq__ = __hash__ = fail


def refuse_unreadable(value: object) -> NoReturn:
    """For an encoder to call with what is not JSON."""
    bool(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


to_json = msgspec.json.Encoder(enc_hook=refuse_unreadable).encode


def as_text(value: Any) -> str:
    """Text is itself, and anything else is its JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def number_or_text(written: str) -> float | str:
    number = float(written)
    is_short = len(written) <= _FLOAT_DIGITS + 1 and 1e-300 < abs(number) < 1e300
    if is_short or repr(number) == written:
        return number
    digits = written.lower().partition("e")[0].replace(".", "").strip("-0")
    if not digits:
        return number
    if not number or not math.isfinite(number):
        return written
    # Some programs print a float with more digits than it needs. Nothing is lost with those.
    spellings = repr(number), f"{number:.{len(digits) - 1}e}"
    return number if Decimal(written) in map(Decimal, spellings) else written


@cache
def _decoder(schema: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(schema, float_hook=number_or_text)


def from_json(text: bytes | str, schema: Any = Any) -> Any:
    """Parses JSON from outside. A number that no float can hold becomes text, and keeps its
    digits, unless the schema calls for a float."""
    return _decoder(schema).decode(text)


def from_own_json(text: bytes | str, schema: Any = Any) -> Any:
    """The same for a caller who can be told of a mistake: a number past a float's range is one."""
    return _own_decoder(schema).decode(text)


@cache
def _own_decoder(schema: Any) -> msgspec.json.Decoder[Any]:
    def number(written: str) -> Any:
        if math.isinf(float(written)):
            raise ValueError("Number out of range")
        return number_or_text(written)

    return msgspec.json.Decoder(schema, float_hook=number)


def json_or_text(sent: bytes | str, *, declared: bool = False) -> Any:
    """What a program or a server sent: parsed if it is JSON. A bare `3.10` or `1234e56` may be a
    version or an id, so unless it is `declared` to be JSON it must print back the same."""
    text = sent if isinstance(sent, str) else decode(sent, errors="replace")
    try:
        value = from_json(text)
    except (msgspec.DecodeError, RecursionError):
        return text
    altered = type(value) in (int, float) and as_text(value) != text.strip()
    return text if altered and not declared else value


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
