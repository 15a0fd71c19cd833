"""What a worker is given: the jobs' code and their requirements."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import requires
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tockwork.backends.aws.account import Stack, explained
from tockwork.backends.aws.deploy import build
from tockwork.errors import TockworkError, TooLarge
from tockwork.limits import MB
from tockwork.parsing.decoding import decode

BUNDLE_BYTES = 135 * MB
"""What the library layer leaves of the 250 MB that Lambda allows a function."""
BUNDLE_FILES = 50_000
IGNORE_FILE = ".tockworkignore"

_CLUTTER = ("__pycache__", "*.pyc", "*.egg-info", ".git*", ".*_cache", ".DS_Store", IGNORE_FILE)
_PRIVATE = (
    *(".*", "*.env", "*.key", "*.p12", "*.pem", "*.pfx", "*.tfstate*", "id_ed25519", "id_rsa"),
    *("credentials", "credentials.json", "secrets"),
    *(f"secrets.{suffix}" for suffix in ("json", "toml", "txt", "yaml", "yml")),
)
_MARKS_OF_FOREIGN_FOLDERS = ("pyvenv.cfg", "conda-meta", "tockwork.db")
"""A virtual environment, a conda environment, and a local server's state, whatever their names."""
_NOT_IN_THE_WORKER = re.compile(r"(click|httptools|pydantic|pyyaml|rich|uv)")


class Code(NamedTuple):
    root: Path
    """The folder that the bundle mirrors: the nearest one above all job files."""
    folders: list[Path]
    files: dict[str, Path]
    left_out: list[str]
    subfolders: Sequence[str] = ()
    """Some hold no file, and a job may still count on them."""

    def folder_names(self) -> str:
        """For the stack's `JobFolders` output, which `folder_on_stack` reads."""
        inside = [folder.relative_to(self.root).as_posix() for folder in self.folders]
        return json.dumps({"root": self.root.name, "folders": inside})


def find_code(
    job_files: Sequence[Path],
    state: Path | None = None,
    imported: Sequence[Path] = (),
    *,
    must_fit: bool = True,
) -> Code:
    """`imported` are packages and modules that Python job files need, wherever they are. With
    `must_fit`, it gives up as soon as there is more than a function can hold."""
    folders = sorted({file.parent.resolve() for file in job_files})
    root = Path(os.path.commonpath([*folders, *(one.parent for one in imported)] or [Path.cwd()]))
    places = {*folders, *imported}
    subfolders = [folder.relative_to(root).as_posix() for folder in folders]
    code = Code(root, folders, {}, [], subfolders)
    size = 0
    for top in sorted(place for place in places if places.isdisjoint(place.parents)):
        if top in (Path.home().resolve(), Path(top.anchor)):
            raise TockworkError(
                f"A job file lies directly in {top}, all of which would be uploaded as its code. "
                "Move it to a folder of its own."
            )
        for path in _walk(top, code, state and state.resolve(), []) if top.is_dir() else [top]:
            if path.is_dir():
                subfolders.append(path.relative_to(root).as_posix())
                continue
            code.files[path.relative_to(root).as_posix()] = path
            size += path.stat().st_size
            if must_fit and not fits(size, len(code.files)):
                raise too_large("are too large")
    return code


def copy_code(code: Code, target: Path) -> None:
    build.copy_files(code.files, target)
    for name in code.subfolders:
        (target / name).mkdir(parents=True, exist_ok=True)
    if code.folders and code.root not in code.folders:
        # It marks the project's root, where modules are looked for too.
        (target / "setup.cfg").touch()


def fits(size: int, files: int) -> bool:
    """Whether it can be a function's package."""
    return size <= BUNDLE_BYTES and files <= BUNDLE_FILES


def too_large(finding: str) -> TooLarge:
    return TooLarge(
        f"The jobs' code and requirements {finding}, and the shared worker holds "
        f"{BUNDLE_BYTES // MB} MB in {BUNDLE_FILES:,} files. Add a worker named default to "
        f"settings.workers, which holds more, or name what is not needed in a {IGNORE_FILE} file "
        "beside the job file."
    )


def folder_on_stack(stack: str, folder: Path) -> str:
    """Where a local folder of job files lies in the bundle that was deployed, from any checkout."""
    return place_in_bundle(job_folders(stack), folder.resolve())


def place_in_bundle(folder_names: str, folder: Path) -> str:
    deployed = json.loads(folder_names)

    def ends_with(name: PurePosixPath) -> bool:
        return folder.parts[len(folder.parts) - len(name.parts) :] == name.parts

    def fit(name: PurePosixPath) -> tuple[bool, int]:
        return ends_with(deployed["root"] / name), len(name.parts)

    matches = filter(ends_with, map(PurePosixPath, deployed["folders"]))
    return str(max(matches, key=fit, default="."))


@cache
def job_folders(stack: str) -> str:
    with explained():
        return Stack(stack).outputs().get("JobFolders", '{"folders": []}')


def _walk(
    folder: Path, code: Code, state: Path | None, rules: list[tuple[Path, str]]
) -> Iterator[Path]:
    if (listed := folder / IGNORE_FILE).is_file():
        lines = map(str.strip, decode(listed.read_bytes()).splitlines())
        rules = [*rules, *((folder, line) for line in lines if line and line[0] != "#")]
    for path in sorted(folder.iterdir()):
        verdicts = [rule[0] == "!" for base, rule in rules if _matches(path, base, rule)]
        if _is_any(path, _CLUTTER) or verdicts[-1:] == [False] or _is_foreign(path, state):
            continue
        if not verdicts and _is_private(path, code.root):
            code.left_out.append(path.relative_to(code.root).as_posix())
        elif path.is_dir():
            yield path
            yield from _walk(path, code, state, rules)
        elif path.is_file():
            yield path


def _matches(path: Path, base: Path, rule: str) -> bool:
    pattern = rule.removeprefix("!").rstrip("/")
    name = path.relative_to(base).as_posix() if "/" in pattern else path.name
    return fnmatchcase(name, pattern.lstrip("/"))


def _is_any(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(path.name.lower(), pattern.lower()) for pattern in patterns)


def _is_private(path: Path, root: Path) -> bool:
    if path.is_symlink():
        target = path.resolve()
        if path.is_dir() or not target.is_relative_to(root) or _is_any(target, _PRIVATE):
            return True
    return _is_any(path, _PRIVATE)


def _is_foreign(path: Path, state: Path | None) -> bool:
    marks = (path / mark for mark in _MARKS_OF_FOREIGN_FOLDERS)
    return path == state or (path.is_dir() and any(mark.exists() for mark in marks))


def install(lists: Sequence[Path], target: Path, architecture: str) -> None:
    """The jobs' versions come before the library's, so they must be ones that Tockwork can use."""
    needed = [one for one in requires("tockwork") or () if not _NOT_IN_THE_WORKER.match(one)]
    constraints, excludes = target / "constraints.txt", target / "excludes.txt"
    constraints.write_text("\n".join(re.sub(r"\[.*?\]", "", one) for one in needed))
    excludes.write_text("tockwork")
    build.install(
        target / "packages",
        architecture,
        *("--no-editable", "--constraints", str(constraints), "--excludes", str(excludes)),
        *(f"--requirements={one}" for one in lists),
        cwd=lists[0].parent,
    )
    constraints.unlink()
    excludes.unlink()
