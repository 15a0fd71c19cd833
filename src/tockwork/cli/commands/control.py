"""Starting and stopping runs."""

import re
from contextlib import suppress
from typing import Any

import click
import msgspec

from tockwork import limits
from tockwork.api.schemas import PipelineChange, Run
from tockwork.backends import wall_clock
from tockwork.cli import pipeline_text, run_text, times
from tockwork.cli.commands.bulk import Selection, cancel_all, rerun_all, selection_options
from tockwork.cli.commands.pipelines import check_active
from tockwork.cli.options import read_text
from tockwork.cli.target import Target, complete_job, job_argument, to_installation
from tockwork.cli.terminal import counted, note, print_json, say, say_all, strong, working
from tockwork.errors import NotFound, TockworkError
from tockwork.expressions.values import from_own_json
from tockwork.schedule.instants import from_iso

_INPUT_FILE_BYTES = 4 * limits.DATA_BYTES
"""Leaves room for indentation; the server applies the real limit."""
_RUNS_LISTED = 10

wait_option = click.option(
    "--wait", is_flag=True, help="Wait for it and its retries, and exit 1 unless it succeeds."
)
pipeline_option = click.option(
    "--pipeline", is_flag=True, help="With --wait: wait for all that follows it too."
)


@click.command()
@job_argument
@click.option(
    "--input", "given", metavar="JSON|@FILE", help="The run's input; @- reads standard input."
)
@click.option(
    "--at", metavar="T", help="Run at this time, or after this long: 2027-06-01T09:00, 2h."
)
@click.option("--key", metavar="K", help="With --at: replace the waiting run that has this key.")
@wait_option
@pipeline_option
@to_installation
def run(
    job: str,
    given: str | None,
    at: str | None,
    key: str | None,
    wait: bool,
    pipeline: bool,
    target: Target,
    as_json: bool,
) -> None:
    """Run a job now, or with --at later, and print the run.

    \b
      tockwork run report --input '{"region": "eu"}' --wait
      tockwork run remind --at 2027-06-01T09:00 --key booking-17
    """
    if key is not None and at is None:
        raise click.UsageError("--key names a run for later, so it needs --at.")
    _check_waiting(wait, pipeline)
    when = None if at is None else times.time_for_job("--at", at, direction=+1)
    value = None if given is None else read_input(given)
    started = target.client.run(job, input=value, at=when, key=key, now=True)
    _report(started, wait, pipeline, target, as_json)


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option(
    "--failed", is_flag=True, help="Rerun all that failed or was skipped in its pipeline run."
)
@wait_option
@pipeline_option
@selection_options
@to_installation
def rerun(
    run_id: str | None,
    failed: bool,
    wait: bool,
    pipeline: bool,
    selection: Selection | None,
    target: Target,
    as_json: bool,
) -> None:
    """Run the current definition with an earlier run's input, parent and scheduled time.

    Everything below it then runs again, joins included.

    \b
      tockwork rerun --job sync --status failed --since 2h
    """
    if selection:
        if run_id or failed or wait or pipeline:
            raise click.UsageError("--job goes without RUN, --failed, --wait and --pipeline.")
        rerun_all(selection, target, as_json)
        return
    if run_id is None:
        raise click.UsageError("Name a run, or several with --job and --status.")
    _refuse_job_name(run_id, target)
    _check_waiting(wait, pipeline)
    if not failed:
        _report(target.client.rerun(run_id), wait, pipeline, target, as_json)
        return
    with working("Finding what failed"):
        repair = target.client.rerun_failed(run_id)
    if not as_json:
        _say_change("Rerunning", repair, "Nothing in its pipeline run can be rerun.")
    check_active({run["job"] for run in repair["runs"]}, wait, target)
    if wait:
        _wait_for_pipeline(repair["root"], target, as_json)
    elif as_json:
        print_json(repair)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--input", "given", metavar="JSON|@FILE", help="The answer; @- reads standard input.")
@click.option("--reject", is_flag=True, help="Fail the run, without a retry.")
@to_installation
def answer(run_id: str, given: str | None, reject: bool, target: Target, as_json: bool) -> None:
    """Answer a run's callback. The first answer counts."""
    _refuse_job_name(run_id, target)
    value = None if given is None else read_input(given)
    answered = target.client.answer(run_id, value, reject=reject)
    if as_json:
        print_json(answered)
    else:
        say("Rejected " if reject else "Answered ", strong(answered["id"]), ".")


