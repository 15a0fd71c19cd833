"""What a running action is given, and how it says that it failed."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tockwork.actions.attempt import Attempt

if TYPE_CHECKING:
    from tockwork.expressions import Scope


class ActionFailed(Exception):
    """The message becomes the run's error. `output` is kept too, such as an HTTP error's body."""

    def __init__(self, message: str, output: Any = None) -> None:
        super().__init__(message)
        self.output = output


class Command(NamedTuple):
    """In bytes, since the system's own names and variables need not be UTF-8."""

    arguments: list[bytes]
    environment: dict[bytes, bytes]
    folder: bytes


class Processes(Protocol):
    """How an action has the executor start a child process."""

    async def run_command(self, command: Command, stdout: int, stderr: int) -> int:
        """Returns its exit status. Its descendants are killed when it ends or is cancelled."""

    async def call_python(self, step: Step, call: str, arguments: dict[str, Any]) -> Any:
        """Runs `module:function` in a child process."""


@dataclass(slots=True)
class Step:
    attempt: Attempt
    scope: Scope
    index: int
    """Its place among the job's steps, from 0."""
    deadline: float
    """On `time.monotonic`'s clock. The executor cancels the action then."""
    log: Callable[[str], None]
    """Appends text to the run's log as it is, adding no line break."""
    secret: Callable[[str], str | None]
    """A secret's value, which is masked from then on; None if it is not set."""
    processes: Processes
    poll: int | None = None
    """For the inner action of `until`, a number that differs from one poll to the next."""
    branch: str | None = None
    """Set by an action that chooses one."""

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    @property
    def idempotency_key(self) -> str:
        """The same for each retry of this step, and for nothing else."""
        key = f"{self.attempt.first_run_id}-{self.index}"
        return key if self.poll is None else f"{key}-{self.attempt.attempt}-{self.poll}"
