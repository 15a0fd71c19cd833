"""Going around the queue, whose mapping starts with five workers and adds only five a second.

The tick packs the hints that fall due in the same second into a message that comes a little early.
The worker that gets it invokes a further worker for each batch of them. Lambda limits such
invocations only by the account's quota, which the tick needs too, so each takes one of a fixed
number of leases. Hints that find no lease go through the queue after all.
"""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from tockwork.backends.aws.queue import SqsQueue
from tockwork.engine.changes import Cancel, Change, Hint
from tockwork.engine.core import Engine
from tockwork.engine.records import BURST_LEASES, BurstLease
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE, SECOND

logger = logging.getLogger(__name__)

EARLY = 2 * SECOND
"""Time for the worker that spreads a burst to start, and to take the leases."""
LAUNCHED_EARLY = 200
"""Lambda bills a worker for waiting, so those of a burst are invoked only just in time."""
LEASE = 17 * MINUTE
"""An invocation may wait for a minute in Lambda's own queue, and then run for 15."""
SMALLEST_BURST = 20
"""The mapping starts fewer hints within three seconds, even if it delivers them one by one."""
BACKLOG = 100
OVERDUE = 20 * SECOND
"""The workers are behind if `BACKLOG` runs have waited for so long."""

MONITOR_LEASE = 5 * MINUTE

_MONITOR_NUMBER = 99_999
"""Of its lease, which is beyond those that `BurstWorkers` counts."""
_HINTS_PER_MESSAGE = 250
_HINTS_PER_INVOCATION = 1000
_ONE_JOBS_SHARE = 7 / 8
_ROUNDS = 10


class Burst(msgspec.Struct):
    burst: list[Hint]


Body = Hint | Burst | Literal["monitor"]
_decoder = msgspec.json.Decoder(Body)


def read_message(body: str) -> Body:
    message: Body = _decoder.decode(body)
    return message


