"""What an edit adds to its job's revisions, in the same commit."""

from typing import Literal, cast

from msgspec.structs import replace

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.queries import revision_views
from tockwork.engine.records import Author, Job, Revision, revision_key, revisions_of

_PAGE = 20


def record(
    engine: Engine, change: Change, old: Job | None, new: Job | None, author: Author, now: int
) -> None:
    if old is None:
        assert new is not None
        # It counts on from a deleted job of this name, so that a save meant for that is refused.
        last = revision_views.newest(engine, new.name)
        new.revision, new.author = last.revision + 1 if last else 1, author
        change.checks.append((revision_key(new.name, new.revision), 0))
    elif new is None:
        change.puts += [revision_views.present(old), _event(engine, old, "deleted", author, now)]
    elif new.revision != old.revision:
        new.author = author
        change.puts.append(revision_views.present(old))
    elif new.paused != old.paused:
        change.puts.append(_event(engine, old, "paused" if new.paused else "resumed", author, now))


def carry_over(engine: Engine, change: Change, old: Job, new: Job, author: Author) -> None:
    """For a rename. The old name keeps its records, so that a new job of that name counts on."""
    after = ""
    while page := engine.store.partition(revisions_of(old.name), above=after, limit=_PAGE):
        for one in cast("list[Revision]", page):
            engine.commit(Change(replace(one, job=new.name, version=0)))
        after = page[-1].key[1]
    last = revision_views.newest(engine, new.name)
    if last and revision_views.saved(engine, new.name, None, max(last.revision, new.revision)):
        new.revision = last.revision + 1  # A deleted job of the new name had come as far.
    change.puts += [
        revision_views.present(old),
        _event(engine, old, "renamed", author, engine.now()),
    ]


def _event(
    engine: Engine,
    job: Job,
    change: Literal["paused", "resumed", "renamed", "deleted"],
    author: Author,
    now: int,
) -> Revision:
    last = revision_views.newest(engine, job.name)
    return Revision(
        job=job.name,
        revision=job.revision,
        position=last.position + 1 if last and last.revision == job.revision else 1,
        change=change,
        made_at=now,
        author=author,
    )
