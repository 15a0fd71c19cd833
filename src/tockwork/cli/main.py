"""The list of commands, and how their errors reach the user."""

import io
import os
import sys
from importlib import import_module
from typing import Any, NamedTuple

import click

from tockwork.errors import TockworkError


class Entry(NamedTuple):
    place: str
    """`module:function`, under `tockwork.cli.commands`."""
    summary: str


# To add a command, write it in `commands/`, give it a line here, and describe it in docs/cli.md.
SECTIONS = {
    "Write jobs (no server needed)": {
        "init": Entry("files:init", "Write a starter project."),
        "import": Entry("importing:import_", "Turn a crontab or EventBridge schedules into jobs."),
        "validate": Entry("files:validate", "Check job files."),
        "next": Entry("preview:next_", "Show a schedule in words, and its next runs."),
        "simulate": Entry("simulate:simulate", "Show what would run, executing nothing."),
        "schema": Entry("files:schema", "Print the JSON Schema of job files, for editors."),
    },
    "Run the scheduler": {
        "serve": Entry("scheduler:serve", "Run it on this machine."),
        "deploy": Entry("deploy:deploy", "Run it on AWS."),
        "remove": Entry("deploy:remove", "Take it off AWS."),
        "status": Entry("scheduler:status", "Check its health."),
        "hold": Entry("flow:hold", "Start nothing, for maintenance."),
        "release": Entry("flow:release", "End the hold."),
        "backup": Entry("backups:backup", "Write all its data to an archive."),
        "restore": Entry("backups:restore", "Fill an empty one from an archive."),
        "console": Entry("scheduler:console", "Open the web console."),
    },
    "Jobs": {
        "jobs": Entry("jobs:jobs", "List jobs."),
        "show": Entry("show:show", "Show one job, or one run."),
        "apply": Entry("apply:apply", "Save the jobs of files, and show what changes."),
        "export": Entry("apply:export", "Print the saved jobs as a job file."),
        "schedule": Entry("jobs:schedule", "Print or set a job's schedule text."),
        "schedules": Entry("flow:schedules", "List or set a job's schedules for each customer."),
        "pause": Entry("jobs:pause", "Stop a job from firing."),
        "resume": Entry("jobs:resume", "Let a paused job fire again."),
        "delete": Entry("jobs:delete", "Delete a job."),
        "revisions": Entry("revisions:revisions", "Show who changed a job, when and how."),
        "rollback": Entry("revisions:rollback", "Bring back a job's earlier definition."),
    },
    "Runs": {
        "run": Entry("control:run", "Run a job, now or later."),
        "runs": Entry("history:runs", "List runs, newest first."),
        "logs": Entry("history:logs", "Print a run's log."),
        "cancel": Entry("control:cancel", "Cancel a waiting or running run."),
        "rerun": Entry("control:rerun", "Run again with the same input."),
        "answer": Entry("control:answer", "Answer a run that waits for a callback."),
        "limits": Entry("flow:limits", "List shared limits, and who waits for them."),
        "pipelines": Entry("pipelines:pipelines", "List pipeline runs, newest first."),
        "backfill": Entry("pipelines:backfill", "Run or repair the slots of a past period."),
        "backfills": Entry("pipelines:backfills", "Show a job's backfills, or cancel one."),
    },
    "Set-up": {
        "secret": Entry("integrations:secret", "Set, list or delete secrets."),
        "token": Entry("tokens:token", "Create, list or revoke a local server's tokens."),
        "hook": Entry("integrations:hook", "Print a webhook's URL."),
        "test-trigger": Entry("integrations:test_trigger", "Poll a watcher once, saving nothing."),
        "test-notice": Entry(
            "integrations:test_notice", "Send a job's recipients a sample notice."
        ),
        "completion": Entry("files:completion", "Print a shell's completion script."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}

_OPTIONS_OF_COMMANDS = ("--state", "--stack", "--json")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (entry := COMMANDS.get(cmd_name)) is None:
            return None
        module, function = entry.place.split(":")
        command: click.Command = getattr(import_module(f"tockwork.cli.commands.{module}"), function)
        command.short_help = entry.summary
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), e.summary) for n, e in section.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and not ctx.resilient_parsing:
            if (option := args[0].partition("=")[0]) in _OPTIONS_OF_COMMANDS:
                ctx.fail(f"{option} goes after the command's name: tockwork COMMAND {option}")
            if args[0] == "help":
                args = [*args[1:], "--help"]
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from tockwork.parsing.spelling import suggestion

            near = suggestion(args[0], COMMANDS, " Did you mean '{}'?", likeness=0.6)
            ctx.fail(f"No such command {args[0]!r}.{near}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one.
        except (TockworkError, OSError) as error:
            from tockwork.cli.terminal import error_lines, note_all

            note_all(error_lines(error))
            ctx.exit(1)


@click.group(
    "tockwork",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nNew here? Try: tockwork serve --example\nFor more: tockwork COMMAND --help",
)
@click.version_option(package_name="tockwork", message="%(prog)s %(version)s")
def tockwork() -> None:
    """A job scheduler for AWS that also runs on a laptop.

    Commands go to the local server (--state DIR) or to AWS (--stack NAME).
    """


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # If a stream is closed, the next file to be opened would take its descriptor.
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job's output may hold any character, whatever this terminal can encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    tockwork(prog_name="tockwork")
