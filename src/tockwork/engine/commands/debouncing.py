"""Counting a key's triggers into bursts, oldest first, whichever of them a worker has come for.

A trigger is stored with an entry in its key's debounce queue, which it leaves when it is counted.
"""

from typing import cast

from tockwork.engine.changes import Change
from tockwork.engine.commands import settle
from tockwork.engine.core import Engine
from tockwork.engine.ids import stamp
from tockwork.engine.records import (
    Debounce,
    Job,
    QueueEntry,
    Run,
    debounce_key,
    debounce_queue_of,
    run_key,
)
from tockwork.engine.rules import debounce, transitions
from tockwork.engine.rules.transitions import Related

_PAGE = 7
"""With two more runs, each as large as an item can be, they still fit in one transaction."""


def count_triggers(engine: Engine, run: Run, job: Job, now: int) -> Change | None:
    """Counts the triggers that came before a new run, and then that run; or those that came before
    a debounced run's time. None if the debounce has nothing more to say about the run."""
    is_new = debounce.applies(run, job)
    if not is_new and not (job.spec.debounce and debounce.was_postponed(run)):
        return None
    # After the clock was set back, an older entry may be that of a reminder which is not due.
    below = min(max(run.key[1] if is_new else "", stamp(run.ready_at)), stamp(now + 1))
    queue = debounce_queue_of(run.incarnation, run.per)
    entries = cast("list[QueueEntry]", engine.store.partition(queue, below=below, limit=_PAGE))
    if not entries and not is_new:
        return None
    tally = _Tally(engine, run, job, now)
    triggers = engine.store.get_many([run_key(one.run) for one in entries]) if entries else []
    for entry, trigger in zip(entries, triggers, strict=True):
        if isinstance(trigger, Run) and (trigger.parked, trigger.per) == (entry.key, run.per):
            tally.count(trigger, entry)
        else:
            tally.change.deletes.append(entry)
    if is_new and len(entries) < _PAGE:
        tally.count(run, engine.read(QueueEntry, run.parked) if run.parked else None)
    return tally.result()


class _Tally:
    """One change, in which each trigger sees what those before it have done."""

    def __init__(self, engine: Engine, run: Run, job: Job, now: int) -> None:
        self.engine, self.job, self.now = engine, job, now
        self.state = engine.read(Debounce, debounce_key(run.incarnation, run.per))
        self.runs = {run.id: run}
        # Even if it is left as it was: the write brings it another hint.
        self.change, run.due_at = Change(run), now

    def count(self, run: Run, entry: QueueEntry | None) -> None:
        job, state, change = self.job, self.state, self.change
        transitions.unpark(change, run, Related(job, parking=entry), self.now)
        rival_id = debounce.rival_of(run, state, self.engine.now())  # A read may have been slow.
        rival = self._run(rival_id) if rival_id else None
        self.runs[run.id] = run
        if state and rival and debounce.gives_way(run, rival):
            self._skip(run)
            change.puts += debounce.count_from(run, rival, job, state, self.now)
            if rival.reason == "debounce":
                # It gave way after `state` was read, and its successor must count from this one.
                change.checks.append((state.key, state.version))
            return
        # If a duplicate hint has stored this very run, the write fails.
        same_burst = rival is not None and rival.status == "queued" and rival.id != run.id
        if rival and same_burst:
            self._skip(rival)
        elif state and job.spec.uses_wait_queue and state.run != run.id:
            self._keep_ahead(state.run)
        self.state = debounce.postpone(run, job, state, same_burst=same_burst)
        change.puts += run, self.state

    def result(self) -> Change:
        """A transaction names each item once."""
        change, puts = self.change, {item.key: item for item in self.change.puts}
        change.puts = list(puts.values())
        change.checks = [one for one in dict.fromkeys(change.checks) if one[0] not in puts]
        return change

    def _run(self, run_id: str) -> Run | None:
        if run_id not in self.runs and (run := self.engine.read(Run, run_key(run_id))):
            self.runs[run_id] = run
        return self.runs.get(run_id)

    def _keep_ahead(self, run_id: str) -> None:
        """The last burst's run is due, but its hint may be slower than this burst's."""
        run = self._run(run_id)
        if run and run.status == "queued" and not (run.in_wait_queue or run.holds_semaphore):
            transitions.join_wait_queue(self.change, run)
            self.change.puts.append(run)

    def _skip(self, run: Run) -> None:
        run.reason = "debounce"
        ending = settle.ending(self.engine, run, "skipped", self.now)
        self.change.puts += ending.puts
        self.change.deletes += ending.deletes
        self.change.checks += ending.checks
