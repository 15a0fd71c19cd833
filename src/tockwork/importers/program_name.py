"""Names a command after the program that does its work."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple


class _Wrapper(NamedTuple):
    """A program that runs another."""

    valued: str = ""
    """Its options that take the next word as their value."""
    operands: int = 0
    """How many words stand between its options and the command, such as flock's lock file."""
    script: str = ""
    """Its options whose value is a shell command."""


_WRAPPERS = {
    **dict.fromkeys(
        ("nohup", "setsid", "chronic", "cronic", "nocache", "run-one", "busybox", "npx"), _Wrapper()
    ),
    **dict.fromkeys(("if", "then", "else", "do", "!", "{", "eval", "command"), _Wrapper()),
    **dict.fromkeys(("bundle exec", "poetry run", "pipenv run", "npm run"), _Wrapper()),
    **dict.fromkeys(("chrt", "taskset", "setlock", "envdir", "chroot"), _Wrapper(operands=1)),
    **dict.fromkeys(
        ("sh", "bash", "dash", "zsh", "ksh"), _Wrapper("-o -O -eo -euo", script="-c -lc -ec -ic")
    ),
    **dict.fromkeys(
        ("docker exec", "podman exec", "docker-compose exec", "docker compose exec"),
        _Wrapper("-u --user -w --workdir -e --env --env-file", operands=1),
    ),
    "env": _Wrapper("-u --unset -C --chdir", script="-S"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w --wait --timeout -E --conflict-exit-code", 1, "-c --command"),
    "lockf": _Wrapper("-t", operands=1),
    "ionice": _Wrapper("-c --class -n --classdata"),
    "nice": _Wrapper("-n --adjustment"),
    "runuser": _Wrapper("-u --user -g -s -l", script="-c --command"),
    "stdbuf": _Wrapper("-i -o -e"),
    "su": _Wrapper("-s --shell -g", 1, "-c --command"),
    "sudo": _Wrapper("-u --user -g --group -D --chdir -iu -Hu"),
    "doas": _Wrapper("-u"),
    "systemd-cat": _Wrapper("-t --identifier -p --priority"),
    "time": _Wrapper("-f --format -o --output"),
    "timeout": _Wrapper("-k --kill-after -s --signal", operands=1),
    "uv run": _Wrapper("--project --directory --python -p --with --env-file"),
    "xvfb-run": _Wrapper("-n -s"),
}
_INTERPRETER = re.compile(r"java|node|perl|ruby|Rscript|(php|python)[0-9.]*")
_INTERPRETER_OPTIONS = _Wrapper("-d -W -X -I -cp -classpath")
_INLINE_CODE = {"-c", "-e", "-r"}
_PRINTS = {"echo", "printf", "date"}
_PREPARES = _PRINTS | {
    *("cd", "pushd", ".", "source", "export", "set", "umask", "ulimit", "mkdir", "sleep", "for"),
    *("test", "[", "[[", "which", "pgrep", "pidof", "mountpoint"),
    *("exit", "true", ":", "fi", "done", "}"),
}
_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`")
_LOOKUP = re.compile(r"(?:\$\(|`)(?:which|command -v) ([\w.-]+)[)`]")
_REDIRECTION = re.compile(r"(?<!\S)[0-9](?=[<>])")
_LONGEST_READ = 2000


def program_name(script: str) -> str:
    """`report` for `cd /srv && flock -n /run/job.lock nice python report.py`."""
    names = list(_names(script[:_LONGEST_READ]))
    works = (name for name in names if name not in _PREPARES and not _INTERPRETER.fullmatch(name))
    lesser = (name for name in names if name not in _PREPARES or name in _PRINTS)
    return next(works, "") or next(lesser, "") or next(iter(names), "")


def _names(script: str) -> Iterator[str]:
    for words in _simple_commands(script):
        yield from _unwrapped(words)


def _simple_commands(script: str) -> Iterator[list[str]]:
    """Each command's words, without redirections."""
    script = _SUBSTITUTION.sub("_", _LOOKUP.sub(r"\1", script))
    tokens = shlex.shlex(_REDIRECTION.sub("", script), posix=True, punctuation_chars=True)
    tokens.whitespace_split = True
    words: list[str] = []
    # An unclosed quote is the shell's to report.
    with suppress(ValueError):
        for token in tokens:
            if re.fullmatch(r"&?[<>]+[&|]?", token):
                next(tokens, None)
            elif re.fullmatch(r"[();&|<>]+", token):
                yield words
                words = []
            else:
                words.append(token)
    yield words


def _unwrapped(words: list[str]) -> Iterator[str]:
    while words:
        program, *words = words
        if re.match(r"\w+=", program):
            continue
        name = PurePosixPath(program).name or program
        for count in (2, 1):
            if (with_subcommand := " ".join([name, *words[:count]])) in _WRAPPERS:
                name, words = with_subcommand, words[count:]
        if name == "command" and words[:1] in (["-v"], ["-V"]):
            return
        if wrapper := _WRAPPERS.get(name):
            words, is_script = _wrapped(wrapper, words)
            if is_script:
                yield from _names(" ".join(words[:1]))
                return
        else:
            yield _name(name, words)
            return


def _wrapped(wrapper: _Wrapper, arguments: list[str]) -> tuple[list[str], bool]:
    """The words of what a wrapper runs, and whether the first is a whole shell command."""
    operands, words = wrapper.operands, iter(arguments)
    for word in words:
        if word in wrapper.script.split():
            return list(words), True
        if word in wrapper.valued.split():
            next(words, None)
        elif not word.startswith("-"):
            if not operands:
                return [word, *words], False
            operands -= 1
    return [], False


def _name(program: str, arguments: list[str]) -> str:
    if program in _PREPARES:
        return program
    if program == "run-parts":
        return PurePosixPath(next((word for word in arguments if "/" in word), program)).name
    if _INTERPRETER.fullmatch(program):
        words, _ = _wrapped(_INTERPRETER_OPTIONS, arguments)
        options = arguments[: len(arguments) - len(words)]
        if not words or _INLINE_CODE.intersection(options):
            return program
        if "-m" in options:
            return words[0]
        program, *arguments = words
    stem = PurePosixPath(program).stem
    has_subcommand = arguments and re.fullmatch("[a-z][a-z:_-]*", arguments[0])
    return f"{stem}-{arguments[0]}" if has_subcommand else stem
