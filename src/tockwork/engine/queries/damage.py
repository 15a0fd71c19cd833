"""Reading around a damaged item. A store that fails is another matter, and is never hidden."""

from collections.abc import Sequence
from typing import NamedTuple

from tockwork.engine.ports import Store
from tockwork.engine.records import Item, Key
from tockwork.errors import TockworkError


class UnreadableItem(TockworkError):
    """An item that this version must leave as it is. The message names it."""


class NewerItem(UnreadableItem):
    """It is not damaged: a later version wrote it."""


class Reading(NamedTuple):
    items: list[Item]
    """Those that exist and can be read."""
    damaged: dict[Key, str]
    """With what is wrong."""


def read_around(store: Store, keys: Sequence[Key], *, consistent: bool = True) -> Reading:
    try:
        return Reading(list(filter(None, store.get_many(keys, consistent=consistent))), {})
    except UnreadableItem as error:
        if len(keys) == 1:
            return Reading([], {keys[0]: str(error)})
    half = len(keys) // 2
    one, other = (
        read_around(store, part, consistent=consistent) for part in (keys[:half], keys[half:])
    )
    return Reading(one.items + other.items, one.damaged | other.damaged)
