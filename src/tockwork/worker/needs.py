"""What a piece of work will occupy, found out before it is claimed."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from tockwork import actions
from tockwork.actions import Needs
from tockwork.engine.changes import Hint
from tockwork.engine.commands.cursors import schedule_of
from tockwork.engine.commands.dispatch import Work
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine, T
from tockwork.engine.ids import is_run_key, job_of
from tockwork.engine.records import (
    UNFINISHED,
    Job,
    Key,
    Notice,
    Run,
    Semaphore,
    job_key,
    semaphore_key,
)

Place = Literal["Python processes", "commands", "connections", "runs", "notices", "polls"]
"""Each kind has places of its own. They are named as `status` shows them."""

_PLACES: dict[Needs, Place] = {
    Needs.PYTHON_PROCESS: "Python processes",
    Needs.COMMAND_PROCESS: "commands",
    Needs.CONNECTION: "connections",
}
_REMEMBERED_JOBS = 100_000


class Need(Struct, frozen=True, cache_hash=True):
    """Work with equal needs is one family, which is expected to behave alike."""

    places: tuple[Place, ...]
    source: str | None = None
    """A job's folder, or a notice's recipient."""
    modules: tuple[str, ...] = ()
    processes: bool = False


class NeedFinder:
    """It remembers each job's needs, so that a burst reads no job twice. After an edit they may
    be out of date for one claim, which corrects them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._jobs: dict[str, Need] = {}
        self._last: tuple[object, str | None, Need] = None, None, Need(())

    def remembered(self, partition: str) -> Need | None:
        return self._jobs.get(partition)

    def of_hint(self, hint: Hint) -> Need | None:
        """None if it can only lead to bookkeeping."""
        partition = hint.key[0]
        if need := self._jobs.get(partition):
            return need
        if is_run_key(hint.key):
            job = self._read(Job, job_key(job_of(hint.key)))
            return self._remember(partition, job.spec.steps, job.spec.folder) if job else None
        if partition.startswith("notices#"):
            notice = self._read(Notice, hint.key)
            return Need(("notices",), notice.to) if notice else None
        return Need(("polls",)) if partition.startswith("watch#") else None

    def of_work(self, key: Key, work: Work) -> Need:
        if isinstance(work, Claim):
            return self._remember(key[0], work.attempt.steps, work.attempt.folder)
        if isinstance(work, Notice):
            return Need(("notices",), work.to)
        return Need(("runs",) if isinstance(work, Run) else ("polls",))

    def is_bookkeeping(self, hint: Hint) -> bool:
        return self.key_of(hint) is None

    def meets_a_full_job(self, hint: Hint) -> bool:
        """Its job's own limits will skip or queue it. That verdict must not wait for room."""
        job = self._read(Job, job_key(job_of(hint.key))) if is_run_key(hint.key) else None
        if job is None or not job.spec.uses_semaphore:
            return False
        run, spec = self._read(Run, hint.key), job.spec
        if run is None and (spec.per or schedule_of(hint.schedule_version or "")):
            return False  # Its key is known once it has been stored as waiting.
        if run and run.holds_semaphore:
            return False
        key = semaphore_key(job.first_name, job.incarnation, run.per if run else None)
        taken = semaphore.taken if (semaphore := self._read(Semaphore, key)) else 0
        if taken and spec.min_delay is not None and not (run and run.run_now):
            return True
        return spec.overlap != "allow" and taken >= spec.concurrency

    def key_of(self, hint: Hint) -> str | None:
        """Its run's key, or empty text. None if the run has ended, or is at work already."""
        if hint.schedule_version is not None or not is_run_key(hint.key):
            return ""
        run = self._read(Run, hint.key)
        if run is None or run.status not in UNFINISHED or (run.claim and not run.repeatable):
            return None
        return run.per or run.schedule or ""

    def _read(self, kind: type[T], key: Key) -> T | None:
        try:
            return self._engine.read(kind, key)
        except Exception:
            return None  # The hint then goes to be dispatched, which reports the fault.

    def _remember(
        self, partition: str, steps: tuple[dict[str, Any], ...], folder: str | None
    ) -> Need:
        last_steps, last_folder, need = self._last
        if last_steps != steps or last_folder != folder:
            need = need_of(steps, folder)
            self._last = steps, folder, need
        if partition not in self._jobs and len(self._jobs) > _REMEMBERED_JOBS:
            self._jobs.clear()
        self._jobs[partition] = need
        return need


def need_of(steps: Iterable[dict[str, Any]], folder: str | None) -> Need:
    every = actions.with_polls(steps)
    needs = {kind.needs for one in every if (kind := actions.usable_kind(one["kind"]))}
    places = tuple(place for need, place in _PLACES.items() if need in needs) or ("runs",)
    processes = Needs.PYTHON_PROCESS in needs or Needs.COMMAND_PROCESS in needs
    return Need(places, folder, tuple(actions.python_modules(every)), processes)
