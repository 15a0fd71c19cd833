"""Reading a run's data, in which a value that was too large to keep stands as a placeholder."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from tockwork.errors import TooLarge

_PLACEHOLDER = ' {"tooLarge":'
"""No encoder starts with a space, so no real value can be taken for a placeholder."""


def placeholder(cause: str) -> str:
    """JSON for a value that was not kept. Only a run that reads it fails."""
    return f"{_PLACEHOLDER}{msgspec.json.encode(cause).decode()}}}"


def is_placeholder(text: str) -> bool:
    return text.startswith(_PLACEHOLDER)


def read_data(text: str, name: str) -> Any:
    value = msgspec.json.decode(text)
    if is_placeholder(text):
        raise TooLarge(f"{name} cannot be read: {value['tooLarge']}")
    return value


class Parents(Mapping[str, Any]):
    """A join's parents' outputs by job, each read when it is asked for."""

    def __init__(self, data: Mapping[str, str]) -> None:
        self._texts = {
            name.removeprefix("parents."): text
            for name, text in data.items()
            if name.startswith("parents.")
        }
        self._values: dict[str, Any] = {}

    def __getitem__(self, job: str) -> Any:
        if job not in self._values:
            self._values[job] = read_data(self._texts[job], f"the output of {job}")
        return self._values[job]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def __repr__(self) -> str:
        return repr(dict(self))
