"""A named worker's side: executes one request, and reports to its mailbox."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, cast

from tockwork.actions.attempt import Attempt, Finished, Outcome, step_record
from tockwork.backends.aws.named.mail import Mail
from tockwork.backends.aws.named.mailbox import Launch, Mailbox
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND

logger = logging.getLogger(__name__)

T = TypeVar("T")

_LOOK_SECONDS = 2
_SIGN_OF_LIFE_SECONDS = 15
_LONGEST_SILENCE_SECONDS = 90
"""The scheduler gives up on a silent run, which may then be retried. So it must not go on."""
_WAITS_SECONDS = (1, 2, 4, 8, 15, 30, 30, 30)
_TIME_TO_REPORT = 15 * SECOND


class Executes(Protocol):
    async def execute(self, attempt: Attempt, /) -> Outcome: ...

    def stop(self, run_id: str, status: Literal["cancelled", "interrupted"], /) -> object: ...


@dataclass
class Logs:
    """The executor's `save_log`. It only keeps the newest text, until the runner sends it."""

    unsent: dict[str, str] = field(default_factory=dict)

    def __call__(self, name: str, text: str) -> None:
        self.unsent[name] = text


@dataclass
class Runner:
    mail: Mail
    executor: Executes
    logs: Logs
    code: Path
    finish: Callable[[], Awaitable[None]]
    """Lets the actions' processes send what they hold, before this one is frozen or ends."""
    blocking: Callable[..., Any] = asyncio.to_thread
    _interrupted: bool = False

    def interrupt(self) -> None:
        """The platform is about to end this process."""
        self._interrupted = True

    async def run(self, launch: Launch, time_left: Callable[[], int] | None = None) -> None:
        """Does nothing if another launch has begun. `time_left` is the platform's own limit."""
        box, clock = Mailbox(self.mail, launch.mailbox), asyncio.get_running_loop().time
        attempt = await self._patiently(box.request)
        heard_at = clock()
        if not attempt or self._interrupted or not await self._patiently(box.begin, launch.number):
            return
        folder = Path(attempt.folder or ".")
        # A path from the machine that saved the job means nothing here.
        attempt.folder = str(self.code if folder.is_absolute() else self.code / folder)
        if time_left:
            room = time_left() - attempt.grace - _TIME_TO_REPORT
            attempt.timeout = max(SECOND, min(attempt.timeout, room // SECOND * SECOND))

        outcome: Outcome = Finished("interrupted")
        silent = clock() - heard_at >= _LONGEST_SILENCE_SECONDS
        if not silent:
            execution = asyncio.ensure_future(self.executor.execute(attempt))
            silent = await self._attend(box, attempt.run_id, execution, heard_at)
            outcome = execution.result()
        if isinstance(outcome, Finished) and outcome.status == "interrupted":
            cause = "could not reach S3" if silent else "was stopped"
            outcome.error = f"its worker {cause} while it ran"
        self.logs.unsent.clear()
        await self._patiently(box.report, outcome)
        await self.finish()

    async def _attend(
        self, box: Mailbox, run_id: str, execution: asyncio.Future[Outcome], heard_at: float
    ) -> bool:
        """Returns when the execution has ended. True if it was stopped for being silent."""
        clock = asyncio.get_running_loop().time
        silent = False

        async def exchange() -> None:
            nonlocal heard_at
            if (now := clock()) - heard_at >= _SIGN_OF_LIFE_SECONDS:
                await self.blocking(box.show_life)
                heard_at = now
            if await self.blocking(box.is_asked_to_stop):
                self.executor.stop(run_id, "cancelled")
            for name, save in ((run_id, box.save_log), (step_record(run_id), box.save_step)):
                if text := self.logs.unsent.pop(name, None):
                    try:
                        await self.blocking(save, text)
                    except Unavailable:
                        self.logs.unsent.setdefault(name, text)
                        raise

        # In a task of its own, so that a slow S3 delays neither the outcome nor the check below.
        exchanging: asyncio.Future[None] | None = None
        while not (await asyncio.wait([execution], timeout=_LOOK_SECONDS))[0]:
            silent |= clock() - heard_at >= _LONGEST_SILENCE_SECONDS
            if silent or self._interrupted:
                self.executor.stop(run_id, "interrupted")
            if exchanging is None or exchanging.done():
                exchanging = asyncio.ensure_future(exchange())
                exchanging.add_done_callback(_log_failure)
        if exchanging:
            await asyncio.wait([exchanging], timeout=_LOOK_SECONDS)
            exchanging.cancel()
        return silent

    async def _patiently(self, call: Callable[..., T], *arguments: object) -> T:
        waits = iter(_WAITS_SECONDS)
        while True:
            try:
                return cast("T", await self.blocking(call, *arguments))
            except Unavailable as error:
                if (wait := next(waits, None)) is None:
                    raise
                logger.warning("trying again: %s", error)
                await asyncio.sleep(wait)


def _log_failure(exchange: asyncio.Future[None]) -> None:
    if not exchange.cancelled() and (error := exchange.exception()):
        logger.warning("could not use the mailbox: %s", error)
