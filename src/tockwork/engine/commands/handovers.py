"""Named workers: which one takes a run, and the lease of a run that was handed over to one."""

from typing import Any

from msgspec.structs import replace

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation
from tockwork.engine.records import Handover, Run
from tockwork.errors import NotFound
from tockwork.jobs.spec import Spec
from tockwork.jobs.workers import Workers, runs_code, worker_for
from tockwork.schedule.instants import MINUTE

LEASE = MINUTE


def choose_worker(
    engine: Engine, run: Run, spec: Spec, steps: tuple[dict[str, Any], ...], now: int
) -> tuple[str, ...] | None:
    """Notes the worker in the run, and gives the secrets to which it is limited. A run whose
    worker is missing must not fall back on the shared one, so that raises NotFound.

    A run that has waited follows its job, since its code and permissions have moved with that."""
    if engine.workers is None and (spec.worker or runs_code(steps)):
        engine.workers = _saved_workers(engine)
    workers = engine.workers or {}
    run.worker, run.handover = worker_for(spec.worker, steps, workers), None
    if run.worker is None:
        return None
    if run.worker not in workers and engine.hands_over:
        # A deploy removes a worker before it saves the jobs that leave it, and saves the settings
        # last. Until then the launcher finds nothing to launch, and takes the claim back.
        workers = _saved_workers(engine)
    if run.worker not in workers:
        advice = ", and run `tockwork deploy`" if engine.hands_over else ""
        raise NotFound(f"there is no worker {run.worker!r}: add it to settings.workers{advice}")
    if engine.hands_over:
        run.handover = Handover(claimed_at=now, launched_at=now)
    return tuple(workers[run.worker].get("secrets", ()))


def _saved_workers(engine: Engine) -> Workers:
    workers: Workers = installation.settings(engine).get("workers", {})
    return workers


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
