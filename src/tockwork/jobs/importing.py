"""Imports a Python job file in a child process, since its code may do anything."""

import codecs
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from tockwork.errors import Unavailable
from tockwork.jobs.reading import Failure, Reading

IMPORT_SECONDS = 30.0

_START = (
    "import sys; _, file, seconds, *sys.path[:] = sys.argv; "
    "from tockwork.worker.job_file_reader import main; main(file, float(seconds))"
)
_LOOK_SECONDS = 0.1
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.M)


class Abandoned(Unavailable):
    """The result of the import is no longer wanted."""


class Importer:
    """With `for_stack`, a module that only the folder's requirements.txt provides is installed for
    the import, as it will be on the stack. `is_stale` is asked while an import takes its time.
    `known` are earlier readings that still hold."""

    def __init__(
        self,
        *,
        for_stack: bool = False,
        is_stale: Callable[[Path], bool] = lambda file: False,
        known: Mapping[Path, Reading] | None = None,
    ) -> None:
        self._for_stack, self._is_stale, self._known = for_stack, is_stale, known or {}
        self.readings: dict[Path, Reading] = {}
        """By the path as it was given, whether or not the import succeeded."""

    def read(self, path: Path) -> Reading:
        file = path.parent.resolve() / path.name
        reading = self._known.get(path) or self._import(path, file)
        if (failure := reading.failure) and failure.missing_module:
            requirements = file.with_name("requirements.txt")
            if self._for_stack and requirements.is_file():
                reading = self._import_with(requirements, path, file, failure)
            else:
                failure.message += _advice(failure.missing_module, file.parent)
        self.readings[path] = reading
        return reading

    def top_level_code(self) -> tuple[Path, ...]:
        found = set()
        for reading in self.readings.values():
            for name, source in reading.sources.items():
                file = Path(source.file)
                module = file.parent if file.stem == "__init__" else file
                found.add([module, *module.parents][name.count(".")])
        return tuple(sorted(found))

    def _import_with(self, requirements: Path, path: Path, file: Path, first: Failure) -> Reading:
        from uv import find_uv_bin

        with TemporaryDirectory() as scratch:
            (excludes := Path(scratch, "excludes.txt")).write_text("tockwork")
            packages = f"{scratch}/packages"
            options = "--python", sys.executable, "--target", packages, "--excludes", excludes
            done = subprocess.run(
                [
                    find_uv_bin(),
                    "--quiet",
                    "pip",
                    "install",
                    "--no-editable",
                    *options,
                    "-r",
                    requirements,
                ],
                cwd=file.parent,
                capture_output=True,
                text=True,
            )
            if not done.returncode:
                return self._import(path, file, packages)
        cause = " ".join(done.stderr.split())
        first.message += f", and requirements.txt cannot be installed here: {cause}"
        return Reading(failure=first)

    def _import(self, path: Path, file: Path, *packages: str) -> Reading:
        paths = [os.path.abspath(one) for one in sys.path if one]  # noqa: PTH100
        with subprocess.Popen(
            [sys.executable, "-c", _START, file, str(IMPORT_SECONDS), *packages, *paths],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as child:
            try:
                report, stacks = self._wait(child, path)
            finally:
                # With whatever the import started.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
        try:
            return msgspec.json.decode(report, type=Reading)
        except msgspec.DecodeError:
            return Reading(failure=_ending(child.returncode, stacks.decode(errors="replace"), file))

    def _wait(self, child: "subprocess.Popen[bytes]", path: Path) -> tuple[bytes, bytes]:
        # The child ends itself in time, unless the import has taken its timer away.
        give_up_at = time.monotonic() + IMPORT_SECONDS + 10
        while True:
            has_ended = child.poll() is not None
            try:
                return child.communicate(timeout=_LOOK_SECONDS)
            except subprocess.TimeoutExpired as so_far:
                if has_ended:  # A copy that it forked holds the pipes.
                    return so_far.stdout or b"", so_far.stderr or b""
            if time.monotonic() > give_up_at:
                return b"", b"Timeout"
            if self._is_stale(path):
                raise Abandoned(f"{path} was no longer wanted as it was")


def _ending(status: int, stacks: str, file: Path) -> Failure:
    """From what faulthandler wrote: the main thread comes last, with its innermost call first."""
    main_thread = stacks.rpartition("(most recent call first):")[2]
    frames = [
        (codecs.decode(name.encode(), "unicode_escape", "replace"), int(line))
        for name, line in reversed(_FRAME.findall(main_thread))
    ]
    own = [one for one in frames if Path(one[0]).is_relative_to(file.parent)]
    if stacks.startswith("Timeout"):
        message = (
            f"was still being imported after {IMPORT_SECONDS:g} s; "
            "move slow work into a function, or under `if __name__ == '__main__':`"
        )
    elif status < 0:
        message = f"crashes when it is imported: {signal.strsignal(-status)}"
    else:
        message = f"exits with status {status} when it is imported"
        if not frames and stacks.strip():
            message += f": {stacks.strip().splitlines()[-1]}"
    return Failure(message, [one for one in own if "site-packages" not in one[0]])


def _advice(module: str, folder: Path) -> str:
    top = module.partition(".")[0]
    for project in (folder, *folder.parents):
        for environment in (project / ".venv", project / "venv"):
            installed = environment.glob("lib/python*/site-packages")
            has_it = any((one / top).is_dir() or (one / f"{top}.py").exists() for one in installed)
            if has_it and environment.resolve() != Path(sys.prefix).resolve():
                return (
                    f"; it is in {environment}, but jobs run in Tockwork's environment: "
                    f"install Tockwork there, and use {environment}/bin/tockwork"
                )
    return f"; jobs run in Tockwork's environment, {sys.prefix}"
