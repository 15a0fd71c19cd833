"""Commands for a job's integrations: its webhook, its watcher and its notices."""

import click

from tockwork.api.schemas import SampleEvent
from tockwork.cli.run_text import data
from tockwork.cli.target import Target, job_argument, to_installation
from tockwork.cli.terminal import Toned, counted, faint, note, print_json, say, strong, working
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
