"""Gives each attempt its time, and stops it on demand."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

from tockwork.actions.attempt import Attempt, Finished, Outcome
from tockwork.engine.ports import Secrets
from tockwork.worker.action_host import Services
from tockwork.worker.execution import Execution
from tockwork.worker.journal_line import JournalLine, is_unbegun
from tockwork.worker.machine import Machine
from tockwork.worker.process.commands import Commands
from tockwork.worker.process.pool import Pool
from tockwork.worker.segment import Segment

_REVIEW_AFTER = 100
"""Milliseconds. Most runs of a burst have ended by then, and so never need a timer."""
_MOST_REVIEWS = 3
"""While a claimed run waits for a process. Time would also pass while the server stood still."""


class Executor:
    """Belongs to one event loop, on which all its methods are called.

    `save_log(run_id, text)` may block: it is called on another thread while a long run's log grows.
    `on_served` is called when the last attempt that waited for a Python process has one.
    `guard_commands` lets what a command leaves running go on. Lambda does without.
    `held_open` are descriptors that stay open until all actions have ended, even after a crash.
    `journal` is the claim journal's descriptor, without which no call is prefetched.
    `slowest_log` lets the saves of a log that keeps growing slow down to so many seconds apart.
    """

    def __init__(
        self,
        secrets: Secrets,
        *,
        save_log: Callable[[str, str], None],
        now: Callable[[], int],
        on_served: Callable[[], None] | None = None,
        guard_commands: bool = True,
        slowest_log: float = 0,
        held_open: Sequence[int] = (),
        journal: int | None = None,
    ) -> None:
        self.machine = Machine()
        self._pool = Pool(self.machine, on_served, held_open, journal)
        commands = Commands(guarded=guard_commands, on_served=on_served, held_open=held_open)
        self._services = Services(secrets, save_log, now, self._pool, commands, slowest_log)
        self._running: dict[str, Execution] = {}
        self._all_ended: asyncio.Event | None = None
        self._review_timer: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        """How many attempts are waiting for a Python process."""
        return self._pool.waiting

    @property
    def has_backlog(self) -> bool:
        """Whether attempts are waiting to be given a process of either kind."""
        return bool(self._pool.waiting or self._services.commands.waiting)

    def starting(self) -> int:
        """How many attempts have a process on its way, which no survey can see yet."""
        segments = (running.segment for running in self._running.values())
        return max(0, sum(one.awaits_process for one in segments) - self.waiting)

    def computing_jobs(self) -> set[str]:
        """As of the last survey. A run that has yet to get its process may be about to."""
        pids, commands = self.machine.computing_actions, self._services.commands
        callers = {id(caller) for caller, pid in self._pool.at_work() if pid in pids}
        callers.update(id(command) for command, pid in commands.at_work() if pid in pids)
        segments = (running.segment for running in self._running.values())
        return {
            one.attempt.job
            for one in segments
            if one.awaits_process or id(one.command or one) in callers
        }

    def burst_backlog(self, folder: str | None, function: str) -> int | None:
        return self._pool.burst_backlog(folder, function)

    def prefetches(self, folder: str | None, function: str) -> bool:
        return self._pool.prefetches(folder, function)

    async def execute(self, attempt: Attempt, begin: Callable[[], None] = lambda: None) -> Outcome:
        """Every fault becomes an outcome. Only cancelling the caller's task makes this raise.
        `begin` is called just before each action."""
        segment = Segment(attempt, self._services, begin)
        running = self._running[attempt.run_id] = Execution(segment)
        if attempt.timeout <= _REVIEW_AFTER:
            running.set_timer()
        if self._review_timer is None:
            self._review_later()
        try:
            outcome = await segment.run()
        except asyncio.CancelledError:
            if running.why is None or running.task.cancelling() > 1:
                if segment.log is not None:
                    segment.log.abandon()
                raise
            outcome = segment.stopped(running.why)
        finally:
            running.end()
            if running.why is not None:
                running.task.uncancel()
            self._running.pop(attempt.run_id, None)
            if not self._running:
                self._on_all_ended()
        if isinstance(outcome, Finished) and segment.needs_masking(outcome):
            outcome = await segment.masked(outcome)
        if segment.log is not None:
            killed = isinstance(outcome, Finished) and outcome.status != "succeeded"
            outcome.log = await segment.log.close(cut_end=killed)
        return outcome

    def _review_later(self) -> None:
        loop = asyncio.get_running_loop()
        self._review_timer = loop.call_later(_REVIEW_AFTER / 1000, self._review)

    def _review(self) -> None:
        """If a burst of short calls turns slow, the runs that were claimed ahead are queued again.
        Or they would count as running, and begin long after a pause or a hold."""
        self._review_timer = None
        for running in self._running.values():
            running.set_timer()
            running.reviews += running.segment.awaits_process
        # On Lambda a run must end with its invocation, whatever has held it up.
        for caller, pid in () if self.machine.dedicated else self._pool.at_work():
            if isinstance(caller, Segment) and (own := self._running.get(caller.attempt.run_id)):
                own.watch(pid)
        if self._pool.waiting or self.starting():
            self._review_later()
        if self._pool.is_flooded:
            self._withdraw(one for one in self._running.values() if one.reviews >= _MOST_REVIEWS)

    def _on_all_ended(self) -> None:
        if self._review_timer is not None:
            self._review_timer.cancel()
            self._review_timer = None
        if self._all_ended is not None:
            self._all_ended.set()

    @property
    def longest_grace(self) -> int:
        return max((one.segment.attempt.grace for one in self._running.values()), default=0)

    def stop(self, run_id: str, status: Literal["cancelled", "interrupted"]) -> bool:
        """`execute` returns within the run's grace. False if it is not being executed."""
        running = self._running.get(run_id)
        if running is not None:
            running.stop(status)
        return running is not None

    def interrupt_unbegun(self) -> None:
        """Those that the claim journal lists as such. They are then sure not to begin."""
        self._withdraw(self._running.values())

    def _withdraw(self, candidates: Iterable[Execution]) -> None:
        if not (unbegun := [one for one in candidates if is_unbegun(one.segment.begin)]):
            return
        beginning = self._pool.withdraw_prefetched()
        for running in unbegun:
            line = running.segment.begin
            if (
                isinstance(line, JournalLine)
                and is_unbegun(line)
                and running.segment not in beginning
            ):
                line.withdrawn = True
                running.stop("interrupted")

    def segment_of(self, pids: Collection[int]) -> Segment | None:
        """The one that these processes are at work for."""
        segments = (running.segment for running in self._running.values())
        return next((one for one in segments if one.pid in pids), None)

    def warm(self, folder: str | None, functions: Iterable[str], runs: int = 1) -> None:
        """Starts children and has them import the functions, shortly before `runs` are due."""
        self._pool.warm(folder, functions, runs)

    def reload_code(self) -> None:
        """Runs that begin from now on import their code afresh. Those at work are left alone."""
        self._pool.outdate()

    def kill_idle(self) -> bool:
        """Frees the memory of the processes that are only kept warm. False if there is none."""
        return self._pool.kill_idle()

    async def flush(self) -> None:
        """Before this process is frozen: lets Python processes send and write what they hold."""
        await self._pool.flush()

    async def close(self) -> None:
        """Interrupts what is still running, and returns once no process is left."""
        if self._running:
            self._all_ended = asyncio.Event()
            for running in self._running.values():
                running.stop("interrupted")
            await self._all_ended.wait()
        await self._services.commands.close()
        await self._pool.close()
