"""Options that several commands share, and reading the files that they name."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tockwork import limits
from tockwork.errors import TockworkError, TooLarge
from tockwork.parsing.decoding import decode

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(readable=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would happen, and stop.")


def paths_argument(*, required: bool) -> Callable[[F], F]:
    return click.argument(
        "paths",
        nargs=-1,
        required=required,
        metavar="PATH..." if required else "[PATH...]",
        type=PATH,
    )


def state_option(purpose: str) -> Callable[[F], F]:
    return click.option(
        "--state",
        metavar="DIR",
        type=PATH,
        envvar="TOCKWORK_STATE",
        default=".tockwork",
        callback=lambda ctx, param, path: expand_user(path),
        help=f"{purpose} Default: $TOCKWORK_STATE, or .tockwork.",
    )


def stack_option(purpose: str, *, required: bool = False) -> Callable[[F], F]:
    def not_blank(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
        # `--stack "$UNSET"` must not quietly mean the local server.
        if name is not None and not name.strip():
            raise click.BadParameter("it is empty.")
        return name

    return click.option(
        "--stack",
        metavar="NAME",
        envvar="TOCKWORK_STACK",
        required=required,
        callback=not_blank,
        help=f"{purpose} Default: $TOCKWORK_STACK.",
    )


def chosen_stack(stack: str | None) -> str | None:
    """None for the local back end. A typed `--state` overrides `TOCKWORK_STACK`."""
    ctx = click.get_current_context()
    typed = {
        name
        for name in ("state", "stack")
        if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }
    if len(typed) == 2:
        ctx.fail("Give --state or --stack, not both.")
    return None if "state" in typed else stack


def file_options(command: F) -> F:
    """For a command that reads job files and needs no server."""
    command = state_option("A state folder, which is not searched for job files.")(
        json_option(command)
    )
    return stack_option("Use this stack's vars and settings, and the limits of AWS.")(command)


def pairs_option(
    *names: str, metavar: str, help: str, kind: Callable[..., Any] = click.STRING
) -> Callable[[F], F]:
    """A repeatable `KEY=VALUE` option. `kind` is the values' click type."""

    def read(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
        values = {}
        for pair in given:
            key, sign, value = pair.partition("=")
            if not (key and sign):
                raise click.BadParameter(f"{pair!r} does not look like {param.metavar}.")
            values[key] = kind(value, param, ctx)
        return values

    return click.option(*names, metavar=metavar, multiple=True, callback=read, help=help)


def expand_user(path: str | Path) -> Path:
    """No shell expands the `~` in `@~/input.json` or `--state=~/jobs`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on `~draft`)


def read_text(path: str, most: int) -> str:
    """`-` is standard input. Line ends stay as they are."""
    name = "standard input" if path == "-" else path
    if path == "-":
        content = sys.stdin.buffer.read(most + 1)
    else:
        with expand_user(path).open("rb") as file:
            content = file.read(most + 1)
    if len(content) > most:
        size = f"{most // limits.MB} MB" if most >= limits.MB else f"{most // limits.KB} KB"
        raise TooLarge(f"{name} is larger than {size}")
    try:
        return decode(content)
    except UnicodeDecodeError:
        raise TockworkError(f"{name} is not UTF-8 text; save it as UTF-8") from None
