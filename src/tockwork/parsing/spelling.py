"""Pieces of messages: a user's value, a list, and a suggestion for a name that is nearly right."""

from collections.abc import Iterable
from itertools import islice

_LONGEST_NAME = 120
_LONGEST_QUOTE = 60
_KEYS_COMPARED = 500
_LONGEST_KEY = 80

IN_QUOTES = "; did you mean '{}'?"
BARE = "; did you mean {}?"
IN_BRACKETS = " (did you mean {}?)"


def nearest(word: str, known: Iterable[str], *, likeness: float = 0.65) -> str | None:
    from difflib import get_close_matches  # Slow to import, and needed only for an error.

    spelled = {name.lower(): name for name in known if len(name) <= _LONGEST_NAME}
    matches = get_close_matches(word[:_LONGEST_NAME].strip().lower(), spelled, 1, likeness)
    return spelled[matches[0]] if matches else None


def suggestion(
    word: str, known: Iterable[str], form: str = IN_QUOTES, *, likeness: float = 0.65
) -> str:
    """The end of a message: a question if one of `known` is close, and nothing otherwise."""
    match = nearest(word, known, likeness=likeness)
    return form.format(match) if match else ""


def key_suggestion(key: str, known: Iterable[str]) -> str:
    """A suggestion in brackets. A run's data may supply either side, so both are bounded."""
    compared = (one for one in islice(known, _KEYS_COMPARED) if len(one) <= _LONGEST_KEY)
    return suggestion(key[:_LONGEST_KEY], compared, IN_BRACKETS, likeness=0.7)


def suggestion_or_choices(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    return suggestion(word, choices) or (f"; use one of {', '.join(choices)}" if choices else "")


def shown(value: object) -> str:
    """A value in the terms of a job file."""
    if value is None:
        return "nothing"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return quoted(value) if isinstance(value, str) else quoted(value).strip("'")


def quoted(value: object) -> str:
    """What a user wrote, cut short, with control characters made visible."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def listed(items: Iterable[object]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last
