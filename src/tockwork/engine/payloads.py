"""Texts that belong to a record: inside it while small, otherwise in blobs of its own.

A blob is never shared between records. Handing data on copies it, so each blob lives exactly as
long as the one record that names it.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from tockwork import limits
from tockwork.engine.core import Engine
from tockwork.engine.ids import digest
from tockwork.engine.ports import Blobs
from tockwork.engine.records import Payload, Stored
from tockwork.errors import NotFound, TockworkError, TooLarge

BACKUP = "backup"
"""The folder of the blobs that were discarded during a backup."""
BACKUP_LEASE = f"{BACKUP}/lease"

_PLAIN = frozenset({str, int, bool})

_parents: deque[tuple[Blobs, str, str]] = deque(maxlen=16)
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


def check_each(values: list[Any], what: str) -> None:
    """Raises what `encode` would for any of them, and takes far less time if it would not."""
    try:
        encode(values, what)
    except TockworkError:
        for value in values:
            encode(value, what)


def load(blobs: Blobs, payload: Payload) -> str:
    if isinstance(payload, str):
        return payload
    shared = identity(payload)
    for known_blobs, known, text in tuple(_parents):
        if known_blobs is blobs and known == shared:
            return text
    content = blobs.get(payload.blob)
    if content is None:
        raise NotFound(f"the stored data {payload.blob} is gone")
    text = content.decode()
    if shared:
        _parents.append((blobs, shared, text))
    return text


def identity(stored: Stored) -> str | None:
    """The same for all the copies of one parent's output, which are named after their source."""
    name = stored.blob.rpartition("/")[2]
    return f"{name} {stored.size}" if name.startswith("parent.") else None


def live_log(name: str) -> str:
    """The blob in which a worker keeps a run's log while it runs. `name` is the run's id, or its
    `step_record`, which is a blob's name already."""
    return name if "/" in name else f"{name}/log"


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


def discard(engine: Engine, spent: Stored) -> None:
    """For a blob that its record no longer names. A backup's image of the record still may."""
    if backup_under_way(engine):
        with suppress(NotFound):
            engine.blobs.copy(spent.blob, set_aside(spent.blob))
    engine.blobs.delete(spent.blob)


def set_aside(name: str) -> str:
    return f"{BACKUP}/{digest(name, size=16)}"


def backup_under_way(engine: Engine) -> str | None:
    """Its id."""
    backup, _, until = (engine.blobs.get(BACKUP_LEASE) or b"").decode().partition(" ")
    return backup if until.isdigit() and engine.now() < int(until) else None


def stored_in(value: object) -> Iterator[Stored]:
    """The blobs that a record of any kind names."""
    waiting = [value]
    for one in waiting:
        if isinstance(one, Stored):
            yield one
            continue
        parts = msgspec.structs.astuple(one) if isinstance(one, msgspec.Struct) else one
        if isinstance(parts, dict | tuple | list):
            # Most of a record's fields are empty, and the rest mostly plain.
            filled = filter(None, parts.values() if isinstance(parts, dict) else parts)
            waiting += [part for part in filled if type(part) not in _PLAIN]


@lru_cache(maxsize=64)
def _digest_of(source: str) -> str:
    return digest(source)


class Copies:
    """Blob copies, gathered so that they can be made side by side, before their records."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: list[tuple[str, str]] = []

    def hand(self, run_id: str, data: dict[str, Payload]) -> dict[str, Payload]:
        return {name: self._copy(f"{run_id}/{name}", one) for name, one in data.items()}

    def _copy(self, name: str, payload: Payload) -> Payload:
        if isinstance(payload, str):
            return payload
        # Named after its source, so that the loser of a race cannot overwrite it with another.
        name = f"{name}.{_digest_of(payload.blob)}"
        self._waiting.append((payload.blob, name))
        return Stored(name, payload.size)

    def make(self) -> None:
        if self._waiting:
            copy = self._engine.blobs.copy
            self._engine.each(lambda names: copy(*names), self._waiting)
            self._waiting = []
