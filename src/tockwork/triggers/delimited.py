"""The cells of a CSV file, whichever separator the program that saved it uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tockwork.parsing.decoding import decode_as_labelled
from tockwork.triggers.service import ANSWER_BYTES, Document
from tockwork.triggers.table import HEADER_WITHIN
from tockwork.triggers.watching import PollFailed

_SEPARATORS = ",|;\t"
"""Ordered by how seldom a cell's own text has them."""
_DECLARED = re.compile(r'"?sep=([,|;\t])"?[\r\n]\n?', re.IGNORECASE)
_END = "\0end"


def text_of(document: Document) -> str:
    if document.content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise PollFailed("The sheet is a workbook or an archive. Save it as CSV.")
    text, fault = decode_as_labelled(*document)
    if fault:
        raise PollFailed(
            f"The sheet {fault}. Save it as UTF-8, or have its server name its charset."
        )
    if "\0" in text:
        raise PollFailed("The sheet is not text, or is UTF-16 without a byte order mark.")
    return text


def separator_of(text: str, known: Sequence[str], earlier: str | None) -> str:
    """`known` are the columns, and `earlier` the separator, that the last poll found.

    `csv.Sniffer` prefers a comma wherever there is one, as in `Order;Price, EUR`."""
    if declared := _DECLARED.match(text):
        return declared[1]

    def fitness(separator: str) -> tuple[int, ...]:
        rows = list(islice(filter(any, _rows(text, separator, trim=False)), HEADER_WITHIN))
        shared = max((len({*known} & {*map(str.strip, row)}) for row in rows), default=0)
        split = [row for row in rows if row[1:]]
        return (
            shared,
            bool(shared) and separator == earlier,
            # One stray mark does not turn a list into a table.
            len(split) if 2 * len(split) >= len(rows) or separator == "," else -1,
            max(Counter(map(len, split)).values(), default=0),
            # A comma before a space is more likely prose.
            min((sum(cell[:1] != " " for cell in row) for row in split), default=0),
            _SEPARATORS.index(separator),
        )

    return max(_SEPARATORS, key=fitness)


def cells_of(text: str, separator: str, *, trim: bool = True) -> list[list[str]]:
    """With `trim`, a quote may follow spaces, as in `1, "tea, green"`."""
    if declared := _DECLARED.match(text):
        text = text[declared.end() :]
    # Strict reading would refuse the file for one stray quote. One that is never closed swallows
    # every later row, and this last line with them.
    *rows, last = _rows(text, separator, _END, trim=trim)
    if last != [_END]:
        raise PollFailed(
            f"A quote in row {len(rows) + 1} of the sheet is never closed: unexpected end of data."
        )
    return rows


def _rows(text: str, separator: str, *more: str, trim: bool) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * ANSWER_BYTES))
    lines = chain(io.StringIO(text, newline=""), more)
    return csv.reader(lines, delimiter=separator, skipinitialspace=trim)
