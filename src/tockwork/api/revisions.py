"""Routes that show how a job was changed, and bring an earlier definition back."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tockwork.api import jobs, revision_schemas, schemas
from tockwork.api.applying import changed_keys
from tockwork.api.backend import Backend
from tockwork.api.lookup import job_named
from tockwork.api.routing import Body, Limit, PageToken
from tockwork.engine.queries import job_views, revision_views
from tockwork.engine.records import Author, Job, Revision
from tockwork.errors import NotFound
from tockwork.jobs.export import to_yaml
from tockwork.parsing.spelling import quoted
from tockwork.schedule.instants import to_iso

MOST_REVISIONS = 100
_MOST_DIGITS = 10


class Rollback(Body):
    to: Annotated[int, Meta(ge=1)]
    revision: jobs.Revision | None = None


def list_revisions(
    backend: Backend, job: str, *, limit: Limit = 50, after: PageToken = ""
) -> revision_schemas.RevisionPage:
    """List a job's saves, pauses and deletions, newest first. A deleted job has them too."""
    found = _job_if_any(backend, job)
    page = revision_views.history(
        backend.engine, job, found, limit=min(limit, MOST_REVISIONS), after=after
    )
    return {"items": [_entry_json(entry, found) for entry in page.items], "next": page.next}


def get_revision(backend: Backend, job: str, revision: str) -> revision_schemas.RevisionDefinition:
    """Show the definition that a job had at one revision."""
    record = _saved(backend, job, _job_if_any(backend, job), revision)
    definition = _decoded(record.definition)
    return {"revision": record.revision, "definition": definition, "yaml": to_yaml(definition)}


def roll_back(backend: Backend, job: str, body: Rollback, author: Author) -> schemas.SavedJob:
    """Save an earlier definition as a new revision. This also brings a deleted job back."""
    found = _job_if_any(backend, job)
    record = _saved(backend, job, found, str(body.to))
    # The code is not rolled back, and the folder that it was in then may be gone.
    last = found.spec if found else _last_saved(backend, job)
    backend.reload_code()
    author = replace(author, rolled_back_to=body.to)
    return jobs.save(backend, job, _decoded(record.definition), last.folder, body.revision, author)


def _job_if_any(backend: Backend, name: str) -> Job | None:
    """None for a job that has been deleted. Raises if there never was one."""
    if job := job_views.find_job(backend.engine, name):
        return job
    if job_views.could_be_job(name) and revision_views.newest(backend.engine, name):
        return None
    return job_named(backend, name)


def _saved(backend: Backend, name: str, job: Job | None, number: str) -> Revision:
    is_number = number.isdecimal() and len(number) <= _MOST_DIGITS
    if is_number and (record := revision_views.saved(backend.engine, name, job, int(number))):
        return record
    raise NotFound(f"{name} has no revision {quoted(number)}; `tockwork revisions` lists them")


def _last_saved(backend: Backend, name: str) -> Revision:
    deletion = revision_views.newest(backend.engine, name)
    assert deletion is not None, "revisions are never deleted"
    return _saved(backend, name, None, str(deletion.revision))


def _decoded(definition: str | None) -> dict[str, Any]:
    return msgspec.json.decode(definition or "{}", type=dict[str, Any])


def _entry_json(entry: revision_views.Entry, job: Job | None) -> revision_schemas.Revision:
    record, created, before = entry
    save: revision_schemas.Change = "created" if created else "updated"
    comparable = created or before is not None
    return {
        "revision": record.revision,
        "change": save if record.change == "saved" else record.change,
        "at": to_iso(record.made_at),
        "by": record.author.by,
        "via": record.author.via,
        "file": record.file,
        "rolledBackTo": record.author.rolled_back_to,
        "current": record.change == "saved" and job is not None and job.revision == record.revision,
        "keys": changed_keys(_decoded(before), _decoded(record.definition)) if comparable else [],
    }
