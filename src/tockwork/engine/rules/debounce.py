"""Which of a burst of triggers runs, and when. Triggers are judged by their own times, so the
verdict does not depend on the order or the delay of their messages."""

from tockwork.engine.changes import SKEW
from tockwork.engine.ids import time_of
from tockwork.engine.records import Debounce, Job, Run, run_key
from tockwork.engine.rules.retention import MIN_RETENTION


def applies(run: Run, job: Job) -> bool:
    if job.spec.debounce is None or run.past_debounce:
        return False
    if run.in_wait_queue or run.was_parked:
        return False  # It was waiting already when the job was given a debounce.
    return run.attempt == 1 and not (run.backfill or run.repair or run.slot_range or run.error)


def is_outdated(run: Run, state: Debounce | None, now: int) -> bool:
    """Whether a later trigger has been seen first."""
    last = _valid(state, now)
    return last is not None and run.key[1] < run_key(last.run)[1]


def replaced_by(run: Run, state: Debounce | None, now: int) -> str | None:
    """The run that was waiting for triggers to pause when this one came."""
    last = _valid(state, now)
    return last.run if last and run.ready_at < last.fires_at else None


def postpone(run: Run, job: Job, state: Debounce | None, *, same_burst: bool) -> Debounce:
    """Gives the run its time, and the item that is stored with it."""
    assert job.spec.debounce is not None
    first_at = state.first_at if state and same_burst else run.ready_at
    fires_at = min(run.ready_at + job.spec.debounce.pause, first_at + job.spec.debounce.at_most)
    run.ready_at = run.due_at = max(fires_at, run.ready_at)
    run.past_debounce = True
    return Debounce(
        version=state.version if state else 0,
        incarnation=run.incarnation,
        per=run.per,
        run=run.id,
        first_at=first_at,
        fires_at=run.ready_at,
        expires_at=run.ready_at + MIN_RETENTION,
    )


def _valid(state: Debounce | None, now: int) -> Debounce | None:
    """After the clock was set back, its trigger would seem to be later than every new one."""
    return state if state and time_of(run_key(state.run)) <= now + SKEW else None
