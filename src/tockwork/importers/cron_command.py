"""A crontab entry's command, as a `shell` action that does what cron did with it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tockwork.actions import shell
from tockwork.actions.shell_script import is_shell
from tockwork.expressions.syntax import escaped

_CRON_ENVIRONMENT = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
_BRACE_EXPANSION = re.compile(r"\{\{[^\s'\"]{0,200}(,|\.\.)")


class Command(NamedTuple):
    script: str
    input: str


def split_command(written: str) -> Command:
    r"""Debian cron's rule: the first bare `%` ends the command, and what follows is its input,
    with each further one a line break. `\%` is a percent sign."""
    end = next((m.start() for m in re.finditer(r"\\.|%", written) if m[0] == "%"), len(written))
    script = re.sub(r"\\([%\\])", r"\1", written[:end])
    text = re.sub(r"\\%|%", lambda m: "\n" if m[0] == "%" else "%", written[end + 1 :])
    if not script.rstrip().endswith("\\"):
        script = script.rstrip()
    return Command(script, text.removesuffix("\n") + "\n" if text else "")


def shell_action(command: Command, variables: Mapping[str, str]) -> dict[str, Any]:
    environment = {**_CRON_ENVIRONMENT, **variables}
    program, script = environment["SHELL"], escaped(_with_input(command))
    if not _works_inline(command, program, script):
        # Passed in variables, the text is out of reach of templates and of a second shell's syntax.
        environment["CRON_COMMAND"] = command.script
        program, script = "/bin/sh", '"$SHELL" -c "$CRON_COMMAND"'
        if command.input:
            environment["CRON_INPUT"] = command.input
            script = f'printf %s "$CRON_INPUT" | {script}'
    return {
        "kind": shell.KIND.name,
        "command": script,
        "shell": program,
        "cwd": escaped(environment.get("HOME", "~")),
        "env": {name: escaped(value) for name, value in environment.items()},
    }


def _with_input(command: Command) -> str:
    if not command.input:
        return command.script
    end = "INPUT"
    while end in command.input:
        end += "_"
    return f"exec <<'{end}'\n{command.input}{end}\n{command.script}"


def _works_inline(command: Command, program: str, script: str) -> bool:
    if not re.fullmatch(r"[\w/.+-]+", program) or _BRACE_EXPANSION.search(command.script):
        return False
    if command.input and not is_shell(program):
        return False
    try:
        shell.check({"command": script, "shell": program})
    except ValueError:
        return False
    return True
