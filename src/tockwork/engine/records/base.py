"""What all records have in common."""

from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from tockwork.engine import stored_names as stored
from tockwork.engine.records.keys import Key
from tockwork.engine.stored_names import MAINTENANCE, Lane

LANES: tuple[Lane, ...] = ("clock", "queued", "running", MAINTENANCE)


class Place(Struct, frozen=True, gc=False):
    """Where an item stands in a sparse index."""

    group: str
    order: str


class Stored(Struct, frozen=True):
    """Stands for a text that is too large for its record and lives in blob storage."""

    blob: str
    size: int


Payload = str | Stored


class Record(
    Struct, kw_only=True, omit_defaults=True, rename=stored.field, tag_field="kind", tag=stored.kind
):
    version: int = 0
    """As read from the store, which replaces it on every write. 0: not stored yet."""
    due_at: int | None = None
    """Set while anything is left to do, which puts the item in its lane of the due index."""
    expires_at: int | None = None

    def copy(self, **changes: Any) -> Self:
        """A record that is not stored yet, for another key or another table."""
        return replace(self, version=0, **changes)

    @property
    def key(self) -> Key:
        raise TypeError("each kind of record has its own key")

    @property
    def lane(self) -> Lane:
        return MAINTENANCE

    @property
    def listing(self) -> Place | None:
        """Its place in the index that lists jobs, and runs across jobs."""
        return None

    @property
    def failing(self) -> Place | None:
        """Its place in the index of what did not go well."""
        return None

    @property
    def keyed_group(self) -> str | None:
        """Its group in the index of each key's runs, which has the order of its `listing`."""
        return None

    @property
    def blob_folder(self) -> str | None:
        """The blobs to delete when it expires."""
        return None
