"""`scripts/check-aws`: deploys a scratch stack, runs the checks in `promises`, and removes it."""

import secrets
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from promises import Promises

from tockwork import Client
from tockwork.backends.aws.account import Stack, explained
from tockwork.backends.aws.deploy import stack as stacks
from tockwork.errors import Conflict, NotFound, TockworkError
from tockwork.jobs.project import load_project

PROJECT = Path(__file__).parent / "project"

note = partial(click.echo, err=True)


@click.command()
@click.option(
    "--minutes",
    type=click.FloatRange(0, 120),
    default=5,
    show_default=True,
    help="How long to measure lateness.",
)
@click.option(
    "--burst",
    type=click.IntRange(1, 500),
    default=200,
    show_default=True,
    help="How many slow runs fall due at once.",
)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def main(minutes: float, burst: int, yes: bool) -> None:
    """Deploy a scratch stack to the account and region of your AWS profile, check the main
    promises on it, and remove it with its data. Exits 1 if a promise is broken."""
    name = f"tockwork-check-{secrets.token_hex(2)}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with explained():
            stack = Stack(name)
            account = stack.client("sts").get_caller_identity()["Account"]
            if stack.describe():
                raise Conflict(f"There is already a stack {name}. Try again.")
        if not yes:
            click.confirm(f"Make {name} in account {account}, {stack.region}?", abort=True)
        note(f"If this is killed, clear up with: tockwork remove --stack {name} --delete-data")
        try:
            deploy(name)
            kept = check(Promises(name, minutes, burst))
        finally:
            remove(name)
    except TockworkError as error:
        sys.exit(str(error))
    sys.exit(0 if kept else 1)


def deploy(name: str) -> None:
    project = load_project([PROJECT], now=time.time_ns() // 1_000_000, stack=name, backend="aws")
    for warning in stacks.deploy(name, project, report=note).warnings:
        note(warning)
    Client(stack=name).apply_project(project, deploying=True)


def check(promises: Promises) -> bool:
    broken = 0
    for promise, look in promises.in_order().items():
        note(f"Checking: {promise}")
        try:
            verdict, remark = "ok", look()
        except Exception as error:
            verdict, remark = "BROKEN", f"{type(error).__name__}: {error}"
            broken += 1
        click.echo(f"{verdict:8}{promise}" + (f" ({remark})" if remark else ""))
    click.echo(f"Promises broken: {broken}." if broken else "No promise was broken.")
    return not broken


def remove(name: str) -> None:
    with suppress(NotFound):
        while True:
            try:
                stacks.remove(name, delete_data=True, report=note)
                return
            except Conflict:
                time.sleep(5)  # An interrupted deploy goes on by itself, and must end first.


if __name__ == "__main__":
    main()
