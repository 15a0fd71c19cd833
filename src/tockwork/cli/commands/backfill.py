"""`backfill`."""

import click

from tockwork.cli import times
from tockwork.cli.options import dry_run_option
from tockwork.cli.target import Target, job_argument, to_installation
from tockwork.cli.terminal import counted, faint, print_json, say, say_all, strong, working
from tockwork.schedule.instants import from_iso

_SLOTS_AT_EACH_END = 10


@click.command()
@job_argument
@click.option("--from", "first", metavar="T", required=True, help="A time, or how long ago: 7d.")
@click.option("--to", "last", metavar="T", required=True, help="Likewise, or now. Both ends count.")
@click.option("--all", "all_slots", is_flag=True, help="Also the slots that have succeeded.")
@dry_run_option
@to_installation
def backfill(
    job: str, first: str, last: str, all_slots: bool, dry_run: bool, target: Target, as_json: bool
) -> None:
    """Run a period's slots that have no successful run, oldest first, one at a time.

    The job's children follow each of them.

    \b
      tockwork backfill report --from 2027-05-01 --to 2027-05-31 --dry-run
    """
    first = times.time_for_job("--from", first, direction=-1)
    last = times.time_for_job("--to", last, direction=-1)
    with working("Finding the slots"):
        plan = target.client.backfill(job, first, last, all_slots=all_slots, dry_run=dry_run)
    if as_json:
        print_json(plan)
        return
    slots = plan["slots"]
    if slots:
        verb = "Would run" if dry_run else "Running"
        say(f"{verb} {counted(len(slots), 'slot')} of ", strong(job), ", oldest first:")
        zone = target.client.job(job)["timezone"]
        unlisted = max(len(slots) - 2 * _SLOTS_AT_EACH_END, 0)
        listed = slots[:_SLOTS_AT_EACH_END] + slots[_SLOTS_AT_EACH_END + unlisted :]
        lines = [f"  {times.in_full(from_iso(at), zone)}" for at in listed]
        if unlisted:
            lines.insert(_SLOTS_AT_EACH_END, f"  ... {unlisted:,} more")
        say_all([line] for line in lines)
    elif plan["succeeded"]:
        say("Nothing to run.")
    else:
        say(f"Nothing to run: {job} has no past slots in that period.")
    if plan["succeeded"]:
        say(faint(f"{counted(plan['succeeded'], 'slot')} had succeeded; --all runs those too."))
    if slots and not dry_run:
        say(*target.tip("Watch them", "runs", job))
