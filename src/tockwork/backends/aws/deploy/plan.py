"""What a deploy is to make of the job files. It needs no AWS, so `validate` uses it too."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tockwork.backends.aws.deploy import bundle, grants
from tockwork.backends.aws.named.platforms import resource_name
from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs.project import Project
from tockwork.jobs.workers import DEFAULT, is_on_fargate, runs_code, worker_for

_FUNCTION_NAME_CHARACTERS = 64
_POLICIES_OF_GRANTS = 8
"""One is inline. A role takes ten managed ones, of which the stack may use three itself."""


@dataclass(frozen=True)
class WorkerPlan:
    name: str | None
    """None for the shared worker."""
    settings: Mapping[str, Any]
    code: bundle.Code | None
    requirements: tuple[Path, ...]
    grants: list[dict[str, Any]]
    """Policy documents."""

    @property
    def on_fargate(self) -> bool:
        return is_on_fargate(self.settings)

    @property
    def field(self) -> str:
        return "settings.worker" if self.name is None else f"settings.workers.{self.name}"


@dataclass(frozen=True)
class Plan:
    code: bundle.Code
    shared: WorkerPlan
    named: dict[str, WorkerPlan]
    warnings: list[str]


def plan_for(stack: str, project: Project, state: Path | None = None) -> Plan:
    """Raises InvalidJobs for workers that cannot be made, and TooLarge for too much code."""
    settings = project.settings or {}
    workers = settings.get("workers", {})
    # Beside a default worker the shared one runs nobody's code, and so needs none.
    shares_code = DEFAULT not in workers
    code = bundle.find_code(project.files, state, project.imported, must_fit=shares_code)
    warnings = [f"Left out of the bundle: {', '.join(code.left_out)}."] if code.left_out else []
    problems: list[Problem] = []

    def plan(name: str | None, own: Mapping[str, Any]) -> WorkerPlan:
        has_code = name is not None or shares_code
        worker = WorkerPlan(
            name,
            own,
            code if has_code else None,
            _requirements(project, code, name, own) if has_code else (),
            grants.as_policies(grants.grants_for(project.specs.values(), settings, name)),
        )
        problems.extend(_problems(stack, worker))
        if len(worker.grants) > (room := _room_for_grants(own)):
            if not own.get("policies"):
                problems.append(Problem(_too_many(worker), field=f"{worker.field}.policies"))
            warnings.append(f"Not all were granted: {_too_many(worker)}.")
            del worker.grants[room:]
        return worker

    shared = plan(None, settings.get("worker", {}))
    named = {name: plan(name, own) for name, own in workers.items()}
    if problems:
        raise InvalidJobs(list(map(project.place, problems)))
    return Plan(code, shared, named, warnings)


def _requirements(
    project: Project, code: bundle.Code, name: str | None, own: Mapping[str, Any]
) -> tuple[Path, ...]:
    """Its own list, or else those beside the job files, unless a folder's code is others' work."""
    if written := own.get("requirements"):
        beside = project.place(Problem("", field="settings.workers")).file or "."
        return (Path(beside).parent.resolve() / written,)
    workers = (project.settings or {}).get("workers", {})
    users: dict[Path, set[str | None]] = {}
    for spec in project.specs.values():
        if runs_code(spec.steps):
            worker = worker_for(spec.worker, spec.steps, workers)
            users.setdefault(Path(spec.folder or "."), set()).add(worker)
    # A list serves the folders below it too.
    return tuple(
        file
        for folder in code.folders
        if (file := folder / "requirements.txt").is_file()
        and (
            not (below := [some for one, some in users.items() if one.is_relative_to(folder)])
            or any(name in some for some in below)
        )
    )


def _problems(stack: str, worker: WorkerPlan) -> list[Problem]:
    problems = [
        Problem(f"there is no file {os.path.relpath(file)}", field=f"{worker.field}.requirements")
        for file in worker.requirements
        if not file.is_file()
    ]
    if len(function := resource_name(stack, worker.name or "")) > _FUNCTION_NAME_CHARACTERS:
        message = (
            f"its function would be {function}, and Lambda allows a name only "
            f"{_FUNCTION_NAME_CHARACTERS} characters; shorten the worker's name"
        )
        problems.append(Problem(message, field=worker.field))
    return problems


def _room_for_grants(own: Mapping[str, Any]) -> int:
    managed = sum(isinstance(policy, str) for policy in own.get("policies", ()))
    return max(1, _POLICIES_OF_GRANTS - managed)


def _too_many(worker: WorkerPlan) -> str:
    return (
        "the jobs name more functions, roles, buckets and topics than one role can list; allow "
        f"them by pattern in {worker.field}.policies, or spread the jobs over named workers"
    )
