"""`shell`: runs a program, or a script for a shell."""

import os
import re
import shlex
import tempfile
from pathlib import Path, PurePath
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from tockwork import limits
from tockwork.actions import ActionKind, Needs, shell_script
from tockwork.actions.fields import Text
from tockwork.actions.process import run_process
from tockwork.actions.step import ActionFailed, Step
from tockwork.expressions import Scope, render_text
from tockwork.expressions.syntax import HOLE, outline
from tockwork.expressions.template import pieces
from tockwork.expressions.values import as_text, json_or_text
from tockwork.parsing.fields import Check, Parse
from tockwork.schedule.instants import to_iso

_LONGEST_IN_ENVIRONMENT = 16 * limits.KB
"""Linux refuses a variable of over 128 KB, so a script reads longer values from files."""


def _command(written: Any) -> str | list[str]:
    if isinstance(written, str) and written.strip():
        return written
    if not isinstance(written, list) or not written:
        raise ValueError("a command is a script for the shell, or a list: a program and its words")
    if not all(isinstance(word, str | int | float) for word in written):
        raise ValueError("each word of a command must be text: put it in quotes")
    return [as_text(word) for word in written]


def _check_names(environment: dict[str, str]) -> None:
    for name in environment:
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{name!r} is not the name of an environment variable")


class Fields(TypedDict):
    command: Annotated[Any, Parse(_command, str | list[str | float | bool])]
    shell: NotRequired[str]
    env: NotRequired[Annotated[dict[str, Text], Check(_check_names)]]
    cwd: NotRequired[str]


def check(fields: Fields) -> None:
    if "shell" in fields and not isinstance(fields["command"], str):
        raise ValueError("shell applies only when command is one string")
    if "{{" in fields.get("shell", "") or not fields.get("shell", "sh").strip():
        raise ValueError("shell names a program, such as bash, and cannot hold an expression")
    words = _words(fields)
    if any(HOLE in word for word in words):
        raise ValueError("a command cannot hold a NUL character")
    if (position := _script_position(words)) is None:
        if isinstance(fields["command"], str) and "{{" in fields["command"]:
            raise ValueError(
                "expressions in a script need a POSIX shell such as sh or bash; "
                "for another, pass the values in env"
            )
        shell_script.refuse_second_shell([outline(word) for word in words])
        return
    if "{{" in words[position]:
        shell_script.with_variables(words[position])
    shell_script.refuse_computing_with_text(words[position], fields.get("env", {}))


async def run(fields: Fields, step: Step) -> Any:
    attempt = step.attempt
    with tempfile.TemporaryDirectory(prefix="tockwork-", ignore_cleanup_errors=True) as scratch:
        inputs = Path(scratch, "input")
        inputs.mkdir()
        if attempt.data.get("input", "null") != "null":
            (inputs / "input.json").write_bytes(attempt.data["input"].encode())
        environment = {
            **os.environ,
            "TOCKWORK_INPUT": str(inputs),
            "TOCKWORK_JOB": attempt.job,
            "TOCKWORK_RUN_ID": attempt.run_id,
            "TOCKWORK_ATTEMPT": str(attempt.attempt),
            "TOCKWORK_SCHEDULED_FOR": to_iso(attempt.scheduled_for),
            **{name: render_text(text, step.scope) for name, text in fields.get("env", {}).items()},
        }
        words = _words(fields)
        position = _script_position(words)
        arguments = [
            _script(word, step.scope, environment, Path(scratch))
            if index == position and "{{" in word
            else render_text(word, step.scope)
            for index, word in enumerate(words)
        ]
        _refuse_nul(*arguments, *environment.values())
        # A named step prints for later steps, and that may be a token which is stored nowhere else.
        echo = "name" not in fields
        ended = await run_process(arguments, environment, _folder(fields, step), step, echo=echo)
    output = json_or_text(ended.output.removesuffix(b"\n"))
    if ended.failure:
        raise ActionFailed(ended.failure, output if ended.output else None)
    return output


def _words(fields: Fields) -> list[str]:
    if isinstance(fields["command"], str):
        return [*shlex.split(fields.get("shell", "sh")), "-c", fields["command"]]
    return list(fields["command"])


def _script_position(words: list[str]) -> int | None:
    """Only a shell that is started from here is sure to be handed the variables."""
    direct = words[1:] if PurePath(words[0]).name == "env" else words
    return (
        shell_script.script_position(words) if direct and shell_script.is_shell(direct[0]) else None
    )


def _script(template: str, scope: Scope, environment: dict[str, str], scratch: Path) -> str:
    """The script, with its values added to `environment`."""
    values = [piece.text for piece in pieces(template, scope) if piece.expression]
    _refuse_nul(*values)
    loading = ""
    for number, value in enumerate(values, start=1):
        name = shell_script.VARIABLE.format(number)
        if len(value) <= _LONGEST_IN_ENVIRONMENT:
            environment[name] = value
        else:
            # The dot keeps final line breaks, which $(...) would drop.
            (scratch / name).write_bytes(f"{value}.".encode())
            loading += f"{name}=$(cat {shlex.quote(str(scratch / name))}); {name}=${{{name}%.}}; "
    return loading + shell_script.with_variables(template)


def _refuse_nul(*texts: str) -> None:
    if any("\0" in text for text in texts):
        raise ActionFailed("a value holds a NUL character, which no command can be given")


def _folder(fields: Fields, step: Step) -> Path:
    written = ""
    for piece in pieces(fields.get("cwd", ""), step.scope):
        start = written.rfind("/") + 1
        written += piece.text
        if piece.expression and piece.expression.is_data and ".." in written[start:].split("/"):
            raise ActionFailed(f"{piece.expression} gives .. as a part of cwd")
    _refuse_nul(written)
    return Path(step.attempt.folder or "", os.path.expanduser(written))  # noqa: PTH111


KIND = ActionKind("shell", Fields, run, Needs.COMMAND_PROCESS, check)
