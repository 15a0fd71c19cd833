"""`runs` and `logs`."""

import time
from functools import partial
from itertools import filterfalse, islice, takewhile
from typing import Literal, get_args

import click

from tockwork.api.schemas import Run, StatusFilter
from tockwork.backends import wall_clock
from tockwork.cli import run_text, times
from tockwork.cli.target import Target, complete_job, to_installation
from tockwork.cli.terminal import faint, note, print_json, say, say_all, working
from tockwork.errors import NotFound
from tockwork.schedule.instants import MINUTE, to_iso

_SCREENFUL = 20
_FOR_PROGRAMS = 100
_MOST = 10_000_000
_POLL_SECONDS = 0.5
_LANDMARK_CHARACTERS = 400


@click.command()
@click.argument("job", required=False, shell_complete=complete_job)
@click.option(
    "--status",
    metavar="S",
    type=click.Choice(get_args(StatusFilter), case_sensitive=False),
    help=f"{', '.join(get_args(StatusFilter))}. `failed` covers timedOut and interrupted.",
)
@click.option("--key", metavar="K", help="Only the runs of JOB that have this key.")
@click.option("--since", metavar="T", help="From this time on, or this long ago: 2027-06-01, 2h.")
@click.option("--until", metavar="T", help="Up to this time, or this long ago.")
@click.option(
    "--by",
    type=click.Choice(["slot", "due"]),
    help="Which of a run's times must lie in that period. Default: slot with JOB, or else due.",
)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1, _MOST),
    help=f"At most this many. Default: {_SCREENFUL}, or {_FOR_PROGRAMS} with --json.",
)
@to_installation
def runs(
    job: str | None,
    status: StatusFilter | None,
    key: str | None,
    since: str | None,
    until: str | None,
    by: Literal["slot", "due"] | None,
    limit: int | None,
    target: Target,
    as_json: bool,
) -> None:
    """List runs, newest first: those of JOB, or of all jobs.

    Runs that wait for a later time are listed only if past runs do not fill the limit.
    """
    if key is not None and job is None:
        raise click.UsageError("A key belongs to one job, so --key needs JOB.")
    most = limit or (_FOR_PROGRAMS if as_json else _SCREENFUL)
    first, last = _bound("--since", since, job), _bound("--until", until, job)

    fetch = partial(target.client.runs, job, key=key, status=status, since=first, by=by)

    with working("Listing runs"):
        found = list(fetch(until=last, limit=most + 1))
        crowded_out = False
        if len(found) > most and last is None and status is None:
            # The margin allows for a server whose clock is ahead of this one.
            soon = wall_clock() + MINUTE

            def is_later(run: Run) -> bool:
                return run_text.ready_at(run["id"]) > soon

            if is_later(found[0]):
                # From a start, only the same rule gives the same runs. Without, `due` reads less.
                past = fetch(until=to_iso(soon), by=by if first else "due")
                history = list(islice(filterfalse(is_later, past), most + 1))
                later = list(takewhile(is_later, fetch(status="queued", limit=most + 1)))
                room = max(most - len(history), 0)
                found, crowded_out = [*later[:room], *history], len(later) > room
    shown = found[:most]

    if as_json:
        print_json(shown)
    elif shown:
        say_all(run_text.run_table(shown))
    elif status or key or since or until:
        say("No run matches.")
    else:
        say(f"{job} has no runs yet." if job else "There are no runs yet.")
        say(*target.tip("Start one", "run", job or "JOB", "--wait"))
    if crowded_out:
        waiting = ["runs", *filter(None, [job]), "--status", "queued"]
        note(*target.tip("More runs wait for a later time", *waiting))
    if len(found) > most and limit is None:
        note(faint(f"These are the newest {most}; --limit N gives more."))


def _bound(option: str, text: str | None, job: str | None) -> str | None:
    if text is None:
        return None
    if job:
        return times.time_for_job(option, text, direction=-1)
    return to_iso(times.read_time(option, text, None, direction=-1, end_of_day=option == "--until"))


@click.command()
@click.argument("name", metavar="RUN|JOB", shell_complete=complete_job)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@to_installation
def logs(name: str, follow: bool, target: Target, as_json: bool) -> None:
    """Print what a run has logged. Given a job, print the log of its newest run.

    Control characters are spelt out; --json gives the exact text.
    """
    run_id = name if run_text.is_run_id(name) else _newest_run(name, target)
    printed = ""
    while True:
        # Read the run before its log: if it has ended, the log is then complete.
        run = target.client.get_run(run_id)
        going_on = follow and run["status"] in run_text.UNFINISHED
        log = target.client.log(run_id)
        whole_lines = log[: log.rfind("\n") + 1] if going_on else log
        if not as_json and (news := unprinted(printed, whole_lines)):
            say(news.removesuffix("\n"))
            printed = whole_lines
        if not going_on:
            break
        time.sleep(_POLL_SECONDS)
    if as_json:
        print_json({"run": run_id, "log": log})
        return
    if follow or not log or run["status"] != "succeeded":
        remark = run_text.remark(run)
        silence = "" if log else ", with an empty log"
        note("Status: ", run_text.status(run), silence, "; " if remark.text else "", remark)
    if not log and run["output"] is not None:
        note(*target.tip("Its output", "show", run_id))


def unprinted(printed: str, log: str) -> str:
    """A long log loses its middle as it grows, so it may no longer start with what was printed."""
    if log.startswith(printed):
        return log[len(printed) :]
    lines = zip(printed.splitlines(True), log.splitlines(True), strict=False)
    shared = sum(len(old) for old, _ in takewhile(lambda pair: pair[0] == pair[1], lines))
    _, landmark, rest = log[shared:].rpartition(printed[-_LANDMARK_CHARACTERS:])
    return rest if landmark else log[shared:]


def _newest_run(job: str, target: Target) -> str:
    soon = to_iso(wall_clock() + MINUTE)
    for run in target.client.runs(job, until=soon, by="due", limit=_SCREENFUL):
        if run["startedAt"]:
            note(faint(f"The log of {run['id']}"))
            return run["id"]
    raise NotFound(f"none of the recent runs of {job} has started, so there is no log")
