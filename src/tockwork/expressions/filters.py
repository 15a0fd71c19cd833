"""The filters and tests that expressions may use, apart from those for times.

Most are Jinja's own. One is replaced where Jinja's would write Python's spelling of a value,
turn a bad number into 0, or make a value of any size.
"""

import base64
import html
import json
import math
import re
import shlex
from collections.abc import Callable
from decimal import Decimal
from functools import wraps
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, pass_environment
from jinja2.filters import make_attrgetter

from tockwork.expressions.budget import require_room
from tockwork.expressions.errors import ExpressionError
from tockwork.expressions.values import (
    as_text,
    from_json,
    query_string,
    refuse_unreadable,
    to_json,
    type_in_words,
)

_JINJA_FILTERS: dict[str, Any] = Environment().filters
_JINJA_TESTS: dict[str, Any] = Environment().tests
_REQUIRED = object()
_DIGITS = re.compile(r"\d+")
_CONVERSION = re.compile(r"%(\()?([-+ #0-9.*]*)")


def _given(name: str, kind: type, function: Callable[..., Any]) -> Callable[..., Any]:
    """Python would go through text letter by letter, which is slow and never what was meant."""
    position = 1 if hasattr(function, "jinja_pass_arg") else 0
    kinds = (list, tuple) if kind is list else kind

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if not isinstance(arguments[position], kinds):
            found = type_in_words(arguments[position])
            raise ExpressionError(f"{name} needs {type_in_words(kind())}, not {found}")
        return function(*arguments, **options)

    return call


def _on_text(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, *arguments, **options: function(as_text(value), *arguments, **options)


def _picked(jinja: Environment, items: list[Any], attribute: Any) -> list[Any]:
    return items if attribute is None else list(map(make_attrgetter(jinja, attribute), items))


@pass_environment
def _join(jinja: Environment, items: list[Any], d: str = "", attribute: Any = None) -> str:
    texts = []
    size = 0
    for item in _picked(jinja, items, attribute):
        bool(item)  # A missing value raises its error here.
        texts.append(as_text(item))
        size += len(texts[-1]) + len(d)
        require_room(size)
    return d.join(texts)


@pass_environment
def _sum(jinja: Environment, items: list[Any], attribute: Any = None, start: float = 0) -> Any:
    # Adding to a number first refuses lists, whose sum takes quadratic time.
    return sum(_picked(jinja, items, attribute), 0 + start)


@pass_environment
def _groupby(
    jinja: Environment, items: list[Any], attribute: Any, case_sensitive: bool = False
) -> Any:
    groups = _JINJA_FILTERS["groupby"](jinja, items, attribute, case_sensitive=case_sensitive)
    return [{"grouper": key, "list": members} for key, members in groups]


def _batch(items: list[Any], size: int) -> list[Any]:
    if size < 1:
        raise ExpressionError("batch needs a size of 1 or more")
    return [items[start : start + size] for start in range(0, len(items), size)]


def _replace(text: str, old: Any, new: Any, count: int = -1) -> str:
    old, new = as_text(old), as_text(new)
    require_room(len(text) + (len(new) - len(old)) * text.count(old))
    return text.replace(old, new, count)


def _split(text: str, separator: str | None = None, count: int = -1) -> list[str]:
    return text.split(separator, count)


def _truncate(text: str, length: int = 255, killwords: bool = True, end: str = "...") -> str:
    if len(text) <= length:
        return text
    kept = text[: max(0, length - len(end))]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


def format_text(pattern: str, *values: Any) -> str:
    """printf-style formatting."""
    size = 0
    for conversion in _CONVERSION.finditer(pattern):
        if conversion[1] or "*" in conversion[2]:
            raise ExpressionError("format takes plain conversions, such as %s, %05d and %.2f")
        size += 1 + sum(map(int, _DIGITS.findall(conversion[2])))
        require_room(size)
    return pattern % tuple(v if type(v) in (int, float) else as_text(v) for v in values)


def _number(convert: Callable[[Any], float]) -> Callable[..., Any]:
    def call(value: Any, default: Any = _REQUIRED) -> Any:
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError):
            if default is _REQUIRED:
                raise ExpressionError(f"{type_in_words(value)} here is not a number") from None
            return default

    return call


