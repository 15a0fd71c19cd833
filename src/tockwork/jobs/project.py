"""Job files, read, compiled and checked as a whole: the one call behind every command that
takes paths."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs import graph, loader
from tockwork.jobs.compile import AppliedBy, Backend, compile_job, origin_of
from tockwork.jobs.defaults import handler_in, parents_in
from tockwork.jobs.importing import Importer
from tockwork.jobs.settings import check_settings
from tockwork.jobs.spec import Draft, Edge, Spec

Compiled = dict[str, tuple[object, Draft]]
"""By job: all that it was compiled from, and the result."""


@dataclass(frozen=True)
class Project:
    drafts: list[Draft]
    definitions: dict[str, dict[str, Any]]
    settings: dict[str, Any] | None
    """None when no file has any, which leaves an installation's settings as they are."""
    warnings: list[Problem]
    files: list[Path]
    stacks: list[str]
    """The stacks that the files name."""
    place: Callable[[Problem], Problem]
    """Finds the file and line of a problem that a server reported by job and field."""
    imported: tuple[Path, ...] = ()
    """The project's top-level packages and modules that its Python job files import."""

    @property
    def specs(self) -> dict[str, Spec]:
        return {draft.name: draft.spec for draft in self.drafts}


def load_project(
    paths: loader.Paths,
    *,
    now: int,
    stack: str | None = None,
    backend: Backend = "local",
    applied_by: AppliedBy = "apply",
    installed_settings: Mapping[str, Any] | None = None,
    check_graph: bool = True,
    ignore: loader.Paths = (),
    importer: Importer | None = None,
    compiled: Compiled | None = None,
    texts: Mapping[Path, str] = {},
) -> Project:
    """Raises InvalidJobs with every error, in the order of the files' lines.

    `installed_settings` hold when the files have none. Without `check_graph`, parents and handlers
    may be jobs that are not in the files. `ignore` names folders not to search. A caller that
    loads the same paths again and again keeps `compiled`, and so pays only for what has changed.
    `texts` stand for the contents of files.
    """
    importer = importer or Importer(for_stack=backend == "aws")
    loaded = loader.read(paths, stack=stack, ignore=ignore, importer=importer, texts=texts)
    errors, warnings = list(loaded.problems), list(loaded.warnings)
    settings = None
    # A file that could not be read may be the one that has the settings.
    effective = (installed_settings or {}) if loaded.complete else None
    if loaded.settings is not None:
        try:
            effective = settings = check_settings(loaded.settings)
        except InvalidJobs as refusal:
            errors += refusal.problems
            effective = None

    @cache
    def locate(file: str) -> tuple[str, str]:
        folder = Path(file).parent.resolve()
        return str(folder), str(folder / Path(file).name)

    drafts: list[Draft] = []
    shared = msgspec.json.encode(effective)
    if compiled and loaded.complete:
        for gone in compiled.keys() - loaded.definitions.keys():
            del compiled[gone]
    for name, definition in loaded.definitions.items():
        if name in loaded.unfilled:
            continue
        folder, file = locate(loaded.file_of(name))
        source = None if compiled is None else (msgspec.json.encode(definition), file, shared)
        if compiled and name in compiled and compiled[name][0] == source:
            drafts.append(compiled[name][1])
            continue
        try:
            draft, cautions = compile_job(
                name, definition, settings=effective, folder=folder, backend=backend, now=now
            )
        except InvalidJobs as refusal:
            errors += refusal.problems
            continue
        warnings += cautions
        drafts.append(replace(draft, origin=origin_of(definition, file, applied_by)))
        if compiled is not None and not cautions:
            compiled[name] = source, drafts[-1]

    if check_graph and loaded.complete:
        specs = {draft.name: draft.spec for draft in drafts}
        errors += graph.check(
            {name: specs.get(name) or _stand_in(job) for name, job in loaded.definitions.items()}
        )
    if errors:
        raise InvalidJobs(_placed(errors, loaded))
    return Project(
        drafts,
        loaded.definitions,
        settings,
        _placed(warnings, loaded),
        loaded.files,
        loaded.stacks,
        loaded.place,
        importer.top_level_code(),
    )


def _stand_in(refused: Any) -> Spec:
    """Keeps a refused job in the graph, so that its references are checked in the same pass."""
    edges = tuple(Edge(parent, (parent,)) for parent in parents_in(refused))
    return Spec(steps=(), edges=edges, on_failure=handler_in(refused))


def _placed(problems: list[Problem], loaded: loader.Loaded) -> list[Problem]:
    """A fault in `defaults` or in an anchor is reported once, however many jobs share it."""
    first: dict[Problem, Problem] = {}
    jobs: Counter[Problem] = Counter()
    for problem in dict.fromkeys(map(loaded.place, problems)):
        fault = problem._replace(job=None) if problem.field and problem.line else problem
        first.setdefault(fault, problem)
        jobs[fault] += 1
    told = [
        problem._replace(message=f"{problem.message} (in {jobs[fault]:,} jobs)")
        if jobs[fault] > 1
        else problem
        for fault, problem in first.items()
    ]
    return sorted(told, key=lambda problem: (problem.file or "", problem.line or 0))
