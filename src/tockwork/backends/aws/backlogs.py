"""Starting other jobs' runs while one job's slow runs hold every worker of the queue.

SQS cannot keep a worker free, and only the workers know that they are busy. So a run that may be
part of a backlog has one further worker invoked, the monitor. It reads the due index every second,
and gives the runs of other jobs to burst workers. Their messages stay in the queue.
"""

import logging
from collections import Counter
from collections.abc import Iterator

from tockwork.backends.aws.bursts import BACKLOG, MONITOR_LEASE, OVERDUE, BurstWorkers
from tockwork.engine.changes import Hint
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import unnumbered
from tockwork.engine.ports import Due
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE, SECOND

logger = logging.getLogger(__name__)

LOOK_EVERY = SECOND
ASK_EVERY = MINUTE
"""How often a run of a backlog makes sure that there is a monitor."""
MONITOR_FOR = MONITOR_LEASE + ASK_EVERY + 15 * SECOND
"""It outlasts its lease, so that the next one has begun when it ends."""

_LATE = 5 * SECOND
_WAITED = SECOND
"""A run that has waited for less may well have a worker on its way."""
_LONGEST_RUN_LEASE = 16 * MINUTE
_PAGE = 1000


def may_be_in_backlog(claim: Claim, hint: Hint, now: int) -> bool:
    """Workers that are already warm take the items of a large `forEach` without delay."""
    is_one_of_many = "item" in claim.run.data and _position(claim.run.id) >= BACKLOG - 1
    return is_one_of_many or now - hint.at >= _LATE


def ensure_monitor(workers: BurstWorkers) -> None:
    if (lease := workers.free_monitor_lease()) and _is_busy(workers.engine):
        workers.launch_monitor(lease)


class Monitor:
    def __init__(self, workers: BurstWorkers) -> None:
        self._workers, self._engine = workers, workers.engine
        self._seen: set[Due] = set()
        self._launched: Counter[str] = Counter()

    def look(self) -> bool:
        """False once the backlog is over. It blocks."""
        try:
            self._launch(self._newly_waiting())
            return _is_busy(self._engine)
        except Unavailable as error:
            logger.warning("could not look for runs behind a backlog: %s", error)
            return True

    def _newly_waiting(self) -> list[Hint]:
        """Each is given once. The tick takes over those that are overdue."""
        now = self._engine.now()
        waiting = list(self._due_between(now - OVERDUE, now - _WAITED))
        seen, self._seen = self._seen, set(waiting)
        of_job = Counter(one.key[0] for one in waiting)
        new = (one for one in waiting if one not in seen and of_job[one.key[0]] < BACKLOG)
        return [Hint(one.at, one.key) for one in new]

    def _due_between(self, first: int, last: int) -> Iterator[Due]:
        after = Due(("", ""), first)
        while True:
            page = self._engine.store.due("queued", last, after=after, limit=_PAGE)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1]

    def _launch(self, hints: list[Hint]) -> None:
        # A steady trickle of one job's slow runs must not take the last leases either.
        workers = self._workers
        self._launched.update(hint.key[0] for hint in hints)
        for is_frequent in (False, True):
            some = [
                one for one in hints if (self._launched[one.key[0]] > workers.batch) == is_frequent
            ]
            if some:
                workers.launch(some, workers.lease_for(some, is_frequent=is_frequent))


def _is_busy(engine: Engine) -> bool:
    now = engine.now()
    runs = len(engine.store.due("queued", now, limit=BACKLOG))
    if runs < BACKLOG:
        runs += len(engine.store.due("running", now + _LONGEST_RUN_LEASE, limit=BACKLOG - runs))
    return runs >= BACKLOG


def _position(run_id: str) -> int:
    """A retry or a child has the item too, under an id that need not end in a number."""
    try:
        return unnumbered(run_id)[1]
    except ValueError:
        return 0
