"""Writing for people and for programs. All text passes through `visible`, so nothing that a job
printed, or a caller sent, can steer the terminal."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TextIO

import click

from tockwork.errors import InvalidJobs, Problem

Tone = Literal["plain", "strong", "faint", "good", "bad", "odd", "busy"]

_STYLES: dict[Tone, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "odd": {"fg": "yellow"},
    "busy": {"fg": "cyan"},
}
_SPINNER_DELAY_SECONDS = 0.4
_COLOUR_CODE = r"\x1b\[[0-9;]*[mK]"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


class Toned(NamedTuple):
    text: str
    tone: Tone


Part = str | Toned
Line = list[Part]


def strong(text: str) -> Toned:
    return Toned(text, "strong")


def faint(text: str) -> Toned:
    return Toned(text, "faint")


def visible(text: str) -> str:
    """Drops colour codes, and spells out other control characters, except line breaks and tabs."""
    if text.isprintable():
        return text
    text = re.sub(r"\r\n?", "\n", re.sub(_COLOUR_CODE, "", text))
    return re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return text if text.isprintable() else " ".join(visible(text).split())


def has_colour(stream: TextIO) -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return stream.isatty() and not plain


def width() -> int:
    """Output that goes to a file or a pipe is not cut to fit, unless COLUMNS asks for it."""
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        return shutil.get_terminal_size().columns
    return sys.maxsize


def render(lines: Iterable[Line], colour: bool) -> str:
    def paint(part: Part) -> str:
        if isinstance(part, str):
            return visible(part)
        style = _STYLES.get(part.tone) if colour and part.text else None
        return click.style(visible(part.text), **style) if style else visible(part.text)

    return "".join("".join(map(paint, line)) + "\n" for line in lines)


def say_all(lines: Iterable[Line]) -> None:
    click.echo(render(lines, has_colour(sys.stdout)), nl=False)


def say(*parts: Part) -> None:
    say_all([list(parts)])


def note_all(lines: Iterable[Line]) -> None:
    """On standard error: whatever is not the command's result."""
    click.echo(render(lines, has_colour(sys.stderr)), sys.stderr, nl=False)


def note(*parts: Part) -> None:
    note_all([list(parts)])


def warning_lines(warnings: Iterable[object]) -> list[Line]:
    return [_labelled(Toned("Warning: ", "odd"), str(warning)) for warning in warnings]


def warn(warnings: Iterable[object]) -> None:
    note_all(warning_lines(warnings))


def warn_of(problems: Iterable[Any]) -> None:
    """Prints warnings that are in the API's JSON form."""
    warn(Problem(**problem) for problem in problems)


def error_lines(error: Exception) -> list[Line]:
    messages = [str(error)]
    if isinstance(error, InvalidJobs):
        messages = list(map(str, error.problems))
    elif isinstance(error, OSError) and error.strerror:
        messages = [f"{error.filename}: {error.strerror}" if error.filename else error.strerror]
    lines = [_labelled(Toned("Error: ", "bad"), message) for message in messages]
    return [*lines, [f"{len(lines):,} errors."]] if len(lines) > 1 else lines


def _labelled(label: Toned, message: str) -> Line:
    """Wraps between words on a terminal. In a file or a pipe, the message stays on one line."""
    if not sys.stderr.isatty() or "\n" in message:
        return [label, message]
    from textwrap import wrap

    room = max(shutil.get_terminal_size().columns - len(label.text), 20)
    lines = wrap(message, room, break_long_words=False, break_on_hyphens=False)
    return [label, ("\n" + " " * len(label.text)).join(lines)]


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_document(text: str) -> None:
    """A file or a pipe gets exactly this text, as UTF-8."""
    if sys.stdout.isatty():
        click.echo(visible(text), nl=bool(text) and not text.endswith("\n"))
    else:
        click.echo(text.encode(), nl=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def working(text: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner on standard error if the block takes a while, and yields a function that
    changes its text. Inside the block, print only with `note`."""
    done = threading.Event()

    def update(new: str) -> None:
        nonlocal text
        text = new

    def spin() -> None:
        if done.wait(_SPINNER_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")
        console = Console(stderr=True)
        with Live(spinner, console=console, transient=True, redirect_stdout=False):
            while not done.is_set():
                spinner.update(text=Text(one_line(text)))
                done.wait(0.1)

    if not sys.stderr.isatty():
        yield update
        return
    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        done.set()
        thread.join()
