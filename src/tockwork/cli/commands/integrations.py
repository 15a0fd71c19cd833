"""What connects jobs to the outside: webhooks, watchers, notices and secrets."""

import re
import sys

import click

from tockwork import limits
from tockwork.api.schemas import SampleEvent
from tockwork.cli.options import read_text
from tockwork.cli.run_text import data
from tockwork.cli.target import Target, job_argument, to_installation
from tockwork.cli.terminal import (
    Toned,
    counted,
    faint,
    note,
    one_line,
    print_json,
    say,
    say_all,
    strong,
    working,
)
from tockwork.errors import TockworkError


@click.command()
@job_argument
@click.option("--rotate", is_flag=True, help="Make a new token; the old one stops working.")
@to_installation
def hook(job: str, rotate: bool, target: Target, as_json: bool) -> None:
    """Print the URL of a job's webhook, ready to call. Its token is a secret.

    \b
      curl --json '{"hello": "world"}' "$(tockwork hook on-order)"
    """
    found = target.client.hook(job, rotate=rotate)
    if as_json:
        print_json(found)
        return
    say(found["url"])
    if found["verify"] != "token":
        note(faint(f"Calls must pass the {found['verify']} check, with the trigger's secret."))
    elif rotate:
        note(faint("The old token no longer works."))


@click.command("test-notice")
@job_argument
@to_installation
def test_notice(job: str, target: Target, as_json: bool) -> None:
    """Send a sample notice to each of a job's recipients. Exits 1 if any is not sent."""
    with working("Sending"):
        result = target.client.test_notice(job)
    if as_json:
        print_json(result)
    else:
        for delivery in result["deliveries"]:
            if delivery["error"]:
                say(Toned("Not sent", "bad"), f" to {delivery['to']}: {delivery['error']}")
            else:
                say(Toned("Sent", "good"), f" to {delivery['to']}")
    if not result["sent"]:
        raise SystemExit(1)


@click.command("test-trigger")
@job_argument
@to_installation
def test_trigger(job: str, target: Target, as_json: bool) -> None:
    """Poll a job's watcher once and print what it would deliver. Exits 1 if the poll fails.

    No run starts, and the watcher keeps its position.
    """
    with working("Polling"):
        result = target.client.test_trigger(job)
    if as_json:
        print_json(result)
    if result["error"]:
        raise TockworkError(f"the poll failed: {result['error']}")
    if as_json:
        return
    for number, event in enumerate(result["events"], 1):
        say(strong(f"Event {number}"), " ", _verdict(event))
        say(*data(event["input"]))
    if result["baseline"]:
        say("The poll works. The watcher's first poll takes a baseline, and starts no runs.")
    elif result["events"]:
        more = ", and there are more" if result["more"] else ""
        say(f"The poll works: {counted(len(result['events']), 'new event')}{more}.")
    else:
        say("The poll works. Nothing is new since the watcher's last one.")
    if result["note"]:
        say(faint(result["note"]))


def _verdict(event: SampleEvent) -> Toned:
    if event["error"]:
        return Toned(f"would fail: {event['error']}", "bad")
    return Toned("would start a run", "good") if event["passes"] else faint("is filtered out")


# Values go in, and never come out.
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
