"""Cancelling or rerunning many of one job's runs. Each is checked again as its turn comes, so a
request may be repeated."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeVar

from tockwork.engine.commands import reruns, settle
from tockwork.engine.core import Engine, in_turn
from tockwork.engine.queries import old_runs, places, run_views
from tockwork.engine.records import UNFINISHED, Job, Key, Run, slot_range_key
from tockwork.engine.rules import pipelines
from tockwork.engine.rules.statuses import has_status, was_withdrawn

T = TypeVar("T")


def can_cancel(run: Run, status: str, now: int, *, future: bool) -> bool:
    is_reminder = run_views.is_waiting_reminder(run, now)
    return run.status == status and not run.stop_reason and (future or not is_reminder)


def cancel(engine: Engine, job: Job, keys: Sequence[Key], status: str) -> int:
    """Gives the number that it cancelled, or asked to stop. Their backfills go on."""

    def cancel_one(key: Key) -> bool:
        for _ in engine.tries():
            run, now = engine.read(Run, key), engine.now()
            if run is None or not can_cancel(run, status, now, future=True):
                return False
            _spare_backfill(run)
            if engine.commit(settle.cancellation(engine, run, now)):
                break
        return True

    return _count(engine, job, cancel_one, keys)


def _spare_backfill(run: Run) -> None:
    """A backfill stops with a cancelled run that names it. It only waits for any other."""
    if run.backfill and run.slot_range:
        backfill = slot_range_key(run.first_name, run.slot_range)
        run.awaited_by, run.slot_range = (*{*run.awaited_by, backfill},), None


class Rerunning:
    """Of the runs in one place, it takes the last with the status. It takes none if a later one
    has succeeded or is unfinished."""

    def __init__(self, engine: Engine, job: Job, status: str) -> None:
        self._engine, self._job, self._status = engine, job, status
        self._old_reruns = old_runs.Reruns(engine)
        self._token, self._positions = engine.token(), count()

    def takes(self, run: Run) -> bool:
        # Format 1 stored neither a run's revision nor its rerun. No such rerun can come later.
        is_old = run.started_at is not None and run.revision is None
        return self._last_in_place(run, self._old_reruns if is_old else None) is not None

    def rerun(self, keys: Sequence[Key]) -> int:
        """Gives the number of reruns, which start in this order."""
        engine = self._engine

        def rerun_one(numbered: tuple[int, Run]) -> bool:
            position, run = numbered
            last = self._last_in_place(run)
            return bool(
                last and reruns.rerun_in_turn(engine, last, self._job, self._token, position)
            )

        runs = engine.read_many(Run, list(dict.fromkeys(keys)))
        return _count(engine, self._job, rerun_one, [(next(self._positions), run) for run in runs])

    def _last_in_place(self, run: Run, old_reruns: old_runs.Reruns | None = None) -> Run | None:
        engine = self._engine
        if not self._has_status(run) or run.incarnation != self._job.incarnation:
            return None
        if (run.missed and run.missed.count > 1) or pipelines.has_nothing_to_run(run):
            return None
        if run.attempt == 1 and was_withdrawn(run):
            return None  # A retry is different: its work was wanted, and has failed.
        place = [run]
        if run.rerun_by or run.first_run or old_reruns:
            place = places.runs_in_place_of(engine, run, old_reruns)
        ids = [one.id for one in place]
        if run.id not in ids:
            return None
        later = place[ids.index(run.id) + 1 :]
        for one in later:
            if one.status == "succeeded" or one.status in UNFINISHED or self._has_status(one):
                return None
        last = later[-1] if later else run
        return last if not last.next_attempt and places.still_counts(engine, last) else None

    def _has_status(self, run: Run) -> bool:
        return has_status(run, self._status) and not run.next_attempt


def _count(engine: Engine, job: Job, act: Callable[[T], bool], things: Sequence[T]) -> int:
    # Side by side they would fight over the semaphore, and enter the wait queue out of order.
    each = in_turn if job.spec.uses_semaphore else engine.each
    with engine.store.batch():
        return sum(each(act, things))
