"""What an archive holds, and the bodies and answers of the routes that fill and read one."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tockwork.api.routing import Body
from tockwork.engine import ids, payloads
from tockwork.engine.records import Item, Key, Run, Stored
from tockwork.errors import TockworkError
from tockwork.limits import MB
from tockwork.parsing.spelling import quoted

PIECE_BYTES = 2 * MB
"""Of blobs in one request or answer. In base64 and beside records, it still fits Lambda."""
BLOBS_PER_REQUEST = 64
ENTRIES_PER_REQUEST = 500

_PART = r"[A-Za-z0-9][^/\\\x00]{0,254}"
_BLOB_NAME = re.compile(f"(?!backup/|restore/){_PART}/{_PART}")

_decode_item = msgspec.json.Decoder(Item).decode


class Entry(Struct, rename="camel", tag_field="entry"):
    pass


class RecordEntry(Entry, tag="record"):
    record: str
    """JSON."""


class BlobEntry(Entry, tag="blob"):
    """A large blob is several entries in a row."""

    name: str
    offset: Annotated[int, Meta(ge=0)]
    content: bytes


class CopyEntry(Entry, tag="copy"):
    """A blob with the content of an earlier one, such as the parent's output in a fan-out."""

    name: str
    source: str


class SecretEntry(Entry, tag="secret"):
    name: str
    value: str


Content = RecordEntry | BlobEntry | CopyEntry | SecretEntry


class BackupBegun(Struct, rename="camel"):
    id: str
    after: str
    """For the first page of records."""
    format: int
    backend: Literal["local", "aws"]
    taken_at: str
    secrets: list[str]
    """Their names."""


class RecordsWanted(Body):
    after: str


class BlobsWanted(Body):
    """`offset` is where to go on in the first."""

    names: Annotated[list[str], Meta(max_length=BLOBS_PER_REQUEST)]
    offset: Annotated[int, Meta(ge=0)] = 0


class Piece(Struct):
    content: bytes | None
    """Null if there is no such blob."""
    more: bool = False


class Pieces(Struct):
    """For the first few of the names."""

    pieces: list[Piece]


class SecretsWanted(Body):
    names: Annotated[list[str], Meta(max_length=10)]


class SecretValues(Struct):
    values: dict[str, str]


class RestoreWanted(Body):
    format: int


class RestoreBegun(Struct):
    loaded: bool
    """An earlier try has loaded all the entries."""
    backend: Literal["local", "aws"]
    secrets: list[str]
    """The names of those that it already has."""


class Entries(Body):
    """`backend` is the one that the archive was taken from."""

    backend: Literal["local", "aws"]
    entries: Annotated[list[Content], Meta(max_length=ENTRIES_PER_REQUEST)]


class Loaded(Struct):
    warnings: list[str]


class Activation(Body):
    """The key and the due time of records that have one."""

    due: Annotated[list[tuple[Key, int]], Meta(max_length=ENTRIES_PER_REQUEST)]


def check_blob_name(name: str) -> None:
    if not _BLOB_NAME.fullmatch(name):
        raise TockworkError(f"{quoted(name)} is not a name for stored data")


def checked(entry: Content) -> Item | None:
    """Gives a record's item. Raises TockworkError if the entry could lead outside the target."""
    if isinstance(entry, BlobEntry | CopyEntry):
        check_blob_name(entry.name)
    if isinstance(entry, CopyEntry):
        check_blob_name(entry.source)
    return item_of(entry.record) if isinstance(entry, RecordEntry) else None


def item_of(record: str) -> Item:
    try:
        item: Item = _decode_item(record)
    except (msgspec.DecodeError, RecursionError) as error:
        raise TockworkError(f"a record cannot be read: {error}") from None
    if isinstance(item, Run) and not ids.is_run_id(item.id):
        raise TockworkError(f"{quoted(item.id)} is not a run's id")
    if folder := item.blob_folder:
        check_blob_name(f"{folder}/data")
    for stored in stored_in(item, record):
        check_blob_name(stored.blob)
    return item


def stored_in(item: Item, record: str) -> Iterator[Stored]:
    """Most records name no blob, which their JSON shows at a glance."""
    return payloads.stored_in(item) if may_hold(record, "blob") else iter(())


def may_hold(record: str, *words: str) -> bool:
    """False if no key or text in this JSON is one of the words."""
    return "\\u" in record or any(f'"{word}"' in record for word in words)
