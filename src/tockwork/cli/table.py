"""Tables that fit the terminal. rich's own take seconds for ten thousand rows, and cut any cell."""

from collections.abc import Sequence
from typing import NamedTuple

from tockwork.cli import terminal
from tockwork.cli.terminal import Line, Part, Toned, faint, one_line

_GAP = "  "


class Column(NamedTuple):
    title: str
    least: int | None = None
    """The least width to cut it to. By default it is never cut, so that an id can be copied."""
    spare: int = 0
    """When space is short, the column with the highest number is dropped first. 0 keeps it."""
    below: bool = False
    """If it does not fit, it moves to a line of its own."""
    right: bool = False


def table(columns: Sequence[Column], rows: Sequence[Sequence[Part]]) -> list[Line]:
    """Columns in which every cell is empty are left out."""
    room = terminal.width()
    cells = [[_cell(part) for part in row] for row in rows]
    widths = {
        index: max(widest, len(column.title))
        for index, column in enumerate(columns)
        if (widest := max((length(row[index].text) for row in cells), default=0))
    }
    moved = [i for i in widths if columns[i].below] if _total(widths) > room else []
    widths = _fitted(columns, {i: wide for i, wide in widths.items() if i not in moved}, room)

    def line(row: Sequence[Toned]) -> Line:
        filled = [index for index in widths if row[index].text]
        parts: Line = []
        for index, wide in widths.items():
            text = cut(row[index].text, wide)
            padding = " " * (wide - length(text))
            parts += [padding if columns[index].right else "", Toned(text, row[index].tone)]
            if not filled or index == filled[-1]:
                break
            parts.append(_GAP if columns[index].right else padding + _GAP)
        return parts

    lines = [line([faint(column.title) for column in columns])]
    for row in cells:
        lines.append(line(row))
        lines += [
            [_GAP, Toned(cut(row[index].text, room - len(_GAP)), row[index].tone)]
            for index in moved
            if row[index].text
        ]
    return lines


def facts(pairs: Sequence[tuple[str, Part | Line | None]]) -> list[Line]:
    """Labels and values, one pair to a line. Empty values are left out."""
    given = [(label, value) for label, value in pairs if value]
    indent = max((len(label) for label, _ in given), default=0) + len(_GAP)

    def hang(part: Part) -> Toned:
        text, tone = _toned(part)
        return Toned(terminal.visible(text).replace("\n", "\n" + " " * indent), tone)

    return [
        [faint(label.ljust(indent)), *map(hang, value if isinstance(value, list) else [value])]
        for label, value in given
    ]


def length(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, room: int) -> str:
    if length(text) <= room:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, max(room - 1, 0)).rstrip() + "…"


def _toned(part: Part) -> Toned:
    return Toned(part, "plain") if isinstance(part, str) else part


def _cell(part: Part) -> Toned:
    text, tone = _toned(part)
    return Toned(one_line(text), tone)


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _fitted(columns: Sequence[Column], widths: dict[int, int], room: int) -> dict[int, int]:
    least = {index: min(wide, columns[index].least or wide) for index, wide in widths.items()}
    for index in sorted(widths, key=lambda index: -columns[index].spare):
        if columns[index].spare and _total(least) > room:
            del least[index]
    fitted = {index: min(widths[index], max(room, least[index])) for index in least}
    while _total(fitted) > room and (loose := [i for i in fitted if fitted[i] > least[i]]):
        fitted[max(loose, key=lambda index: fitted[index])] -= 1
    return fitted
