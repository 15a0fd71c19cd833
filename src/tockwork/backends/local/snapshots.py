"""What the served files look like now. Comparing two snapshots finds a change however it was
made: file system events miss a link that is moved, and a folder that is replaced."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tockwork.jobs import files

Stamp = tuple[int, ...]
Snapshot = dict[str, Stamp]


def is_code(path: str) -> bool:
    """A served folder itself counts, and ends in a slash."""
    name = path.rpartition("/")[2]
    return not name or name.endswith((".py", ".env")) or name.startswith(".env.")


def glance(paths: Iterable[Path | str]) -> Snapshot:
    """Only these paths, through any links."""
    return {str(path): _stamp(str(path)) for path in paths}


def as_of(began: int, paths: Iterable[str]) -> Snapshot:
    """For files that were read after this time. One that has changed since will seem changed."""
    found, now = glance(paths), time.time_ns()
    return {path: () if one and began <= one[-1] <= now else one for path, one in found.items()}


def survey(paths: Sequence[Path], state: Path) -> Snapshot:
    """All that may be a job file or code. Beside a file that is served by name, only code."""
    snapshot: Snapshot = {}
    for path in paths:
        if path.is_dir():
            _walk(path, state, snapshot, job_files=True)
        else:
            snapshot[str(path)] = _stamp(str(path))
    for folder in {path.parent for path in paths if not path.is_dir()}:
        _walk(folder, state, snapshot, job_files=False)
    return snapshot


def _walk(top: Path, state: Path, snapshot: Snapshot, *, job_files: bool) -> None:
    snapshot[f"{top}/"] = _stamp(str(top))[:2]
    seen: set[Stamp] = set()
    for parent, folders, names in os.walk(top, followlinks=True):
        identity = _stamp(parent)[:2]
        if identity in seen:  # A link back to a folder above.
            folders.clear()
            continue
        seen.add(identity)
        folders[:] = sorted(one for one in folders if files.is_searched(Path(parent, one), [state]))
        for name in names:
            if is_code(name) or (job_files and files.may_hold_jobs(name)):
                path = f"{parent}/{name}"
                snapshot[path] = _stamp(path)


def _stamp(path: str) -> Stamp:
    """With the change time, since a copy may keep both the size and the modification time."""
    with suppress(OSError):
        found = os.stat(path)  # noqa: PTH116 - A survey makes thousands, and paths are slow.
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return ()
