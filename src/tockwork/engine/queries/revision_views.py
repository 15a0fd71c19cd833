"""Reading a job's revisions.

The present one is read from the job itself, and gets a record only when it is replaced. So a job
that is saved once writes no history, and one that format 1 stored needs no migration.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

from tockwork.engine.core import Engine
from tockwork.engine.queries.indexes import Page, page_of
from tockwork.engine.records import Author, Job, Revision, revision_key, revisions_of

_PAGE = 20
_FROM_FILES = ("apply", "deploy", "serve")


class Entry(NamedTuple):
    record: Revision
    created: bool = False
    """There was no job of this name before it."""
    before: str | None = None
    """The definition that it replaced, if that was kept."""


def present(job: Job) -> Revision:
    origin = None if job.edited else job.origin
    author = job.author or Author(via=origin.applied_by if origin else "api")
    return Revision(
        job=job.name,
        revision=job.revision,
        change="saved",
        made_at=job.updated_at,
        author=author,
        definition=job.definition,
        folder=job.spec.folder,
        file=origin.file if origin and origin.file and author.via in _FROM_FILES else None,
    )


def newest(engine: Engine, name: str, below: str = "~") -> Revision | None:
    """Of those that have a record."""
    return next(iter(_records(engine, name, below, 1)), None)


def saved(engine: Engine, name: str, job: Job | None, revision: int) -> Revision | None:
    """`job` is the job of that name, unless it has been deleted."""
    if job and job.revision == revision:
        return present(job)
    return engine.read(Revision, revision_key(name, revision))


def history(engine: Engine, name: str, job: Job | None, *, limit: int, after: str) -> Page[Entry]:
    """Newest first."""
    records = _newest_first(engine, name, job, after or "~")
    entries = ((record.key[1], _entry(engine, record)) for record in records)
    return page_of(entries, limit, lambda one: len(f"{one.record.definition}{one.before}".encode()))


def _records(engine: Engine, name: str, below: str, limit: int) -> list[Revision]:
    found = engine.store.partition(revisions_of(name), below=below, reverse=True, limit=limit)
    return cast("list[Revision]", found)


def _newest_first(engine: Engine, name: str, job: Job | None, below: str) -> Iterator[Revision]:
    unrecorded = [own for own in ([present(job)] if job else []) if own.key[1] < below]
    while page := _records(engine, name, below, _PAGE):
        for record in page:
            if unrecorded and record.key[1] <= unrecorded[0].key[1]:
                own = unrecorded.pop()
                # It has a record after all if the job was edited since it was read.
                if own.key != record.key:
                    yield own
            yield record
        below = page[-1].key[1]
    yield from unrecorded


def _entry(engine: Engine, record: Revision) -> Entry:
    if record.change != "saved":
        return Entry(record)
    last = newest(engine, record.job, record.key[1])
    if record.revision == 1 or (last and last.change == "deleted"):
        return Entry(record, created=True)
    if last and last.change != "saved":
        last = saved(engine, record.job, None, last.revision)
    return Entry(record, before=last.definition if last else None)
