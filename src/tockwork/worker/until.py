"""`until`: what a run remembers between its segments, and when it polls next."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct

from tockwork.parsing.data import placeholder
from tockwork.schedule.instants import MINUTE

FAILED_POLLS = 6
"""This many in a row fail the run. Fewer are taken for a passing fault."""
LONGEST_BACK_OFF = 5 * MINUTE


def _restored(stored: Any) -> Raw:
    """Parsing makes an ordinary object of a placeholder, so the progress lists which were ones."""
    return stored if isinstance(stored, Raw) else Raw(placeholder(stored["tooLarge"]))


class Wait(Struct, omit_defaults=True, rename="camel"):
    started: Any
    """The output of the action that began the work."""
    deadline: int
    polls: int = 0
    failed_polls: int = 0
    too_large: bool = False

    def __post_init__(self) -> None:
        if self.too_large or isinstance(self.started, Raw):
            self.started, self.too_large = _restored(self.started), True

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
    seal: str | None = None
    """Begins each stand-in for a secret."""
    wait: Wait | None = None
    paused: bool = False
    """The step at `index` raised `Pause`."""
    too_large: list[str] = []
    """The steps whose outputs are placeholders."""

    def __post_init__(self) -> None:
        for name in self.too_large:
            self.outputs[name] = _restored(self.outputs[name])

    def change_outputs(self, change: Callable[[Any], Any]) -> None:
        self.outputs = {name: change(output) for name, output in self.outputs.items()}
        if self.wait is not None:
            self.wait.started = change(self.wait.started)

    def keep(self, name: str, output: Any) -> None:
        self.outputs[name] = output
        if isinstance(output, Raw):
            self.too_large.append(name)
