"""`simulate`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from tockwork import limits
from tockwork.api.schemas import Run, RunStatus
from tockwork.cli import projects, run_text, times
from tockwork.cli.options import chosen_stack, file_options, pairs_option, paths_argument
from tockwork.cli.table import Column, table
from tockwork.cli.terminal import (
    Line,
    Part,
    Toned,
    counted,
    faint,
    note,
    print_json,
    say,
    say_all,
    strong,
    warn,
    working,
)
from tockwork.schedule.instants import DAY
from tockwork.schedule.zones import find_zone

if TYPE_CHECKING:
    from tockwork.backends.memory.simulate import Choices
    from tockwork.jobs.spec import Spec

_NAMES_TOLD = 8
_ITEM_COUNT = click.IntRange(0, limits.FOR_EACH_ITEMS)


@click.command()
@paths_argument(required=True)
@click.option("--from", "first", metavar="T", required=True, help="A time, or now.")
@click.option("--to", "last", metavar="T", required=True, help="A time, or a length such as 7d.")
@click.option("--timezone", metavar="ZONE", help="Read and show times in this zone.")
@click.option("--fail", "failing", metavar="JOB", multiple=True, help="Every run of it fails.")
@pairs_option("--branch", "branches", metavar="JOB=BRANCH", help="Its switch chooses this branch.")
@pairs_option("--items", metavar="JOB=N", kind=_ITEM_COUNT, help="Its forEach has N items.")
@pairs_option("--takes", metavar="JOB=TIME", kind=times.DURATION, help="Each run takes so long.")
@click.option("--summary", is_flag=True, help="Print only the totals of each job.")
@file_options
def simulate(
    paths: tuple[Path, ...],
    first: str,
    last: str,
    timezone: str | None,
    failing: tuple[str, ...],
    branches: dict[str, str],
    items: dict[str, int],
    takes: dict[str, int],
    summary: bool,
    state: Path,
    stack: str | None,
    as_json: bool,
) -> None:
    """Show the runs that job files would give in a period, on a virtual clock, executing nothing.

    Children, joins, retries, handlers, cooldowns and clock changes follow the real rules. Both
    ends of the period count. The options that name a JOB may be repeated.

    \b
      tockwork simulate . --from now --to 7d --fail fetch-stats
    """
    from tockwork.backends.memory import simulate as simulation

    # The jobs' zone is not known yet, but every zone is within a day of UTC.
    roughly = times.read_time("--from", first, "UTC", direction=+1) - DAY
    project = projects.load(paths, state, chosen_stack(stack), now=roughly)
    warn(project.warnings)
    specs = project.specs
    zones = {spec.timetable.zone for spec in specs.values() if spec.timetable.points}
    zone = zones.pop() if len(zones) == 1 else (project.settings or {}).get("timezone", "UTC")
    zone = zone if timezone is None else find_zone(timezone).key
    first_at = times.read_time("--from", first, zone, direction=+1)
    last_at = times.read_time("--to", last, zone, direction=+1, origin=first_at, end_of_day=True)

    choices = simulation.Choices(failing, branches, items, takes)
    with working("Simulating") as progress:
        result = simulation.simulate(
            project.drafts,
            first_at,
            last_at,
            choices,
            lambda done: progress(f"Simulating: {done:.0%}"),
        )
    runs = result.runs
    totals = _totals(runs, specs)
    if as_json:
        print_json([{"job": job, **counts} for job, counts in totals.items()] if summary else runs)
    else:
        if runs and not summary:
            say_all([*_run_table(runs, zone), []])
        period = f"from {times.in_full(first_at, zone)} to {times.in_full(last_at, zone)}"
        say(strong(counted(len(runs), "run")), f" {period}")
        say_all(_total_table(totals, result.notices) if runs else [])
    for assumption in _assumptions(specs, choices, {run["job"] for run in runs}):
        note(faint(f"Assumed: {assumption}"))


def _run_table(runs: list[Run], zone: str) -> list[Line]:
    def row(run: Run) -> list[Part]:
        parent = run["parentRun"] and run["parentRun"].rsplit(".", 2)[0]
        cause = f"{parent} failed" if run["trigger"] == "failure" else f"after {parent}"
        return [
            times.in_full(run_text.moment(run), zone),
            run["job"],
            run_text.status(run),
            faint(cause if parent else run["trigger"]),
            run_text.remark({**run, "error": None} if run["status"] == "failed" else run),
        ]

    columns = [Column("TIME"), Column("JOB"), Column("STATUS"), Column("CAUSE", least=12, spare=1)]
    return table([*columns, Column("DETAILS", least=12)], list(map(row, runs)))


def _totals(runs: list[Run], specs: Mapping[str, "Spec"]) -> dict[str, dict[str, int]]:
    counts = Counter((run["job"], run["status"]) for run in runs)
    return {job: {status: counts[job, status] for status in get_args(RunStatus)} for job in specs}


def _total_table(totals: dict[str, dict[str, int]], notices: Counter[str]) -> list[Line]:
    def row(job: str) -> list[Part]:
        counts = [Toned(f"{n:,}" if n else "", run_text.TONES[s]) for s, n in totals[job].items()]
        sent = f"{notices[job]:,}" if notices[job] else ""
        return [job, f"{sum(totals[job].values()):,}", *counts, sent]

    titles = ["runs", *get_args(RunStatus), "notices"]
    columns = [Column("JOB"), *(Column(title.upper(), right=True) for title in titles)]
    return table(columns, list(map(row, totals)))


def _assumptions(specs: Mapping[str, "Spec"], choices: "Choices", ran: set[str]) -> Iterator[str]:
    """The assumptions that the simulation made in place of executing actions."""
    from tockwork.backends.memory.simulate import branches_of, fans_out

    yield "runs succeed at once, unless --fail or --takes names their job."
    for name, spec in specs.items():
        if name in ran and name not in choices.branches and (branches := branches_of(spec)):
            yield f"{name} chooses {branches[0]}. Try --branch {name}={branches[-1]}"
        if name in ran and name not in choices.items and fans_out(spec):
            yield f"the forEach of {name} has one item. Try --items {name}=3"
    if waiting := [name for name, spec in specs.items() if spec.trigger]:
        others = " and others" if waiting[_NAMES_TOLD:] else ""
        yield f"no external event comes for {', '.join(waiting[:_NAMES_TOLD])}{others}."
