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
from tockwork.api import schemas, worker_changes
from tockwork.api.backend import Backend, BackendKind
from tockwork.api.errors import problem_json
from tockwork.api.presenting import definition_of
from tockwork.api.routing import Body, PageToken
from tockwork.engine.commands import catalog, limit_edits, renaming
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation, job_views
from tockwork.engine.records import Author, Job, job_key
from tockwork.engine.rules import retention
from tockwork.errors import InvalidJobs, Problem, Unavailable
from tockwork.jobs.spec import Draft, Origin
from tockwork.schedule.instants import DAY, SECOND

if TYPE_CHECKING:
    from tockwork.jobs.project import Project

KEPT_FOR_RETURN = Problem(
    "A job that leaves its file keeps its state and its queued runs for "
    f"{catalog.GRACE // DAY} days, in case it returns; `tockwork delete` drops them now. If it was "
    "renamed, delete the new job, and then give that one the old name as `renamedFrom` "
    "(`renamed_from` in Python) to get its state back"
)
_TIME_FOR_CHANGES = 18 * SECOND
"""API Gateway waits 30 seconds, and the batch under way at the deadline still has to finish."""
_DETAIL_BYTES = 1 * limits.MB
_EXPORT_BYTES = 3 * limits.MB

Settings = dict[str, Any]
Place = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")]


class FiledJob(Body):
    """`folder` holds the job's code; on AWS it is relative to the deployed bundle."""

    definition: dict[str, Any]
    file: Place = ""
    folder: Place | None = None


class Application(Body):
    """`prune` deletes the jobs that came from files and are not in this request. A deploy prunes
    only jobs that a deploy applied, or that came from the same files. Without `settings`, the
    stored ones are kept, except that a deploy removes the workers."""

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
    installed = installation.settings(engine)
    settings = installed if body.settings is None else check_settings(body.settings)
    if body.settings is None and body.applied_by == "deploy":
        # Files without settings have left the stack without workers.
        settings = {key: value for key, value in installed.items() if key != "workers"}
    drafts, errors, warnings = [], [], []
    for name, job in body.jobs.items():
        try:
            draft, cautions = compile_job(
                name,
                job.definition,
                settings=settings,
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
        drafts = _within_deploy(engine, drafts, installed, settings)
    files = {job.file for job in body.jobs.values() if job.file}
    is_pruned = partial(retention.pruned_by_apply, applied_by=body.applied_by, files=files)
    if not body.dry_run:
        backend.reload_code()
    return _apply(
        engine,
        drafts,
        installed,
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

    installed = installation.settings(engine)
    try:
        applied = _apply(
            engine,
            list(drafts.values()),
            installed,
            installed if project.settings is None else project.settings,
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


def _within_deploy(
    engine: Engine, drafts: list[Draft], installed: Settings, settings: Settings
) -> list[Draft]:
    """Refuses what only a deploy can change: saving a worker's new list of secrets, say, would
    only make it look done. Keeps deployed jobs marked, so that a later deploy can prune them."""
    workers = settings.get("workers", {})
    if changed := changed_keys(installed.get("workers", {}), workers):
        message = "differs from what is deployed; change a worker with `tockwork deploy`"
        raise InvalidJobs([Problem(message, field=f"settings.workers.{c['key']}") for c in changed])
    deployed = worker_changes.deployed_jobs(engine, drafts)
    worker_changes.check_none_moves(deployed, drafts, workers)
    return [
        replace(draft, origin=replace(draft.origin, applied_by="deploy"))
        if draft.origin and draft.name in deployed
        else draft
        for draft in drafts
    ]


def _apply(
    engine: Engine,
    drafts: Sequence[Draft],
    installed: Settings,
    settings: Settings,
    warnings: Sequence[Problem],
    *,
    author: Author,
    backend: BackendKind,
    is_pruned: Callable[[Origin], bool] | None,
    keep_edits: bool = False,
    dry_run: bool = False,
    deadline: int | None = None,
) -> schemas.Applied:
    warnings = list(warnings)
    submit = partial(
        catalog.apply,
        engine,
        prune=(lambda job: bool(job.origin and is_pruned(job.origin))) if is_pruned else None,
        keep_edits=keep_edits,
        author=author,
    )

    wanted = {draft.name: draft for draft in drafts}

    @cache
    def staying() -> list[Job]:
        planned = submit(drafts, dry_run=True).differences
        replaced = {one.job for one in planned if one.change != "kept"}
        stored = {job.name: job for job in job_views.all_jobs(engine)}
        replaced |= {job.name for job in renaming.sources(engine, wanted, stored).values()}
        return [job for name, job in stored.items() if name not in replaced]

    _check_removals(engine, staying, installed, settings, dry_run=dry_run)
    before, after = installed.get("workers", {}), settings.get("workers", {})
    if before != after:
        warnings += worker_changes.secrets_lost(staying(), before, after)
    if settings.get("timezone") != installed.get("timezone"):
        wanted |= {d.name: d for d in _rezoned(engine, staying(), settings, backend, warnings)}
    if backend == "local" and (workers := after | before) != before and not dry_run:
        # A run may be claimed as soon as its job is saved, so new workers go first.
        submit(drafts, dry_run=True)
        catalog.save_settings(engine, installed | {"workers": workers})
    if (rules := settings.get("limits")) and rules != installed.get("limits") and not dry_run:
        submit(drafts, dry_run=True)
        limit_edits.tighten(engine, rules)
    differences, remaining = submit(list(wanted.values()), dry_run=dry_run, deadline=deadline)
    if author.prunes_unasked and any(one.change == "deleted" for one in differences):
        warnings.append(KEPT_FOR_RETURN)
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


def _check_removals(
    engine: Engine,
    staying: Callable[[], list[Job]],
    installed: Settings,
    settings: Settings,
    *,
    dry_run: bool,
) -> None:
    """`staying` gives the stored jobs that the files do not replace, rename or delete."""
    limits, workers = (
        installed.get(key, {}).keys() - settings.get(key, {}).keys()
        for key in ("limits", "workers")
    )
    message = "it uses the {} {!r}, which therefore cannot be removed"
    problems = []
    for job in staying() if limits or workers else ():
        for name in sorted(limits & {*job.spec.limits}):
            problems.append(Problem(message.format("limit", name), job.name, "limits"))
        if job.spec.worker in workers:
            problems.append(Problem(message.format("worker", job.spec.worker), job.name, "worker"))
    # A deploy asks with a dry run before it changes the stack. Later it is too late to refuse.
    if workers and dry_run:
        problems += worker_changes.runs_executing_on(engine, workers)
    if problems:
        raise InvalidJobs(problems)


def _rezoned(
    engine: Engine,
    jobs: Iterable[Job],
    settings: Settings,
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
