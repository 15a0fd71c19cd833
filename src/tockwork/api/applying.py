"""Jobs from and to files: over HTTP, and in the process of a server that watches its files."""

import dataclasses
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tockwork import limits
from tockwork.api import schemas
from tockwork.api.backend import Backend, BackendKind
from tockwork.api.errors import problem_json
from tockwork.api.presenting import definition_of
from tockwork.api.routing import Body, PageToken
from tockwork.engine.commands import catalog
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation, job_views
from tockwork.engine.records import Author, Job, job_key
from tockwork.engine.rules import retention
from tockwork.errors import InvalidJobs, Problem, Unavailable
from tockwork.jobs.spec import Draft, Origin
from tockwork.schedule.instants import SECOND

if TYPE_CHECKING:
    from tockwork.jobs.project import Project

_SPARED = (
    "is no longer in the files. It is disabled and not deleted, since it has run-time schedules or "
    "remembers outputs; `tockwork delete` removes it with those"
)
_TIME_FOR_CHANGES = 18 * SECOND
"""API Gateway waits 30 seconds, and the batch under way at the deadline still has to finish."""
_DETAIL_BYTES = 1 * limits.MB
_EXPORT_BYTES = 3 * limits.MB

Place = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")]


class FiledJob(Body):
    """`folder` holds the job's code; on AWS it is relative to the deployed bundle."""

    definition: dict[str, Any]
    file: Place = ""
    folder: Place | None = None


class Application(Body):
    """`prune` deletes the jobs that came from files and are not in this request. A deploy prunes
    only jobs that a deploy applied, or that came from the same files. Without `settings`, the
    stored ones are kept."""

    jobs: dict[str, FiledJob]
    settings: dict[str, Any] | None = None
    applied_by: Literal["apply", "deploy"] = "apply"
    prune: bool = False
    dry_run: bool = False


def apply_jobs(backend: Backend, body: Application, author: Author) -> schemas.Applied:
    """Check jobs and settings together, then save them. If any is invalid, nothing changes."""
    from tockwork.jobs.compile import compile_job, origin_of
    from tockwork.jobs.settings import check_settings

    engine, now = backend.engine, backend.engine.now()
    settings = None if body.settings is None else check_settings(body.settings)
    effective = installation.settings(engine) if settings is None else settings
    drafts, errors, warnings = [], [], []
    for name, job in body.jobs.items():
        try:
            draft, cautions = compile_job(
                name,
                job.definition,
                settings=effective,
                folder=job.folder or backend.folder,
                backend=backend.kind,
                now=now,
            )
        except InvalidJobs as error:
            errors += error.problems
            continue
        warnings += cautions
        drafts.append(replace(draft, origin=origin_of(job.definition, job.file, body.applied_by)))
    if errors:
        raise InvalidJobs(errors)
    if backend.kind == "aws" and body.applied_by == "apply":
        _check_workers_unchanged(engine, effective)
        drafts = _still_deployed(engine, drafts)
    files = {job.file for job in body.jobs.values() if job.file}
    is_pruned = partial(retention.pruned_by_apply, applied_by=body.applied_by, files=files)
    if not body.dry_run:
        backend.reload_code()
    return _apply(
        engine,
        drafts,
        settings,
        warnings,
        author=Author(author.by, body.applied_by),
        backend=backend.kind,
        is_pruned=is_pruned if body.prune else None,
        dry_run=body.dry_run,
        deadline=now + _TIME_FOR_CHANGES if backend.kind == "aws" else None,
    )


def as_served(project: "Project", anchors: Mapping[Path, Path]) -> "Project":
    """Names each job's file and folder through the links in the served paths, so that a job stays
    the same when a link moves to a new release. `anchors` has each path that was read, absolute."""
    from tockwork.jobs.files import real_place

    places = {
        str(real_place(file)): next(
            anchor / file.relative_to(path)
            for path, anchor in anchors.items()
            if file.is_relative_to(path) and ".." not in file.relative_to(path).parts
        )
        for file in project.files
    }

    def placed(draft: Draft) -> Draft:
        assert draft.origin is not None
        if (file := places.get(draft.origin.file)) is None:
            raise Unavailable("the files were replaced while they were being read")
        spec = replace(draft.spec, folder=str(file.parent))
        return replace(draft, spec=spec, origin=replace(draft.origin, file=str(file)))

    drafts = list(map(placed, project.drafts))
    return dataclasses.replace(project, drafts=drafts, files=list(places.values()))


