"""Starting and stopping runs."""

import re
from contextlib import suppress
from typing import Any

import click
import msgspec

from tockwork import limits
from tockwork.api.schemas import Run
from tockwork.backends import wall_clock
from tockwork.cli import run_text, times
from tockwork.cli.options import read_text
from tockwork.cli.target import Target, complete_job, job_argument, to_installation
from tockwork.cli.terminal import note, print_json, say, say_all, strong, working
from tockwork.errors import NotFound, TockworkError
from tockwork.schedule.instants import from_iso

_INPUT_FILE_BYTES = 4 * limits.DATA_BYTES
"""Leaves room for indentation; the server applies the real limit."""

wait_option = click.option(
    "--wait", is_flag=True, help="Wait for it and its retries, and exit 1 unless it succeeds."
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
@to_installation
def run(
    job: str,
    given: str | None,
    at: str | None,
    key: str | None,
    wait: bool,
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
    when = None if at is None else times.time_for_job("--at", at, direction=+1)
    value = None if given is None else _read_input(given)
    _report(target.client.run(job, input=value, at=when, key=key), wait, target, as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@wait_option
@to_installation
def rerun(run_id: str, wait: bool, target: Target, as_json: bool) -> None:
    """Run the current definition with an earlier run's input, parent and scheduled time."""
    _refuse_job_name(run_id, target)
    _report(target.client.rerun(run_id), wait, target, as_json)


@click.command()
@click.argument("name", metavar="RUN|JOB", shell_complete=complete_job)
@click.option("--key", metavar="K", help="Cancel the waiting run of JOB that has this key.")
@to_installation
def cancel(name: str, key: str | None, target: Target, as_json: bool) -> None:
    """Cancel a waiting run, or stop a running one."""
    client = target.client
    if key is None:
        _refuse_job_name(name, target)
    cancelled = client.cancel(name) if key is None else client.cancel_reminder(name, key)
    if as_json:
        print_json(cancelled)
    elif cancelled["status"] == "cancelled":
        say("Cancelled ", strong(cancelled["id"]), ".")
    elif cancelled["status"] == "running":
        say("Stopping ", strong(cancelled["id"]), ". It is cancelled once its action has ended.")
    else:
        say(strong(cancelled["id"]), " ended first: ", run_text.status(cancelled), ".")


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


def _read_input(given: str) -> Any:
    text = read_text(given[1:], _INPUT_FILE_BYTES) if given.startswith("@") else given
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        message = "it is nested too deeply."
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"it is not JSON ({_placed(str(error), text)})."
        if not given.startswith("@"):
            message += """ Write it like '{"name": "Ada"}', or name a file: @input.json"""
    raise click.BadParameter(message, param_hint="'--input'")


def _report(started: Run, wait: bool, target: Target, as_json: bool) -> None:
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
