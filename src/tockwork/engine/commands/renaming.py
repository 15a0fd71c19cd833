"""`renamedFrom`: giving a job another name, with all its state.

One commit moves the few items that are found by a job's present name. Everything else stays where
it is: under the job's first name, or under the name in a run's id.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from tockwork.engine.changes import Change
from tockwork.engine.commands import cursors, revisions
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    TICK_KEY,
    Author,
    Cursor,
    HandlerUse,
    Health,
    Job,
    Reconciliation,
    Rename,
    Tick,
    Watch,
    cursor_key,
    handler_use_key,
    health_key,
    job_key,
    schedules_of,
    watch_key,
)
from tockwork.engine.rules import clock
from tockwork.errors import InvalidJobs, Problem
from tockwork.jobs.spec import Draft
from tockwork.schedule.instants import SECOND

MOST_NEIGHBOURS = 80
"""Its parents and children change in the same transaction."""

_OLD_IDS_LAST = 40 * SECOND
"""A worker that has just read the job may store a run under the old name for this long."""


def sources(
    engine: Engine, drafts: Mapping[str, Draft], stored: Mapping[str, Job]
) -> dict[str, Job]:
    """By new name, the jobs that these drafts rename."""
    wanted = {
        name: draft.spec.renamed_from
        for name, draft in drafts.items()
        if draft.spec.renamed_from and name not in stored
    }
    found = {job.name: job for job in engine.read_many(Job, list(map(job_key, wanted.values())))}
    renamed = {new: found[old] for new, old in wanted.items() if old in found}
    # If both have vanished, the job returns as itself.
    gone = [job_key(new) for new, job in renamed.items() if job.awaits_return]
    for returning in engine.read_many(Job, gone):
        del renamed[returning.name]
    for new, job in renamed.items():
        fault = None
        if job.name in drafts:
            fault = f"{job.name} is still defined too; remove it, or remove this key from its copy"
        elif rivals := [name for name, one in renamed.items() if one is job and name != new]:
            fault = f"{rivals[0]} is renamed from {job.name} too"
        elif len({*job.spec.parents, *job.children}) > MOST_NEIGHBOURS:
            fault = f"a job with more than {MOST_NEIGHBOURS} parents and children cannot be renamed"
        if fault:
            raise InvalidJobs([Problem(fault, new, "renamedFrom")])
    return renamed


def rename(engine: Engine, old_name: str, name: str, author: Author) -> Job:
    for _ in engine.tries():
        if job := engine.read(Job, job_key(name)):
            break
        old, now = engine.read(Job, job_key(old_name)) or engine.job(old_name), engine.now()
        # Under another id a slot would not find its record, and would run again.
        stored = clock.slots_stored_until(engine.read(Tick, TICK_KEY), now)
        until = max([stored + _OLD_IDS_LAST, *(at + 1 for _, at in old.former_names)])
        job = old.copy(name=name, schedule_version=engine.token())
        job.former_names += ((old_name, until),)
        change = Change(
            job, Rename(old=old_name, new=name, incarnation=job.incarnation, until_at=until)
        )
        change.deletes.append(old)
        revisions.carry_over(engine, change, old, job, author)
        _tell_neighbours(engine, change, old, name)
        cursor = _move_own_items(engine, change, old, job, now)
        if engine.commit(change):
            if cursor:
                cursors.send_first_hints(engine, cursor, now)
            break
    assert job is not None
    return job


def _tell_neighbours(engine: Engine, change: Change, old: Job, name: str) -> None:
    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(name if one == old.name else one for one in names))

    neighbours = sorted({*old.spec.parents, *old.children})
    for job in engine.read_many(Job, list(map(job_key, neighbours))):
        edges = tuple(replace(edge, parents=renamed(edge.parents)) for edge in job.spec.edges)
        job.children, job.spec = renamed(job.children), replace(job.spec, edges=edges)
        change.puts.append(job)
    source = old.spec.trigger and old.spec.trigger.source
    if source and (watch := engine.read(Watch, watch_key(source))):
        watch.jobs, watch.newcomers = renamed(watch.jobs), renamed(watch.newcomers)
        # A poll under way would deliver to the old name, so it is dropped and made again.
        watch.claim, watch.due_at = None, engine.now()
        change.puts.append(watch)


def _move_own_items(engine: Engine, change: Change, old: Job, job: Job, now: int) -> Cursor | None:
    if health := engine.read(Health, health_key(old.name)):
        left = engine.read(Health, health_key(job.name))
        change.puts.append(replace(health, job=job.name, version=left.version if left else 0))
        change.deletes.append(health)
    if handler := old.spec.on_failure:
        change.deletes += engine.read_many(HandlerUse, [handler_use_key(handler, old.name)])
        use = engine.read(HandlerUse, handler_use_key(handler, job.name))
        change.puts.append(
            HandlerUse(handler=handler, job=job.name, version=use.version if use else 0)
        )
    if job.has_keys:
        change.puts.append(
            Reconciliation(
                of="schedules",
                job=job.name,
                incarnation=job.incarnation,
                id=engine.token(),
                partitions=(schedules_of(job.incarnation),),
                due_at=now,
            )
        )
    if (cursor := engine.read(Cursor, cursor_key(old.name))) is None:
        return None
    moved = cursor.copy(
        job=job.name, schedule_version=job.schedule_version, former_names=job.former_names
    )
    change.puts.append(moved)
    change.deletes.append(cursor)
    return moved
