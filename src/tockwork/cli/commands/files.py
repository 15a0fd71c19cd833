"""Commands that make and check files, with no server."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tockwork.cli import projects
from tockwork.cli.options import chosen_stack, file_options, json_option, paths_argument
from tockwork.cli.terminal import (
    Toned,
    counted,
    faint,
    print_document,
    print_json,
    say,
    strong,
    warn,
    working,
)
from tockwork.errors import InvalidJobs, Problem, TockworkError

if TYPE_CHECKING:
    from tockwork.jobs.project import Project


@click.command()
@paths_argument(required=True)
@file_options
def validate(paths: tuple[Path, ...], state: Path, stack: str | None, as_json: bool) -> None:
    """Check job files, or folders of them, and report every error at once.

    With --stack it also installs the requirements, to see whether they fit. It does not call AWS.
    """
    from tockwork.cli import calls

    stack = chosen_stack(stack)
    try:
        project = projects.load(paths, state, stack)
        faults, doubts = calls.check(project, on_aws=bool(stack))
        if faults:
            raise InvalidJobs(faults)
        project.warnings.extend(doubts)
        if stack:
            project.warnings.extend(_check_fit(project, stack, state))
    except InvalidJobs as error:
        if as_json:
            errors = [problem._asdict() for problem in error.problems]
            print_json({"valid": False, "jobs": [], "errors": errors, "warnings": []})
        raise
    warn(project.warnings)
    if as_json:
        names, warnings = list(project.definitions), [one._asdict() for one in project.warnings]
        print_json({"valid": True, "jobs": names, "errors": [], "warnings": warnings})
        return
    found = f"{counted(len(project.drafts), 'job')} in {counted(len(project.files), 'file')}"
    say(Toned("Valid", "good"), f": {found}", f", for the stack {stack}." if stack else ".")
    if project.stacks and not stack:
        say(faint(f"To check a stack's vars and settings too, add --stack {project.stacks[0]}."))


def _check_fit(project: "Project", stack: str, state: Path) -> list[Problem]:
    """Builds what a deploy would, for the default architecture. Gives the warnings."""
    from tockwork.backends.aws.deploy import archives, plan

    with working("Measuring the code") as progress:
        try:
            planned = plan.plan_for(stack, project, state)
            doubts = archives.check_sizes(planned, "arm64", progress)
        except InvalidJobs:
            raise
        except TockworkError as error:
            raise InvalidJobs([Problem(str(error))]) from error
    return list(map(Problem, [*planned.warnings, *doubts]))


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@json_option
def init(folder: Path, as_json: bool) -> None:
    """Write a starter project in DIR, or here. No file is ever replaced."""
    from tockwork.jobs.starter import write_starter

    written = write_starter(folder)
    if as_json:
        print_json([str(path) for path in written])
        return
    for path in written:
        say(Toned("+ ", "good"), str(path))
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    say("\nStart it with: ", strong(f"{enter}tockwork serve ."))


@click.command()
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON either way.")
def schema() -> None:
    """Print the JSON Schema of job files, which gives editors completion and checks.

    \b
      tockwork schema > job-file.schema.json
    """
    from tockwork.jobs.schema import schema_text

    print_document(schema_text())


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that lets a shell complete commands, options and job names.

    \b
      eval "$(tockwork completion bash)"    # in ~/.bashrc; likewise zsh
      tockwork completion fish | source     # in ~/.config/fish/config.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "tockwork", "_TOCKWORK_COMPLETE", f"{shell}_source")
