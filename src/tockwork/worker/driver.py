"""The driver: reserves capacity, claims, executes and settles. Every back end runs this code.

A back end decides when to call `turn`, and how to run the coroutines that `start` gives it.
"""

import logging
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from tockwork.actions.attempt import Outcome
from tockwork.engine.changes import Cancel, Hint
from tockwork.engine.commands import dispatch, settle
from tockwork.engine.commands.claims import NoTime
from tockwork.engine.commands.dispatch import Task, Work
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import is_run_key
from tockwork.engine.records import Key, Run
from tockwork.errors import Unavailable
from tockwork.worker.timer_queue import TimerQueue

logger = logging.getLogger(__name__)

_HINTS_PER_TURN = 512

Begin = Callable[[], None]
"""To be called just before an action begins."""


class Runtime(Protocol):
    """How a back end does the work that the driver has claimed."""

    async def execute(self, claim: Claim, begin: Begin, /) -> Outcome | None:
        """None leaves the run unsettled, as if its worker had died."""

    async def perform(self, task: Task, /) -> None:
        """Polls a source or sends a notice, and stores the result."""

    def stop(self, run_id: str, status: Literal["cancelled"], /) -> object: ...


class Capacity(Protocol):
    def reserve(self, in_flight: int, ended: int, /) -> int:
        """How much more work this turn may claim. `ended` is how much it has just settled."""


class Journal(Protocol):
    def enter(self, tokens: Sequence[str], /) -> list[Begin]:
        """Notes claims that have not begun, and gives for each the call that strikes it out."""


class _Ended(NamedTuple):
    key: Key
    work: Work
    outcome: Outcome | None


@dataclass(slots=True)
class Turn:
    claimed: dict[Key, Work] = field(default_factory=dict)
    begins: list[Begin] = field(default_factory=list)
    """One for each run among `claimed`, if there is a journal."""
    to_stop: list[str] = field(default_factory=list)
    settled: list[Run] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    """After Unavailable, the next turn tries again what this one left. Others are logged."""


class Driver:
    """Without a `capacity`, it works on one thing at a time. It claims nothing that might not end
    by `deadline`."""

    def __init__(
        self,
        engine: Engine,
        inbox: TimerQueue,
        runtime: Runtime,
        *,
        capacity: Capacity | None = None,
        journal: Journal | None = None,
        deadline: int | None = None,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._engine, self._inbox, self._runtime = engine, inbox, runtime
        self._capacity, self._journal = capacity, journal
        self._deadline, self._on_end = deadline, on_end
        self.in_flight: dict[Key, set[Hint]] = {}
        """What is claimed and not settled, each with the hints that have come for it since."""
        self._ended: list[_Ended] = []

    @property
    def has_outcomes(self) -> bool:
        return bool(self._ended)

    def turn(self) -> Turn:
        """Settles what has ended and claims what is due, in one batch of writes. It blocks."""
        turn, taken = Turn(), list[Hint | Cancel](self._inbox.take_cancellations())
        ended, self._ended = self._ended, []
        settled: dict[Key, set[Hint]] = {}
        try:
            with self._engine.store.batch():
                try:
                    turn.to_stop = self.cancelled(message.key for message in taken)
                    for one in ended:
                        self._settle(turn, one)
                        settled[one.key] = self.in_flight.pop(one.key)
                    self._inbox.send([hint for hints in settled.values() for hint in hints])
                    self._claim(turn, taken, len(ended))
                except Unavailable as error:
                    turn.errors.append(error)
                # Before the claims are durable, so that none can be stored and not be noted.
                turn.begins = self._enter(turn)
        except Unavailable as error:
            # The store has undone the whole batch.
            for key in turn.claimed:
                del self.in_flight[key]
            self.in_flight |= settled
            turn, settled = Turn(errors=[error]), {}
        if turn.errors and isinstance(turn.errors[-1], Unavailable):
            self._ended[:0] = [one for one in ended if one.key not in settled]
            self._inbox.send([*taken, *(hint for hints in settled.values() for hint in hints)])
        return turn

    def start(self, turn: Turn) -> list[Coroutine[Any, Any, None]]:
        """Stops the runs that were cancelled, and gives the executions of what was claimed."""
        self.stop(turn.to_stop)
        begins = iter(turn.begins)
        return [
            self._execute(key, work, next(begins, _unnoted))
            if isinstance(work, Claim)
            else self._perform(key, work)
            for key, work in turn.claimed.items()
        ]

    def cancelled(self, keys: Iterable[Key] | None = None) -> list[str]:
        """Reads which of these runs, or of all in flight, have been cancelled. It blocks."""
        asked = self.in_flight if keys is None else keys
        runs = [key for key in asked if key in self.in_flight and is_run_key(key)]
        return settle.asked_to_stop(self._engine, runs) if runs else []

    def stop(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self._runtime.stop(run_id, "cancelled")

    def _settle(self, turn: Turn, ended: _Ended) -> None:
        if ended.outcome is None or not isinstance(ended.work, Claim):
            return
        try:
            if run := settle.settle(self._engine, ended.work, ended.outcome):
                turn.settled.append(run)
        except Unavailable:
            raise
        except Exception as error:
            logger.exception("could not store the outcome of %s", ended.work.run.id)
            turn.errors.append(error)

    def _claim(self, turn: Turn, taken: list[Hint | Cancel], ended: int) -> None:
        busy, now = len(self.in_flight), self._engine.now()
        room = self._capacity.reserve(busy, ended) if self._capacity else 1 - busy
        while len(turn.claimed) < room and len(taken) < _HINTS_PER_TURN:
            # What this turn has written is due a moment after the turn began.
            hint = self._inbox.take(now) or self._inbox.take(now := self._engine.now())
            if hint is None:
                return
            taken.append(hint)
            if hint.key in self.in_flight:
                # Its lease may have passed with the clock, but its worker is known to be alive.
                self.in_flight[hint.key].add(hint)
            elif work := self._dispatch(turn, hint):
                self.in_flight[hint.key] = set()
                turn.claimed[hint.key] = work

    def _dispatch(self, turn: Turn, hint: Hint) -> Work | None:
        try:
            return dispatch.dispatch(self._engine, hint, deadline=self._deadline)
        except NoTime:
            logger.warning("left to the tick for lack of time", extra={"key": hint.key})
        except Unavailable:
            raise
        except Exception as error:
            logger.exception("could not dispatch %s", hint.key)
            turn.errors.append(error)
        return None

    def _enter(self, turn: Turn) -> list[Begin]:
        tokens = [one.run.claim or "" for one in turn.claimed.values() if isinstance(one, Claim)]
        return self._journal.enter(tokens) if self._journal and tokens else []

    async def _execute(self, key: Key, claim: Claim, begin: Begin) -> None:
        outcome = None
        try:
            outcome = await self._runtime.execute(claim, begin)
        finally:
            self._end(_Ended(key, claim, outcome))

    async def _perform(self, key: Key, task: Task) -> None:
        try:
            await self._runtime.perform(task)
        finally:
            self._end(_Ended(key, task, None))

    def _end(self, ended: _Ended) -> None:
        self._ended.append(ended)
        self._on_end()


def _unnoted() -> None:
    """The `Begin` of a claim that is in no journal."""
