"""Pipeline runs and backfills."""

import time
from collections.abc import Iterable

import click

from tockwork.api.schemas import Backfill
from tockwork.cli import pipeline_text, times
from tockwork.cli.options import dry_run_option
from tockwork.cli.target import Target, complete_job, job_argument, to_installation
from tockwork.cli.terminal import counted, faint, note, print_json, say, say_all, strong, working
from tockwork.schedule.instants import from_iso

_SLOTS_AT_EACH_END = 10
_POLL_SECONDS = 0.5


@click.command()
@click.argument("job", required=False, shell_complete=complete_job)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1, 10_000_000),
    help="At most this many. Default: 20, or 100 with --json.",
)
@to_installation
def pipelines(job: str | None, limit: int | None, target: Target, as_json: bool) -> None:
    """List pipeline runs, newest first: those in which JOB has a run, or all."""
    with working("Listing pipeline runs"):
        found = list(target.client.pipelines(job, limit=limit or (100 if as_json else 20)))
    if as_json:
        print_json(found)
    elif found:
        say_all(pipeline_text.pipeline_table(found))
    else:
        say(f"{job} has no runs yet." if job else "There are no runs yet.")


@click.command()
@job_argument
@click.option("--from", "first", metavar="T", required=True, help="A time, or how long ago: 7d.")
@click.option("--to", "last", metavar="T", required=True, help="Likewise, or now. Both ends count.")
@click.option("--all", "all_slots", is_flag=True, help="Also the slots that have succeeded.")
@click.option(
    "--parallel",
    metavar="N",
    type=click.IntRange(min=1),
    default=1,
    help="How many pipeline runs are in flight at once. Default: 1.",
)
@click.option("--wait", is_flag=True, help="Show its progress, and exit 1 unless all succeed.")
@dry_run_option
@to_installation
def backfill(
    job: str,
    first: str,
    last: str,
    all_slots: bool,
    parallel: int,
    wait: bool,
    dry_run: bool,
    target: Target,
    as_json: bool,
) -> None:
    """Run a period's slots whose pipeline runs have not succeeded, oldest first.

    A pipeline run that failed is repaired: only what failed, and all below it, runs again.

    \b
      tockwork backfill report --from 2027-05-01 --to 2027-05-31 --dry-run
    """
    first = times.time_for_job("--from", first, direction=-1)
    last = times.time_for_job("--to", last, direction=-1)
    with working("Finding the slots"):
        plan = target.client.backfill(
            job, first, last, all_slots=all_slots, dry_run=dry_run, parallel=parallel
        )
    if as_json:
        print_json(plan)
    else:
        _say_plan(plan, job, dry_run, target)
    if not plan["slots"] or dry_run:
        return
    check_active([job], wait, target)
    if wait:
        _wait_for_backfill(job, plan["slots"][0], target)
    elif not as_json:
        say(*target.tip("Watch them", "backfills", job))


def check_active(names: Iterable[str], wait: bool, target: Target) -> None:
    """The runs of a repair or a backfill stay queued while their job is switched off."""
    jobs = map(target.client.job, sorted(names))
    off = [job for job in jobs if job["paused"] or not job["enabled"]]
    for job in off:
        state, until = ("paused", "resumed") if job["paused"] else ("disabled", "enabled")
        note(f"{job['name']} is {state}, so its runs stay queued until it is {until}.")
    if off and wait:
        raise SystemExit(1)


def _say_plan(plan: Backfill, job: str, dry_run: bool, target: Target) -> None:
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
    elif plan["succeeded"] or plan["running"]:
        say("Nothing to run.")
    else:
        say(f"Nothing to run: {job} has no past slots in that period.")
    if plan["succeeded"]:
        say(faint(f"{counted(plan['succeeded'], 'slot')} had succeeded; --all runs those too."))
    if plan["running"]:
        say(faint(f"{counted(plan['running'], 'slot')} still running, and left alone."))


def _wait_for_backfill(job: str, first_at: str, target: Target) -> None:
    own = next(one for one in target.client.backfills(job) if one["firstAt"] == first_at)
    try:
        with working(pipeline_text.progress(own)) as show:
            while own["status"] == "running":
                time.sleep(_POLL_SECONDS)
                own = next(one for one in target.client.backfills(job) if one["id"] == own["id"])
                show(pipeline_text.progress(own))
    except KeyboardInterrupt:
        note("\n", *target.tip("It goes on. To stop it", "backfills", job, "--cancel", own["id"]))
        raise SystemExit(1) from None
    note("The backfill ", pipeline_text.status(own), f": {pipeline_text.progress(own)}.")
    if own["status"] != "succeeded":
        raise SystemExit(1)


@click.command()
@job_argument
@click.option("--cancel", metavar="ID", help="Cancel this backfill, with its runs in flight.")
@to_installation
def backfills(job: str, cancel: str | None, target: Target, as_json: bool) -> None:
    """List a job's backfills with their progress, newest first, or cancel one."""
    client = target.client
    found = [client.cancel_backfill(job, cancel)] if cancel else client.backfills(job)
    if as_json:
        print_json(found[0] if cancel else found)
    elif found:
        say_all(pipeline_text.backfill_table(found, client.job(job)["timezone"]))
    else:
        say(f"{job} has had no backfill in the last 30 days.")
