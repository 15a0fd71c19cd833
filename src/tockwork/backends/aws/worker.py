"""The worker function: claims, executes and settles the runs of one batch, side by side."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from aws_lambda_powertools.utilities.batch import (
    AsyncBatchProcessor,
    EventType,
    async_process_partial_response,
)

from tockwork.actions.attempt import Attempt, Outcome
from tockwork.backends.aws.queue import read_hint
from tockwork.engine.changes import Hint
from tockwork.engine.commands import dispatch, settle
from tockwork.engine.commands.claims import NoTime
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ports import Secrets
from tockwork.engine.records import FAILURES, UNFINISHED, Message, Run
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND
from tockwork.triggers.watching import PollFailed
from tockwork.worker import tasks

logger = logging.getLogger(__name__)

T = TypeVar("T")

TIME_TO_SETTLE = 30 * SECOND
"""Kept back from the invocation's time, so that Lambda never ends an action."""
_LONGEST_WAIT = 5 * SECOND
"""A message comes under a second early. One that is earlier still is the tick's to send again."""
_SETTLE_WAITS_SECONDS = (1, 2, 4, 8, 8)


class Executor(Protocol):
    async def execute(self, attempt: Attempt) -> Outcome: ...

    def stop(self, run_id: str, status: Literal["cancelled"]) -> object: ...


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

    def handle(self, event: dict[str, Any], context: Any) -> Any:
        if "Records" not in event:
            return self._try_out(event)
        deadline = self.engine.now() + context.get_remaining_time_in_millis() - TIME_TO_SETTLE
        ended: list[Run] = []

        async def handle_record(record: Any) -> None:
            try:
                if run := await self.work(read_hint(record.body), deadline):
                    _log(run)
                    ended.append(run)
            except Exception:
                logger.exception("could not handle a message", extra={"body": record.body[:500]})
                raise

        batch = AsyncBatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
        response = async_process_partial_response(event, handle_record, batch)
        if ended:
            self._publish_metrics(ended)
        return response

    async def work(self, hint: Hint, deadline: int) -> Run | None:
        """Does whatever the hint leads to. Gives the run, if it executed one to its end."""
        while (early := hint.at - self.engine.now()) > 0:
            if early > _LONGEST_WAIT:
                return None
            await self.sleep(early / SECOND)
        try:
            work = await self.blocking(dispatch.dispatch, self.engine, hint, deadline=deadline)
        except NoTime:
            logger.warning("left to the tick for lack of time", extra={"key": hint.key})
            return None
        if isinstance(work, Claim):
            run = await self._settle(work, await self._execute(work))
            return run if run and run.status not in UNFINISHED else None
        if work is not None:
            await self.blocking(tasks.perform, self.engine, work, self.secrets, self.stack)
        return None

    async def _execute(self, claim: Claim) -> Outcome:
        run, attempt = claim
        folder = Path(attempt.folder or ".")
        # A path from the machine that saved the job means nothing here.
        attempt.folder = str(self.code if folder.is_absolute() else self.code / folder)
        execution = asyncio.ensure_future(self.executor.execute(attempt))
        while not (await asyncio.wait([execution], timeout=self.stop_check_seconds))[0]:
            try:
                if await self.blocking(settle.asked_to_stop, self.engine, [run.key]):
                    self.executor.stop(run.id, "cancelled")
            except Exception:
                logger.exception("could not check for cancellation", extra={"run": run.id})
        return execution.result()

    async def _settle(self, claim: Claim, outcome: Outcome) -> Run | None:
        """Tries hard: the action cannot be repeated, and its outcome is nowhere else."""
        store = partial(settle.settle, self.engine, claim, outcome)
        for wait in _SETTLE_WAITS_SECONDS:
            try:
                return await self.blocking(store)
            except Unavailable as error:
                logger.warning("could not settle yet: %s", error, extra={"run": claim.run.id})
                await self.sleep(wait)
        return await self.blocking(store)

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


def _timing(run: Run) -> dict[str, int]:
    assert run.started_at is not None and run.finished_at is not None
    return {"lateMs": run.started_at - run.ready_at, "tookMs": run.finished_at - run.started_at}


def _log(run: Run) -> None:
    level = logging.WARNING if run.status in FAILURES else logging.INFO
    facts = {"job": run.job, "run": run.id, "error": run.error, **_timing(run)}
    logger.log(level, run.status, extra=facts)