@click.command()
@click.argument("name", metavar="[RUN|JOB]", required=False, shell_complete=complete_job)
@click.option("--key", metavar="K", help="Cancel the waiting run of JOB that has this key.")
@click.option("--pipeline", is_flag=True, help="Cancel all that is unfinished in its pipeline run.")
@selection_options
@click.option("--future", is_flag=True, help="With --job: also reminders that are not yet due.")
@to_installation
def cancel(
    name: str | None,
    key: str | None,
    pipeline: bool,
    selection: Selection | None,
    future: bool,
    target: Target,
    as_json: bool,
) -> None:
    """Cancel a waiting run, or stop a running one.

    \b
      tockwork cancel --job sync --status queued
    """
    if selection:
        if name or key is not None or pipeline:
            raise click.UsageError("--job goes without RUN, --key and --pipeline.")
        cancel_all(selection, future, target, as_json)
        return
    if future:
        raise click.UsageError("--future needs --job and --status.")
    if name is None:
        raise click.UsageError("Name a run, or several with --job and --status.")
    client = target.client
    if key is None:
        _refuse_job_name(name, target)
    elif pipeline:
        raise click.UsageError("--pipeline goes with a run's id, not with --key.")
    if pipeline:
        change = client.cancel_pipeline(name)
        if as_json:
            print_json(change)
        else:
            _say_change("Cancelling", change, "Nothing in its pipeline run is left to cancel.")
        return
    cancelled = client.cancel(name) if key is None else client.cancel_reminder(name, key)
    if as_json:
        print_json(cancelled)
    elif cancelled["status"] == "cancelled":
        say("Cancelled ", strong(cancelled["id"]), ".")
    elif cancelled["status"] == "running":
        say("Stopping ", strong(cancelled["id"]), ". It is cancelled once its action has ended.")
    else:
        say(strong(cancelled["id"]), " ended first: ", run_text.status(cancelled), ".")
    if cancelled["backfillId"] and cancelled["status"] in ("cancelled", "running"):
        note("That stops its backfill too. Backfill the same period again to go on with it.")


def _say_change(verb: str, change: PipelineChange, otherwise: str) -> None:
    say(f"{verb} {counted(change['count'], 'run')}:" if change["count"] else otherwise)
    say_all([f"  {run['id']}"] for run in change["runs"][:_RUNS_LISTED])
    if change["count"] > _RUNS_LISTED:
        say(f"  ... {change['count'] - _RUNS_LISTED:,} more")


def _check_waiting(wait: bool, pipeline: bool) -> None:
    if pipeline and not wait:
        raise click.UsageError("--pipeline says what to wait for, so it needs --wait.")


def _refuse_job_name(name: str, target: Target) -> None:
    if not run_text.is_run_id(name):
        raise NotFound(f"there is no run {name!r}; `{target.command('runs')}` lists their ids")


def _placed(fault: str, text: str) -> str:
    """Reports the line and its text, instead of the offset that the parser gives."""
    if not text.strip():
        return "it is empty"
    if not (offset := re.search(r" \(byte (\d+)\)", fault)):
        return fault
    content, at = text.encode(errors="replace"), int(offset[1])
    line = content.count(b"\n", 0, at) + 1
    there = content[at : at + 20].decode(errors="ignore").partition("\n")[0]
    cause = fault[: offset.start()].removeprefix("JSON is malformed: ")
    return f"{cause} on line {line}, at {there!r}"


def read_input(given: str) -> Any:
    text = read_text(given[1:], _INPUT_FILE_BYTES) if given.startswith("@") else given
    try:
        return from_own_json(text)
    except RecursionError:
        message = "it is nested too deeply."
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"it is not JSON ({_placed(str(error), text)})."
        if not given.startswith("@"):
            message += """ Write it like '{"name": "Ada"}', or name a file: @input.json"""
    raise click.BadParameter(message, param_hint="'--input'")


def _wait_for_pipeline(run_id: str, target: Target, as_json: bool) -> None:
    try:
        with working("Waiting for the pipeline run") as show:
            ended = target.client.wait_for_pipeline(
                run_id, on_change=lambda found: show(pipeline_text.summary(found))
            )
    except KeyboardInterrupt:
        note("\n", *target.tip("It goes on. To stop it", "cancel", run_id, "--pipeline"))
        raise SystemExit(1) from None
    print_json(ended) if as_json else say_all(pipeline_text.tree(ended, target))
    if ended["status"] != "succeeded":
        raise SystemExit(1)


def _report(started: Run, wait: bool, pipeline: bool, target: Target, as_json: bool) -> None:
    if pipeline:
        _wait_for_pipeline(started["id"], target, as_json)
        return
    last = _wait_for(started, target) if wait else started
    print_json(last) if as_json else say_all(run_text.run_facts(last, target))
    if wait and last["status"] != "succeeded":
        raise SystemExit(1)


class _RetryHeld(Exception):
    """Waiting is no use until someone switches the job on."""


def _wait_for(started: Run, target: Target) -> Run:
    latest = started

    def describe(run: Run) -> str:
        attempt = f", attempt {run['attempt']}," if run["attempt"] > 1 else ""
        start = run_text.ready_at(run["id"])
        until = f" until {times.in_brief(start, wall_clock())}" if start > wall_clock() else ""
        return f"{run['job']}{attempt} is {run['status']}{until}"

    try:
        with working(describe(started)) as progress:

            def changed(run: Run) -> None:
                nonlocal latest
                latest = run
                progress(describe(run))
                if run["retryAt"]:
                    retry = times.relative(from_iso(run["retryAt"]), wall_clock())
                    note(run_text.status(run), ": ", run_text.remark(run), f" (retry {retry})")
                    _refuse_to_wait_if_held(run["job"], target)

            return target.client.wait(started["id"], on_change=changed)
    except _RetryHeld as held:
        note(str(held))
        return latest
    except KeyboardInterrupt:
        note("\n", *target.tip("The run goes on. To stop it", "cancel", latest["id"]))
        raise SystemExit(1) from None


def _refuse_to_wait_if_held(name: str, target: Target) -> None:
    with suppress(TockworkError):  # A caller who may start runs may lack permission to read jobs.
        job = target.client.job(name)
        if job["paused"] or not job["enabled"]:
            state = "resumed" if job["paused"] else "enabled"
            raise _RetryHeld(f"The retry stays queued until {name} is {state}.")
