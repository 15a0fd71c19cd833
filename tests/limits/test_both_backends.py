"""What SQLite stores, DynamoDB can store too: an item of 400 KB, and a transaction of 4 MB."""

import json

import pytest

from testbed.backend import Backend, drafts
from testbed.meter import item_bytes
from tockwork import limits
from tockwork.actions.attempt import Finished
from tockwork.backends.aws.items import to_attributes
from tockwork.engine.changes import TRANSACTION_ITEMS
from tockwork.engine.commands import catalog, control
from tockwork.errors import InvalidJobs
from tockwork.jobs.spec import Draft, Origin
from tockwork.schedule.instants import MINUTE

INDEX_KEYS = limits.KB
"""More than the store adds to an item."""


def size_of(item):
    return item_bytes(to_attributes(item)) + INDEX_KEYS


@pytest.fixture
def backend():
    """Fails the test on any change that DynamoDB would refuse."""
    backend, refused = Backend(), []
    commit = backend.store.commit

    def checked(change):
        sizes = list(map(size_of, change.puts))
        if max(sizes, default=0) > 400 * limits.KB or sum(sizes) > 4 * limits.MB:
            refused.append(sizes)
        assert len(change) <= TRANSACTION_ITEMS
        return commit(change)

    backend.store.commit = checked
    yield backend
    assert refused == []


def long_name(prefix, number):
    return f"{prefix}{number}".ljust(100, "x")


def largest(**keys):
    """The job with as long a description as is accepted."""
    for length in range(limits.DEFINITION_BYTES, 0, -250):
        try:
            drafts({"p" * 100: (job := keys | {"description": "d" * length})})
        except InvalidJobs:
            continue
        return job
    raise AssertionError("no description is accepted")


def test_the_largest_job_can_have_the_most_children_with_the_longest_names(backend):
    name = "p" * 100
    points = [{"kind": "afterParent", "parent": "r", "branch": f"b{n}"} for n in range(150)]
    cases = [{"when": "true", "branch": f"b{n}"} for n in range(150)]
    backend.apply({"r": {"action": {"kind": "switch", "cases": cases}}})
    [draft] = drafts({name: largest(schedule=points)})
    origin = Origin("\N{CLOCK FACE ONE OCLOCK}" * 4096, "deploy", "0" * 32)
    catalog.save(backend.engine, Draft(name, draft.definition, draft.spec, origin))

    job = backend.engine.job(name)
    job.children = tuple(long_name("c", number) for number in range(limits.CHILDREN))

    assert 350 * limits.KB < size_of(job) <= 400 * limits.KB


def test_many_joins_of_the_most_parents_are_stored_in_pages_that_fit(backend):
    parents = [long_name("p", number) for number in range(limits.PARENTS)]
    join = {"schedule": {"kind": "afterAll", "parents": parents, "match": "latest"}}
    backend.apply({name: {} for name in parents} | {f"join-{number}": join for number in range(26)})
    for name in parents:
        backend.outcomes[name] = Finished("succeeded", json.dumps("o" * (limits.INLINE_BYTES - 3)))
        control.run_now(backend.engine, name)
    backend.wait()

    joined = [attempt for attempt in backend.started if attempt.job.startswith("join-")]
    assert [len(attempt.data) for attempt in joined] == [limits.PARENTS + 1] * 26


def test_large_parents_are_linked_a_few_at_a_time(backend):
    parents = [f"p{number}" for number in range(20)]
    backend.apply({name: {"description": "d" * 125_000} for name in parents})

    def link(count):
        join = {"kind": "afterAll", "parents": parents[:count], "match": "latest"}
        backend.apply({"child": {"schedule": join}})

    with pytest.raises(InvalidJobs, match="together larger than 3 MB"):
        link(20)
    link(10)
    link(20)
    assert backend.engine.job("child").spec.parents == set(parents)


@pytest.mark.parametrize("catch_up", ["latest", "all"])
def test_the_most_points_can_fall_due_together_in_an_outage_and_at_an_edit(backend, catch_up):
    points = [{"kind": "hourly", "minute": 30}] * limits.SCHEDULE_POINTS
    backend.apply({"a": {"schedule": points, "catchUp": catch_up}})
    backend.now += 90 * MINUTE
    catalog.set_paused(backend.engine, "a", True)
    catalog.set_paused(backend.engine, "a", False)
    backend.wait("10m")

    slots = sum(run.missed.count if run.missed else 1 for run in backend.runs("a"))
    assert slots == 2 * limits.SCHEDULE_POINTS
