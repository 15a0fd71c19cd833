"""Reading the files, and the standard input, that a command is given."""

import os
import sys
from pathlib import Path

from tockwork import limits
from tockwork.errors import TockworkError, TooLarge
from tockwork.parsing.decoding import decode


def with_home(path: str | Path) -> Path:
    """No shell expands the `~` in `@~/input.json` or `--state=~/jobs`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on `~draft`)


def read_text(path: str, most: int) -> str:
    """`-` is standard input. Line ends stay as they are."""
    name = "standard input" if path == "-" else path
    if path == "-":
        content = sys.stdin.buffer.read(most + 1)
    else:
        with with_home(path).open("rb") as file:
            content = file.read(most + 1)
    if len(content) > most:
        size = f"{most // limits.MB} MB" if most >= limits.MB else f"{most // limits.KB} KB"
        raise TooLarge(f"{name} is larger than {size}")
    try:
        return decode(content)
    except UnicodeDecodeError:
        raise TockworkError(f"{name} is not UTF-8 text; save it as UTF-8") from None
