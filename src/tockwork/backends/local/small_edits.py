"""Applying an edit inside a few jobs of a served file, without reading all the others."""

from pathlib import Path

import msgspec

from tockwork.api import schemas
from tockwork.api.applying import as_served, changed_keys
from tockwork.engine.commands import catalog
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation
from tockwork.engine.records import Author, Job, job_key
from tockwork.errors import InvalidJobs
from tockwork.jobs.document import Document
from tockwork.jobs.excerpts import Layout, excerpts
from tockwork.jobs.project import Project, load_project
from tockwork.jobs.spec import Draft, Origin, Spec

Origins = dict[str, Origin | None]


def apply(
    engine: Engine, file: Path, old: Layout, new: bytes, origins: Origins
) -> list[schemas.JobChange] | None:
    """`origins` are those of the jobs as `old` was applied, and are kept up to date. None, having
    changed nothing, if only a load of all the files can tell what the edit means, or its fault."""
    if (texts := excerpts(old, new)) is None:
        return None
    settings = installation.settings(engine)

    def load(text: str) -> Project:
        project = load_project(
            [file],
            now=engine.now(),
            applied_by="serve",
            installed_settings=settings,
            check_graph=False,
            texts={file: text},
        )
        return as_served(project, {file: file})

    try:
        before, after = map(load, texts)
        if _around_jobs(texts[0]) != _around_jobs(texts[1]) or after.settings not in (
            None,
            settings,
        ):
            return None
        drafts = _edited(engine, before, after, origins)
        if drafts is None:
            return None
        applied = catalog.apply(engine, [*drafts.values()], author=Author("the server", "serve"))
    except InvalidJobs:
        return None
    origins.update((name, draft.origin) for name, draft in drafts.items())
    decode = msgspec.json.decode
    return [
        {"job": job, "change": change, "keys": changed_keys(decode(was), after.definitions[job])}
        for job, change, was in sorted(applied.differences)
        if change == "updated" and was
    ]


def _edited(
    engine: Engine, before: Project, after: Project, origins: Origins
) -> dict[str, Draft] | None:
    if before.warnings or after.warnings or [*before.definitions] != [*after.definitions]:
        return None
    edited = {}
    for old, new in zip(before.drafts, after.drafts, strict=True):
        if origins.get(old.name) != old.origin or _links(old.spec) != _links(new.spec):
            return None
        if new.origin != old.origin:
            stored = engine.read(Job, job_key(old.name))
            if stored is None or stored.origin != old.origin:
                return None
            edited[new.name] = new
    return edited


def _around_jobs(text: str) -> bytes:
    return msgspec.json.encode(Document(text).data | {"jobs": None})


def _links(spec: Spec) -> object:
    return spec.parents, spec.on_failure, spec.renamed_from
