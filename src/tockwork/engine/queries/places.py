"""A run's place in its pipeline run, which its retries and reruns take over."""

from collections.abc import Iterator

from tockwork.engine.core import Engine
from tockwork.engine.ids import time_of
from tockwork.engine.queries import old_runs, pipeline_views
from tockwork.engine.records import Join, MatchedJoin, Run, run_key
from tockwork.engine.rules.tree import Link, keys_of


def runs_in_place_of(
    engine: Engine, run: Run, old_reruns: old_runs.Reruns | None = None
) -> list[Run]:
    """From its first attempt, which may have been rerun while its retries went on, to the run
    that counts now. All are read afresh."""
    found = [_read(engine, run.first_run) or engine.run(run.id)]
    while True:
        last = found[-1]
        later = last.rerun_by or last.next_attempt
        if later is None and old_reruns:
            later = old_reruns.after(last)
        if (successor := _read(engine, later)) is None:
            return found
        found.append(successor)


def first_in_place_of(engine: Engine, run: Run) -> Run:
    """The run that its retries and reruns began with, as far back as records are kept."""
    while earlier := _read(engine, run.rerun_of or run.first_run):
        run = earlier
    return run


def replaced_by(engine: Engine, rerun: Run) -> Run | None:
    """The run that had the place before this rerun, or before its first attempt."""
    original, first = _read(engine, rerun.rerun_of), rerun.first_run or rerun.id
    if original is None or original.rerun_by == first:
        return original
    return next((one for one in runs_in_place_of(engine, original) if one.rerun_by == first), None)


def still_counts(engine: Engine, run: Run) -> bool:
    """False if a rerun further up has replaced its place. It reads only the way up to the root,
    and takes a place to count if part of that way has expired."""
    seen: set[str] = set()
    ways = [run]
    while ways:
        if (above := _holders(engine, ways.pop())) is None:
            return True
        ways += (one for one in above if one.id not in seen and _is_last(engine, one))
        seen.update(one.id for one in above)
    return False


def is_redone(engine: Engine, run: Run) -> bool:
    """It has been rerun, or a success that it follows from has. What a failure started stands."""
    level, seen = [run], {run.id}
    while level:
        if any(one.rerun_by and (one is run or one.status == "succeeded") for one in level):
            return True
        led_on = (one for one in level if one.parent_run and one.trigger != "failure")
        above = {each for one in led_on for each in (one.parent_run, *one.joined) if each} - seen
        seen |= above
        level = engine.read_many(Run, list(map(run_key, sorted(above)))) if above else []
    return False


def _is_last(engine: Engine, run: Run) -> bool:
    if run.first_run:
        return runs_in_place_of(engine, run)[-1].id == run.id
    return not run.rerun_by


def _holders(engine: Engine, run: Run) -> list[Run] | None:
    """The runs through which its place counts, if one of them does. None at the top."""
    if run.root is None or (parent := _read(engine, run.parent_run)) is None:
        return None
    first, names = first_in_place_of(engine, run), engine.names()
    for above in upwards(engine, parent):
        for link in pipeline_views.present_links(engine, above, names):
            if link.job != names.follow(run).job:
                continue
            if link.kind not in ("join", "match"):
                if above is parent and _leads_to(parent, link, first):
                    return [parent]
                continue
            join = engine.store.get(next(keys_of(above, link)))
            if isinstance(join, Join | MatchedJoin) and first.id in join.results:
                if first.id != join.results[-1]:
                    return []
                if isinstance(join, Join):
                    return [above]
                return engine.read_many(Run, list(map(run_key, join.sources))) or None
    return None


def _leads_to(parent: Run, link: Link, child: Run) -> bool:
    tail = child.id.rpartition(".")[2]
    return tail.startswith(link.tail) and time_of(child.key) == parent.finished_at


def upwards(engine: Engine, run: Run | None) -> Iterator[Run]:
    while run:
        yield run
        run = _read(engine, run.parent_run)


def _read(engine: Engine, run_id: str | None) -> Run | None:
    return engine.read(Run, run_key(run_id)) if run_id else None
