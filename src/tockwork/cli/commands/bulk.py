"""`cancel` and `rerun` for all of a job's runs that have one status."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import click

from tockwork.api.schemas import StatusFilter
from tockwork.cli import times
from tockwork.cli.commands.pipelines import check_active
from tockwork.cli.target import Target, complete_job
from tockwork.cli.terminal import counted, note, one_line, print_json, say, working


class Selection(NamedTuple):
    job: str
    status: str
    since: str | None
    until: str | None
    confirmed: bool


def selection_options(function: Callable[..., None]) -> Callable[..., None]:
    """The command takes `selection`, which is None without --job."""

    @click.option(
        "--job", metavar="JOB", shell_complete=complete_job, help="Act on many runs of this job."
    )
    @click.option(
        "--status",
        metavar="S",
        type=click.Choice(get_args(StatusFilter)),
        help="With --job: those that have this status, as in `tockwork runs`.",
    )
    @click.option(
        "--since", metavar="T", help="With --job: slots from this time on, or this long ago."
    )
    @click.option(
        "--until", metavar="T", help="With --job: slots up to this time, or this long ago."
    )
    @click.option("-y", "--yes", is_flag=True, help="With --job: do not ask first.")
    @functools.wraps(function)
    def command(
        job: str | None,
        status: str | None,
        since: str | None,
        until: str | None,
        yes: bool,
        **others: Any,
    ) -> None:
        selection = None
        if job is not None and status is not None:
            first, last = _bound("--since", since), _bound("--until", until)
            selection = Selection(job, status, first, last, yes)
        elif (job, status, since, until) != (None,) * 4:
            raise click.UsageError("To act on many runs, give both --job and --status.")
        function(selection=selection, **others)

    return command


def cancel_all(selection: Selection, future: bool, target: Target, as_json: bool) -> None:
    job, status, since, until, _ = selection
    with working("Counting runs"):
        runs = target.client.runs_to_cancel(job, status, since=since, until=until, future=future)
    _note_backfills(job, target)
    count = _act("Cancel", target.client.cancel_runs, runs, selection)
    if as_json:
        print_json({"count": count})
    elif runs:
        say(f"{'Stopping' if status == 'running' else 'Cancelled'} {counted(count, 'run')}.")


def rerun_all(selection: Selection, target: Target, as_json: bool) -> None:
    job, status, since, until, _ = selection
    with working("Counting runs"):
        runs = target.client.runs_to_rerun(job, status, since=since, until=until)
    count = _act("Rerun", target.client.rerun_runs, runs, selection)
    if as_json:
        print_json({"count": count})
    elif runs:
        say(f"Rerunning {counted(count, 'run')}, oldest first.")
    check_active([job] if count else [], False, target)


def _note_backfills(job: str, target: Target) -> None:
    for one in target.client.backfills(job):
        left = one["total"] - one["succeeded"] - one["failed"] - one["running"]
        if one["status"] == "running" and left > 0:
            goes_on = f"A backfill will still start {counted(left, 'slot')}, whatever the period"
            note(*target.tip(f"{goes_on}. To stop it", "backfills", job, "--cancel", one["id"]))


def _bound(option: str, text: str | None) -> str | None:
    return None if text is None else times.time_for_job(option, text, direction=-1)


def _act(verb: str, act: Callable[..., int], runs: list[str], selection: Selection) -> int:
    if not runs:
        note(f"{selection.job} has no {selection.status} run to {verb.lower()}.")
        return 0
    what = one_line(f"{counted(len(runs), f'{selection.status} run')} of {selection.job}")
    if not selection.confirmed:
        if not sys.stdin.isatty():
            raise click.UsageError(
                f"This would {verb.lower()} {what}, and there is no terminal to ask on. "
                "To go ahead, add --yes."
            )
        click.confirm(f"{verb} {what}?", abort=True, err=True)
    with click.progressbar(length=len(runs), label=what, show_pos=True, file=sys.stderr) as bar:
        try:
            count = act(selection.job, selection.status, runs=runs, on_progress=bar.update)
        except KeyboardInterrupt:
            note(f"\nStopped after {bar.pos:,} or more. The same command goes on with the rest.")
            raise SystemExit(1) from None
    if count < len(runs):
        note(f"Left alone, having changed meanwhile: {counted(len(runs) - count, 'run')}.")
    return count
