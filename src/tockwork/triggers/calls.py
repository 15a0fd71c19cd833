"""What a pushed trigger is given for one HTTP call, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tockwork.triggers.watching import Event


class Call(NamedTuple):
    method: str
    body: bytes
    """As it was sent, since that is what is signed."""
    headers: Mapping[str, str]
    """Names are in lower case."""
    query: Mapping[str, str | list[str]]
    now: int

    def parameter(self, name: str) -> str:
        """The last value of a query parameter, or nothing."""
        value = self.query.get(name, "")
        return value if isinstance(value, str) else value[-1]


class Delivery(NamedTuple):
    """Store the event, then answer with this status and, unless `empty`, the run's id."""

    event: Event
    status: int
    empty: bool = False


class Challenge(NamedTuple):
    """A sender is checking the address. Answer 200 with this, and start nothing."""

    text: str
    media_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


class Refusal(NamedTuple):
    status: int
    message: str


Receive = Callable[[Any, Call, str | None], Delivery | Challenge | Refusal]
"""Takes the fields, the call, and the secret that the fields name or else the job's token."""


def by_name(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The fields of a form or a query. One that is repeated is a list."""
    form: dict[str, list[Any]] = {}
    for name, value in fields:
        form.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in form.items()}
