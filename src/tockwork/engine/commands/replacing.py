"""Stopping part of a pipeline run, so that nothing follows from it."""

from collections.abc import Callable, Sequence

from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import UNFINISHED, Join, Run, run_key
from tockwork.engine.rules.tree import is_unfinished


def stop(
    engine: Engine,
    joins: Sequence[Join],
    mark: Callable[[Join], None],
    runs: Sequence[Run],
    reason: str,
) -> tuple[list[Run], list[Run | Join]]:
    """Marks the joins and cancels the runs. Gives the runs that it cancelled, and the items that
    had moved on since they were read, below which the caller must look again."""

    def close(found: Join) -> bool:
        for losses in engine.tries():
            if (join := engine.read(Join, found.key) if losses else found) is None:
                break
            mark(join)
            if engine.commit(Change(join)):
                break
        return not losses

    def cancel(run: Run) -> bool:
        if run.status not in UNFINISHED:
            return False
        run.unnoticed = True
        return engine.commit(settle.cancellation(engine, run, engine.now(), reason))

    # The joins first, or the end of their parents could fire them.
    with engine.store.batch():
        done = engine.each(close, joins)
    with engine.store.batch():
        done += engine.each(cancel, runs)
    results: list[tuple[Run | Join, bool]] = list(zip([*joins, *runs], done, strict=True))
    cancelled = [item for item, stopped in results if stopped and isinstance(item, Run)]
    return cancelled, [item for item, stopped in results if not stopped]


def stop_from(engine: Engine, top: Run, *, but: str | None = None) -> list[Run | Join]:
    """Stops what a rerun replaces, whose stale results could otherwise be the last to land: the
    run and all below it, but for handlers, which tell of failures that did happen. `but` is the
    rerun. Gives what it has yet to stop, such as a run that is in its follow-up."""

    def mark(join: Join) -> None:
        join.replaced, join.signature, join.due_at = True, None, engine.now()

    scan = Scan(engine, top)
    if but:
        scan.tree.items[run_key(but)] = None
    items = scan.read_all().items.values()
    going_on = [one for one in items if isinstance(one, Run) and is_unfinished(one)]
    # Even a join that has decided decides again when a rerun ends.
    reopens = any(run.repair or run.retrigger for run in going_on)
    joins = [
        one
        for one in items
        if isinstance(one, Join) and (one.pending or reopens) and not one.replaced
    ]
    runs = [run for run in going_on if not run.unnoticed and run.trigger != "failure"]
    return stop(engine, joins, mark, runs, "replaced")[1]
