"""A crontab entry's command, as a `shell` action that does what cron did with it."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tockwork.actions import shell
from tockwork.actions.shell_script import is_shell
from tockwork.expressions.syntax import escaped

_CRON_ENVIRONMENT = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}

_SETS_THE_SCENE = {"cd", ".", "source", "export", "test", "[", "[[", "sleep", "umask", "command"}
_RUNS_ANOTHER = re.compile(
    r"env|exec|nice|ionice|nohup|time|timeout|flock|chronic|sudo|run-one"
    r"|(ba|da|z)?sh|node|perl|ruby|(php|python)[0-9.]*"
)
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[0-9]+[smhd]?|.*[./]lock\b.*|[0-9&]?[<>].*")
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


def program_name(script: str) -> str:
    """The program that does the work: `report` in `cd /srv && nice python report.py`."""
    for part in re.split(r"&&|\|\||[;|]", script):
        words = re.findall(r"[^\s'\"(){}]+", re.sub(r"[<>]\s+", ">", part))
        for word, following in pairwise([*words, ""]):
            path = PurePosixPath(word)
            if word in _SETS_THE_SCENE or word.startswith("#"):
                break
            if not (_NOT_A_PROGRAM.fullmatch(word) or _RUNS_ANOTHER.fullmatch(path.name)):
                if path.name == "run-parts":
                    return next((w for w in words if "/cron." in w), word).rpartition("/")[2]
                is_subcommand = re.fullmatch("[a-z][a-z:_-]*", following)
                return f"{path.stem}-{following}" if is_subcommand else path.stem
    return ""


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
