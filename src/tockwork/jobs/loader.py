"""Reads files and folders into plain definitions, which still know where they were written."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs import files
from tockwork.jobs.defaults import spare_handlers
from tockwork.jobs.document import Document
from tockwork.jobs.importing import Importer
from tockwork.jobs.job_file import JobFile
from tockwork.jobs.paths import path_of
from tockwork.jobs.python_file import PythonFile, share_out
from tockwork.parsing.spelling import suggestion_or_choices

Paths = Iterable[str | os.PathLike[str]]
File = JobFile | PythonFile


class Loaded:
    """What the files say, not yet validated as jobs."""

    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self.settings: dict[str, Any] | None = None
        """None when no file has any, which leaves an installation's settings as they are."""
        self.files: list[Path] = []
        self.stacks: list[str] = []
        """The stacks that the files name."""
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.complete = True
        """False when a file could not be read, so that jobs may be missing."""
        self.unfilled: set[str] = set()
        self._file_of_job: dict[str, File] = {}
        self._file_of_setting: dict[str | int, File] = {}
        self._handler_heirs: list[str] = []

    def file_of(self, job: str) -> str:
        return self._file_of_job[job].file

    def place(self, problem: Problem) -> Problem:
        """Finds the file and line of a problem that names only a job and a field, or a setting."""
        if problem.line is not None:
            return problem
        if problem.job is not None:
            file = self._file_of_job.get(problem.job)
        else:
            path = path_of(problem.field)
            is_setting = len(path) > 1 and path[0] == "settings"
            file = self._file_of_setting.get(path[1]) if is_setting else None
        return file.place(problem) if file else problem

    def _add(self, file: File) -> None:
        self.files.append(Path(file.file))
        self.problems += file.problems
        self.warnings += file.warnings
        self.unfilled |= file.unfilled
        self.stacks += [stack for stack in file.stacks if stack not in self.stacks]
        for name, definition in file.definitions.items():
            if (first := self._file_of_job.setdefault(name, file)) is file:
                self.definitions[name] = definition
            else:
                message = f"duplicate job; it is also at {first.where(name)}"
                self.problems.append(file.place(Problem(message, name)))
        self._handler_heirs += [n for n in file.handler_heirs if self._file_of_job[n] is file]
        if file.settings is not None:
            self._add_settings(file, file.settings)

    def _add_settings(self, file: File, settings: dict[str, Any]) -> None:
        self.settings = self.settings or {}
        for key, value in settings.items():
            first = self._file_of_setting.setdefault(key, file)
            if self.settings.setdefault(key, value) != value:
                message = f"is set differently in {first.file}"
                self.problems.append(file.place(Problem(message, field=f"settings.{key}")))


def read(
    paths: Paths,
    *,
    stack: str | None = None,
    ignore: Paths = (),
    importer: Importer | None = None,
    texts: Mapping[Path, str] = {},
) -> Loaded:
    """Keeps what it can, and leaves the errors in `problems`. `ignore` names folders not to
    search, such as the state folder. `texts` stand for the contents of files."""
    loaded = Loaded()
    ignored = {Path(folder).resolve() for folder in ignore}
    everything = list(_job_files(paths, stack, ignored, importer or Importer(), texts))
    share_out([found for found in everything if isinstance(found, PythonFile)])
    for found in everything:
        if not isinstance(found, Problem):
            loaded._add(found)
        else:
            loaded.problems.append(found)
            loaded.complete = False
    if loaded._handler_heirs:
        spare_handlers(loaded.definitions, loaded._handler_heirs)
    if stack is not None and loaded.stacks and stack not in loaded.stacks:
        advice = suggestion_or_choices(stack, loaded.stacks)
        message = f"'{stack}' is not listed, so it gets no vars or settings of its own{advice}"
        loaded.warnings.append(Problem(message, field="stacks"))
    return loaded


def _job_files(
    paths: Paths,
    stack: str | None,
    ignore: Collection[Path],
    importer: Importer,
    texts: Mapping[Path, str],
) -> Iterator[File | Problem]:
    taken: set[Path] = set()

    def take(path: Path, named: bool) -> list[File | Problem] | None:
        """None for a file that holds something else."""
        try:
            if (real := path.resolve()) in taken:
                return []
            if path.suffix == ".py":
                if not named and not files.holds_jobs(path):
                    return None
                taken.add(real)
                return [PythonFile(path, importer, named=named)]
            if path in texts:
                return [JobFile(Document(texts[path], str(path)), stack)]
            document = files.read_document(path) if named else files.read_if_job_file(path)
            if document is None:
                return None
            taken.add(real)
            return [JobFile(document, stack)]
        except InvalidJobs as error:
            return list(error.problems)
        except OSError as error:
            return [Problem(f"cannot be read: {error.strerror}", file=str(path))]

    for path in map(Path, paths):
        if not path.is_dir():
            yield from take(path, named=True) or ()
            continue
        held = [take(file, named=False) for file in files.candidates(path, ignore)]
        if all(found is None for found in held):
            message = (
                "has no job files (.yaml, .yml or .json, with the key 'jobs'; "
                "or jobs.py, with @tockwork.job)"
            )
            yield Problem(message, file=str(path))
        for found in held:
            yield from found or ()