def apply_served(
    engine: Engine,
    project: "Project",
    paths: Iterable[str | os.PathLike[str]],
    *,
    backend: BackendKind = "local",
    rewritten: Container[str] = (),
) -> schemas.Applied:
    """Applies the files of `serve`. Jobs that it applied from these paths or from the bundled
    example are deleted if they are gone. An API edit stands until that job changes in its file,
    and a job that was created through the API until its name is among the `rewritten`."""
    from tockwork.jobs.files import real_place
    from tockwork.jobs.starter import EXAMPLE

    given = [Path(path).absolute() for path in (*paths, EXAMPLE)]
    roots = {root for path in given for root in (path, path.resolve(), real_place(path))}
    files = {str(real_place(file)) for file in project.files}
    unserved: set[str] = set()

    @cache
    def real(file: str) -> str:
        return file and str(real_place(Path(file)))

    def is_pruned(origin: Origin) -> bool:
        spellings = origin, replace(origin, file=real(origin.file))
        pruned = any(retention.pruned_by_serve(one, roots, files) for one in spellings)
        if not pruned and origin.applied_by == "serve":
            unserved.add(origin.file)
        return pruned

    drafts, warnings = {draft.name: draft for draft in project.drafts}, list(project.warnings)
    for job in engine.read_many(Job, list(map(job_key, drafts))):
        if job.origin or job.name in rewritten or catalog.same_definition(job, drafts[job.name]):
            continue
        del drafts[job.name]
        message = (
            "is not applied, because another job of this name was created through the API; "
            "rename one of them, or replace that one with `tockwork apply`"
        )
        warnings.append(project.place(Problem(message, job.name)))

    try:
        applied = _apply(
            engine,
            list(drafts.values()),
            project.settings,
            warnings,
            author=Author("the server", "serve"),
            backend=backend,
            is_pruned=is_pruned,
            keep_edits=True,
        )
    except InvalidJobs as error:
        raise InvalidJobs(list(map(project.place, error.problems))) from None
    left = "is not served now, but its jobs go on; `tockwork delete` removes a job"
    applied["warnings"] += [problem_json(Problem(left, file=file)) for file in sorted(unserved)]
    return applied


def list_definitions(
    backend: Backend, *, limit: Annotated[int, Meta(ge=1, le=1000)] = 1000, after: PageToken = ""
) -> schemas.DefinitionPage:
    """List definitions as they were written, for an export."""
    items: list[schemas.Definition] = []
    room = _EXPORT_BYTES
    for job in job_views.all_jobs(backend.engine, after=after):
        if len(items) == limit or room < 0:
            return {"items": items, "next": items[-1]["name"]}
        room -= len(job.definition.encode())
        items.append({"name": job.name, "definition": definition_of(job)})
    return {"items": items, "next": None}


def get_settings(backend: Backend) -> dict[str, Any]:
    """Show the installation's settings."""
    return installation.settings(backend.engine)


def _check_workers_unchanged(engine: Engine, settings: dict[str, Any]) -> None:
    """A worker's role and platform are the stack's resources, so saving a change would only
    make it look done: a secret that was taken off a list could still be read."""
    before, after = (one.get("workers", {}) for one in (installation.settings(engine), settings))
    message = "differs from what is deployed; change a worker with `tockwork deploy`"
    if changed := sorted(name for name in {*before, *after} if before.get(name) != after.get(name)):
        raise InvalidJobs([Problem(message, field=f"settings.workers.{name}") for name in changed])


def _still_deployed(engine: Engine, drafts: list[Draft]) -> list[Draft]:
    """Keeps deployed jobs marked as such, so that a later deploy can still prune them."""
    stored = engine.read_many(Job, [job_key(draft.name) for draft in drafts])
    deployed = {job.name for job in stored if job.origin and job.origin.applied_by == "deploy"}
    return [
        replace(draft, origin=replace(draft.origin, applied_by="deploy"))
        if draft.origin and draft.name in deployed
        else draft
        for draft in drafts
    ]


