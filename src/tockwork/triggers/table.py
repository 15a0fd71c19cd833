"""Finds the table in a sheet's cells: its header, wherever people put it, and the rows below."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from tockwork.triggers.watching import PollFailed

HEADER_WITHIN = 30
"""How many rows that are not empty are searched for the header."""

Row = tuple[int, list[str]]
"""Its number as the sheet shows it, and its cells."""

_LOADING = re.compile(
    r"(loading( data)?|wird geladen|laden|chargement( en cours)?|cargando|carregando"
    r"|caricamento( in corso)?) ?(\.\.\.|…)",
    re.IGNORECASE,
)
_BUSY = frozenset({"#BUSY!", "#CONNECT!", "#GETTING_DATA", "#DATEN_ABRUFEN"})
_ERROR = re.compile(r"#[¡¿]?[^\W\d_]{2,}(_[^\W\d_]+)*(/0)?[!?]|#[^\W\d_]/[^\W\d_]")
"""Spreadsheets translate their errors, but keep the capitals and the shapes of #REF! and #N/A."""
_OTHER_ERROR = re.compile(r"#(NV|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI)|(Err|Fehler) ?: ?[57]\d\d")
"""Those that only their name tells from a hashtag, and LibreOffice's numbered ones."""
_NO_SOURCE = re.compile(r"#¡?(REF\w*|BEZUG|RIF|VERW|ADR|ССЫЛКА)!")
_NUMBER = re.compile(r"[-+$€£]?\d[\d.,:/ -]*")


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]
    """None is empty, and each has a cell for every column."""
    header: int
    """The number of its row."""
    placeholders: list[tuple[int, str]]
    """The rows that show a placeholder for their key or for all they have, and what they show."""
    doubtful: bool
    """Whether another row might as well be the header."""

    def position(self, column: str) -> int:
        for position, name in enumerate(self.columns):
            if _same(name, column):
                return position
        raise PollFailed(
            f"The sheet has no column {column!r}. Its columns are {', '.join(self.columns)[:300]}."
        )


def is_loading(cell: str) -> bool:
    return cell in _BUSY or (cell.endswith((".", "…")) and _LOADING.fullmatch(cell) is not None)


def lacks_source(cell: str) -> bool:
    """Whether a formula has yet to reach its data, as opposed to having found none in it."""
    return is_loading(cell) or _NO_SOURCE.fullmatch(cell) is not None


def is_placeholder(cell: str) -> bool:
    """Whether this is what a formula shows when it has no value."""
    if cell.startswith("#") and cell.isupper() and _ERROR.fullmatch(cell):
        return True
    return _OTHER_ERROR.fullmatch(cell) is not None or is_loading(cell)


def find_table(
    cells: list[list[str]], *, header_row: int | None, key: str | None, known: Sequence[str]
) -> Table:
    """`known` are the columns that an earlier poll found."""
    rows = [(number, [cell.strip() for cell in row]) for number, row in enumerate(cells, 1)]
    rows = [(number, row) for number, row in rows if any(row) and number >= (header_row or 0)]
    placeholders = {n: max(row) for n, row in rows if all(map(is_placeholder, filter(None, row)))}
    rows = [(number, row) for number, row in rows if number not in placeholders]
    if not rows or (header_row and rows[0][0] != header_row):
        place = f" in row {header_row}" if header_row else ""
        shown = f", only {min(placeholders.items())[1]!r}" if placeholders else ""
        raise PollFailed(f"The sheet has no header{place}{shown}.")
    at, doubtful = (0, False) if header_row else _find_header(rows[:HEADER_WITHIN], key, known)
    header, below = rows[at][1], rows[at + 1 :]

    # With no rows to fill them, the columns that have no name are those that there were.
    width = max(len(row) for _, row in rows[at:]) if below else max(len(header), len(known))
    padded = [(number, row + [""] * (width - len(row))) for number, row in below]
    columns: dict[str, int] = {}
    for position, name in enumerate(header + [""] * (width - len(header))):
        filled = any(row[position] for _, row in padded) if below else _letters(position) in known
        if name or filled:
            unique = name and name not in columns
            columns[name if unique else f"{name} {_letters(position)}".strip()] = position
    kept = list(columns.values())
    key_at = [at for name, at in columns.items() if key and _same(name, key)][:1]
    placeholders |= {n: row[at] for at in key_at for n, row in padded if is_placeholder(row[at])}
    return Table(
        list(columns),
        [(n, [row[at] for at in kept]) for n, row in padded if n not in placeholders],
        rows[at][0],
        sorted(placeholders.items()),
        doubtful,
    )


def _find_header(numbered: list[Row], key: str | None, known: Sequence[str]) -> tuple[int, bool]:
    """Its place among the rows, and whether that is in doubt."""
    # The row that was the header before stays the header, however the rows below it change.
    names = {name for name in known if not re.fullmatch("[A-Z]", name)} or set(known)
    shared = [(len(names & set(row)), len(set(known) & set(row))) for _, row in numbered]
    if 2 * max(shared)[0] > len(names):
        return shared.index(max(shared)), False
    at = _first_wide_row(numbered, key)
    widths = [_filled(row) for _, row in numbered]
    if key or set(widths[:at]) != {1} or numbered[at][0] - numbered[0][0] != at:
        return at, False
    # Single cells lead straight down to it: titles, or a list with a remark beside one entry.
    below = widths[at + 1 :]
    if widths.count(1) >= widths[at] and (not below or 2 * below.count(1) > len(below)):
        return 0, True
    return at, widths[at] == 2 and (at > 1 or not below)


def _first_wide_row(numbered: list[Row], key: str | None) -> int:
    rows = [row for _, row in numbered]
    widths = [_filled(row) for row in rows]
    candidates = [at for at, row in enumerate(rows) if key and any(_same(c, key) for c in row)]
    for at in candidates or range(len(rows)):
        # A title or a remark is narrower than the table under it.
        if widths[at] >= min(2, max(widths)) and widths[at] >= median(widths[at:]):
            return at
        adjoins = rows[at + 1 :] and numbered[at + 1][0] == numbered[at][0] + 1
        if adjoins and _heads(*rows[at : at + 3]):
            return at
    return candidates[0] if candidates else 0


def _heads(row: list[str], below: list[str], further: Sequence[str] = ()) -> bool:
    """Whether a row with gaps is the header of the next, and leaves some columns unnamed."""
    reach = max(at for at, cell in enumerate(below) if cell) + 1
    names = (row + [""] * reach)[:reach]
    # A header is the last row of words above the numbers.
    if _has_number(row) or (_has_number(further) and not _has_number(below)):
        return False
    if reach > 1 and not names[0] and all(names[1:]):
        return True  # As programs write a table with an index.
    spans = bool(names[-1]) and 2 * _filled(names) > reach
    return _filled(names) > 1 and (spans or _has_number(below))


def _has_number(row: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _same(name: str, other: str) -> bool:
    return name.casefold().split() == other.casefold().split()


def _letters(position: int) -> str:
    """A column as the sheet labels it: A, ..., Z, AA."""
    higher, last = divmod(position, 26)
    return (_letters(higher - 1) if higher else "") + chr(ord("A") + last)
