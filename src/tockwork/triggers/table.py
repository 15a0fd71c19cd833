"""Finds the table in a sheet's cells: its header, wherever people put it, and the rows below."""

import csv
import io
from collections.abc import Sequence
from itertools import product
from statistics import median
from typing import NamedTuple

from tockwork.parsing.decoding import decode
from tockwork.triggers.watching import PollFailed

HEADER_WITHIN = 30
"""How many rows that are not empty are searched for the header."""

Row = tuple[int, list[str]]
"""Its number as the sheet shows it, and its cells."""


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]
    """None is empty, and each has a cell for every column."""

    def position(self, column: str) -> int:
        for position, name in enumerate(self.columns):
            if _same(name, column):
                return position
        raise PollFailed(
            f"The sheet has no column {column!r}. Its columns are {', '.join(self.columns)[:300]}."
        )


def read_csv(content: bytes) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(decode(content), newline=""), strict=True))
    except (UnicodeDecodeError, csv.Error) as error:
        raise PollFailed(f"The sheet is not CSV in UTF-8: {error}") from None


def find_table(
    cells: list[list[str]], *, header_row: int | None, key: str | None, known: Sequence[str]
) -> Table:
    """`known` are the columns that an earlier poll found."""
    rows = [(number, [cell.strip() for cell in row]) for number, row in enumerate(cells, 1)]
    rows = [(number, row) for number, row in rows if any(row) and number >= (header_row or 0)]
    if not rows or (header_row and rows[0][0] != header_row):
        raise PollFailed(f"The sheet has no header{f' in row {header_row}' if header_row else ''}.")
    _refuse_other_separators(rows[:HEADER_WITHIN])
    at = 0 if header_row else _find_header([row for _, row in rows[:HEADER_WITHIN]], key, known)
    header, below = rows[at][1], rows[at + 1 :]

    width = max(len(row) for _, row in rows[at:])
    padded = [(number, row + [""] * (width - len(row))) for number, row in below]
    columns: dict[str, int] = {}
    for position, name in enumerate(header + [""] * (width - len(header))):
        if name or any(row[position] for _, row in padded):
            unique = name and name not in columns
            columns[name if unique else f"{name} {_letters(position)}".strip()] = position
    kept = list(columns.values())
    return Table(list(columns), [(number, [row[at] for at in kept]) for number, row in padded])


def _refuse_other_separators(rows: list[Row]) -> None:
    """Such a file would otherwise pass for a table of one column."""
    for (at, (number, row)), mark in product(enumerate(rows), ";\t|"):
        if _filled(row) == 1 and mark in row[0]:
            below = [mark in other[0] for _, other in rows[at + 1 :]]
            if sum(below) > len(below) / 2 and all(_filled(above) == 1 for _, above in rows[:at]):
                raise PollFailed(f"Row {number} is not separated by commas but by {mark!r}.")


def _find_header(rows: list[list[str]], key: str | None, known: Sequence[str]) -> int:
    # The row that was the header before stays the header, however the rows below it change.
    shared = [len(set(known) & set(row)) for row in rows]
    if max(shared) > max(1, len(known) / 2):
        return shared.index(max(shared))
    widths = [_filled(row) for row in rows]
    candidates = [at for at, row in enumerate(rows) if key and any(_same(c, key) for c in row)]
    # A title or a remark is narrower than the table under it.
    wide = (
        at
        for at in candidates or range(len(rows))
        if widths[at] >= min(2, max(widths)) and widths[at] >= median(widths[at:])
    )
    return next(wide, candidates[0] if candidates else 0)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _same(name: str, other: str) -> bool:
    return name.casefold().split() == other.casefold().split()


def _letters(position: int) -> str:
    """A column as the sheet labels it: A, ..., Z, AA."""
    higher, last = divmod(position, 26)
    return (_letters(higher - 1) if higher else "") + chr(ord("A") + last)
