"""An item's version holds the time of its write, by which a backup tells what came before it."""

import secrets
import time
from collections.abc import Iterable

from tockwork.engine.records import Item

DELETES = "deletes"
"""The attribute, on one item of a transaction, with the versions of the items that it deleted."""

_RANDOM_BITS = 32


def microseconds() -> int:
    return time.time_ns() // 1000


def new_versions(count: int, replaced: Iterable[Item]) -> list[int]:
    """For one commit. They are later than the versions that they replace, whatever this clock
    says, and partly random, so that a writer can tell its own write from a rival's."""
    at = max([microseconds(), *(written_at(item.version) + 1 for item in replaced)])
    return [at << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS) for _ in range(count)]


def written_at(version: int) -> int:
    """In microseconds. The versions of format 1 were only 52 random bits, so they read as 1970."""
    return version >> _RANDOM_BITS
