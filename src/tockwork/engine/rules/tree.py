"""A pipeline run as a tree. Each run has links to what it started, and to its retry or rerun."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from tockwork.engine.ids import numbered, run_id
from tockwork.engine.records import UNFINISHED, Item, Join, Key, Run, join_key, run_key
from tockwork.engine.rules.names import Names

FOLLOWED = "~"
"""As `Run.followed`: all its children are stored, and only its waking of others is left."""


LinkKind = Literal["child", "handler", "items", "join", "match"]


class Link(Struct, frozen=True, array_like=True, omit_defaults=True):
    job: str
    kind: LinkKind
    tail: str
    """The end of the runs' ids, or the id of the join."""
    items: int = 1
    stored_under: str | None = None
    """Set on reading, when `job` is replaced by the job's present name."""


@dataclass
class Tree:
    """One reading of each record, so that all decisions made on it agree."""

    items: dict[Key, Item | None] = field(default_factory=dict)
    """None for a record that has expired."""
    links: dict[str, list[Link]] = field(default_factory=dict)
    routes: dict[Key, dict[str, list[str]]] = field(default_factory=dict)
    """Of each join."""
    linked: list[Key] = field(default_factory=list)
    """The records that others name."""
    names: Names = field(default_factory=lambda: Names(()))
    unread: set[str] = field(default_factory=set)
    """The jobs whose fan-outs were left out for their size."""

    @property
    def has_gaps(self) -> bool:
        return any(self.items.get(key) is None for key in self.linked)

    def current(self, key: Key) -> Run | None:
        """The run that stands in this one's place now: its last attempt or its last rerun."""
        run = None
        while isinstance(later := self.items.get(key), Run):
            run = later
            if (later_id := run.rerun_by or run.next_attempt) is None:
                break
            key = run_key(later_id)
        return run


def keys_of(run: Run, link: Link) -> Iterator[Key]:
    if link.kind in ("join", "match"):
        yield join_key(link.stored_under or link.job, link.tail)
        return
    assert run.finished_at is not None
    for position in range(link.items):
        yield run_key(
            run_id(link.stored_under or link.job, run.finished_at, numbered(link.tail, position))
        )


def is_unfinished(item: Item | None) -> bool:
    """Whether anything may still come of it. A key that waits for other parents does not count."""
    if isinstance(item, Run):
        return item.status in UNFINISHED or (item.due_at is not None and item.followed != FOLLOWED)
    return isinstance(item, Join) and item.pending