def _whole(value: Any) -> int:
    if not isinstance(value, str) or "." not in value:
        return int(value)
    # The float refuses what is no number or is vast, but would lose digits.
    return int(float(value)) and int(Decimal(value))


def _round(value: float, precision: int = 0, method: str = "common") -> float:
    if abs(precision) > 100:
        raise ExpressionError("round keeps at most 100 places")
    if method == "common":
        return round(value, precision)
    if method not in ("ceil", "floor"):
        raise ExpressionError("round's method is common, ceil or floor")
    return float(getattr(math, method)(float(value) * 10**precision) / 10**precision)


def _tojson(value: Any, indent: int | None = None) -> str:
    if not indent:
        return to_json(value).decode()
    require_room(indent)
    chunks = []
    size = 0
    # Indentation grows with depth as well as size, so the text is measured as it is made.
    encoder = json.JSONEncoder(indent=int(indent), ensure_ascii=False, default=refuse_unreadable)
    for chunk in encoder.iterencode(value):
        size += len(chunk)
        require_room(size)
        chunks.append(chunk)
    return "".join(chunks)


def _urlencode(value: Any) -> str:
    return query_string(value) if isinstance(value, dict) else quote(as_text(value))


def _reverse(value: Any) -> Any:
    return value[::-1]


_JINJA_ON_LISTS = (
    "map",
    "max",
    "min",
    "reject",
    "rejectattr",
    "select",
    "selectattr",
    "sort",
    "unique",
)
_ON_LISTS: dict[str, Callable[..., Any]] = {name: _JINJA_FILTERS[name] for name in _JINJA_ON_LISTS}
_ON_LISTS |= {"batch": _batch, "groupby": _groupby, "join": _join, "sum": _sum}
_ON_OBJECTS: dict[str, Callable[..., Any]] = {
    "dictsort": _JINJA_FILTERS["dictsort"],
    "items": lambda value: list(value.items()),
    "keys": list,
    "values": lambda value: list(value.values()),
}
_ON_TEXT: dict[str, Callable[..., Any]] = {
    "b64decode": lambda text: base64.b64decode(text + "==", altchars="-_").decode(),
    "b64encode": lambda text: base64.b64encode(text.encode()).decode(),
    "capitalize": str.capitalize,
    "e": html.escape,
    "escape": html.escape,
    "format": format_text,
    "fromjson": lambda text: from_json(text),
    "lower": str.lower,
    "replace": _replace,
    "shellquote": shlex.quote,
    "split": _split,
    "string": lambda text: text,
    "title": str.title,
    "trim": str.strip,
    "truncate": _truncate,
    "upper": str.upper,
}

FILTERS: dict[str, Callable[..., Any]] = {
    **{n: _JINJA_FILTERS[n] for n in ("abs", "count", "d", "default", "first", "last", "length")},
    **{name: _given(name, list, function) for name, function in _ON_LISTS.items()},
    **{name: _given(name, dict, function) for name, function in _ON_OBJECTS.items()},
    **{name: _on_text(function) for name, function in _ON_TEXT.items()},
    "float": _number(float),
    "int": _number(_whole),
    "list": list,
    "reverse": _reverse,
    "round": _round,
    "tojson": _tojson,
    "urlencode": _urlencode,
}

_LEFT_OUT = {"callable", "escaped", "filter", "sameas", "test"}
TESTS: dict[str, Callable[..., Any]] = {
    **{name: test for name, test in _JINJA_TESTS.items() if name not in _LEFT_OUT},
    # On text, Jinja's % would be formatting, which has no bound on its size.
    **{name: _given(name, int, _JINJA_TESTS[name]) for name in ("divisibleby", "even", "odd")},
    "containing": lambda value, part: part in value,
    "endingwith": _on_text(str.endswith),
    "null": _JINJA_TESTS["none"],
    "startingwith": _on_text(str.startswith),
}
