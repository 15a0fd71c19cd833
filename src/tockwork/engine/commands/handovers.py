"""Named workers: which one takes a run, and the lease of a run that was handed over to one."""

from typing import Any

from msgspec.structs import replace

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation
from tockwork.engine.records import Handover, Run
from tockwork.errors import NotFound
from tockwork.jobs.spec import Spec
from tockwork.jobs.workers import runs_code, worker_for
from tockwork.schedule.instants import MINUTE

LEASE = MINUTE


def choose_worker(
    engine: Engine, run: Run, spec: Spec, steps: tuple[dict[str, Any], ...], now: int
) -> tuple[str, ...] | None:
    """Notes the worker in the run, and gives the secrets to which it is limited. A run whose
    worker is missing must not fall back on the shared one, so that raises NotFound."""
    # The steps of a run that has waited stay as they were, and so does its worker.
    named = run.worker if "steps" in run.data else spec.worker
    if engine.workers is None and (named or runs_code(steps)):
        engine.workers = installation.settings(engine).get("workers", {})
    workers = engine.workers or {}
    run.worker, run.handover = worker_for(named, steps, workers), None
    if run.worker is None:
        return None
    if run.worker not in workers:
        advice = ", and run `tockwork deploy`" if engine.hands_over else ""
        raise NotFound(f"there is no worker {run.worker!r}: add it to settings.workers{advice}")
    if engine.hands_over:
        run.handover = Handover(claimed_at=now, launched_at=now)
    return tuple(workers[run.worker].get("secrets", ()))


def renew(engine: Engine, run: Run, handover: Handover, lease: int = LEASE) -> Run | None:
    """Gives the run as stored. None if its claim has ended, or someone else has noted news."""
    current: Run | None = replace(run)
    for losses in engine.tries():
        if losses:
            current = engine.read(Run, run.key)
        if current is None or current.claim != run.claim or current.handover != run.handover:
            return None
        has_news = current.stop_reason and handover.stopping_at is None
        current.handover, current.due_at = handover, engine.now() + (0 if has_news else lease)
        if engine.commit(Change(current)):
            break
    return current


def take_back(engine: Engine, run: Run) -> None:
    """For a claim under which nothing can begin any more. The run keeps its places, and is claimed
    again as it is after a wait. If this loses a race, the run is still due."""
    engine.commit(Change(replace(run, claim=None, handover=None, due_at=engine.now())))
