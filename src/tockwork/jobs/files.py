"""Finds job files. A project's folder also holds code, data and other tools' settings."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from tockwork import actions, limits
from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs.document import Document
from tockwork.jobs.model import JOB_KEYS, keys_of
from tockwork.jobs.python_file import uses_decorator
from tockwork.jobs.settings import Settings
from tockwork.parsing.decoding import decode
from tockwork.parsing.spelling import nearest

SUFFIXES = (".yaml", ".yml", ".json")
PYTHON_NAME = "jobs.py"

_NOT_SEARCHED = frozenset({"__pycache__", "node_modules", "site-packages"})
_MARKS_OF_A_TOOLS_FOLDER = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "tockwork.db"})
_MISTYPED_SUFFIX = re.compile(r"\.(ymal|yalm|yam|yaml?l|ym|jsn|(ya?ml|json)\.txt)\Z", re.I)

_ACTION_KEY = re.compile(r"\b(?:action|steps)[\"']?\s*:")
_ACTION_KIND = re.compile(r"\bkind[\"']?\s*:\s*[\"']?([\w-]+)", re.I)
_JOBS_KEY = re.compile(r"^[\"']?jobs[\"']?\s*:(?!\s*[\[-])", re.M)
_MEANT_FOR_US = re.compile(r'^(?:settings|stacks):|\A\s*\{\s*"jobs"\s*:\s*\{', re.M)
_OTHER_TOOLS_KEYS = re.compile(r"^(?:AWSTemplateFormatVersion|Resources|apiVersion):", re.M)
_INNER_KEYS = {
    "jobs": JOB_KEYS,
    "defaults": JOB_KEYS,
    "settings": keys_of(Settings),
    "stacks": ["vars", "settings"],
}
_OUTER_KEY = re.compile(r"\b(?:job|set+ing|stack|default)s?[\"']?\s*:", re.I)
_HEAD_BYTES = 256 * limits.KB
"""How much of a file has to show that it holds jobs, so that large data is never read."""


def candidates(folder: Path, ignore: Collection[Path]) -> Iterator[Path]:
    """The files that might hold jobs, in a steady order."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        folders[:] = sorted(name for name in folders if is_searched(here / name, ignore))
        for name in sorted(files):
            if may_hold_jobs(name) and (here / name).is_file():
                yield here / name


def may_hold_jobs(name: str) -> bool:
    named_so = name.lower().endswith(SUFFIXES) or _MISTYPED_SUFFIX.search(name)
    return bool(named_so or name == PYTHON_NAME) and not name.startswith(".")


def anchored(path: Path) -> Path:
    """The absolute path with its links kept, so that it leads to whatever they point at later."""
    here, as_typed = Path.cwd(), Path(os.environ.get("PWD", ""))
    if as_typed.is_absolute() and as_typed.resolve() == here:
        here = as_typed
    parts = (here / path).parts
    # Going up from a link leads out of its target, so only what follows can keep its links.
    climbed = max((at + 1 for at, part in enumerate(parts) if part == ".."), default=1)
    return Path(*parts[:climbed]).resolve().joinpath(*parts[climbed:])


def real_place(file: Path) -> Path:
    """With its folder resolved, but under its own name if it is a link."""
    return file.parent.resolve() / file.name


def is_searched(folder: Path, ignore: Collection[Path]) -> bool:
    if folder.name.startswith(".") or folder.name in _NOT_SEARCHED or folder.resolve() in ignore:
        return False
    if not os.access(folder, os.R_OK | os.X_OK):
        return False
    return not any((folder / mark).exists() for mark in _MARKS_OF_A_TOOLS_FOLDER)


def holds_jobs(path: Path) -> bool:
    """Whether a search of its folder would take this file for a job file, sound or not."""
    try:
        if path.suffix == ".py":
            return path.name == PYTHON_NAME and uses_decorator(path.read_bytes())
        return read_if_job_file(path) is not None
    except (FileNotFoundError, IsADirectoryError):
        return False
    except (InvalidJobs, OSError):
        return True


def read_document(path: Path) -> Document:
    """Raises InvalidJobs or OSError."""
    content = read_content(path)
    try:
        return Document(decode(content), str(path))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = "is not UTF-8 text; save it as UTF-8"
        raise InvalidJobs([Problem(message, file=str(path), line=line)]) from None


def read_content(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(limits.JOB_FILE_BYTES + 1)
    if len(content) > limits.JOB_FILE_BYTES:
        message = f"is larger than {limits.JOB_FILE_BYTES // limits.MB} MB; split it into several"
        raise InvalidJobs([Problem(message, file=str(path))])
    return content


def read_if_job_file(path: Path) -> Document | None:
    """Reads a file that was found in a folder. One that resembles a job file counts as one,
    however broken it is, so that a typo gives an error and not a quiet loss of jobs."""
    with path.open("rb") as file:
        # Dropping zero bytes reveals a UTF-16 file's keys, so that it is refused and not skipped.
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    has_action = _ACTION_KEY.search(head) and any(
        kind.lower() in actions.KINDS for kind in _ACTION_KIND.findall(head)
    )
    if _JOBS_KEY.search(head) or (has_action and not _OTHER_TOOLS_KEYS.search(head)):
        if not path.name.lower().endswith(SUFFIXES):
            message = "looks like a job file, but its name does not end in .yaml, .yml or .json"
            raise InvalidJobs([Problem(message, file=str(path))])
        return read_document(path)
    if path.stat().st_size > _HEAD_BYTES or not _OUTER_KEY.search(head):
        return None
    try:
        document = read_document(path)
    except InvalidJobs:
        if _MEANT_FOR_US.search(head):
            raise
        return None
    return document if _has_job_file_keys(document.data) else None


def _has_job_file_keys(data: object) -> bool:
    """Whether a key and what is under it are those of a job file, or nearly."""
    for key, inner in data.items() if isinstance(data, dict) else ():
        meant = nearest(key, _INNER_KEYS) if isinstance(inner, dict) else None
        if meant:
            mappings = inner.values() if meant in ("jobs", "stacks") else [inner]
            keys = {key for one in mappings if isinstance(one, dict) for key in one}
            if sum(bool(nearest(key, _INNER_KEYS[meant])) for key in keys) > len(keys) / 2:
                return True
    return data == {"jobs": {}}
