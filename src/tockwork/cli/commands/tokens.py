"""A local server's tokens."""

import click

from tockwork.api.access_schemas import ROLES, Role
from tockwork.cli import times
from tockwork.cli.table import Column, table
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import faint, note, print_json, say, say_all, strong
from tockwork.schedule.instants import from_iso

_COLUMNS = (Column("NAME"), Column("ROLES"), Column("CREATED", spare=1), Column("BY", spare=2))


@click.group()
def token() -> None:
    """Create, list or revoke the tokens of a local server. On AWS, IAM policies do this job."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    "roles",
    type=click.Choice(ROLES),
    multiple=True,
    required=True,
    help="read sees all and changes nothing; run starts runs and sees nothing. Repeatable.",
)
@to_installation
def create(name: str, roles: tuple[Role, ...], target: Target, as_json: bool) -> None:
    """Create a token, and print it. It cannot be shown again."""
    made = target.client.create_token(name, *roles)
    if as_json:
        print_json(made)
    else:
        say(made["token"])
        note(faint("Copy it now: only its hash is stored. Commands take it from TOCKWORK_TOKEN."))


@token.command("list")
@to_installation
def list_(target: Target, as_json: bool) -> None:
    """List the tokens' names and roles."""
    tokens = target.client.tokens()
    rows = [
        [
            one["name"],
            ", ".join(one["roles"]),
            times.in_full(from_iso(one["createdAt"])),
            one["createdBy"],
        ]
        for one in tokens
    ]
    if as_json:
        print_json(tokens)
    elif tokens:
        say_all(table(_COLUMNS, rows))
    else:
        say("There are no tokens but the owner's.")
        say(*target.tip("To make one", "token", "create", "NAME", "--role", "read"))


@token.command()
@click.argument("name")
@to_installation
def revoke(name: str, target: Target, as_json: bool) -> None:
    """Revoke a token, from its next request on."""
    target.client.revoke_token(name)
    print_json({"name": name, "revoked": True}) if as_json else say("Revoked ", strong(name), ".")
