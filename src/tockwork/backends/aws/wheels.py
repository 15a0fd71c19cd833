"""Where the cursors that have a `cycle` stand in the due index.

Changing an index key costs two write units. So each cycle has a wheel, on which a cursor stands at
its due time modulo the cycle, and stays there when it moves on by one cycle.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tockwork.engine.ports import Due, Entry
from tockwork.engine.records import Key, Place
from tockwork.engine.rules.slots import CYCLES

GROUP = "wheels"


class _Arc(NamedTuple):
    """A part of one turn of a wheel, between two orders."""

    turn_at: int
    above: str
    below: str


def place(key: Key, due_at: int, cycle: int) -> Place:
    return Place(GROUP, _order(cycle, due_at % cycle, *key))


def due(
    read: Callable[..., list[Entry]], since: int, through: int, after: Due | None, limit: int
) -> Iterator[list[Due]]:
    """A list in order for each arc. `read` is `Store.index` for this group."""
    following = ""
    for arc in _arcs(since, through, after):
        # One entry tells how far the index is empty, so wheels without cursors cost no request.
        if following <= arc.above:
            if not (first := read(above=arc.above, limit=1)):
                return
            following = first[0].order
        if following < arc.below:
            entries = read(above=arc.above, below=arc.below, limit=limit)
            yield [Due(key, arc.turn_at + int(order.split(" ")[1])) for key, order in entries]


def _arcs(since: int, through: int, after: Due | None) -> Iterator[_Arc]:
    """In the order of the index. They cover at most the last whole turn before `through`."""
    for cycle in sorted(CYCLES):
        start = Due(("", ""), max(since, through - cycle) + 1)
        if after and after.at >= start.at:
            start = after
        last_turn = through - through % cycle
        for turn_at in last_turn, last_turn - cycle:
            first, end = start.at - turn_at, min(through + 1 - turn_at, cycle)
            if first < end:
                above = _order(cycle, first, *start.key) if first >= 0 else _order(cycle, 0)
                yield _Arc(turn_at, above, _order(cycle, end))


def _order(cycle: int, phase: int, *key: str) -> str:
    return " ".join((f"{cycle:09}", f"{phase:09}", *key))
