"""Records as DynamoDB items that a person can read in the AWS console."""

import threading
import zlib
from collections.abc import Callable
from typing import Any, cast, get_args

import msgspec

from tockwork.backends.aws.versions import DELETES
from tockwork.engine.ids import is_run_key
from tockwork.engine.queries.damage import NewerItem, UnreadableItem
from tockwork.engine.records import FORMAT, SPREAD, Item, Key
from tockwork.engine.stored_names import Index
from tockwork.schedule.instants import from_iso, to_iso

Attributes = dict[str, Any]

_SPREAD_OVER = 16
"""The partitions for one job's keyed runs. Changing it would need a migration."""

_KEPT_AS_JSON = frozenset({"spec", "timetable", "values"})
"""These hold users' own values, whose key order, floats and depth a DynamoDB map would not keep."""
_DERIVED = frozenset(
    {"pk", "sk", "version", "format", "ttl", "blobFolder", "relay", DELETES}
    | {index + part for index in ("due", *get_args(Index)) for part in ("Group", "Order")}
)
"""Every write works these out afresh."""
_REMEMBERED_ITEMS = 10_000


def key_attributes(key: Key) -> Attributes:
    name, order = key
    if _is_spread(key):
        name = spread_over(name)[zlib.crc32(order.encode()) % _SPREAD_OVER]
    return {"pk": {"S": name}, "sk": {"S": order}}


def key_of(attributes: Attributes) -> Key:
    key = attributes["pk"]["S"], attributes["sk"]["S"]
    return (key[0].rpartition("#")[0], key[1]) if _is_spread(key) else key


def spread_over(partition: str) -> list[str]:
    return [f"{partition}#{number}" for number in range(_SPREAD_OVER)]


def _is_spread(key: Key) -> bool:
    return key[1].endswith(SPREAD) and is_run_key(key)


def to_attributes(item: Item) -> Attributes:
    attributes = key_attributes(item.key)
    for name, value in msgspec.to_builtins(item).items():
        if name in _KEPT_AS_JSON:
            value = msgspec.json.encode(value).decode()
        attributes[name] = _to_attribute(value, name)
    attributes["format"] = {"N": str(FORMAT)}
    if item.expires_at is not None:
        attributes["ttl"] = {"N": str(-(-item.expires_at // 1000))}
        if item.blob_folder:
            attributes["blobFolder"] = {"S": item.blob_folder}
    return attributes


def from_attributes(
    attributes: Attributes, on_unknown: Callable[[Item, Attributes], None] | None = None
) -> Item:
    """`on_unknown` is given the attributes that hold something which the item has no field for."""
    try:
        written_as = int(attributes["format"]["N"])
        if written_as > FORMAT:
            raise NewerItem(
                f"{' '.join(key_of(attributes))} has format {written_as}, but this version of "
                f"Tockwork reads up to format {FORMAT}. Deploy a newer version."
            )
        fields = {name: _from_attribute(value, name) for name, value in attributes.items()}
        for name in _KEPT_AS_JSON & fields.keys():
            fields[name] = msgspec.json.decode(fields[name])
        item = cast(Item, msgspec.convert(fields, Item))
    except (KeyError, ValueError, TypeError, msgspec.MsgspecError) as error:
        raise UnreadableItem(f"{' '.join(key_of(attributes))} is damaged: {error}") from error
    if on_unknown and written_as == FORMAT:
        known = msgspec.json.decode(msgspec.json.encode(item))
        names = fields.keys() - _DERIVED
        if unknown := {name: attributes[name] for name in names if fields[name] != known.get(name)}:
            on_unknown(item, unknown)
    return item


class NewerFields:
    """During a deploy, old code rewrites items that new code has added fields to. This remembers
    those fields from the read, so that the write keeps them. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[tuple[Key, int], dict[str, tuple[Any, Any]]] = {}
        """By item and version: each attribute as it was stored, and as this code understood it."""

    def remember(self, item: Item, unknown: Attributes) -> None:
        understood = to_attributes(item)
        self._keep(item, {name: (one, understood.get(name)) for name, one in unknown.items()})

    def restore(self, item: Item, attributes: Attributes) -> None:
        """An attribute that this code has changed is its own from then on."""
        for name, (stored, understood) in self._kept.get((item.key, item.version), {}).items():
            if attributes.get(name) == understood:
                attributes[name] = stored

    def carry_over(self, item: Item, earlier_version: int) -> None:
        """For an item that is written again without being read, as a claimed run is."""
        if self._kept and (kept := self._kept.get((item.key, earlier_version))):
            self._keep(item, kept)

    def _keep(self, item: Item, kept: dict[str, tuple[Any, Any]]) -> None:
        with self._lock:
            self._kept.pop((item.key, item.version), None)
            self._kept[item.key, item.version] = kept
            if len(self._kept) > _REMEMBERED_ITEMS:
                del self._kept[next(iter(self._kept))]


def _holds_instant(name: str) -> bool:
    # A run's data has keys such as `parents.lookAt`, which end in a job's name.
    return name.endswith(("At", "For")) and "." not in name


def _to_attribute(value: Any, name: str = "") -> Attributes:
    match value:
        case str():
            return {"S": value}
        case bool():
            return {"BOOL": value}
        case int():
            return {"S": to_iso(value)} if _holds_instant(name) else {"N": str(value)}
        case dict():
            return {"M": {key: _to_attribute(one, key) for key, one in value.items()}}
        case None:
            return {"NULL": True}
        case _:
            return {"L": [_to_attribute(one) for one in value]}


def _from_attribute(attribute: Attributes, name: str = "") -> Any:
    ((form, value),) = attribute.items()
    match form:
        case "S":
            return from_iso(value) if _holds_instant(name) else value
        case "N":
            return int(value)
        case "M":
            return {key: _from_attribute(one, key) for key, one in value.items()}
        case "L":
            return [_from_attribute(one) for one in value]
        case "NULL":
            return None
        case _:
            return value
