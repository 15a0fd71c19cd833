"""The worker function: works on the messages of one batch side by side."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from tockwork.actions.attempt import Outcome
from tockwork.backends.aws import bursts, footprints
from tockwork.backends.aws.backlogs import LATE, Lookout
from tockwork.backends.aws.bursts import Burst, DirectWorkers
from tockwork.backends.aws.memory import MemoryGuard
from tockwork.backends.aws.named.launcher import Launcher, is_from_s3
from tockwork.backends.aws.sharing import GATHER_SECONDS, Candidate, Sharing
from tockwork.engine.changes import Hint
from tockwork.engine.commands import leases, waiting_slots
from tockwork.engine.commands.claims import LEASE_MARGIN
from tockwork.engine.commands.dispatch import Task
from tockwork.engine.commands.extensions import extend_lease
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of
from tockwork.engine.ports import Secrets
from tockwork.engine.records import FAILURES, UNFINISHED, Footprint, Message, Run
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.triggers.watching import PollFailed
from tockwork.worker import tasks
from tockwork.worker.driver import Begin, Driver, Turn
from tockwork.worker.executor import Executor
from tockwork.worker.needs import need_of
from tockwork.worker.timer_queue import TimerQueue

logger = logging.getLogger(__name__)

T = TypeVar("T")

TIME_TO_SETTLE = 30 * SECOND
"""Kept back from the invocation's time, so that Lambda never ends an action."""
_LONGEST_WAIT = 5 * SECOND
"""A message comes under a second early. One that is earlier still is the tick's to send again."""
_SETTLE_WAITS_SECONDS = (1, 2, 4, 8, 8)


class _Logged(Exception):
    """Fails a message for an error that the driver has logged already."""


class Blocking(Protocol):
    """Calls a function that blocks, without holding up the other runs."""

    def __call__(self, call: Callable[..., T], /, *args: Any, **named: Any) -> Awaitable[T]: ...


