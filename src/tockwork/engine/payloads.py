"""Texts that belong to a record: inside it while small, otherwise in blobs of its own.

A blob is never shared between records. Handing data on copies it, so each blob lives exactly as
long as the one record that names it.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from tockwork import limits
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.ports import Blobs
from tockwork.engine.records import Payload, Stored
from tockwork.errors import NotFound, TockworkError, TooLarge

_parents: deque[tuple[Blobs, str, int, str]] = deque(maxlen=4)
"""The parents' outputs that were read last. Each of a fan-out's runs has a copy of the same one,
which would otherwise be read, and held in memory, once for each."""


def encode(value: Any, what: str) -> str:
    try:
        content = msgspec.json.encode(value)
    except (UnicodeEncodeError, RecursionError) as error:
        raise TockworkError(f"{what} cannot be stored as JSON: {error}") from error
    if len(content) > limits.DATA_BYTES:
        raise TooLarge(
            f"{what} is {len(content):,} bytes as JSON; the limit is {limits.DATA_BYTES:,}"
        )
    return content.decode()


def load(blobs: Blobs, payload: Payload) -> str:
    if isinstance(payload, str):
        return payload
    name = payload.blob.rpartition("/")[2]  # A copy is named after its source.
    for known_blobs, known_name, size, text in tuple(_parents):
        if known_blobs is blobs and (known_name, size) == (name, payload.size):
            return text
    content = blobs.get(payload.blob)
    if content is None:
        raise NotFound(f"the stored data {payload.blob} is gone")
    text = content.decode()
    if name.startswith("parent."):
        _parents.append((blobs, name, payload.size, text))
    return text


def live_log(run_id: str) -> str:
    """The blob in which a worker keeps a run's log while it runs."""
    return f"{run_id}/log"


def save_live_log(blobs: Blobs, run_id: str, text: str) -> None:
    blobs.put(live_log(run_id), text.encode())


def keep(blobs: Blobs, name: str, text: str) -> Payload:
    content = text.encode()
    if len(content) < limits.INLINE_BYTES:
        return text
    blobs.put(name, content)
    return Stored(name, len(content))


def keep_json(blobs: Blobs, name: str, value: Any) -> Payload:
    """The blob is named after its content, so the loser of a race cannot overwrite another's."""
    text = msgspec.json.encode(value).decode()
    return keep(blobs, f"{name}.{digest(text)}", text)


class Copies:
    """Blob copies, gathered so that they can be made side by side, before their records."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: list[Callable[[], None]] = []

    def hand(self, run_id: str, data: dict[str, Payload]) -> dict[str, Payload]:
        return {name: self._copy(f"{run_id}/{name}", one) for name, one in data.items()}

    def _copy(self, name: str, payload: Payload) -> Payload:
        if isinstance(payload, str):
            return payload
        # Named after its source, so that the loser of a race cannot overwrite it with another.
        name = f"{name}.{digest(payload.blob)}"
        self._waiting.append(partial(self._engine.blobs.copy, payload.blob, name))
        return Stored(name, payload.size)

    def make(self) -> None:
        if self._waiting:
            self._engine.each(lambda copy: copy(), self._waiting)
            self._waiting = []
