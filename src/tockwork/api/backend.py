"""What the API needs from the back end that it runs on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tockwork.api.access_tokens import AccessTokens
from tockwork.api.hook_tokens import HookTokens
from tockwork.api.schemas import Signal
from tockwork.engine.core import Engine
from tockwork.engine.ports import Secrets
from tockwork.engine.records import Message
from tockwork.triggers.watching import Polled, PollFailed

BackendKind = Literal["local", "aws"]


@dataclass(kw_only=True)
class Backend:
    engine: Engine
    secrets: Secrets
    url: Callable[[], str]
    """Where callers reach `/hooks`."""
    send: Callable[[str, Message], str | None]
    """Sends a notice to one recipient, and gives the reason if it could not."""
    poll: Callable[[str], Polled | PollFailed]
    """Polls the named job's source from the watcher's position, and stores nothing."""
    signals: Callable[[], Sequence[Signal]] = tuple
    """What this back end knows about its own health."""
    reload_code: Callable[[], object] = tuple
    """Makes later runs import their Python code again. Does nothing on AWS."""
    folder: str | None = None
    """The code folder for jobs that are created through the API."""
    stack: str | None = None
    """None for a local server."""
    access_tokens: AccessTokens | None = None
    """None on AWS, where IAM says who may call."""
    tokens: HookTokens = field(init=False)

    def __post_init__(self) -> None:
        self.engine.url = self.url
        self.tokens = HookTokens(self.secrets)

    @property
    def kind(self) -> BackendKind:
        return "local" if self.stack is None else "aws"
