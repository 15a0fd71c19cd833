"""`sheet-watch`: new and changed rows of a Google Sheet, or of any CSV on the web."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from zlib import crc32

from msgspec.structs import replace
from typing_extensions import TypedDict

from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.triggers import PolledKind, delimited, google_sheets, snapshot
from tockwork.triggers.placeholders import settle
from tockwork.triggers.service import Address, Refused, Service
from tockwork.triggers.snapshot import Versions
from tockwork.triggers.table import Row, Table, find_table, is_placeholder, lacks_source
from tockwork.triggers.watching import Polled, PollFailed, Request, summary

_MARK = 4
"""Hex digits that are kept of each cell, to know its row again when a column is deleted."""

Name = Annotated[str, Parse(str)]


class Fields(TypedDict):
    url: Address
    secret: NotRequired[SecretName]
    tab: NotRequired[Name]
    key: NotRequired[Name]
    headerRow: NotRequired[int]
    on: NotRequired[Annotated[list[Literal["created", "updated"]], one_or_more()]]
    baseUrl: NotRequired[Address]


class _Reading(NamedTuple):
    cells: list[list[str]]
    kept: dict[str, Any]
    """How it was read, for the position."""
    strictly: Callable[[], list[list[str]] | None]
    """The cells as they were read for a position without `layout`. None if that was another tab."""


def check(fields: Fields) -> None:
    if fields.get("headerRow", 1) < 1:
        raise ValueError("`headerRow` counts from 1")
    if fields.get("on") == ["updated"] and "key" not in fields:
        raise ValueError("`on: updated` needs `key`, since without it a changed row is a new row")
    if "secret" not in fields:
        if "tab" in fields:
            raise ValueError("`tab` goes with `secret`; without it, give the tab's own `url`")
    elif not google_sheets.DOCUMENT.match(fields["url"]):
        raise ValueError("with `secret`, `url` is the sheet's address as the browser shows it")


def source(job: str, fields: Fields) -> str:
    return json.dumps(
        [job, google_sheets.csv_address(fields["url"]), fields.get("tab"), fields.get("key")]
    )


def poll(request: Request) -> Polled:
    fields, position = request.fields, request.position
    known = position["columns"] if position else []
    reading = _read(request, known)
    table = _table(request, reading.cells, known)
    if position is None:
        return Polled([], _baseline(request, table, reading), note=summary(_doubts(table)))
    if "layout" not in position:
        table, position = _upgraded(request, table, reading)
        if position is None:
            note = "Another tab was read until now, so watching the one in `url` starts from here."
            return Polled([], _baseline(request, table, reading), note=note)
        request, known = replace(request, position=position), position["columns"]

    on, seen = set(fields.get("on", ("created", "updated"))), position["seen"]
    # Rows are compared by the columns they had, so a new, moved or renamed column changes none.
    lost = [name for name in known if name not in table.columns]
    if lost == known and seen and not table.rows:
        raise PollFailed(f"The sheet has no table, only {table.columns[0][:100]!r}.")
    if lost and (shown := [c for c in table.columns if is_placeholder(c) and c not in known]):
        raise PollFailed(f"The sheet has no column {lost[0]!r}, only {shown[0]!r}.")
    renamed = len(known) == len(table.columns) and all(
        old == new or old in lost for old, new in zip(known, table.columns, strict=True)
    )
    remaining = {
        at: at if renamed else table.columns.index(name)
        for at, name in enumerate(known)
        if renamed or name not in lost
    }
    versions, rows, notes = _index(request, table, list(remaining.values()))
    if lost and not renamed and seen:
        if remaining and position.get("marks"):
            seen = seen | {key: versions[key] for key in _unchanged(position, rows, remaining)}
        else:
            on &= {"created"} if "key" in fields else set()
            notes.append(f"The column {lost[0]!r} is gone, so the rows were taken as they stand.")
    state = position.get("settling", {})
    settled = settle(table, rows, versions, seen, state, keyed="key" in fields, now=request.now)

    def describe(key: str, earlier: str | None) -> dict[str, Any]:
        number, cells = rows[key]
        return {
            "change": snapshot.created_or_updated(earlier),
            "key": key if "key" in fields else None,
            "rowNumber": number,
            "row": dict(zip(table.columns, cells, strict=True)),
        }

    request = replace(request, position=position | {"seen": settled.seen})
    polled = snapshot.compare(request, settled.current, describe, on)
    polled.position |= {"layout": reading.kept, "settling": settled.state}
    if not polled.more and not settled.holding:
        if table.columns != known:
            polled.position = _baseline(request, table, reading)
        elif settled.current != seen or not position.get("marks") or position["counts"]:
            polled.position["marks"] = _marks(table)
    elif polled.events and not lost:
        polled.position["marks"] = None  # They lack the rows that have just fired.
    polled.note = summary(_doubts(table) + notes + settled.notes)
    return polled


def _table(request: Request, cells: list[list[str]], known: list[str]) -> Table:
    fields = request.fields
    return find_table(cells, header_row=fields.get("headerRow"), key=fields.get("key"), known=known)


def _doubts(table: Table) -> list[str]:
    note = f"Row {table.header} was taken for the header. If it is another, set `headerRow`."
    return [note] if table.doubtful else []


def _baseline(request: Request, table: Table, reading: _Reading) -> dict[str, Any]:
    for number, text in table.placeholders:
        if not table.rows and lacks_source(text):
            raise PollFailed(f"The sheet has no rows yet: row {number} shows {text!r}.")
    versions, rows, _ = _index(request, table, list(range(len(table.columns))))
    state = settle(table, rows, versions, versions, {}, keyed=True, now=request.now).state
    kept = {"layout": reading.kept, "settling": state, "marks": _marks(table)}
    return snapshot.baseline(request, versions, columns=table.columns, **kept)


def _upgraded(request: Request, table: Table, reading: _Reading) -> tuple[Table, Any]:
    """A position without `layout` may rest on a misreading: of the tab, of the separator, or of a
    header with gaps. Rows that are unchanged by that reading count as seen by the right one.
    The position is None if it was another tab's."""
    position, cells = request.position, reading.strictly()
    earlier = table if cells is None else _table(request, cells, position["columns"])
    anew = _table(request, reading.cells, [])
    if anew.header == table.header - 1 and "" in reading.cells[anew.header - 1]:
        table = anew
    if cells is not None and (earlier == table or earlier.columns != position["columns"]):
        return table, position

    versions, rows, _ = _index(request, earlier, list(range(len(earlier.columns))))
    changed = snapshot.changed(position["seen"], versions)
    if cells is None:
        return table, position if len(changed) < len(rows) else None
    numbers = {rows[key][0] for key in changed}
    versions, rows, _ = _index(request, table, list(range(len(table.columns))))
    seen = position["seen"] | {k: versions[k] for k in rows if rows[k][0] not in numbers}
    return table, position | {"columns": table.columns, "seen": seen}


