"""No job loses its `onFailure` handler, in whatever order a save and a deletion meet."""

from contextlib import suppress
from itertools import count

import pytest

from testbed.backend import START, Backend, drafts
from testbed.rivals import before_next_commit
from tests.formats.conftest import restart, store_of
from tockwork.engine.commands import catalog
from tockwork.engine.queries import job_views
from tockwork.errors import Conflict, InvalidJobs
from tockwork.schedule.instants import DAY

__all__ = ["restart", "store_of"]

USER = {"onFailure": "h"}
TAKINGS = {
    "save": lambda backend: catalog.save(backend.engine, drafts({"a": USER})[0]),
    "apply": lambda backend: backend.apply({"a": USER, "other": {}}),
    "apply with the handler": lambda backend: backend.apply({"a": USER, "h": {"retry": 1}}),
}
REMOVALS = {
    "delete": lambda backend: catalog.delete(backend.engine, "h"),
    "prune": lambda backend: backend.apply({}, prune=lambda job: job.name == "h"),
    "trigger": lambda backend: backend.apply({"h": {"trigger": {"kind": "webhook"}}}),
}


def specs(backend):
    return {job.name: job.spec for job in job_views.all_jobs(backend.engine)}


def attempt(operation, backend):
    with suppress(Conflict, InvalidJobs):
        operation(backend)


def meet(first, second, commits, was_used):
    """Puts the second before one of the first's commits. None if it makes no more."""
    backend, met, seen = Backend(), [], count()
    backend.apply({"h": {}, "a": USER if was_used else {}})
    backend.apply({"a": {}})

    def rival():
        met.append(attempt(second, backend))

    before_next_commit(backend, rival, when=lambda change: next(seen) == commits)
    attempt(first, backend)
    return specs(backend) if met else None


@pytest.mark.parametrize("was_used", [False, True])
@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize("taking", TAKINGS)
def test_exactly_one_of_a_save_and_a_removal_wins(taking, removal, was_used):
    pair = TAKINGS[taking], REMOVALS[removal]
    for first, second in (pair, pair[::-1]):
        commits = 0
        while jobs := meet(first, second, commits, was_used):
            assert (jobs["a"].on_failure == "h") == ("h" in jobs and not jobs["h"].trigger)
            commits += 1
        assert commits


def test_a_handler_that_is_also_a_child_comes_and_goes_with_its_parent(backend):
    backend.apply({"a": USER, "h": {"schedule": {"kind": "afterParent", "parent": "a"}}})
    with pytest.raises(InvalidJobs, match="needs h"):
        catalog.delete(backend.engine, "h")
    backend.apply({}, prune=lambda job: True)
    assert specs(backend) == {}


def test_two_jobs_swap_a_trigger_and_the_role_of_handler_in_one_apply(backend):
    hook = {"trigger": {"kind": "webhook"}}
    backend.apply({"h": {}, "g": hook, "a": USER})
    backend.apply({"h": hook, "a": {"onFailure": "g"}, "g": {}})
    catalog.delete(backend.engine, "h")
    with pytest.raises(InvalidJobs, match="needs g"):
        catalog.delete(backend.engine, "g")


def test_deleting_a_job_reads_as_much_among_many_as_among_few():
    def reads(jobs):
        backend, keys = Backend(), []
        backend.apply({"h": {}} | {f"j{number}": USER for number in range(jobs)})
        get = backend.store.get
        backend.store.get = lambda key: keys.append(key) or get(key)
        catalog.delete(backend.engine, "j1")
        return len(keys)

    assert reads(250) == reads(2) < 15


def test_a_handler_that_the_released_format_stored_is_protected(restart):
    backend = restart("format-1", START + 2 * DAY)
    users = [job for job in job_views.all_jobs(backend.engine) if job.spec.on_failure == "handler"]
    with pytest.raises(InvalidJobs, match="needs handler"):
        backend.client.delete("handler")
    for job in users:
        definition = backend.client.job(job.name)["definition"]
        del definition["onFailure"]
        backend.client.save(job.name, definition)
    backend.client.delete("handler")