@dataclass
class Worker:
    engine: Engine
    executor: Executor
    secrets: Secrets
    stack: str
    code: Path
    """Where the jobs' code was bundled."""
    blocking: Blocking = asyncio.to_thread
    sleep: Callable[[float], Awaitable[object]] = asyncio.sleep
    stop_check_seconds: float = 2
    launcher: Launcher | None = None
    burst_workers: DirectWorkers | None = None
    queue_workers: int | None = None
    """The most that the queue's mapping has at work."""
    memory: MemoryGuard | None = None
    run_until_complete: Callable[[Coroutine[Any, Any, Any]], Any] = asyncio.run
    """On Lambda it is one loop's for life, since the executor's children belong to that."""
    _ran_python: bool = False
    _deadline: int = 0

    def handle(self, event: dict[str, Any], context: Any) -> Any:
        if "Records" not in event:
            return self._try_out(event)
        deadline = self.engine.now() + context.get_remaining_time_in_millis() - TIME_TO_SETTLE
        ended: list[Run] = []
        unfinished, lookout, sharing = len(event["Records"]), None, None
        if self.queue_workers and "lease" not in event:
            lookout = Lookout(self.engine, self.queue_workers, deadline)
        if self.memory:
            share, queue_workers = self.memory.share, self.queue_workers or 0
            sharing = Sharing(self.engine, share, self.burst_workers, queue_workers)

        async def handle_record(record: dict[str, Any]) -> None:
            nonlocal unfinished
            body = record["body"]
            try:
                for run in await self._handle_message(body, deadline, lookout, sharing):
                    _log(run)
                    ended.append(run)
            except _Logged:
                raise
            except Exception:
                logger.exception("could not handle a message", extra={"body": body[:500]})
                raise
            finally:
                unfinished -= 1
                if (last := not unfinished) and self._ran_python:
                    # Lambda is about to freeze the instance, and may never thaw it.
                    self._ran_python = False
                    await self.executor.flush()
                if last and "lease" in event:
                    await self.blocking(bursts.release, self.engine, *event["lease"])
                if last and lookout and (lease := lookout.lease):
                    await self.blocking(bursts.release, self.engine, lease.number, lease.version)

        failures = self.run_until_complete(_failures(handle_record, event["Records"]))
        if ended:
            self._publish_metrics(ended)
        return {"batchItemFailures": failures}

    async def _handle_message(
        self, body: str, deadline: int, lookout: Lookout | None, sharing: Sharing | None
    ) -> list[Run]:
        """Gives the runs that have ended."""
        if self.launcher and is_from_s3(body):
            return list(await self.blocking(self.launcher.notified, body))
        message = bursts.read_message(body)
        if isinstance(message, Burst):
            await self._spread(message.burst)
            return []
        is_late = self.engine.now() - message.at >= LATE
        if is_late and await self.blocking(waiting_slots.miss_if_too_late, self.engine, message):
            run = None
            metrics = EphemeralMetrics(namespace="Tockwork", service=self.stack)
            metrics.add_metric("Missed", MetricUnit.Count, 1)
            metrics.flush_metrics()
        elif sharing:
            run = await self._work_or_hand_on(message, deadline, lookout, sharing)
        else:
            run = await self.work(message, deadline, lookout)
        if is_late:
            await self._look_around(lookout, is_held=False)
        return [run] if run else []

    async def _work_or_hand_on(
        self, hint: Hint, deadline: int, lookout: Lookout | None, sharing: Sharing
    ) -> Run | None:
        candidate, run = sharing.enter(hint), None
        try:
            while candidate.state != "gone":
                run = await self.work(hint, deadline, lookout, candidate)
                candidate.state = "waiting" if candidate.state == "refused" else "gone"
                while candidate.state in ("waiting", "deciding"):
                    await self.sleep(GATHER_SECONDS)
                    await self.blocking(sharing.hand_on)
        finally:
            candidate.state = "gone"
        return run

    async def work(
        self,
        hint: Hint,
        deadline: int,
        lookout: Lookout | None = None,
        candidate: Candidate | None = None,
    ) -> Run | None:
        """Does whatever the hint leads to. Gives the run, if it executed one to its end."""
        while (early := hint.at - self.engine.now()) > 0:
            if early > _LONGEST_WAIT:
                return None
            await self.sleep(early / SECOND)
        # A driver for each message, so that a slow write holds up no other run of the batch.
        inbox, self._deadline = TimerQueue(), deadline
        driver = Driver(
            candidate.engine if candidate else self.engine, inbox, self, deadline=deadline
        )
        inbox.send([hint])
        turn = await self.blocking(_turn, driver)
        claim = turn.claimed.get(hint.key)
        for coroutine in driver.start(turn):
            execution = asyncio.ensure_future(coroutine)
            while not (await asyncio.wait([execution], timeout=self.stop_check_seconds))[0]:
                await self._check_for_cancellation(driver, hint)
                if isinstance(claim, Claim):
                    await self._index_lease(claim.run)
                    await self._make_time_for_pauses(claim, deadline)
                    await self._note_footprint(candidate, claim.run)
                await self._look_around(lookout, is_held=True)
            execution.result()
        run = await self._settle(driver, hint) if driver.has_outcomes else None
        if isinstance(claim, Claim):
            await self._note_footprint(candidate, run or claim.run)
        return run

    async def execute(self, claim: Claim, begin: Begin) -> Outcome | None:
        if self.launcher and claim.run.handover:
            await self.blocking(self.launcher.launch, claim)
            return None
        attempt = claim.attempt
        folder = Path(attempt.folder or ".")
        # A path from the machine that saved the job means nothing here.
        attempt.folder = str(self.code if folder.is_absolute() else self.code / folder)
        need = need_of(attempt.steps, None)
        self._ran_python |= "Python processes" in need.places
        if self.memory is None:
            return await self.executor.execute(attempt)
        end = min((claim.run.due_at or 0) - TIME_TO_SETTLE, self._deadline)
        seconds = self._seconds_to_work(claim, end)
        with self.memory.watching(attempt.run_id, seconds, measure=need.processes):
            return await self.executor.execute(attempt)

    async def perform(self, task: Task) -> None:
        if self.launcher and isinstance(task, Run) and task.claim:
            if run := await self.blocking(self.launcher.look_after, task):
                _log(run)
                self._publish_metrics([run])
            return
        await self.blocking(tasks.perform, self.engine, task, self.secrets, self.stack)

    def stop(self, run_id: str, status: Literal["cancelled"]) -> None:
        self.executor.stop(run_id, status)

    async def _spread(self, hints: list[Hint]) -> None:
        workers = self.burst_workers
        assert workers is not None
        for together in bursts.by_second(hints):
            first_at = min(hint.at for hint in together)
            await self._sleep_until(first_at - bursts.EARLY)
            taken = await self.blocking(workers.lease_for, together)
            await self._sleep_until(first_at - bursts.LAUNCHED_EARLY)
            if left := await self.blocking(workers.launch, together, taken):
                await self.blocking(workers.give_to_queue, left)

    async def _look_around(self, lookout: Lookout | None, *, is_held: bool) -> None:
        try:
            if lookout and lookout.take_turn():
                await self.blocking(lookout.look_around, is_held=is_held)
        except Exception:
            logger.exception("could not look for a backlog")

    async def _sleep_until(self, instant: int) -> None:
        if (early := instant - self.engine.now()) > 0:
            await self.sleep(early / SECOND)

    async def _check_for_cancellation(self, driver: Driver, hint: Hint) -> None:
        try:
            driver.stop(await self.blocking(driver.cancelled))
        except Exception:
            logger.exception("could not check for cancellation", extra={"run": id_of(hint.key)})

    async def _make_time_for_pauses(self, claim: Claim, deadline: int) -> None:
        """A lease has little to spare, so a paused run gets one as long as the invocation."""
        allowance = self.memory and self.memory.allowances.get(claim.run.id)
        if not allowance or not allowance.wants_more:
            return
        try:
            if await self.blocking(extend_lease, self.engine, claim.run, deadline + LEASE_MARGIN):
                allowance.latest = time.monotonic() + self._seconds_to_work(claim, deadline)
            allowance.is_final = True
        except Exception:
            logger.exception("could not extend a lease", extra={"run": claim.run.id})

    async def _note_footprint(self, candidate: Candidate | None, run: Run) -> None:
        """That a run is large is noted at once, since it may yet take its worker down. That it is
        small shows only when it has succeeded."""
        if not (self.memory and candidate and candidate.subject):
            return
        is_large = run.id in self.memory.over_share
        if not (is_large or run.status == "succeeded"):
            return
        subject, now = candidate.subject, self.engine.now()
        seen = Footprint(incarnation=run.incarnation, subject=subject, seen_at=now, large=is_large)
        try:
            if footprints.is_news(candidate.footprint, seen):
                await self.blocking(footprints.note, self.engine, run, seen, self.memory.share)
                candidate.footprint = seen
            if is_large:
                self.memory.over_share.remove(run.id)
        except Exception:
            logger.exception("could not note a job's footprint", extra={"run": run.id})

    def _seconds_to_work(self, claim: Claim, end: int) -> float:
        return (end - claim.attempt.grace - self.engine.now()) / SECOND

    async def _index_lease(self, run: Run) -> None:
        """So that it is listed as running. If this fails, a tick does it."""
        if run.unindexed:
            try:
                await self.blocking(leases.index, self.engine, run)
            except Exception:
                logger.exception("could not index a lease", extra={"run": run.id})

    async def _settle(self, driver: Driver, hint: Hint) -> Run | None:
        """Tries hard: the action cannot be repeated, and its outcome is nowhere else."""
        for wait in _SETTLE_WAITS_SECONDS:
            try:
                turn = await self.blocking(_turn, driver)
                break
            except Unavailable as error:
                logger.warning("could not settle yet: %s", error, extra={"run": id_of(hint.key)})
                await self.sleep(wait)
        else:
            turn = await self.blocking(_turn, driver)
        return next((run for run in turn.settled if run.status not in UNFINISHED), None)

    def _try_out(self, event: dict[str, Any]) -> Any:
        """The other half of `aws.api.Trials`."""
        if "send" in event:
            message = msgspec.convert(event["send"], Message)
            return tasks.send(self.engine, event["to"], message, self.secrets, self.stack)
        polled = tasks.try_poll(self.engine, event["poll"], self.secrets)
        if isinstance(polled, PollFailed):
            return str(polled)
        polled.position = None  # It may be larger than Lambda's answer, and is not shown.
        return msgspec.to_builtins(polled)

    def _publish_metrics(self, runs: list[Run]) -> None:
        # No dimension but the stack: each combination of dimensions is billed as a metric.
        metrics = EphemeralMetrics(namespace="Tockwork", service=self.stack)
        metrics.add_metric("Runs", MetricUnit.Count, len(runs))
        for run in runs:
            if run.status in FAILURES:
                metrics.add_metric("Failures", MetricUnit.Count, 1)
            if run.trigger == "schedule":
                metrics.add_metric("Lateness", MetricUnit.Milliseconds, _timing(run)["lateMs"])
        metrics.flush_metrics()


async def _failures(
    handle: Callable[[dict[str, Any]], Awaitable[None]], records: list[dict[str, Any]]
) -> list[dict[str, str]]:
    """Powertools' batch processor does this too, but imports a class for every kind of event."""
    failures = []

    async def attempt(record: dict[str, Any]) -> None:
        try:
            await handle(record)
        except Exception:
            failures.append({"itemIdentifier": record["messageId"]})

    await asyncio.gather(*map(attempt, records))
    return failures


def _turn(driver: Driver) -> Turn:
    """An error fails the message, and SQS delivers it again."""
    turn = driver.turn()
    for error in turn.errors:
        raise error if isinstance(error, Unavailable) else _Logged(error)
    return turn


def _timing(run: Run) -> dict[str, int]:
    assert run.started_at is not None and run.finished_at is not None
    return {"lateMs": run.started_at - run.ready_at, "tookMs": run.finished_at - run.started_at}


def _log(run: Run) -> None:
    level = logging.WARNING if run.status in FAILURES else logging.INFO
    facts = {"job": run.job, "run": run.id, "error": run.error, **_timing(run)}
    logger.log(level, run.status, extra=facts)
