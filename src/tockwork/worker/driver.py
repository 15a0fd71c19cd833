"""The driver: reserves capacity, claims, executes and settles. Every back end runs this code.

A back end decides when to call `turn`, and how to run the coroutines that `start` gives it.
"""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec import Struct

from tockwork.actions.attempt import Finished, Outcome
from tockwork.engine.changes import Cancel, Hint
from tockwork.engine.commands import dispatch, recovery, settle
from tockwork.engine.commands.claims import NoTime
from tockwork.engine.commands.dispatch import Task, Work
from tockwork.engine.commands.settle import Claim
from tockwork.engine.core import Engine
from tockwork.engine.ids import is_run_key
from tockwork.engine.records import Key, Run
from tockwork.errors import Unavailable
from tockwork.worker.journal_line import is_unbegun
from tockwork.worker.timer_queue import TimerQueue

logger = logging.getLogger(__name__)

_HINTS_PER_TURN = 600
_BOOKKEEPING_PER_TURN = 50
"""Milliseconds. What a turn has claimed starts only when the turn has ended."""

Begin = Callable[[], None]
"""To be called just before an action begins."""


def _unnoted() -> None:
    """The `Begin` of work that no journal lists."""


class Runtime(Protocol):
    """How a back end does the work that the driver has claimed."""

    def execute(self, claim: Claim, begin: Begin, /) -> Awaitable[Outcome | None]:
        """None leaves the run unsettled, as if its worker had died."""

    async def perform(self, task: Task, /) -> None:
        """Polls a source or sends a notice, and stores the result."""

    def stop(self, run_id: str, status: Literal["cancelled"], /) -> object: ...


class Capacity(Protocol):
    def reserve(self, in_flight: int, ended: int, /) -> int:
        """How much more work this turn may claim. `ended` is how much it has just settled."""

    @property
    def hold(self) -> Callable[[Key, Work], None]:
        """Called for each claim, before the next hint is taken."""

    @property
    def release(self) -> Callable[[Key], None]: ...


class Journal(Protocol):
    def enter(self, tokens: Sequence[str], /) -> Sequence[Begin]:
        """Notes claims that have not begun, and gives for each the call that strikes it out."""

    def note_outcome(self, token: str, ended_at: int, outcome: Finished, /) -> None: ...

    def forget_outcomes(self) -> None:
        """All that were noted are stored."""


class _Ended(Struct, gc=False):
    key: Key
    work: Work
    outcome: Outcome | None
    begin: Begin


@dataclass(slots=True)
class Turn:
    claimed: dict[Key, Work] = field(default_factory=dict)
    begins: dict[Key, Begin] = field(default_factory=dict)
    """One for each run among `claimed`, if there is a journal."""
    to_stop: list[str] = field(default_factory=list)
    settled: list[Run] = field(default_factory=list)
    ended: list[Key] = field(default_factory=list)
    """Work that is no longer in flight. The same turn may have claimed it again."""
    errors: list[Exception] = field(default_factory=list)
    """After Unavailable, the next turn tries again what this one left. Others are logged."""


class Driver:
    """Without a `capacity`, it works on one run or task at a time. It claims nothing that might
    not end by `deadline`. `on_end` is called when work has ended and needs a turn to settle it."""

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
                # Inside the batch, so that every claim on disk is already in the journal.
                turn.begins = self._enter(turn)
        except Unavailable as error:
            # The store has undone the whole batch.
            for key in turn.claimed:
                del self.in_flight[key]
                self._release(key)
            self.in_flight |= settled
            turn, settled = Turn(errors=[error]), {}
        turn.ended = list(settled)
        if turn.errors and isinstance(turn.errors[-1], Unavailable):
            self._ended[:0] = [one for one in ended if one.key not in settled]
            self._inbox.send([*taken, *(hint for hints in settled.values() for hint in hints)])
        elif self._journal:
            self._journal.forget_outcomes()
        return turn

    def start(self, turn: Turn) -> list[Coroutine[Any, Any, None]]:
        """Stops the runs that were cancelled, and gives the executions of what was claimed."""
        self.stop(turn.to_stop)
        begins = turn.begins
        return [
            self._work(key, one, begins.get(key, _unnoted)) for key, one in turn.claimed.items()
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
        claim, outcome = ended.work, ended.outcome
        was_interrupted = isinstance(outcome, Finished) and outcome.status == "interrupted"
        never_began = was_interrupted and is_unbegun(ended.begin)
        try:
            if never_began:
                recovery.release_claim(self._engine, claim.run)
            elif run := settle.settle(self._engine, claim, outcome):
                turn.settled.append(run)
        except Unavailable:
            raise
        except Exception as error:
            logger.exception("could not store the outcome of %s", claim.run.id)
            turn.errors.append(error)

    def _claim(self, turn: Turn, taken: list[Hint | Cancel], ended: int) -> None:
        busy, now = len(self.in_flight), self._engine.now()
        room = self._capacity.reserve(busy, ended) if self._capacity else 1 - busy
        until = now + _BOOKKEEPING_PER_TURN
        while len(turn.claimed) < room and len(taken) < _HINTS_PER_TURN:
            # Read the clock again: hints that this turn sent are due just after it began.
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
                if self._capacity:
                    self._capacity.hold(hint.key, work)
            elif self._capacity and self._engine.now() > until:
                return

    def _release(self, key: Key) -> None:
        if self._capacity:
            self._capacity.release(key)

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

    def _enter(self, turn: Turn) -> dict[Key, Begin]:
        claimed = turn.claimed.items()
        tokens = {key: one.run.claim or "" for key, one in claimed if isinstance(one, Claim)}
        if not (self._journal and tokens):
            return {}
        return dict(zip(tokens, self._journal.enter(list(tokens.values())), strict=True))

    async def _work(self, key: Key, work: Work, begin: Begin) -> None:
        outcome = None
        try:
            if isinstance(work, Claim):
                outcome = await self._runtime.execute(work, begin)
                if self._journal and type(outcome) is Finished:
                    self._journal.note_outcome(work.run.claim or "", self._engine.now(), outcome)
            else:
                await self._runtime.perform(work)
        finally:
            self._release(key)
            self._ended.append(_Ended(key, work, outcome, begin))
            self._on_end()
