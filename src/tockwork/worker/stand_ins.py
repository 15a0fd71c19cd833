"""Secrets in the step outputs that a run stores while it waits. Each is stored as a stand-in that
names it, and the next segment puts the secret back."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from tockwork.worker.masking import MASK, spellings

_PRIVATE_USE = 0xE000
"""A stand-in is written in these characters, so that masking a short secret cannot damage it."""


def put_in(value: Any, secrets: Mapping[str, str], seal: str) -> Any:
    """`seal` is random, so that data from outside cannot pose as a stand-in."""
    found = {
        text: _shifted(f"{seal}{name} {number};")
        for name, secret in secrets.items()
        for number, text in reversed(list(enumerate(spellings(secret))))
        if text
    }
    if not found:
        return value
    pattern = re.compile("|".join(map(re.escape, sorted(found, key=len, reverse=True))))
    return _each_text(value, lambda text: pattern.sub(lambda match: found[match[0]], text))


def take_out(value: Any, secrets: Mapping[str, str], seal: str) -> Any:
    def secret(match: re.Match[str]) -> str:
        name, _, number = _shifted(match[1], -_PRIVATE_USE).rpartition(" ")
        known = spellings(secrets[name]) if name in secrets else []
        return known[int(number)] if int(number) < len(known) else MASK.decode()

    pattern = re.compile(f"{_shifted(seal)}(.*?){_shifted(';')}")
    return _each_text(value, lambda text: pattern.sub(secret, text))


def _shifted(text: str, by: int = _PRIVATE_USE) -> str:
    return "".join(chr(ord(character) + by) for character in text)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_each_text(key, change): _each_text(one, change) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(one, change) for one in value]
    return value
