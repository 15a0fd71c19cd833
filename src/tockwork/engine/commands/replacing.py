"""Stopping what a rerun replaces. Left to go on, its stale results could be the last to land."""

from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.queries.pipeline_views import Scan
from tockwork.engine.records import UNFINISHED, Join, Run, run_key
from tockwork.engine.rules.tree import is_unfinished


def stop_from(engine: Engine, top: Run, *, but: str | None = None) -> list[Run | Join]:
    """Stops the run and all below it, but for handlers, which tell of failures that did happen.
    `but` is the rerun. Gives what it has yet to stop, such as a run that is in its follow-up."""

    def is_left(item: Run | Join) -> bool:
        if isinstance(item, Join):
            return item.pending and not item.replaced
        return is_unfinished(item) and not item.unnoticed and item.trigger != "failure"

    def stop(item: Run | Join) -> bool:
        if isinstance(item, Join):
            item.replaced, item.signature, item.due_at = True, None, engine.now()
            return engine.commit(Change(item))
        if item.status not in UNFINISHED:
            return False
        item.unnoticed = True
        return engine.commit(settle.cancellation(engine, item, engine.now(), "replaced"))

    scan = Scan(engine, top)
    if but:
        scan.tree.items[run_key(but)] = None
    items = scan.read_all().items.values()
    left: list[Run | Join] = []
    # The joins first, or the end of their parents could fire them.
    for kind in (Join, Run):
        found = [one for one in items if isinstance(one, kind) and is_left(one)]
        with engine.store.batch():
            stopped = engine.each(stop, found)
        left += [one for one, done in zip(found, stopped, strict=True) if not done]
    return left
