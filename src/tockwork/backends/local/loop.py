"""The local scheduler's loop.

Each turn stores the outcomes that have come in and claims what is due, all in one commit. Actions
start only once that commit is on disk.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from tockwork.actions.attempt import Outcome
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.local.timer_queue import TimerQueue
from tockwork.engine import payloads
from tockwork.engine.changes import Change, Hint
from tockwork.engine.commands import dispatch, settle, tick
from tockwork.engine.commands.dispatch import Work
from tockwork.engine.commands.settle import Claim
from tockwork.engine.commands.watching import Poll
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of, is_run_key, job_of
from tockwork.engine.ports import Secrets
from tockwork.engine.records import Job, Key, Notice, job_key
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.worker import tasks
from tockwork.worker.executor import Executor

logger = logging.getLogger(__name__)

LOOK_AHEAD = 45 * SECOND
MOST_IN_FLIGHT = 1024
CLAIMED_AHEAD = 16
"""How many runs are claimed while they have no process yet."""
MOST_CLAIMED_AHEAD = 256
"""Where runs end as fast as they are claimed, more share each commit. That takes a usable
claim journal, without which a kill would cost them all."""

_GATHER_SECONDS = 0.02
"""While claimed runs keep the processes busy, outcomes gather this long for one commit."""
_TICK_SECONDS = 15.0
_TICKS_PER_HEARTBEAT = 4
_TICK_PATIENCE_SECONDS = 5.0
"""So long a tick gives way to due runs. After that it takes its share of the turns."""
_LONGEST_SLEEP_SECONDS = 1.0
"""Timers stand still while a laptop sleeps, so the wall clock is looked at this often."""
_CLOCK_JUMP_SECONDS = 2.0
_HINTS_PER_TURN = 2 * MOST_CLAIMED_AHEAD
_PAGE = 40
_QUIET_BEFORE_A_HINT = 20
_WARM_AHEAD = 2 * SECOND


class Loop:
    def __init__(
        self,
        engine: Engine,
        store: SqliteStore,
        timer_queue: TimerQueue,
        secrets: Secrets,
        journal: ClaimJournal,
        *,
        note: Callable[[str], None] = lambda message: None,
    ) -> None:
        self._engine, self._store, self._timer_queue, self._secrets = (
            engine,
            store,
            timer_queue,
            secrets,
        )
        self._journal, self._note = journal, note
        self._ahead = CLAIMED_AHEAD
        self._exchanged = 0.0
        self._ticks = 0
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self.executor = Executor(
            secrets, save_log=self._save_log, now=engine.now, on_begin=self._wake
        )
        self._in_flight: dict[Key, asyncio.Task[None] | None] = {}
        self._outcomes: list[tuple[Claim, Outcome]] = []
        self._idle = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._woken = self._draining = self._closed = False
        self._fault: str | None = None
        self._warmed_for = 0
        self._clock_offset = self._read_clock_offset()
        self._ticked = time.monotonic()
        self._tick: Iterator[None] | None = self._tick_steps(afresh=True)
        timer_queue.on_earlier = self._wake_from_anywhere
        self._wake()

    @property
    def running(self) -> int:
        return sum(map(is_run_key, self._in_flight))

    async def drain(self) -> None:
        """Starts nothing more, and waits until what has started is stored."""
        self._draining = True
        self._wake()
        await self._idle.wait()

    async def close(self) -> None:
        """Interrupts what still runs."""
        self._draining = True
        for key in filter(is_run_key, self._in_flight):
            self.executor.stop(id_of(key), "interrupted")
        # What cannot be stored now is found at the next start.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.drain(), 5)
        self._closed = True
        self._timer_queue.on_earlier = lambda: None
        await self.executor.close()

    def _wake(self) -> None:
        if not self._woken and self._fault is None:
            self._woken = True
            self._loop.call_soon(self._turn)

    def _wake_from_anywhere(self) -> None:
        if threading.get_ident() == self._thread:
            self._wake()
        else:
            self._loop.call_soon_threadsafe(self._wake)

    def _turn(self) -> None:
        if self._closed:
            return
        if self._timer:
            self._timer.cancel()
        if self.executor.waiting and time.monotonic() - self._exchanged < _GATHER_SECONDS:
            self._woken = False
            self._timer = self._loop.call_later(_GATHER_SECONDS / 4, self._turn)
            return
        self._woken = True  # Hints sent during the turn are seen at its end.
        try:
            self._exchange()
            if not self._draining:
                self._keep_time()
        except Unavailable as error:
            if self._fault is None:
                self._note(f"{error}. No run starts until that is mended; none is lost.")
            self._fault = str(error)
        else:
            if self._fault:
                self._note("Storage works again.")
            self._fault = None
        finally:
            self._woken = False
            self._rest()

    def _exchange(self) -> None:
        outcomes, self._outcomes = self._outcomes, []
        taken: list[Hint] = []
        works: list[tuple[Key, Work]] = []
        stops: list[Key] = []
        if self._journal.usable:
            self._ahead = min(max(CLAIMED_AHEAD, 2 * len(outcomes)), MOST_CLAIMED_AHEAD)
        try:
            with self._store.batch():
                for claim, outcome in outcomes:
                    self._in_flight.pop(claim.run.key, None)
                    self._settle(claim, outcome)
                self._take_hints(taken, works, stops)
                tokens = [work.run.claim or "" for _, work in works if isinstance(work, Claim)]
                beginnings = iter(self._journal.enter(tokens) if tokens else ())
        except Unavailable:
            for key, _ in works:
                del self._in_flight[key]
            self._in_flight.update((claim.run.key, None) for claim, _ in outcomes)
            self._outcomes[:0] = outcomes
            self._timer_queue.send(taken)
            raise
        self._exchanged = time.monotonic()
        for key, work in works:
            if isinstance(work, Claim):
                self._in_flight[key] = self._loop.create_task(self._execute(work, next(beginnings)))
            else:
                threading.Thread(target=self._run_task, args=(key, work), daemon=True).start()
        if stops:
            for run_id in settle.asked_to_stop(self._engine, stops):
                self._loop.call_soon(self.executor.stop, run_id, "cancelled")

    def _settle(self, claim: Claim, outcome: Outcome) -> None:
        try:
            settle.settle(self._engine, claim, outcome)
        except Unavailable:
            raise
        except Exception:
            logger.exception("could not store the outcome of %s", claim.run.id)

    def _take_hints(
        self, taken: list[Hint], works: list[tuple[Key, Work]], stops: list[Key]
    ) -> None:
        room, now = self._room(), self._engine.now()
        while len(taken) < _HINTS_PER_TURN:
            # A request to stop a run has the time 0, so it gets through when there is no room.
            through = now if len(works) < room else 0
            hint = self._timer_queue.take(through)
            if hint is None:
                if not through or now == (now := self._engine.now()):
                    return
                continue
            taken.append(hint)
            if hint.key in self._in_flight:
                # Its lease may have passed with the clock, but its worker is known to be alive.
                stops.append(hint.key)
            elif work := self._dispatch(hint):
                self._in_flight[hint.key] = None
                works.append((hint.key, work))

    def _dispatch(self, hint: Hint) -> Work | None:
        try:
            return dispatch.dispatch(self._engine, hint) if hint.at else None
        except Unavailable:
            raise
        except Exception:
            logger.exception("could not attend to %s", hint.key)
            return None

    def _room(self) -> int:
        if self._draining:
            return 0
        return min(self._ahead - self.executor.waiting, MOST_IN_FLIGHT - len(self._in_flight))

    async def _execute(self, claim: Claim, begin: Callable[[], None]) -> None:
        outcome = await self.executor.execute(claim.attempt, begin)
        self._outcomes.append((claim, outcome))
        self._wake()

    def _run_task(self, key: Key, task: Poll | Notice) -> None:
        def done() -> None:
            del self._in_flight[key]
            # A hint that the task itself sent may have come while it was still in flight.
            self._timer_queue.send([Hint(self._engine.now(), key)])
            self._wake()

        try:
            tasks.perform(self._engine, task, self._secrets, None)
        except Exception as error:
            if not self._closed:
                logger.error("could not store the result of %s: %s", key[0], error)
        with suppress(RuntimeError):  # The server has stopped meanwhile.
            self._loop.call_soon_threadsafe(done)

    def _save_log(self, run_id: str, text: str) -> None:
        self._engine.blobs.put(payloads.live_log(run_id), text.encode())

    def _keep_time(self) -> None:
        offset, moment = self._read_clock_offset(), time.monotonic()
        jumped = abs(offset - self._clock_offset) > _CLOCK_JUMP_SECONDS
        self._clock_offset = offset
        if jumped or (self._tick is None and moment - self._ticked >= _TICK_SECONDS):
            self._ticked, self._tick = moment, self._tick_steps(afresh=jumped)
        if self._tick and self._tick_may_go_on():
            steps, self._tick = self._tick, None
            if next(steps, False) is None:
                self._tick = steps

    def _tick_may_go_on(self) -> bool:
        first = self._timer_queue.first()
        quiet = first is None or first.at > self._engine.now() + _QUIET_BEFORE_A_HINT
        return quiet or time.monotonic() - self._ticked > _TICK_PATIENCE_SECONDS

    def _tick_steps(self, *, afresh: bool) -> Iterator[None]:
        """A tick and the removal of what has expired, in steps short enough to delay no run."""
        engine = self._engine
        window = tick.begin(engine, afresh=afresh)
        for page in tick.pages(engine, window, _PAGE):
            with self._store.batch():
                tick.plan(engine, window, page)
            yield
        tick.finish(engine, window)
        if self._ticks % _TICKS_PER_HEARTBEAT == 0:
            threading.Thread(target=self._call_heartbeat, daemon=True).start()
        self._ticks += 1
        while time.monotonic() - self._ticked < _TICK_SECONDS:
            change = Change()
            change.deletes = self._store.expired(engine.now(), _PAGE)
            if not change.deletes:
                return
            for item in change.deletes:
                if item.blob_folder:
                    engine.blobs.delete_folder(item.blob_folder)
            engine.commit(change)
            yield

    def _call_heartbeat(self) -> None:
        with suppress(Unavailable):
            tasks.call_heartbeat(self._engine)

    def _read_clock_offset(self) -> float:
        return self._engine.now() / SECOND - time.monotonic()

    def _rest(self) -> None:
        if self._draining and not self.running:
            self._idle.set()
        first, wait = self._timer_queue.first(), _LONGEST_SLEEP_SECONDS
        if self._fault is None:
            if self._tick and not self._draining and self._tick_may_go_on():
                return self._wake()
            if first and (not first.at or self._room() > 0):
                left = first.at - self._engine.now()
                if left <= 0:
                    return self._wake()
                wait = min(wait, left / SECOND)
                if left <= _WARM_AHEAD and first.schedule_version and first.at != self._warmed_for:
                    self._warm(first)
        self._timer = self._loop.call_later(wait, self._turn)
        return None

    def _warm(self, hint: Hint) -> None:
        self._warmed_for = hint.at
        with suppress(Unavailable):
            job = self._engine.read(Job, job_key(job_of(hint.key)))
            calls = [step["call"] for step in job.spec.steps if "call" in step] if job else []
            if job and calls:
                modules = [call.partition(":")[0] for call in calls]
                self.executor.warm(
                    job.spec.folder, modules, self._timer_queue.count_with_first(CLAIMED_AHEAD)
                )
