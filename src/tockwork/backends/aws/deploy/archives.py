"""Builds the zip files of a deploy, and checks that each fits where it is to run."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

from tockwork.backends.aws.deploy import build, bundle
from tockwork.backends.aws.deploy.build import STACK_ROOT, Report
from tockwork.backends.aws.deploy.plan import Plan, WorkerPlan
from tockwork.backends.aws.named.wiring import WORKERS_FILE
from tockwork.errors import TockworkError, TooLarge
from tockwork.limits import MB

UNPACKED_BYTES = 4096 * MB
"""Lambda's temporary folder must hold it beside its zip file, and leave the jobs their room."""
_BYTECODE_FACTOR = 3
"""No package grows by as much when it is compiled."""


class Archive(NamedTuple):
    file: Path
    size: int
    """Unpacked."""
    fetched: bool = False
    """Its worker fetches it from S3 on starting, since it is no function's package."""


@dataclass
class Archives:
    entry_points: Archive
    shared: Archive
    named: dict[str, Archive] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        every = self.entry_points, self.shared, *self.named.values()
        return list(dict.fromkeys(one.file for one in every))


def build_archives(
    plan: Plan, workers: Mapping[str, Any], scratch: Path, architecture: str, report: Report
) -> Archives:
    """`workers` is what the shared worker is told of the named ones."""
    functions = build.files_under(STACK_ROOT / "functions", ["__pycache__"])
    build.copy_files(functions, entry_points := scratch / "functions")
    shared = _fill(plan.shared, scratch, architecture, report)
    if workers:
        (shared / WORKERS_FILE).write_text(json.dumps(workers, sort_keys=True))
    _check(plan.shared, shared)
    archives = Archives(_zipped(entry_points, "functions-"), _zipped(shared, "worker-"))

    folders: dict[tuple[Path, ...], Path] = {}
    for name, worker in plan.named.items():
        if worker.requirements not in folders:
            folders[worker.requirements] = _fill(worker, scratch, architecture, report)
        _check(worker, folder := folders[worker.requirements])
        if worker.on_fargate or not bundle.fits(*_measure(folder)):
            archives.named[name] = _zipped(folder, fetched_prefix(name))._replace(fetched=True)
        else:
            archives.named[name] = _zipped(folder, "runner-")
    return archives


def fetched_prefix(worker: str) -> str:
    """The worker's role may read what begins so, and thus an old bundle during a deploy."""
    return f"bundle.{worker}."


def check_sizes(plan: Plan, architecture: str, report: Report) -> list[str]:
    """Raises TooLarge, as a deploy would. Gives warnings about what could not be installed."""
    warnings, folders = [], {}
    with TemporaryDirectory() as scratch:
        for worker in (plan.shared, *plan.named.values()):
            if worker.code is None or (worker.on_fargate and not worker.requirements):
                continue
            try:
                if worker.requirements not in folders:
                    folders[worker.requirements] = _fill(
                        worker, Path(scratch), architecture, report, compiled=False
                    )
            except TockworkError as error:
                warnings.append(f"{worker.field} could not be built. {error}")
                continue
            _check(worker, folder := folders[worker.requirements])
            if not _fits(worker, *(_BYTECODE_FACTOR * one for one in _measure(folder))):
                build.compile_bytecode(folder, report)
                _check(worker, folder)
    return warnings


def _fill(
    worker: WorkerPlan, scratch: Path, architecture: str, report: Report, *, compiled: bool = True
) -> Path:
    folder = Path(mkdtemp(dir=scratch))
    entry_point = "worker.py" if worker.name is None else "runner.py"
    build.copy_files({entry_point: STACK_ROOT / "functions" / entry_point}, folder)
    if worker.code:
        bundle.copy_code(worker.code, folder / "jobs")
    if worker.requirements:
        report(f"Installing {', '.join(map(os.path.relpath, worker.requirements))}")
        bundle.install(worker.requirements, folder, architecture)
    if compiled:
        build.compile_bytecode(folder, report)
    return folder


def _measure(folder: Path) -> tuple[int, int]:
    files = build.files_under(folder).values()
    return sum(file.stat().st_size for file in files), len(files)


def _fits(worker: WorkerPlan, size: int, files: int) -> bool:
    if worker.name is None:
        return bundle.fits(size, files)
    return worker.on_fargate or size <= UNPACKED_BYTES


def _check(worker: WorkerPlan, folder: Path) -> None:
    size, files = _measure(folder)
    if _fits(worker, size, files):
        return
    if worker.name is None:
        raise bundle.too_large(f"take {size // MB:,} MB in {files:,} files")
    raise TooLarge(
        f"The code and requirements of the worker {worker.name} take {size // MB:,} MB, and on "
        f"Lambda may take {UNPACKED_BYTES // MB:,} MB. Give it 'runsOn: fargate'."
    )


def _zipped(folder: Path, prefix: str) -> Archive:
    """Named after its content."""
    build.zip_folder(folder, zipped := folder.with_suffix(".zip"))
    with zipped.open("rb") as content:
        name = f"{prefix}{file_digest(content, 'sha256').hexdigest()[:20]}.zip"
    return Archive(zipped.replace(zipped.with_name(name)), _measure(folder)[0])
