"""Deleting records that have expired. `rules/retention.py` says when they do."""

from collections.abc import Iterable

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.records import TICK_KEY, Item, Tick


def trusted_time(engine: Engine) -> int:
    """Records that expire by this time may be deleted. It lags after a leap of the clock."""
    mark = engine.read(Tick, TICK_KEY)
    return min(mark.aged_to_at, engine.now()) if mark else 0


def delete(engine: Engine, expired: list[Item]) -> None:
    """The blobs go first, so that a crash leaves none that no record names."""
    delete_blobs(engine, (item.blob_folder for item in expired))
    change = Change()
    change.deletes = expired
    engine.commit(change)


def delete_blobs(engine: Engine, folders: Iterable[str | None]) -> None:
    """For records that are deleted in another way: by an edit, or by DynamoDB's TTL."""
    for folder in filter(None, folders):
        engine.blobs.delete_folder(folder)
