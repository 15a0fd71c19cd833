"""`next`. People run it again and again while writing a schedule, so it imports little."""

from pathlib import Path

import click

from tockwork.backends import wall_clock
from tockwork.cli import times
from tockwork.cli.options import PATH, chosen_stack, file_options, read_text
from tockwork.cli.terminal import faint, print_json, say, say_all, strong, warn
from tockwork.errors import NotFound
from tockwork.parsing.spelling import suggestion_or_choices
from tockwork.schedule.instants import to_iso
from tockwork.schedule.preview import MOST_TIMES, coming_starts
from tockwork.schedule.text import LONGEST_TEXT, parse_text
from tockwork.schedule.timetable import Timetable
from tockwork.schedule.words import describe
from tockwork.schedule.zones import find_zone


@click.command("next")
@click.argument("words", nargs=-1, required=True, metavar="TEXT|JOB")
@click.option(
    "--file",
    "files",
    multiple=True,
    metavar="PATH",
    type=PATH,
    help="Show JOB from this job file or folder.",
)
@click.option("--timezone", metavar="ZONE", help="For a schedule that names none. Default: UTC.")
@click.option("--after", metavar="T", default="now", help="Start from this time. Default: now.")
@click.option(
    "--count", metavar="N", type=click.IntRange(0, MOST_TIMES), default=5, help="Default: 5."
)
@file_options
def next_(
    words: tuple[str, ...],
    files: tuple[Path, ...],
    timezone: str | None,
    after: str,
    count: int,
    state: Path,
    stack: str | None,
    as_json: bool,
) -> None:
    """Show a schedule in words, and its next runs.

    TEXT is a cron expression or schedule text, or - to read it from standard input.

    \b
      tockwork next '0 9 * * Mon-Fri' --timezone Europe/Oslo
      tockwork next --file jobs.yaml nightly-report
    """
    if len(words) > 1 and any(Path(word).exists() for word in words):
        raise click.UsageError(
            "Put the schedule in quotes: the shell has turned * into file names."
        )
    text, zone = " ".join(words), "UTC" if timezone is None else find_zone(timezone).key
    if files:
        description, timetable = _of_job(text, files, zone, state, chosen_stack(stack))
    else:
        parsed = parse_text(read_text("-", 4 * LONGEST_TEXT) if text == "-" else text)
        warn(parsed.warnings)
        timetable = parsed.timetable(zone)
        description = describe(timetable)
    start = times.read_time("--after", after, timetable.zone, direction=+1)
    starts = coming_starts(timetable, start, count)
    if as_json:
        print_json({"description": description, "times": list(map(to_iso, starts))})
        return
    say(strong(description))
    say_all(["  ", *times.told(at, timetable.zone)] for at in starts)
    if len(starts) < count and timetable.points:
        say(faint("  No later runs."))


def _of_job(
    job: str, files: tuple[Path, ...], zone: str, state: Path, stack: str | None
) -> tuple[str, Timetable]:
    from tockwork.cli import projects
    from tockwork.jobs.compile import compile_job
    from tockwork.jobs.schedule_text import describe_schedule

    project = projects.load(files, state, stack, check_graph=False)
    if job not in (specs := project.specs):
        raise NotFound(f"the files have no job named {job!r}{suggestion_or_choices(job, specs)}")
    draft, warnings = compile_job(
        job,
        project.definitions[job],
        settings={"timezone": zone} | (project.settings or {}),
        folder=specs[job].folder,
        backend="local",
        now=wall_clock(),
    )
    warn(map(project.place, warnings))
    return describe_schedule(draft.spec), draft.spec.timetable
