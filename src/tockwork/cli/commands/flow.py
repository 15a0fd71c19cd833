"""Run-time schedules, shared limits and the hold."""

import json
from itertools import islice

import click

from tockwork.api.flow_schemas import KeyedSchedule, SharedLimit
from tockwork.cli import times
from tockwork.cli.commands.control import read_input
from tockwork.cli.table import Column, table
from tockwork.cli.target import Target, job_argument, to_installation
from tockwork.cli.terminal import Part, faint, note, print_json, say, say_all, strong
from tockwork.schedule.instants import from_iso

_SCREENFUL = 50


@click.command()
@job_argument
@click.argument("key", required=False)
@click.option("--set", "text", metavar="TEXT", help="Create or replace KEY's: '0 9 * * *'.")
@click.option("--timezone", metavar="ZONE", help="With --set. Default: the job's.")
@click.option("--input", "given", metavar="JSON|@FILE", help="With --set: its runs' input.")
@click.option("--delete", is_flag=True, help="Delete KEY's.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"At most this many. Default: {_SCREENFUL}, or all with --json.",
)
@to_installation
def schedules(
    job: str,
    key: str | None,
    text: str | None,
    timezone: str | None,
    given: str | None,
    delete: bool,
    limit: int | None,
    target: Target,
    as_json: bool,
) -> None:
    """List a job's run-time schedules, or show, set or delete the one with KEY.

    \b
      tockwork schedules digest customer-17 --set '0 9 * * *' --timezone Asia/Tokyo
    """
    if text is None and (timezone or given):
        raise click.UsageError("--timezone and --input go with --set.")
    if (text is not None or delete) and (key is None or (text is not None and delete)):
        raise click.UsageError("Give a KEY, and either --set or --delete.")
    client = target.client
    if key is None:
        _list(job, limit or (None if as_json else _SCREENFUL), target, as_json)
    elif delete:
        client.delete_schedule(job, key)
        print_json({"deleted": key}) if as_json else say("Deleted ", strong(key), ".")
    else:
        if text is None:
            one = client.get_schedule(job, key)
        else:
            value = None if given is None else read_input(given)
            one = client.put_schedule(job, key, text, timezone=timezone, input=value)
        print_json(one) if as_json else _say_schedules([one])


@click.command()
@to_installation
def limits(target: Target, as_json: bool) -> None:
    """List the shared limits, and the jobs whose runs wait for them."""
    found = target.client.limits()
    if as_json:
        print_json(found)
    elif found:
        columns = [
            Column("LIMIT"),
            Column("RATE"),
            Column("IN FLIGHT"),
            Column("WAITING", least=20),
        ]
        say_all(table(columns, list(map(_limit_row, found))))
    else:
        say("There are no shared limits. They are declared in settings.limits.")


@click.command()
@to_installation
def hold(target: Target, as_json: bool) -> None:
    """Start a maintenance window. Nothing starts until `release`, not even Run now.

    Runs that are executing go on. Events and requests are accepted, and wait.
    """
    state = target.client.hold()
    if as_json:
        print_json(state)
        return
    say("Held since ", *times.told(state["since"]), ".")
    if any(target.client.runs(status="running", limit=1)):
        say(*target.tip("Some runs have not ended yet", "runs", "--status", "running"))
    say(*target.tip("End it", "release"))


@click.command()
@to_installation
def release(target: Target, as_json: bool) -> None:
    """End the maintenance window. What waited now runs, and slots follow `catchUp`."""
    state = target.client.release()
    print_json(state) if as_json else say("Released.")


def _list(job: str, most: int | None, target: Target, as_json: bool) -> None:
    found = list(islice(target.client.schedules(job), most and most + 1))
    if as_json:
        print_json(found[:most])
    elif found:
        _say_schedules(found[:most])
    else:
        say(f"{job} has no run-time schedules.")
    if most and len(found) > most:
        note(faint(f"These are the first {most:,}; --limit N gives more."))


def _say_schedules(found: list[KeyedSchedule]) -> None:
    columns = [
        Column("KEY"),
        Column("SCHEDULE", least=20),
        Column("ZONE", spare=1),
        Column("NEXT"),
        Column("INPUT", least=12, spare=2),
    ]
    rows: list[list[Part]] = [
        [
            one["key"],
            one["description"],
            one["timezone"],
            times.in_full(from_iso(one["nextRuns"][0]), one["timezone"]) if one["nextRuns"] else "",
            "" if one["input"] is None else json.dumps(one["input"], ensure_ascii=False),
        ]
        for one in found
    ]
    say_all(table(columns, rows))


def _limit_row(limit: SharedLimit) -> list[Part]:
    waiting = [f"{one['job']} {one['count']:,}" for one in limit["waiting"]]
    return [
        limit["name"],
        limit["rate"] or "",
        f"{len(limit['running'])} of {limit['concurrency']}" if limit["concurrency"] else "",
        ", ".join(waiting) + (", and more" if limit["truncated"] else ""),
    ]
