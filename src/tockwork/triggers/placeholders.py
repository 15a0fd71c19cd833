"""Keeps a sheet's rows from firing while it shows something else in their place: `Loading...` or an
error as its formulas are worked out, or nothing at all while a program rewrites it."""

from typing import Any, NamedTuple

from tockwork.schedule.instants import MINUTE
from tockwork.triggers.snapshot import Versions
from tockwork.triggers.table import Row, Table, is_loading, is_placeholder

PATIENCE = 10 * MINUTE
"""A cell's error, or an empty table, is taken as meant once it has lasted so long."""


class Settled(NamedTuple):
    seen: Versions
    current: Versions
    state: dict[str, Any]
    """For the next poll."""
    holding: bool
    notes: list[str]


def settle(
    table: Table,
    rows: dict[str, Row],
    current: Versions,
    seen: Versions,
    state: dict[str, Any],
    *,
    keyed: bool,
    now: int,
) -> Settled:
    """Gives the rows that are hidden or unfinished the versions that they last had."""
    gone = seen.keys() - current.keys()
    if "emptyAt" in state and current and 2 * len(gone) >= len(seen):
        seen, gone = {}, set()  # Too few came back, so the table was really cleared.

    errors = {
        key: count for key, (_, cells) in rows.items() if (count := sum(map(is_placeholder, cells)))
    }
    changed = {key for key in rows if current[key] != seen.get(key)}
    # A new row may well have a lookup that fails. Without a key, an old row that broke looks new.
    broken = {
        key: state.get("broken", {}).get(key, now)
        for key in changed & errors.keys()
        if any(map(is_loading, rows[key][1]))
        or (errors[key] > state.get("errors", {}).get(key, 0) and (key in seen if keyed else gone))
    }
    waiting = {key for key, since in broken.items() if now - since < PATIENCE}
    notes = [f"Row {n} waits for its formulas." for n in sorted(rows[key][0] for key in waiting)]
    # A formula that fills a column leaves the cells below its own blank.
    filling = {at for key in waiting for at, c in enumerate(rows[key][1]) if is_placeholder(c)}
    waiting |= {key for key in changed if any(not rows[key][1][at] for at in filling)}

    # Spare rows of formulas may show errors for good, so only one more of them hides any rows.
    count, usual = len(table.placeholders), state.get("usual", 0)
    hidden = gone & {*state.get("hidden", ())} if count > usual else set()
    if count > state.get("count", 0):
        hidden = gone
    notes += [f"Row {n} shows {text!r} in place of data." for n, text in table.placeholders[:1]]

    after: dict[str, Any] = {}
    held = gone if waiting and not keyed else hidden
    if not current and not hidden and len(seen) > 1 and now - state.get("emptyAt", now) < PATIENCE:
        after["emptyAt"], held = state.get("emptyAt", now), gone
    kept = (held | waiting) & seen.keys()
    after |= {
        "count": count,
        "usual": usual if hidden else count,
        "hidden": sorted(hidden),
        "broken": broken,
        "errors": {key: n for key, n in errors.items() if key not in waiting}
        | {key: n for key, n in state.get("errors", {}).items() if key in kept},
    }
    current = {key: version for key, version in current.items() if key not in waiting}
    current |= {key: seen[key] for key in kept}
    return Settled(seen, current, after, bool(held or waiting), notes)
