"""Keeps a shell from running data that holds a command substitution.

Bash runs the command in `z[$(command)]` when that text is used as a number or as a variable's
name, however it got there. Only data with a substitution in it can do this. For such a run, bash
loads `shell_guard.bash`, which looks at the values that each command is about to use.
"""

import os
import re
import shlex
from pathlib import Path, PurePath

from tockwork.actions.step import ActionFailed

_GUARD = str(Path(__file__).with_suffix(".bash"))
_WITHOUT_GUARD = {"ksh", "mksh", "zsh"}
"""These evaluate subscripts as bash does, and cannot load the guard."""

_SUBSTITUTION = re.compile(r"`|[$<>]\(|\$\{|\$\Z")
_HARMLESS_BRACKETS = re.compile(r"""\[(?:[^][$`("'\\]|\\?"[^][$`("\\]*+\\?"|'[^][$`(']*+')*+\]""")
_SUBSCRIPT = re.compile(r"\w\[")
_LEADING_BRACKET = re.compile(r"""(?:\A|["\s])\[""")
# Bash calls no trap before it expands a block's redirections, or the patterns of a case.
_UNSEEN = re.compile(
    r"(?:\b(?:done|fi|esac)|[;\s]\}|\))[ \t]*\d*(?:<<(?!<)(?s:.*)|&?[<>].*)"
    r"|(?:;;&?|;&|\bcase\s.*?\sin\s)\s*(?:[^\s;]+(?: ?\| ?[^\s;]+)*\)|\S*\$\(\(.*)"
)
_EVALUATES = re.compile(r"\$\(\(|\$\[|\$\{!|\$\{\w+(?:\[[^]@*]|:[^-=?+])")


def protect(
    arguments: list[str], script_at: int | None, variables: dict[str, str], data: list[str]
) -> None:
    """Adds the guard to a command's arguments and variables, if its data calls for it."""
    if not any(map(_SUBSTITUTION.search, data)):
        return
    # Once brackets such as those of `name[bot]` are gone, any that is left may hold a substitution.
    suspect = [_HARMLESS_BRACKETS.sub(" ", text) for text in data]
    if any(map(_LEADING_BRACKET.search, suspect)):
        variables["TOCKWORK_GUARD_ALL"] = "1"
    if any(map(_SUBSCRIPT.search, suspect)):
        if _out_of_sight(arguments, script_at):
            raise ActionFailed(
                "a value has the form name[$(command)], which this script could run as a command"
            )
        variables["TOCKWORK_GUARD_ALL"] = variables["TOCKWORK_GUARD_STRICT"] = "1"
    if own := variables.get("BASH_ENV", os.environ.get("BASH_ENV")):
        variables["TOCKWORK_BASH_ENV"] = own
    variables["BASH_ENV"] = _GUARD
    if script_at is not None:
        # Under the name sh, as on Lambda, bash does not read BASH_ENV.
        loading = f'[ -z "${{BASH_VERSION-}}" ] || . {shlex.quote(_GUARD)}; '
        arguments[script_at] = loading + arguments[script_at]


def _out_of_sight(arguments: list[str], script_at: int | None) -> bool:
    if script_at is None:
        return PurePath(arguments[0]).name in _WITHOUT_GUARD
    return any(PurePath(word).name in _WITHOUT_GUARD for word in arguments[:script_at]) or any(
        map(_EVALUATES.search, _UNSEEN.findall(arguments[script_at]))
    )
