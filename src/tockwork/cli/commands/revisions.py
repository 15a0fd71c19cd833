"""Who changed a job, and going back to an earlier definition."""

from itertools import islice

import click

from tockwork.api.revision_schemas import Revision
from tockwork.cli import times
from tockwork.cli.change_text import key_changes
from tockwork.cli.target import Target, job_argument, to_installation
from tockwork.cli.terminal import (
    Line,
    faint,
    one_line,
    print_document,
    print_json,
    say,
    say_all,
    strong,
    warn_of,
)

_WAYS = {
    "console": "the console",
    "cli": "the command line",
    "python": "the Python client",
    "api": "the API",
}
_SHOWN = 20
NUMBER = click.IntRange(min=1)


@click.command()
@job_argument
@click.option("--limit", metavar="N", type=NUMBER, help=f"Default: {_SHOWN}, or all with --json.")
@click.option("--show", metavar="N", type=NUMBER, help="Print the definition of this revision.")
@to_installation
def revisions(job: str, limit: int | None, show: int | None, target: Target, as_json: bool) -> None:
    """List a job's saves, pauses and deletions, newest first, with who made them."""
    if show is not None:
        saved = target.client.revision(job, show)
        print_json(saved) if as_json else print_document(saved["yaml"])
        return
    entries = target.client.revisions(job)
    if as_json:
        print_json(list(islice(entries, limit)))
        return
    say_all(line for entry in islice(entries, limit or _SHOWN) for line in _lines(entry))
    if next(entries, None):
        say(faint("There are earlier ones; --limit shows more."))


def _lines(entry: Revision) -> list[Line]:
    back_to, file = entry["rolledBackTo"], entry["file"]
    change = f"rolled back to {back_to}" if back_to else entry["change"]
    who = f" by {one_line(entry['by'])}" if entry["by"] else ""
    way = _WAYS.get(entry["via"], entry["via"]) + (f" of {one_line(file)}" if file else "")
    lines: list[Line] = [
        [strong(f"{entry['revision']:<3} {change}"), f"{who}, through {way}"],
        ["    ", *times.told(entry["at"])],
        *key_changes(entry["keys"]),
    ]
    if entry["current"]:
        lines[0].append(faint(" (current)"))
    if entry["change"] == "updated" and not entry["keys"]:
        cause = "Its folder or time zone changed" if entry["by"] else "Earlier ones were not kept"
        lines.append([faint(f"    {cause}.")])
    return lines


@click.command()
@job_argument
@click.option("--to", metavar="N", type=NUMBER, required=True, help="The revision to bring back.")
@to_installation
def rollback(job: str, to: int, target: Target, as_json: bool) -> None:
    """Save an earlier definition as a new revision. This also brings a deleted job back.

    A paused job stays paused. Files and code are not changed.
    """
    last = next(target.client.revisions(job))["revision"]
    saved = target.client.rollback(job, to)
    warn_of(saved["warnings"])
    if as_json:
        print_json(saved)
    elif saved["revision"] == last:
        say(strong(job), f" already has the definition of revision {to}.")
    else:
        say("Rolled ", strong(job), f" back to revision {to}, as revision {saved['revision']}.")
        say_all(key_changes(next(target.client.revisions(job))["keys"]))
        if origin := saved["origin"]:
            say(faint(f"Change {origin['file']} too, or applying it undoes this."))
