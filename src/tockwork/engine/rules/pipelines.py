"""A pipeline run as a whole: its status, and what a repair must rerun."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from tockwork.engine.changes import SKEW, Change
from tockwork.engine.records import (
    FAILURES,
    FanOut,
    Item,
    Join,
    Key,
    MatchedJoin,
    Run,
    SlotRange,
    run_key,
)
from tockwork.engine.rules import joins
from tockwork.engine.rules.tree import Tree, is_unfinished, keys_of

PipelineStatus = Literal["running", "failed", "incomplete", "succeeded"]

_HARMLESS_REASONS = ("filtered", "duplicate", "debounce")


class Node(NamedTuple):
    """A place in the tree. `run` is None for a join that is still waiting."""

    job: str
    run: Run | None
    above: str | None = None
    is_item: bool = False
    join: Join | None = None


def walk(
    tree: Tree, root: str, enter: Callable[[Node], bool] = lambda node: True
) -> Iterator[Node]:
    """The runs that count, each before those below it. It goes below only where `enter` says."""
    first = tree.current(run_key(root))
    waiting, seen = [Node(first.job, first)] if first else [], set()
    while waiting:
        node = waiting.pop()
        if node.run and node.run.id in seen:
            continue  # A join with `match` can be reached through several parents.
        yield node
        if node.run:
            seen.add(node.run.id)
            if enter(node):
                waiting += reversed(list(_below(tree, node.run)))


def _below(tree: Tree, run: Run) -> Iterator[Node]:
    for link in tree.links.get(run.id, ()):
        for key in keys_of(run, link):
            item = tree.items.get(key)
            join = item if isinstance(item, Join) else None
            if isinstance(item, Join | MatchedJoin):
                results = results_of(item, run)
                child = tree.current(run_key(results[-1])) if results else None
            else:
                child = tree.current(key)
            if child or (join and join.pending):
                yield Node(link.job, child, run.id, link.kind == "items", join)


def results_of(join: Join | MatchedJoin, run: Run) -> tuple[str, ...]:
    """The join's records that count in this run's pipeline run."""
    return join.results if isinstance(join, Join) or run.id in join.sources else ()


def status(tree: Tree, root: str) -> PipelineStatus:
    if any(map(is_unfinished, tree.items.values())) or joins.outdated_join(tree):
        return "running"
    statuses = {node.run.status for node in walk(tree, root) if node.run and is_broken(node.run)}
    return "succeeded" if not statuses else "incomplete" if statuses == {"skipped"} else "failed"


def is_broken(run: Run) -> bool:
    if run.status == "skipped":
        return not run.harmless and run.reason not in _HARMLESS_REASONS
    return run.status == "cancelled" or (run.status in FAILURES and run.next_attempt is None)


def has_nothing_to_run(run: Run) -> bool:
    """It is only the record of a join that did not fire, and was given no data."""
    return run.reason in ("upstream", "duplicate") and "parent" not in run.data


def to_repair(tree: Tree, root: str) -> list[Run]:
    """The broken runs, less those that will run again anyway when one above them does."""
    return [run for run in _reached_by_repair(tree, root) if _is_rerun(run)]


def replaced_by_repair(tree: Tree, root: str) -> set[str]:
    """The ids of the runs that count now, and will not after a repair."""
    kept = {run.id for run in _reached_by_repair(tree, root) if not _is_rerun(run)}
    return {node.run.id for node in walk(tree, root) if node.run} - kept


def _is_rerun(run: Run | None) -> bool:
    return run is not None and is_broken(run) and not has_nothing_to_run(run)


def _reached_by_repair(tree: Tree, root: str) -> list[Run]:
    affected: dict[Key, bool] = {}

    def fires_again(join: Join) -> bool:
        if join.key not in affected:
            found = joins.gathered_by(tree, join)
            reruns = any(map(_is_rerun, found.passed.values()))
            affected[join.key] = reruns or any(map(fires_again, found.joins))
        return affected[join.key]

    def is_replaced(node: Node) -> bool:
        return node.join is not None and (node.join.pending or fires_again(node.join))

    nodes = walk(tree, root, enter=lambda node: not _is_rerun(node.run) and not is_replaced(node))
    return [one.run for one in nodes if one.run and not is_replaced(one)]


def subscribe(change: Change, awaited: Run | Join, subscriber: Key, now: int) -> None:
    """The write fails if `awaited` has moved on since it was read, so no waking can be missed."""
    if any(item.key == awaited.key for item in change.puts):
        return
    if isinstance(awaited, Join) and not awaited.pending:
        awaited.pending, awaited.due_at = True, now
    elif subscriber in awaited.awaited_by:
        change.checks = [*{*change.checks, (awaited.key, awaited.version)}]
        return
    awaited.awaited_by = tuple(dict.fromkeys((*awaited.awaited_by, subscriber)))
    change.puts.append(awaited)


def is_asleep(subscriber: Join | FanOut, now: int) -> bool:
    """It waits, and no look at its runs can be under way. So its next look sees all that is
    stored by now, and it need not be woken for that."""
    return subscriber.pending and (subscriber.due_at is None or subscriber.due_at > now + SKEW)


def wake(change: Change, subscriber: Item | None, now: int) -> None:
    """It is written even if it is already due, so that a look which is under way starts again."""
    if isinstance(subscriber, Join | FanOut):
        waiting = subscriber.pending
    else:
        waiting = isinstance(subscriber, SlotRange) and subscriber.expires_at is None
    if subscriber and waiting:
        subscriber.due_at = now
        change.puts.append(subscriber)
