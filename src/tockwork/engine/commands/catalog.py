"""Saving, deleting and pausing jobs, and the installation's settings."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from tockwork.engine.changes import Change
from tockwork.engine.commands import edits, handlers, limit_edits, renaming, revisions
from tockwork.engine.core import Engine, in_turn
from tockwork.engine.queries import job_views
from tockwork.engine.records import SETTINGS_KEY, Author, Job, Settings, job_key, unless_vanished
from tockwork.errors import Conflict, InvalidJobs, NotFound, Problem
from tockwork.jobs import graph
from tockwork.jobs.spec import Draft, Spec
from tockwork.schedule.instants import DAY

GRACE = 30 * DAY
"""How long a job that has vanished from its file is kept for its return."""

_JOBS_PER_BATCH = 200
_UNKNOWN = Author()


class Difference(NamedTuple):
    job: str
    change: Literal["created", "returned", "updated", "deleted", "unchanged", "kept"]
    """`kept`: it was edited through the API, and has not changed in its file since."""
    before: str | None
    """The definition that is replaced."""


class Applied(NamedTuple):
    differences: list[Difference]
    remaining: int
    """Changes left when the deadline came. The same request, repeated, goes on with them."""


def apply(
    engine: Engine,
    drafts: Sequence[Draft],
    *,
    prune: Callable[[Job], bool] | None = None,
    keep_edits: bool = False,
    dry_run: bool = False,
    deadline: int | None = None,
    author: Author = _UNKNOWN,
) -> Applied:
    """Checks all the changes together, then makes them. `prune` picks, among the jobs that are
    not in `drafts`, those to delete. If the author prunes unasked, they only vanish."""
    given = {draft.name: draft for draft in drafts}
    found = engine.read_many(Job, [job_key(name) for name in given])
    stored = {job.name: job for job in filter(unless_vanished, found)}
    vanished = {job.name for job in found if job.awaits_return}
    renamed = renaming.sources(engine, given, stored)
    leaving = {job.name: job for job in renamed.values()}
    doomed = {
        job.name: job
        for job in (job_views.all_jobs(engine) if prune else ())
        if prune and job.name not in given and job.name not in leaving and prune(job)
    }
    differences = [Difference(name, "deleted", job.definition) for name, job in doomed.items()]
    changed: dict[str, Draft] = {}
    followed: dict[str, Draft] = {}
    for name, draft in given.items():
        old = stored.get(name) or renamed.get(name)
        change = "updated" if name in renamed else _compare(old, draft, keep_edits)
        if not old and name in vanished:
            differences.append(Difference(name, "returned", None))
        else:
            differences.append(Difference(name, change, old.definition if old else None))
        if change != "kept" and (change != "unchanged" or (old and _moved(old, draft))):
            changed[name] = draft
        elif old and change == "kept" and old.spec.folder != draft.spec.folder:
            followed[name] = draft
    _check(engine, {name: draft.spec for name, draft in changed.items()}, doomed | leaving, stored)
    if dry_run:
        return Applied(differences, 0)

    for name, draft in followed.items():
        _adjust(engine, name, partial(_beside, draft))
    for name, job in renamed.items():
        _forget(engine, name)
        stored[name] = renaming.rename(engine, job.name, name, author)
    known = stored | doomed
    plan = handlers.Plan(
        {draft.spec.on_failure or "" for draft in changed.values()} & changed.keys(),
        {name: known[name].revision for name in (*changed, *doomed) if name in known},
    )
    if changed or doomed:
        handlers.list_older_jobs(engine)

    def save_one(name: str) -> None:
        draft = changed[name]
        _edit(engine, name, lambda old, now: _revised(engine, old, draft, now), author, plan)
        plan.handlers.discard(name)

    def delete_one(name: str) -> None:
        _edit(engine, name, _vanished if author.prunes_unasked else _removed, author, plan)

    saves = _parents_first({name: draft.spec for name, draft in changed.items()})
    deletes = [
        (side_by_side, names[::-1])
        for side_by_side, names in _parents_first({name: job.spec for name, job in doomed.items()})
    ][::-1]
    is_asked = prune and not author.prunes_unasked
    gone = sorted({*job_views.vanished_names(engine)} - given.keys()) if is_asked else []
    remaining = len(changed) + len(doomed) + len(gone)
    for work, batches in (
        (save_one, saves),
        (delete_one, deletes),
        (partial(_forget, engine), [(True, names) for names in _batches(gone)]),
    ):
        for side_by_side, names in batches:
            with engine.store.batch():
                (engine.each if side_by_side else in_turn)(work, names)
            remaining -= len(names)
            if deadline is not None and engine.now() >= deadline:
                return Applied(differences, remaining)
    return Applied(differences, remaining)


def save(
    engine: Engine,
    draft: Draft,
    *,
    revision: int | None = None,
    paused: bool = False,
    author: Author = _UNKNOWN,
) -> Job:
    """`revision`, if given, is the one that the edit was based on: 0 for a job that is new.
    `paused` is how a new job starts."""

    def decide(old: Job | None, now: int) -> Job:
        if revision is not None and revision != (old.revision if old else 0):
            raise Conflict(
                f"there is a job named {draft.name!r} already"
                if revision == 0
                else f"{draft.name} was {'changed' if old else 'deleted'} after you opened it"
            )
        _check(engine, {draft.name: draft.spec}, {}, {old.name: old} if old else {})
        handlers.list_older_jobs(engine)
        revised = _revised(engine, old, draft, now)
        return revised if old else replace(revised, paused=paused)

    with engine.store.batch():
        if (found := engine.read(Job, job_key(draft.name))) and found.awaits_return:
            decide(None, engine.now())  # A save that is refused must leave it.
            _forget(engine, draft.name)
        if draft.spec.renamed_from and not engine.read(Job, job_key(draft.name)):
            for source in renaming.sources(engine, {draft.name: draft}, {}).values():
                _check(engine, {draft.name: draft.spec}, {source.name: source}, {})
                renaming.rename(engine, source.name, draft.name, author)
                revision = None
        job = _edit(engine, draft.name, decide, author)
    assert job is not None
    return job


def delete(engine: Engine, name: str, author: Author = _UNKNOWN) -> None:
    with engine.store.batch():
        _check(engine, {}, {name: engine.read(Job, job_key(name)) or engine.job(name)}, {})
        _edit(engine, name, _removed, author)


def end_grace(engine: Engine, name: str) -> None:
    """Deletes a vanished job for good, unless it is only due because the clock was set back."""

    def decide(job: Job | None, now: int) -> Job | None:
        if job is None or job.vanished_at is None:
            return job
        ends_at = min(job.vanished_at, now) + GRACE
        return None if ends_at <= now else replace(job, due_at=ends_at)

    with engine.store.batch():
        _edit(engine, name, decide, _UNKNOWN)


def _forget(engine: Engine, name: str) -> None:
    """Deletes it for good if it has vanished."""
    _edit(engine, name, lambda job, now: unless_vanished(job), _UNKNOWN)


def set_paused(engine: Engine, name: str, paused: bool, author: Author = _UNKNOWN) -> Job:
    def adjust(job: Job) -> Job:
        return job if job.paused == paused else replace(job, paused=paused)

    return _adjust(engine, name, adjust, author)


def rotate_hook(engine: Engine, name: str) -> Job:
    return _adjust(engine, name, lambda job: replace(job, hook_generation=job.hook_generation + 1))


def save_settings(engine: Engine, values: dict[str, Any]) -> None:
    for _ in engine.tries():
        stored = engine.read(Settings, SETTINGS_KEY) or Settings()
        # Even if they seem unchanged: a save that failed midway may have declared others.
        limit_edits.declare(engine, values.get("limits", {}))
        if stored.values == values or engine.commit(Change(replace(stored, values=values))):
            engine.workers = values.get("workers", {})
            return


def _edit(
    engine: Engine,
    name: str,
    decide: Callable[[Job | None, int], Job | None],
    author: Author,
    plan: handlers.Plan | None = None,
) -> Job | None:
    def add(change: Change, old: Job | None, new: Job | None, now: int) -> bool:
        old, new = unless_vanished(old), unless_vanished(new)
        if old or new:
            revisions.record(engine, change, old, new, author, now)
        return handlers.link(engine, change, old, new, plan or handlers.Plan())

    return edits.edit(engine, name, decide, add)


def _adjust(
    engine: Engine, name: str, adjust: Callable[[Job], Job], author: Author = _UNKNOWN
) -> Job:
    with engine.store.batch():
        job = _edit(engine, name, lambda old, now: old and adjust(old), author)
    if job is None:
        raise NotFound(f"there is no job named {name!r}")
    return job


def same_definition(job: Job, draft: Draft) -> bool:
    if job.definition == draft.definition:
        return True
    one, other = (
        msgspec.json.encode(msgspec.json.decode(text), order="deterministic")
        for text in (job.definition, draft.definition)
    )
    return one == other


def _beside(draft: Draft, job: Job) -> Job:
    """A job that keeps its edit still goes where its file and its code have gone."""
    return replace(job, spec=replace(job.spec, folder=draft.spec.folder), origin=draft.origin)


def _moved(job: Job, draft: Draft) -> bool:
    return draft.origin is not None and (job.origin != draft.origin or job.edited)


def _compare(
    old: Job | None, draft: Draft, keep_edits: bool
) -> Literal["created", "updated", "unchanged", "kept"]:
    if old is None:
        return "created"
    same_in_file = old.origin and draft.origin and old.origin.digest == draft.origin.digest
    if keep_edits and old.edited and same_in_file:
        return "kept"
    # As JSON, because a stored spec has lists where a new one may have tuples.
    same_spec = msgspec.json.encode(edits.dated(draft.spec, old, 0)) == msgspec.json.encode(
        old.spec
    )
    return "unchanged" if same_spec and same_definition(old, draft) else "updated"


def _revised(engine: Engine, old: Job | None, draft: Draft, now: int) -> Job:
    if old is None:
        return Job(
            name=draft.name,
            incarnation=engine.token(),
            definition=draft.definition,
            spec=edits.dated(draft.spec, None, now),
            origin=draft.origin,
            created_at=now,
            updated_at=now,
        )
    if old.awaits_return:
        old = replace(old, vanished_at=None, due_at=None)
    elif _compare(old, draft, keep_edits=False) == "unchanged":
        return replace(old, origin=draft.origin, edited=False) if _moved(old, draft) else old
    rewritten = not same_definition(old, draft)
    return replace(
        old,
        definition=draft.definition,
        spec=edits.dated(draft.spec, old, now),
        revision=old.revision + 1,
        updated_at=now,
        origin=draft.origin or old.origin,
        edited=draft.origin is None and old.origin is not None and (old.edited or rewritten),
    )


def _removed(old: Job | None, now: int) -> None:
    if old and old.children:
        raise Conflict(f"{old.name} is the parent of {', '.join(old.children)}")


def _vanished(old: Job | None, now: int) -> Job | None:
    if old is None or old.awaits_return:
        return old
    _removed(old, now)
    return replace(old, vanished_at=now, due_at=now + GRACE)


def _parents_first(specs: Mapping[str, Spec]) -> list[tuple[bool, list[str]]]:
    """Batches, and whether their jobs may be written side by side: children share parents.
    Handlers come before the jobs that have them, unless they are children."""
    used = {spec.on_failure for spec in specs.values()}
    shared = [name for name, spec in specs.items() if not spec.edges and name in used]
    roots = [name for name, spec in specs.items() if not spec.edges and name not in used]
    sorter = TopologicalSorter(
        {name: sorted(spec.parents & specs.keys()) for name, spec in specs.items() if spec.edges}
    )
    children = [name for name in sorter.static_order() if specs[name].edges]
    return [
        (names is roots, batch) for names in (shared, roots, children) for batch in _batches(names)
    ]


def _batches(names: list[str]) -> list[list[str]]:
    return [names[at : at + _JOBS_PER_BATCH] for at in range(0, len(names), _JOBS_PER_BATCH)]


def _check(
    engine: Engine, changed: Mapping[str, Spec], doomed: Mapping[str, Job], read: Mapping[str, Job]
) -> None:
    """Checks the graph around the changes, reading no more of it than they can affect."""
    known = dict(read)

    def load(names: Iterable[str]) -> None:
        missing = sorted(set(names) - known.keys() - doomed.keys())
        found = engine.read_many(Job, list(map(job_key, missing)))
        known.update((job.name, job) for job in filter(unless_vanished, found))

    def spec_of(name: str) -> Spec | None:
        return changed.get(name) or (known[name].spec if name in known else None)

    touched = [*doomed.values(), *(read[name] for name in changed if name in read)]
    affected = set(changed) | {child for job in touched for child in job.children}
    affected |= handlers.users(engine, [*doomed, *_newly_triggered(changed, read)])
    affected -= doomed.keys()

    seen: set[str] = set()
    frontier = affected
    while frontier:
        load(frontier)
        seen |= frontier
        downstream = {child for name in frontier if name in known for child in known[name].children}
        used = {spec.on_failure for spec in map(spec_of, frontier) if spec and spec.on_failure}
        frontier = (downstream | used) - seen
    load(parent for spec in map(spec_of, affected) if spec for parent in spec.parents)
    # Which runs a join combines depends on all that is upstream of it.
    above = {name for name in seen if (spec := spec_of(name)) and spec.joins}
    level = above
    while level := {one for spec in map(spec_of, level) if spec for one in spec.parents} - above:
        load(level)
        above |= level

    specs = {name: job.spec for name, job in known.items()} | dict(changed)
    if problems := graph.check(specs, only=affected):
        if doomed:
            problems = [_in_use(problem, specs, doomed) for problem in problems]
        raise InvalidJobs(problems)


def _newly_triggered(changed: Mapping[str, Spec], read: Mapping[str, Job]) -> set[str]:
    return {
        name
        for name, spec in changed.items()
        if spec.trigger and name in read and not read[name].spec.trigger
    }


def _in_use(problem: Problem, specs: Mapping[str, Spec], doomed: Collection[str]) -> Problem:
    spec = specs.get(problem.job or "")
    needed = spec and sorted({*spec.parents, spec.on_failure or ""}.intersection(doomed))
    if not needed:
        return problem
    if new := [name for name, one in specs.items() if one.renamed_from == needed[0]]:
        message = f"it names {needed[0]}, which is renamed to {new[0]}; change both in one apply"
        return problem._replace(message=message)
    return problem._replace(message=f"it needs {needed[0]}, which therefore cannot be deleted")