def _mark(cells: list[str]) -> str:
    return "".join([f"{crc32(cell.encode()) & 0xFFFF:04x}" for cell in cells])


def _marks(table: Table) -> list[str]:
    return sorted(_mark(cells) for _, cells in table.rows)


def _unchanged(
    position: dict[str, Any], rows: dict[str, Row], remaining: dict[int, int]
) -> list[str]:
    """The keys of the rows that are as they were in the columns that remain. `remaining` goes from
    each such column's earlier place to its present one."""
    earlier = Counter(
        "".join(mark[at * _MARK : (at + 1) * _MARK] for at in remaining)
        for mark in position["marks"]
    )
    unchanged = []
    for key, (_, cells) in rows.items():
        if earlier[mark := _mark([cells[at] for at in remaining.values()])]:
            earlier[mark] -= 1
            unchanged.append(key)
    return unchanged


def _index(
    request: Request, table: Table, positions: list[int]
) -> tuple[Versions, dict[str, Row], list[str]]:
    """Each row's version and the row itself by its key, and notes about keys that repeat."""
    key_at = table.position(request.fields["key"]) if "key" in request.fields else None
    versions: Versions = {}
    rows: dict[str, Row] = {}
    copies: Counter[str] = Counter()
    notes = []
    for number, cells in table.rows:
        content = snapshot.digest([cells[at] for at in positions])
        if key_at is None:
            copies[content] += 1
            key, content = f"{content}.{copies[content]}", ""
        elif not (key := cells[key_at]):
            continue
        elif key in rows:
            notes.append(f"Rows {rows[key][0]} and {number} have the same key, so they wait.")
            # Rows with the same key cannot be told apart, and sorting them must not fire.
            seen = request.position["seen"] if request.position else {}
            versions[key] = seen.get(key, versions[key])
            continue
        versions[key], rows[key] = content, (number, cells)
    return versions, rows, notes


def _read(request: Request, known: list[str]) -> _Reading:
    layout = (request.position or {}).get("layout", {})
    if "secret" in request.fields:
        tab = google_sheets.read(request, layout.get("tab"))
        return _Reading(tab.cells, {"tab": tab.number}, lambda: tab.cells if tab.is_first else None)

    url = google_sheets.csv_address(request.fields["url"])
    try:
        text = delimited.text_of(Service("The sheet").fetch(url))
    except Refused:
        raise PollFailed(
            "The sheet is not public. Share it by link, or give a service account as `secret`."
        ) from None
    separator = ","
    if url == request.fields["url"]:
        separator = delimited.separator_of(text, known if layout else [], layout.get("separator"))
    return _Reading(
        delimited.cells_of(text, separator),
        {"separator": separator},
        lambda: delimited.cells_of(text, ",", trim=False),
    )


KIND = PolledKind(name="sheet-watch", fields=Fields, source=source, poll=poll, check=check)
