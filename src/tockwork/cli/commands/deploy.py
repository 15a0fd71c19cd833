"""`deploy` and `remove`."""

import sys
from pathlib import Path

import click

from tockwork.api.schemas import Applied
from tockwork.cli import change_text, projects
from tockwork.cli.commands.apply import apply_project
from tockwork.cli.options import (
    dry_run_option,
    json_option,
    pairs_option,
    paths_argument,
    stack_option,
    state_option,
)
from tockwork.cli.table import facts
from tockwork.cli.target import Target
from tockwork.cli.terminal import (
    Toned,
    counted,
    note,
    one_line,
    print_json,
    say,
    say_all,
    strong,
    warn,
)


@click.command()
@paths_argument(required=False)
@stack_option("The stack to make or update.", required=True)
@dry_run_option
@pairs_option(
    "--parameter",
    "parameters",
    metavar="KEY=VALUE",
    help="Set a parameter of the template. May be repeated.",
)
@state_option("A local server's folder, which is never uploaded.")
@json_option
def deploy(
    paths: tuple[Path, ...],
    stack: str,
    dry_run: bool,
    parameters: dict[str, str],
    state: Path,
    as_json: bool,
) -> None:
    """Deploy the stack to AWS with the jobs' code and requirements.txt, then apply the jobs.

    Jobs that were removed from the files are deleted. Without a PATH the stack gets no jobs.
    The account and region are those of your AWS profile.
    """
    from tockwork.backends.aws.deploy import stack as stacks

    target = Target(state, stack)
    project = projects.load(paths, state, stack, applied_by="deploy")
    deployed = stacks.deploy(
        stack,
        project,
        dry_run=dry_run,
        state=state,
        parameters=parameters,
        report=note,
        before_removing_workers=lambda: target.client.apply_project(
            project, prune=True, dry_run=True, deploying=True
        ),
    )
    warn(deployed.warnings)
    applied: Applied | None = None
    if deployed.exists and paths:
        applied = apply_project(project, target, prune=True, dry_run=dry_run, deploying=True)
    else:
        warn(project.warnings)

    if as_json:
        changes = [change._asdict() for change in deployed.changes]
        print_json(
            {"stack": stack, "changes": changes, "outputs": deployed.outputs, "jobs": applied}
        )
        return
    if applied:
        say_all(change_text.changes(applied, dry_run=dry_run))
    elif dry_run:
        say_all([change_text.MARKS["created"], strong(name)] for name in project.definitions)
        say(f"{counted(len(project.drafts), 'job')} would be created. This was a dry run.")
    if not dry_run:
        say("\n", Toned("Deployed", "good"), f" the stack {stack}.")
        links = [(name, url) for name, url in deployed.outputs.items() if url.startswith("http")]
        say_all([*facts(links), target.tip("Check on it", "status")])


@click.command()
@stack_option("The stack to remove.", required=True)
@click.option("--delete-data", is_flag=True, help="Also delete its jobs, runs and secrets.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@json_option
def remove(stack: str, delete_data: bool, yes: bool, as_json: bool) -> None:
    """Remove a stack from AWS, so that its jobs stop. Its data is kept, unless you ask."""
    if not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("There is no terminal to ask on. To go ahead, add --yes.")
        data = "and delete all its jobs, runs and secrets" if delete_data else "keeping its data"
        click.confirm(f"Remove the stack {one_line(stack)}, {data}?", abort=True, err=True)

    from tockwork.backends.aws.deploy import stack as stacks

    kept = stacks.remove(stack, delete_data=delete_data, report=note)
    if as_json:
        print_json({"stack": stack, "kept": kept})
        return
    say("Removed ", strong(stack), ".")
    say_all([f"Kept {thing}"] for thing in kept)
