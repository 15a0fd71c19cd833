"""`secret`. Values go in, and never come out."""

import re
import sys

import click

from tockwork import limits
from tockwork.cli.options import read_text
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import one_line, print_json, say, say_all, strong
from tockwork.errors import TockworkError


@click.group()
def secret() -> None:
    """Set, list or delete secrets, which jobs use as {{ $secrets.NAME }}."""


@secret.command("set")
@click.argument("name")
@click.argument("misplaced", metavar="", nargs=-1)
@to_installation
def set_(name: str, misplaced: tuple[str, ...], target: Target, as_json: bool) -> None:
    """Set a secret from standard input, less its final newline.

    On a terminal it asks for the value, without showing it.

    \b
      tockwork secret set API_KEY < key.txt
    """
    if misplaced or "=" in name:
        # Unlike click's own complaint, this does not repeat the value.
        raise click.UsageError("The value comes from standard input, out of the shell's history.")
    client = target.client
    if sys.stdin.isatty():
        value = click.prompt(f"Value of {one_line(name)}", hide_input=True, err=True)
    else:
        value = re.sub(r"\r?\n\Z", "", read_text("-", limits.MB))
    if not value:
        raise TockworkError("standard input was empty, so the secret was not set")
    client.set_secret(name, value)
    print_json({"name": name, "set": True}) if as_json else say("Set ", strong(name), ".")


@secret.command("list")
@to_installation
def list_(target: Target, as_json: bool) -> None:
    """List the names of the secrets."""
    names = target.client.secrets()
    if as_json:
        print_json(names)
    elif names:
        say_all([name] for name in names)
    else:
        say("There are no secrets yet.")
        say(*target.tip("Add one", "secret", "set", "NAME"))


@secret.command()
@click.argument("name")
@to_installation
def delete(name: str, target: Target, as_json: bool) -> None:
    """Delete a secret."""
    target.client.delete_secret(name)
    print_json({"name": name, "deleted": True}) if as_json else say("Deleted ", strong(name), ".")