def _apply(
    engine: Engine,
    drafts: Sequence[Draft],
    settings: dict[str, Any] | None,
    warnings: Sequence[Problem],
    *,
    author: Author,
    backend: BackendKind,
    is_pruned: Callable[[Origin], bool] | None,
    keep_edits: bool = False,
    dry_run: bool = False,
    deadline: int | None = None,
) -> schemas.Applied:
    installed = installation.settings(engine)
    settings = installed if settings is None else settings
    warnings = list(warnings)

    spared: dict[str, Job] = {}

    def prune(job: Job) -> bool:
        if not (is_pruned and job.origin and is_pruned(job.origin)):
            return False
        # Only `apply` prunes on request. For the others a slip in a file would be enough.
        if author.via != "apply" and job_views.has_run_time_state(engine, job):
            spared[job.name] = job
        return job.name not in spared

    submit = partial(
        catalog.apply,
        engine,
        prune=prune if is_pruned else None,
        keep_edits=keep_edits,
        author=author,
    )
    rezoned: dict[str, Draft] = {}
    if settings.get("timezone") != installed.get("timezone"):
        planned = submit(drafts, dry_run=True).differences
        replaced = {one.job for one in planned if one.change != "kept"}
        staying = (job for job in job_views.all_jobs(engine) if job.name not in replaced)
        rezoned = {one.name: one for one in _rezoned(engine, staying, settings, backend, warnings)}

    if dropped := installed.get("limits", {}).keys() - settings.get("limits", {}).keys():
        planned = submit(drafts, dry_run=True).differences
        _check_unused(engine, dropped, {one.job for one in planned if one.change != "kept"})

    wanted = {draft.name: draft for draft in drafts} | rezoned
    differences, remaining = submit(list(wanted.values()), dry_run=dry_run, deadline=deadline)
    if spared:
        disabled = list(map(_disabled, spared.values()))
        more = submit(disabled, prune=None, keep_edits=False, dry_run=dry_run).differences
        differences, wanted = differences + more, wanted | {one.name: one for one in disabled}
        warnings += [Problem(_SPARED, name) for name in spared]
    # Saved last, so that a repeat after a deadline or crash still sees that the zone has changed.
    if not dry_run and not remaining:
        catalog.save_settings(engine, settings)
    changes = _changes(differences, wanted)
    return {
        "changes": changes,
        "unchanged": len(differences) - len(changes),
        "settings": changed_keys(installed, settings),
        "warnings": list(map(problem_json, warnings)),
        "remaining": remaining,
    }


def _disabled(job: Job) -> Draft:
    definition = msgspec.json.encode(definition_of(job) | {"enabled": False}).decode()
    # With another digest, so that it counts as changed when it comes back.
    origin = job.origin and replace(job.origin, digest="")
    return Draft(job.name, definition, replace(job.spec, enabled=False), origin)


def _check_unused(engine: Engine, limits: set[str], replaced: Container[str]) -> None:
    problems = [
        Problem(
            f"it uses the limit {name!r}, which therefore cannot be removed", job.name, "limits"
        )
        for job in job_views.all_jobs(engine)
        for name in job.spec.limits
        if name in limits and job.name not in replaced
    ]
    if problems:
        raise InvalidJobs(problems)


def _rezoned(
    engine: Engine,
    jobs: Iterable[Job],
    settings: dict[str, Any],
    backend: BackendKind,
    warnings: list[Problem],
) -> Iterator[Draft]:
    """Recompiles the stored jobs that use the installation's time zone."""
    from tockwork.jobs.compile import compile_job

    for job in jobs:
        try:
            draft, _ = compile_job(
                job.name,
                definition_of(job),
                settings=settings,
                folder=job.spec.folder,
                backend=backend,
                now=engine.now(),
            )
        except InvalidJobs as error:
            reason = f"keeps its zone, as it can no longer be saved: {error}"
            warnings.append(Problem(reason, job.name))
            continue
        if draft.spec.timetable.zone != job.spec.timetable.zone:
            yield draft


def _changes(
    differences: Sequence[catalog.Difference], drafts: Mapping[str, Draft]
) -> list[schemas.JobChange]:
    changes: list[schemas.JobChange] = []
    room = _DETAIL_BYTES
    for name, change, before in differences:
        if change == "unchanged":
            continue
        keys = []
        if change == "updated" and room > 0:
            texts = cast("str", before), drafts[name].definition
            keys = changed_keys(*map(msgspec.json.decode, texts))
            room -= len(msgspec.json.encode(keys))
        changes.append({"job": name, "change": change, "keys": keys})
    return sorted(changes, key=lambda change: change["job"])


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[schemas.KeyChange]:
    return [
        {"key": key, "before": before.get(key), "after": after.get(key)}
        for key in {**after, **before}
        if before.get(key) != after.get(key)
    ]
