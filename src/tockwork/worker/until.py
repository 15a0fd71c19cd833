"""`until`: what a run remembers between its segments, and when it polls next."""

from typing import Any

from msgspec import Struct

from tockwork.schedule.instants import MINUTE

FAILED_POLLS = 6
"""This many in a row fail the run. Fewer are taken for a passing fault."""
LONGEST_BACK_OFF = 5 * MINUTE


class Wait(Struct, omit_defaults=True, rename="camel"):
    started: Any
    """The output of the action that began the work."""
    deadline: int
    polls: int = 0
    failed_polls: int = 0

    def until_next_poll(self, every: int, now: int) -> int:
        """The last poll comes at the deadline, so work that ends just in time counts."""
        pause = max(every, min(every << self.failed_polls, LONGEST_BACK_OFF))
        return max(0, min(pause, self.deadline - now))


class Progress(Struct, omit_defaults=True, rename="camel"):
    index: int = 0
    """The step that is next, or that is waiting."""
    outputs: dict[str, Any] = {}
    branch: str | None = None
    secrets: list[str] = []
    """Names only. Later segments go on masking their values."""
    wait: Wait | None = None
    paused: bool = False
    """The step at `index` raised `Pause`."""
