"""What an edit adds to its job's revisions, in the same commit."""

from typing import Literal

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.queries import revision_views
from tockwork.engine.records import Author, Job, Revision, revision_key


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


def _event(
    engine: Engine,
    job: Job,
    change: Literal["paused", "resumed", "deleted"],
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
