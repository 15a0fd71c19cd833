"""The build recipe: Lambda's wheels and bytecode, made on any machine without a container.

`sam build` runs this module before anything is installed, so it needs only the standard library.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from tockwork.errors import TockworkError

PYTHON_VERSION = "3.13"
PLATFORMS = {"arm64": "aarch64-manylinux_2_34", "x86_64": "x86_64-manylinux_2_34"}
"""By Lambda's names for them. Its Python runs on Amazon Linux 2023, which has glibc 2.34."""

PACKAGE = Path(__file__).resolve().parents[3]
_SHIPPED = Path(__file__).resolve().parent / "shipped"
STACK_ROOT = _SHIPPED if _SHIPPED.is_dir() else PACKAGE.parents[1]
"""Holds `template.yaml` and what it is built from. The wheel's build copies them to `shipped`."""
_PROJECT = STACK_ROOT / "pyproject.toml"
_REQUIREMENTS = STACK_ROOT / "infra" / "requirements.txt"
_LAPTOP_ONLY = ("cli", "console", "backends/local", "backends/memory", "backends/aws/deploy")
_FOLDER_TO_DOS = 0x10

Report = Callable[[str], None]


def build_library(target: Path, architecture: str, report: Report) -> None:
    """Fills `target` with the layer that all the functions share."""
    packages = target / "python"
    install(packages, architecture, "--no-deps", "--no-build", f"--requirements={_REQUIREMENTS}")
    copy_files({f"tockwork/{name}": file for name, file in _sources().items()}, packages)
    version = tomllib.loads(_PROJECT.read_text(encoding="utf-8"))["project"]["version"]
    (about := packages / f"tockwork-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: tockwork\nVersion: {version}\n")
    compile_bytecode(packages, report)


def library_digest(architecture: str) -> str:
    """Changes whenever `build_library` would give something else."""
    digest = hashlib.sha256(architecture.encode())
    recipe = {"project": _PROJECT, "pins": _REQUIREMENTS, "recipe": Path(__file__)}
    for name, file in (recipe | _sources()).items():
        digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def install(target: Path, architecture: str, *arguments: str, cwd: Path | None = None) -> None:
    done = _uv(
        *("pip", "install", "--target", str(target), "--python", sys.executable),
        *("--python-version", PYTHON_VERSION, "--python-platform", PLATFORMS[architecture]),
        *("--link-mode", "copy", *arguments),
        cwd=cwd,
    )
    if done.returncode:
        raise TockworkError(
            f"The requirements could not be installed for Python {PYTHON_VERSION} on Linux "
            f"{architecture}. Fix this, and deploy again:\n{done.stderr.strip()}"
        )
    # Scripts begin with this machine's path to Python.
    shutil.rmtree(target / "bin", ignore_errors=True)
    (target / ".lock").unlink(missing_ok=True)


def compile_bytecode(folder: Path, report: Report) -> None:
    """Lambda cannot write bytecode, and without it a cold start takes over twice as long."""
    python = find_python()
    if python is None:
        report(
            f"Python {PYTHON_VERSION} was not found, so the functions get no bytecode and will "
            "start more slowly. Install it before the next upgrade."
        )
        return
    # A zip keeps no file times, by which ordinary bytecode is checked. A file that does not
    # compile is no error here: packages ship such files, and never import them.
    options = "-qq", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(folder)
    subprocess.run([python, "-I", "-W", "ignore", "-m", "compileall", *options, str(folder)])


def find_python() -> str | None:
    """Lambda's version of Python, which uv downloads if the machine has none."""
    find = "python", "find", "--no-project", PYTHON_VERSION
    if (found := _uv(*find)).returncode:
        _uv("python", "install", "--no-bin", PYTHON_VERSION)
        found = _uv(*find)
    return found.stdout.strip() or None


def find_uv() -> str:
    uv = shutil.which("uv", path=sysconfig.get_path("scripts")) or shutil.which("uv")
    if uv is None:
        raise TockworkError("Building needs uv. Install it with `pip install uv`, and try again.")
    return uv


def copy_files(files: dict[str, Path], target: Path) -> None:
    for name, file in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / name)


def zip_folder(folder: Path, archive: Path) -> None:
    """The same files give the same bytes, and Lambda may read them whatever the user's umask."""
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in sorted(folder.rglob("*")):
            entry = zipfile.ZipInfo(name := path.relative_to(folder).as_posix())
            if path.is_file():
                entry.external_attr = (0o100755 if os.access(path, os.X_OK) else 0o100644) << 16
                zipped.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=3)
            elif path.is_dir() and not any(path.iterdir()):
                entry = zipfile.ZipInfo(f"{name}/")
                entry.external_attr = 0o40755 << 16 | _FOLDER_TO_DOS
                zipped.writestr(entry, b"")


def files_under(folder: Path, skipping: Iterable[str] = ()) -> dict[str, Path]:
    skipped = tuple(f"{name}/" for name in skipping)
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*"))}
    return {
        name: file
        for name, file in files.items()
        if file.is_file() and not name.startswith(skipped)
    }


def _sources() -> dict[str, Path]:
    files = files_under(PACKAGE, _LAPTOP_ONLY)
    return {name: file for name, file in files.items() if "__pycache__" not in name}


def _uv(*arguments: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    # pyenv's Pythons need not be on the PATH, and its shims answer only for a selected version.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    path = [*os.get_exec_path(), *map(str, pyenv.glob(f"versions/{PYTHON_VERSION}*/bin"))]
    return subprocess.run(
        [find_uv(), "--quiet" if arguments[0] == "pip" else "--no-progress", *arguments],
        env=os.environ | {"PATH": os.pathsep.join(path), "PYENV_VERSION": PYTHON_VERSION},
        cwd=cwd,
        capture_output=True,
        text=True,
    )


if __name__ == "__main__":
    try:
        build_library(Path(sys.argv[1]), sys.argv[2], lambda line: print(line, file=sys.stderr))
    except TockworkError as error:
        sys.exit(str(error))
