"""What a running action uses of its worker: a timeout, a log, secrets and processes."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from tockwork.actions.attempt import Attempt
from tockwork.actions.step import ActionFailed, Command, Step
from tockwork.actions.threads import in_thread
from tockwork.engine.ports import Secrets
from tockwork.expressions.errors import MissingName
from tockwork.expressions.values import from_json
from tockwork.jobs.workers import is_listed
from tockwork.limits import INLINE_BYTES
from tockwork.worker import evaluation
from tockwork.worker.context import DATA
from tockwork.worker.job_secrets import JobSecrets
from tockwork.worker.journal_line import JournalLine
from tockwork.worker.log import Log
from tockwork.worker.masking import Masker
from tockwork.worker.process import prefetch, wire
from tockwork.worker.process.commands import Commands
from tockwork.worker.process.pool import Pool

_USUAL_DATA = frozenset(DATA)


@dataclass(slots=True)
class Services:
    """What all segments share."""

    secrets: Secrets
    save_log: Callable[[str, str], None]
    now: Callable[[], int]
    pool: Pool
    commands: Commands
    slowest_log: float = 0


class ActionHost:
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
        self.command: Command | None = None
        self._secrets: dict[str, str | None] = {}
        self._hidden: set[str] = set()
        if attempt.callback_url:
            self._hidden.add(attempt.callback_url.rpartition("=")[2])

    # The log and secrets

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

    def _masker(self) -> Masker:
        return Masker(self._hidden)

    # Processes

    async def run_command(self, command: Command, stdout: int, stderr: int) -> int:
        def begin() -> None:
            self.start_clock()
            self.begin()

        def beats_timer() -> bool:
            # The step's deadline is a copy, and this one may have moved since.
            return command.beats_timer() and time.monotonic() >= self.deadline

        self.waiting_since, self.awaits_process = time.monotonic(), True
        self.command = command._replace(beats_timer=beats_timer)
        try:
            return await self._services.commands.run(self.command, stdout, stderr, begin)
        finally:
            self.command = None

    @property
    def pid(self) -> int | None:
        """Of the process that is at work on its current step."""
        if self.command:
            return self._services.commands.pid_of(self.command)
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
        self,
        step: Step,
        call: str,
        arguments: dict[str, Any],
        *,
        fresh: bool = False,
        signature: str = "",
    ) -> Any:
        attempt = self.attempt
        packet = self._packet(call, msgspec.json.encode(arguments), signature)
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
            if remark := await self._services.commands.settle_leftovers(done.left, grace):
                self._print(f"{remark}\n")
        if done.error is not None:
            raise ActionFailed(done.error)
        return from_json(done.output)

    def _packet(self, call: str, arguments: bytes, signature: str) -> wire.Call:
        attempt, data, parent_hash, place = self.attempt, self.attempt.data, None, None
        if data and not _USUAL_DATA.issuperset(data):
            # Each of 10,000 items has the whole list as its parent, and few ever look at it.
            on_request = "item" in data and len(data.get("parent", "")) > INLINE_BYTES
            data = {name: text for name, text in data.items() if name.startswith(DATA)}
            parent_hash = hash(data.pop("parent")) if on_request else None
        size = sum(map(len, data.values()), len(arguments))
        if type(line := self.begin) is JournalLine and size <= prefetch.MOST_CHARACTERS:
            # What a child notes in the journal is taken for the run's outcome, and is not masked.
            steps = attempt.steps
            if len(steps) == 1 and "until" not in steps[0] and not self._hidden:
                place = line.at, line.space_at, line.token
        return wire.Call(
            call,
            arguments,
            attempt.job,
            attempt.run_id,
            attempt.attempt,
            attempt.scheduled_for,
            data,
            parent_hash,
            attempt.grace,
            signature,
            place,
        )
