"""One segment of an attempt: its steps in order, up to its end or to its next wait."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import msgspec

from tockwork import actions
from tockwork.actions.attempt import Attempt, Finished, Outcome, Suspended
from tockwork.actions.step import ActionFailed, Command, Pause, Step
from tockwork.actions.threads import in_thread
from tockwork.engine.ports import Secrets
from tockwork.errors import TockworkError
from tockwork.expressions import ExpressionError, Scope, run_facts
from tockwork.expressions.errors import MissingName
from tockwork.expressions.values import from_json
from tockwork.jobs.workers import is_listed
from tockwork.limits import ERROR_CHARACTERS, INLINE_BYTES
from tockwork.parsing.data import is_placeholder
from tockwork.schedule.durations import format_duration
from tockwork.worker import evaluation, stand_ins
from tockwork.worker.context import EXTRA, encode_output
from tockwork.worker.job_secrets import JobSecrets
from tockwork.worker.log import Log, shown_if_slow
from tockwork.worker.masking import SHORTEST_CREDENTIAL, Masker, aside_if_long, own_credentials
from tockwork.worker.process import wire
from tockwork.worker.process.commands import Commands
from tockwork.worker.process.pool import Pool
from tockwork.worker.until import FAILED_POLLS, Progress, Wait

Stop = Literal["timedOut", "cancelled", "interrupted"]

_NO_PROCESS = actions.Needs.NOTHING, actions.Needs.CONNECTION
_EMPTY_SCOPE = Scope({}, run={}, zone="UTC")


@dataclass(slots=True)
class Services:
    """What all segments share."""

    secrets: Secrets
    save_log: Callable[[str, str], None]
    now: Callable[[], int]
    pool: Pool
    commands: Commands
    slowest_log: float = 0


class Segment:
    def __init__(self, attempt: Attempt, services: Services, begin: Callable[[], None]) -> None:
        self.attempt = attempt
        self.begin = begin
        self.deadline = time.monotonic() + attempt.timeout / 1000
        self.waiting_since: float | None = None
        """Set while it waits for a turn, which does not count towards its timeout."""
        self.awaits_process = False
        self.log: Log | None = None
        """Most runs print nothing, and so have none."""
        self._services = services
        self._command: Command | None = None
        self._progress = Progress()
        self._secrets: dict[str, str | None] = {}
        self._hidden: set[str] = set()
        if attempt.callback_url:
            self._hidden.add(attempt.callback_url.rpartition("=")[2])

    async def run(self) -> Outcome:
        """Raises nothing but a cancellation."""
        try:
            if "progress" in self.attempt.data:
                self._resume()
            wait = self._progress.wait
            return await (self._steps() if wait is None else self._poll(wait))
        except Pause as pause:
            self._progress.paused = True
            suspended = self._suspend(pause.duration)
            suspended.for_answer = pause.for_answer
            return suspended
        except ActionFailed as failure:
            finished = self._failure(failure.status, str(failure), failure.output)
            finished.retry_after = failure.retry_after
            return finished
        except Exception as error:
            return self._failure("failed", self._explain(error))

    def stopped(self, why: Stop) -> Outcome:
        """The outcome of a segment that was cut short."""
        wait = self._progress.wait
        if why == "timedOut":
            error = f"timed out after {format_duration(self.attempt.timeout)}"
            return self._failure(why, error) if wait is None else self._poll_failed(wait, error)
        if why == "cancelled":
            return self._failure(why, "cancelled while it ran")
        if wait is not None:
            return self._suspend(0)  # Only a poll was lost: the work goes on elsewhere.
        return self._failure(why, "the scheduler stopped while it ran")

    # Steps

    async def _steps(self) -> Outcome:
        steps, progress = self.attempt.steps, self._progress
        if progress.secrets or progress.seal:
            await self._recall_secrets()
        scope = None
        while True:
            fields = steps[progress.index]
            if scope is None and actions.kind(fields["kind"]).uses_scope(fields):
                scope = self._scope()
            if progress.index:
                with shown_if_slow(self._services.save_log, self.attempt.run_id, progress.index):
                    output = await self._act(fields, scope)
            else:
                output = await self._act(fields, scope)
            if until := fields.get("until"):
                encode_output(output)
                now = self._services.now()
                progress.wait = Wait(output, now + until["timeout"])
                return self._suspend(progress.wait.until_next_poll(until["every"], now))
            if finished := self._complete_step(output):
                return finished
            scope = (scope or self._scope()).bind("steps", progress.outputs)

    async def _act(
        self, fields: dict[str, Any], scope: Scope | None, poll: int | None = None
    ) -> Any:
        index, evaluates, scope = self._progress.index, scope is not None, scope or _EMPTY_SCOPE
        step = Step(self.attempt, scope, index, self.deadline, self._print, self.secret, self, poll)
        step.now, step.resumed = self._services.now(), self._progress.paused
        kind = actions.kind(fields["kind"])
        if kind.name not in actions.KINDS.built_in:
            fields = deepcopy(fields)  # The job's other runs share these, and it may change them.
        # An action that needs a process begins only once it has one.
        if kind.needs in _NO_PROCESS:
            self.begin()
        if evaluates:
            output = await evaluation.run_action(kind, fields, step, self)
        else:
            output = await kind.run(fields, step)
        if step.branch is not None:
            self._progress.branch = step.branch
        return output

    def _complete_step(self, output: Any) -> Finished | None:
        progress, steps = self._progress, self.attempt.steps
        progress.wait, progress.paused = None, False
        if progress.index == len(steps) - 1:
            return Finished("succeeded", encode_output(output).decode(), branch=progress.branch)
        if name := steps[progress.index].get("name"):
            encode_output(output)
            progress.keep(name, output)
        progress.index += 1
        return None

    def _scope(self) -> Scope:
        attempt = self.attempt
        run = run_facts(
            run_id=attempt.run_id,
            job=attempt.job,
            attempt=attempt.attempt,
            trigger=attempt.trigger,
            scheduled_for=attempt.scheduled_for,
            started_at=attempt.started_at,
            parent_run=attempt.parent_run,
            root=attempt.root,
            key=msgspec.json.decode(attempt.data["key"]) if "key" in attempt.data else None,
        )
        if attempt.callback_url:
            run["callbackUrl"] = attempt.callback_url
        scope = Scope(attempt.data, run=run, zone=attempt.zone, secret=self._secret_at_hand)
        return scope.bind("steps", self._progress.outputs) if self._progress.outputs else scope

    # Waiting with `until`

    @property
    def _until(self) -> dict[str, Any]:
        until: dict[str, Any] = self.attempt.steps[self._progress.index]["until"]
        return until

    def _resume(self) -> None:
        self._progress = msgspec.json.decode(self.attempt.data["progress"], type=Progress)
        if text := self.attempt.data.get("log"):
            self._open_log().restore(text)

    async def _poll(self, wait: Wait) -> Outcome:
        until = self._until
        wait.polls += 1
        try:
            await self._recall_secrets()
            scope = self._scope().bind("started", wait.started)
            result = await self._act(until["action"], scope, wait.polls)
        except ExpressionError:
            raise
        except Exception as error:
            asked = error.retry_after if isinstance(error, ActionFailed) else 0
            return self._poll_failed(wait, self._explain(error), asked or 0)
        wait.failed_polls = 0
        scope.bind("result", result)
        if "failWhen" in until and await evaluation.evaluate_condition(
            until["failWhen"], scope, self
        ):
            raise ActionFailed(f"failWhen came true: {until['failWhen']}", result)
        if await evaluation.evaluate_condition(until["when"], scope, self):
            # Later steps get a segment of their own, which unlike this one is never run twice.
            return self._complete_step(result) or self._suspend(0)
        return self._poll_again(wait, f"still waiting for {until['when']}", result)

    def _poll_failed(self, wait: Wait, error: str, retry_after: int = 0) -> Outcome:
        wait.failed_polls += 1
        self._print(f"Poll {wait.polls} failed: {error}\n")
        if wait.failed_polls >= FAILED_POLLS:
            return self._failure("failed", f"{FAILED_POLLS} polls in a row failed: {error}")
        if retry_after and self._services.now() + retry_after > wait.deadline:
            return self._failure("timedOut", f"{error}, and asks for a wait past until's timeout")
        return self._poll_again(wait, f"the last poll failed: {error}", least=retry_after)

    def _poll_again(self, wait: Wait, state: str, result: Any = None, least: int = 0) -> Outcome:
        until, now = self._until, self._services.now()
        if now < wait.deadline:
            return self._suspend(max(least, wait.until_next_poll(until["every"], now)))
        error = f"timed out after {format_duration(until['timeout'])}; {state}"
        return self._failure("timedOut", error, result)

    def _suspend(self, pause: int) -> Suspended:
        progress = self._progress
        progress.secrets = sorted({*progress.secrets, *self._secrets})
        if self._hidden or own_credentials():
            seal = progress.seal = progress.seal or os.urandom(8).hex()
            masker, known = self._masker(), self._known_secrets()
            progress.change_outputs(lambda one: masker.value(stand_ins.put_in(one, known, seal)))
        text = msgspec.json.encode(progress).decode()
        return Suspended(pause, text, repeatable=progress.wait is not None, step=self._step_name())

    # Outcomes

    def _failure(
        self, status: Stop | Literal["failed"], error: str, output: Any = None
    ) -> Finished:
        # An action may have shortened its message in the middle of a secret.
        error = " ".join(self._masker().text(error, cut_end=True).split())
        if len(error) > ERROR_CHARACTERS:
            error = error[: ERROR_CHARACTERS - 1] + "…"
        try:
            kept = None if output is None else encode_output(output).decode()
        except (TockworkError, RecursionError):
            kept = None
        return Finished(status, kept, error, self._step_name())

    def _step_name(self) -> str | None:
        steps, index = self.attempt.steps, self._progress.index
        name: str | None = steps[index].get("name") if index < len(steps) else None
        return name or (str(index + 1) if len(steps) > 1 else None)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, ActionFailed | ExpressionError | TockworkError):
            return str(error)
        # A fault of ours. Its traceback belongs to the run, where secrets are masked.
        self._print("".join(traceback.format_exception(error)))
        return f"{type(error).__name__}: {error}"

    def needs_masking(self, outcome: Finished) -> bool:
        long_enough = len(outcome.output or "") >= SHORTEST_CREDENTIAL
        return bool(self._hidden or (long_enough and own_credentials()))

    async def masked(self, outcome: Finished) -> Finished:
        """Called once the timeout no longer applies, so that slow masking cannot fail a run."""
        if outcome.output is not None and not is_placeholder(outcome.output):
            mask = partial(_masked_json, self._masker(), outcome.output, bool(self._hidden))
            try:
                outcome.output = await aside_if_long(len(outcome.output), mask)
            except (TockworkError, RecursionError) as error:
                if outcome.status == "succeeded":
                    return self._failure("failed", f"with its secrets masked, {error}")
                outcome.output = None
        return outcome

    # The log and secrets, for actions and for the pool

    def write(self, chunk: bytes) -> None:
        self._open_log().write(chunk)

    def _print(self, text: str) -> None:
        if text:
            self.write(text.encode(errors="replace"))

    def _open_log(self) -> Log:
        if self.log is None:
            save = partial(self._services.save_log, self.attempt.run_id)
            self.log = Log(save, self._masker, self._services.slowest_log)
        return self.log

    def secret(self, name: str) -> str | None:
        """Blocks, the first time that it is asked for a name."""
        if name not in self._secrets:
            store = JobSecrets(self._services.secrets)
            value = self._secrets[name] = store.get(name) if not self.refusal_of(name) else None
            if value:
                self._hidden.add(value)
        return self._secrets[name]

    async def read_secret(self, name: str) -> str | None:
        """A slow store holds up no other run, and does not count towards this one's timeout."""
        if name not in self._secrets:
            self.waiting_since = self.waiting_since or time.monotonic()
            try:
                await in_thread(partial(self.secret, name))
            finally:
                self.start_clock()
        return self._secrets[name]

    def refusal_of(self, name: str) -> str | None:
        """Why this run may not read the secret, whether or not it is set."""
        if self.attempt.secrets is None or is_listed(name, self.attempt.secrets):
            return None
        return f"this job's worker may not read the secret {name}; add it to the worker's `secrets`"

    def _secret_at_hand(self, name: str) -> str | None:
        if refusal := self.refusal_of(name):
            raise MissingName(refusal)
        if name not in self._secrets:
            raise evaluation.UnreadSecret(name)
        return self._secrets[name]

    def share_secrets(self, known: set[str]) -> None:
        self._hidden |= known
        known |= self._hidden

    async def _recall_secrets(self) -> None:
        """A secret that an earlier segment sent out may come back, and must still be masked."""
        for name in self._progress.secrets:
            await self.read_secret(name)
        if seal := self._progress.seal:
            known = self._known_secrets()
            self._progress.change_outputs(lambda one: stand_ins.take_out(one, known, seal))

    def _known_secrets(self) -> dict[str, str]:
        """The callback's token has the empty name."""
        token = (self.attempt.callback_url or "").rpartition("=")[2]
        return {name: value for name, value in (self._secrets | {"": token}).items() if value}

    def _masker(self) -> Masker:
        return Masker(self._hidden)

    # Processes, for actions

    async def run_command(self, command: Command, stdout: int, stderr: int) -> int:
        def begin() -> None:
            self.start_clock()
            self.begin()

        def beats_timer() -> bool:
            # The step's deadline is a copy, and this one may have moved since.
            return command.beats_timer() and time.monotonic() >= self.deadline

        self.waiting_since, self.awaits_process = time.monotonic(), True
        self._command = command._replace(beats_timer=beats_timer)
        try:
            return await self._services.commands.run(self._command, stdout, stderr, begin)
        finally:
            self._command = None

    @property
    def pid(self) -> int | None:
        """Of the process that is at work on its current step."""
        if self._command:
            return self._services.commands.pid_of(self._command)
        return self._services.pool.pid_of(self)

    def postpone(self, seconds: float, latest: float) -> None:
        """Gives back time for which it was held up, as far as the deadline `latest`."""
        if self.waiting_since is None:
            self.deadline = max(self.deadline, min(self.deadline + seconds, latest))

    def parent(self) -> str:
        return self.attempt.data["parent"]

    def start_clock(self) -> None:
        if self.waiting_since is not None:
            self.deadline += time.monotonic() - self.waiting_since
            self.waiting_since, self.awaits_process = None, False

    @property
    def allowed_secrets(self) -> tuple[str, ...] | None:
        return self.attempt.secrets

    async def call_python(
        self, step: Step, call: str, arguments: dict[str, Any], *, fresh: bool = False
    ) -> Any:
        attempt, data = self.attempt, self.attempt.data
        # Each of 10,000 items has the whole list as its parent, and few ever look at it.
        on_request = "item" in data and len(data.get("parent", "")) > INLINE_BYTES
        packet = wire.Call(
            call,
            msgspec.json.encode(arguments),
            attempt.job,
            attempt.run_id,
            attempt.attempt,
            attempt.scheduled_for,
            data.get("input"),
            None if on_request else data.get("parent"),
            hash(data["parent"]) if on_request else None,
            {name: text for name, text in data.items() if name.startswith(EXTRA)} if data else {},
            attempt.grace,
        )
        self.waiting_since, self.awaits_process = time.monotonic(), True
        try:
            done = await self._services.pool.call(
                attempt.folder, packet, self, fresh=fresh, grace=attempt.grace / 1000
            )
        finally:
            self.start_clock()
        if done.left:
            # The function has ended in time, and waiting for these must not make it late.
            grace = min(attempt.grace / 1000, (self.deadline - time.monotonic()) / 2)
            if line := await self._services.commands.settle_leftovers(done.left, grace):
                self._print(f"{line}\n")
        if done.error is not None:
            raise ActionFailed(done.error)
        return from_json(done.output)


def _masked_json(masker: Masker, text: str, has_secrets: bool) -> str:
    # A job's own secret can hold any character, so only parsing is sure to find it.
    if not has_secrets and not masker.may_be_in(text):
        return text
    return encode_output(masker.value(msgspec.json.decode(text))).decode()