def by_second(hints: Sequence[Hint]) -> list[list[Hint]]:
    """Earliest first, and within a second by job, so that a job's runs share their workers."""
    seconds = defaultdict(list)
    for hint in sorted(hints, key=lambda hint: (hint.at // SECOND, hint.key)):
        seconds[hint.at // SECOND].append(hint)
    return list(seconds.values())


@dataclass
class BurstWorkers:
    """The workers that are invoked directly. Every method blocks."""

    engine: Engine
    queue: Callable[[], SqsQueue]
    """Made on first use, since most workers send nothing."""
    invoke: Callable[[dict[str, Any]], object]
    """Invokes the worker, and does not wait for it. Raises Unavailable."""
    most: int
    batch: int

    def lease_for(self, hints: Sequence[Hint], *, is_frequent: bool = False) -> list[BurstLease]:
        """One for each batch, or as many as are free. A job with many runs leaves some free."""
        most = self.most
        if is_frequent or max(Counter(hint.key[0] for hint in hints).values()) > self.batch:
            most = max(1, int(most * _ONE_JOBS_SHARE))
        return self._lease(-(-len(hints) // self.batch), min(most, self.most))

    def launch(self, hints: Sequence[Hint], leases: Sequence[BurstLease]) -> list[Hint]:
        """Gives the hints that it could not hand to a worker."""
        batches = _chunks(hints, self.batch)
        pairs = list(zip(batches, leases, strict=False))
        launched = self.engine.each(lambda pair: self._launch_one(*pair), pairs)
        failed = [batch for (batch, _), done in zip(pairs, launched, strict=True) if not done]
        return [hint for batch in (*failed, *batches[len(pairs) :]) for hint in batch]

    def give_to_queue(self, hints: Sequence[Hint]) -> None:
        self.queue().send(hints)

    def entrust(self, hints: Sequence[Hint]) -> bool:
        """Invokes one worker, which launches each of the hints when its time comes."""
        return any(self._launch_one([Burst(list(hints))], one) for one in self._lease(1, self.most))

    def free_monitor_lease(self) -> BurstLease | None:
        new = BurstLease(number=_MONITOR_NUMBER)
        lease = self.engine.read(BurstLease, new.key) or new
        return lease if (lease.expires_at or 0) <= self.engine.now() else None

    def launch_monitor(self, lease: BurstLease) -> None:
        if self._take(lease, MONITOR_LEASE):
            self._launch_one(["monitor"], lease)

    def release(self, number: int, version: int) -> None:
        change = Change()
        change.deletes.append(BurstLease(number=number, version=version))
        with suppress(Unavailable):  # It then lapses.
            self.engine.store.commit(change)

    def _lease(self, wanted: int, among: int) -> list[BurstLease]:
        """The numbers are picked at random, since the messages of a burst ask at the same time."""
        held: list[BurstLease] = []
        with suppress(Unavailable):
            for _ in range(_ROUNDS):
                if len(held) == wanted or not (free := self._free(among)):
                    break
                picked = random.sample(free, min(len(free), wanted - len(held)))
                held += filter(None, self.engine.each(self._take, picked))
        return held

    def _free(self, among: int) -> list[BurstLease]:
        rows = self.engine.store.partition(BURST_LEASES, below=f"{among:05}", limit=among)
        stored = {one.number: one for one in rows if isinstance(one, BurstLease)}
        leases = (stored.get(number) or BurstLease(number=number) for number in range(among))
        now = self.engine.now()
        return [lease for lease in leases if (lease.expires_at or 0) <= now]

    def _take(self, lease: BurstLease, duration: int = LEASE) -> BurstLease | None:
        lease.expires_at = self.engine.now() + duration
        with suppress(Unavailable):
            return lease if self.engine.store.commit(Change(lease)) else None
        return None

    def _launch_one(self, messages: Sequence[Body], lease: BurstLease) -> bool:
        # In the shape of a batch from SQS, so that the worker has one way to handle both.
        records = [
            {"messageId": str(number), "body": msgspec.json.encode(message).decode()}
            for number, message in enumerate(messages)
        ]
        try:
            self.invoke({"Records": records, "lease": [lease.number, lease.version]})
        except Unavailable as error:
            logger.warning("could not invoke a worker directly: %s", error)
            self.release(lease.number, lease.version)
            return False
        return True


class BurstQueue:
    """The tick's queue."""

    def __init__(self, workers: BurstWorkers) -> None:
        self._workers, self._engine, self._queue = workers, workers.engine, workers.queue()

    def send(self, messages: Sequence[Hint | Cancel]) -> None:
        hints, now = [one for one in messages if isinstance(one, Hint)], self._engine.now()
        self._launch_overdue([hint for hint in hints if hint.at <= now - OVERDUE])
        # Runs that are due already are a backlog, which is the queue's to share out.
        single = [hint for hint in hints if hint.at <= now]
        coming = [hint for hint in hints if hint.at > now]
        bursts: list[list[Hint]] = []
        for together in by_second(self._pass_backlog(coming, now)):
            if len(together) >= SMALLEST_BURST:
                bursts += _chunks(together, _HINTS_PER_MESSAGE)
            else:
                single += together
        self._engine.each(self._send_burst, bursts)
        self._queue.send(single)

    def _send_burst(self, hints: list[Hint]) -> None:
        self._queue.send_one(Burst(hints), min(hint.at for hint in hints) - EARLY)

    def _launch_overdue(self, hints: Sequence[Hint]) -> None:
        """These may be stuck behind another job's backlog. They go through the queue as well."""
        waiting = Counter(hint.key[0] for hint in hints)
        if few := [hint for hint in hints if waiting[hint.key[0]] <= self._workers.batch]:
            self._workers.launch(few, self._workers.lease_for(few))

    def _pass_backlog(self, hints: list[Hint], now: int) -> list[Hint]:
        """While the workers are behind, slots do not enter the queue. Gives the other hints."""
        slots = [hint for hint in hints if hint.schedule_version is not None]
        if not slots:
            return hints
        if len(self._engine.store.due("queued", now - OVERDUE, limit=BACKLOG)) < BACKLOG:
            return hints
        left = [hint for hint in hints if hint.schedule_version is None]
        for some in _chunks(sorted(slots), _HINTS_PER_INVOCATION):
            if not self._workers.entrust(some):
                left += some
        return left


def _chunks(hints: Sequence[Hint], size: int) -> list[list[Hint]]:
    return [list(hints[start : start + size]) for start in range(0, len(hints), size)]
