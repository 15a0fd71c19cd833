"""What a decision consists of: writes to the table, and the messages that follow them."""

from typing import NamedTuple

from tockwork.engine.records import Item, Key, Run
from tockwork.schedule.instants import NEVER, SECOND

TRANSACTION_ITEMS = 100

SKEW = 5 * SECOND
"""More than the clocks of any two writers differ by."""


class Change:
    """Writes that happen together or not at all, each only if its item's version is as read."""

    __slots__ = ("checks", "deletes", "puts")

    def __init__(self, *puts: Item) -> None:
        self.puts: list[Item] = list(puts)
        self.deletes: list[Item] = []
        self.checks: list[tuple[Key, int]] = []
        """Items that are not written but must be unchanged. Version 0 means absent."""

    def __len__(self) -> int:
        return len(self.puts) + len(self.deletes) + len(self.checks)


class Hint(NamedTuple):
    """Look at this item at that time. A hint may be lost, late, early or repeated."""

    at: int
    key: Key
    schedule_version: str | None = None
    """Only for a slot, whose run has no record yet: the job's when the slot was planned."""


class Cancel(NamedTuple):
    """Tells the worker that executes this run to stop it."""

    key: Key


def message_for(item: Item) -> Hint | Cancel | None:
    """The message that should follow a write of this item."""
    due = item.due_at
    if due is None or due == NEVER:
        return None
    lane = item.lane
    if lane == "clock":
        return None
    if lane == "running" and getattr(item, "claim", None):
        if isinstance(item, Run) and item.handover:
            return Hint(due, item.key)
        # Its due time is a lease, which only the tick watches.
        return Cancel(item.key) if isinstance(item, Run) and item.stop_reason else None
    return Hint(due, item.key)
