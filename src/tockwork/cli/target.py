"""Which installation a command goes to."""

import functools
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tockwork.cli.options import chosen_stack, json_option, stack_option, state_option
from tockwork.cli.terminal import Line, faint
from tockwork.errors import TockworkError

if TYPE_CHECKING:
    from tockwork.client import Client


@dataclass
class Target:
    state: Path
    stack: str | None
    url: str | None = None

    @functools.cached_property
    def client(self) -> "Client":
        from tockwork.client import Client

        if self.stack:
            client = Client(stack=self.stack)
        else:
            client = Client(url=self.url) if self.url else Client(state=self.state.absolute())
        client.via = "cli"
        return client

    def command(self, *words: str) -> str:
        """A command line, ready to paste, that goes to the same installation."""
        if self.stack:
            words += ("--stack", self.stack)
        elif self.state != Path(".tockwork") and not self.url:
            words += ("--state", str(self.state))
        return shlex.join(("tockwork", *words))

    def tip(self, purpose: str, *words: str) -> Line:
        return [faint(f"{purpose}: {self.command(*words)}")]


def to_installation(function: Callable[..., None]) -> Callable[..., None]:
    """Adds --state, --stack and --json. The command takes `target` and `as_json`."""

    @state_option("The local server's folder.")
    @stack_option("Go to this AWS stack instead.")
    @json_option
    @functools.wraps(function)
    def command(state: Path, stack: str | None, **others: Any) -> None:
        function(
            target=Target(state, chosen_stack(stack), _url(click.get_current_context())), **others
        )

    return command


def _url(ctx: click.Context) -> str | None:
    """A typed `--state` overrides `TOCKWORK_URL`."""
    is_typed = ctx.get_parameter_source("state") is click.core.ParameterSource.COMMANDLINE
    return None if is_typed else os.environ.get("TOCKWORK_URL")


def complete_job(ctx: click.Context, param: click.Parameter, begun: str) -> list[str]:
    # Only the local server answers quickly enough for a key press.
    if ctx.params.get("stack"):
        return []
    try:
        found = Target(ctx.params["state"], None, _url(ctx)).client.jobs(search=begun, recent=0)
        return [job["name"] for job in found if job["name"].startswith(begun)]
    except TockworkError:
        return []


job_argument = click.argument("job", shell_complete=complete_job)
