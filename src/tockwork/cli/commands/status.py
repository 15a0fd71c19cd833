"""`status`."""

import click

from tockwork.api.schemas import Status
from tockwork.cli import job_text
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import Line, Toned, faint, print_json, say_all, strong
from tockwork.errors import TockworkError


@click.command()
@to_installation
def status(target: Target, as_json: bool) -> None:
    """Check the scheduler's health. Exits 1 when it is unhealthy, or does not answer.

    Failing and overdue jobs are listed, but do not make the scheduler unhealthy.
    """
    try:
        health = target.client.status()
    except TockworkError as error:
        if as_json:
            print_json({"well": False, "reasons": [str(error)]})
        raise
    print_json(health) if as_json else say_all(_report(health, target))
    if not health["well"]:
        raise SystemExit(1)


def _report(health: Status, target: Target) -> list[Line]:
    place = f"The stack {health['stack']}" if health["stack"] else "The local server"
    verdict = Toned("healthy", "good") if health["well"] else Toned("unhealthy", "bad")
    lines: list[Line] = [
        [f"{place} is ", verdict, ".  ", faint(f"{target.client.url}, version {health['version']}")]
    ]
    for signal in health["signals"]:
        mark = Toned("ok ", "good") if signal["well"] else Toned("BAD", "bad")
        lines.append(["  ", mark, f"  {signal['message']}"])
    if failing := health["troubledJobs"]:
        lines += [[], [strong("Unhealthy jobs")]]
        lines += [[f"  {job}: ", Toned(job_text.problems(failing[job]), "bad")] for job in failing]
        lines.append(target.tip("See why", "show", next(iter(failing))))
    if notices := health["unsentNotices"]:
        lines += [[], [strong("Notices not sent")]]
        lines += [[f"  {notice['job']}: {job_text.unsent(notice)}"] for notice in notices]
    return lines
