"""An edit that adds a limit or a key counts the runs that are already in flight."""

import pytest

from testbed.backend import drafts
from testbed.rivals import before_next_commit
from tests.engine.test_flow_races import declare, finish_all, start
from tests.engine.test_races import statuses
from tests.engine.test_semaphores import holding, outcomes, poke
from tockwork.actions.attempt import Suspended
from tockwork.engine.commands import catalog, holders, reruns, settle
from tockwork.engine.queries import indexes
from tockwork.engine.records import limit_key, semaphore_key
from tockwork.schedule.instants import MINUTE

ONE = {"concurrency": 1}
RATE = {"rate": "100/s"}


def in_flight(backend, name="crm"):
    return len(backend.store.get(limit_key(name)).holders)


def add_to_the_job(backend, most):
    declare(backend, crm={"concurrency": most})
    holding(backend)
    return lambda: holding(backend, limits=["crm"])


def add_to_the_limit(backend, most):
    declare(backend, crm=RATE)
    holding(backend, limits=["crm"])
    return lambda: declare(backend, crm=RATE | {"concurrency": most})


def add_a_second_limit(backend, most):
    declare(backend, crm={"concurrency": most}, mail=RATE)
    holding(backend, limits=["mail"])
    return lambda: holding(backend, limits=["crm", "mail"])


EDITS = pytest.mark.parametrize("prepare", [add_to_the_job, add_to_the_limit, add_a_second_limit])


@EDITS
@pytest.mark.parametrize("most", [1, 25])
def test_a_shared_limit_counts_the_runs_in_flight(backend, prepare, most):
    edit = prepare(backend, most)
    start(backend, *"a" * most)
    edit()
    assert poke(backend).status == "queued"
    backend.wait("2m")
    assert in_flight(backend) == len(backend.held) == most
    backend.finish()
    assert outcomes(backend)[-1] == "running"
    finish_all(backend)
    assert in_flight(backend) == 0


@EDITS
def test_the_first_few_are_counted_by_the_edit_itself(backend, prepare, monkeypatch):
    edit = prepare(backend, 2)
    start(backend, "a", "a")
    monkeypatch.setattr(holders, "reconcile", lambda engine, task: None)
    edit()
    assert in_flight(backend) == 2


@EDITS
def test_a_run_that_ends_during_the_edit_keeps_no_place(backend, prepare):
    edit = prepare(backend, 1)
    start(backend, "a")
    before_next_commit(backend, backend.finish)
    edit()
    assert poke(backend).status == "running"


def test_a_run_that_starts_while_its_job_is_given_a_limit_is_counted(backend):
    declare(backend, crm=ONE)
    holding(backend, schedule="0 * * * *")
    before_next_commit(
        backend,
        lambda: holding(backend, schedule="0 * * * *", limits=["crm"]),
        when=lambda change: any(item.lane == "running" for item in change.puts),
    )
    backend.wait("62m")
    assert poke(backend).status == "queued"


@EDITS
@pytest.mark.parametrize(("polls", "counted"), [(True, 1), (False, 0)])
def test_an_until_has_a_place_and_a_wait_has_none(backend, prepare, polls, counted):
    edit = prepare(backend, 1)
    start(backend, "a")
    settle.settle(backend.engine, backend.held.pop(), Suspended(MINUTE, "{}", repeatable=polls))
    edit()
    assert in_flight(backend) == counted
    backend.wait("2m")
    assert in_flight(backend) == len(backend.held) == 1
    backend.finish()
    assert in_flight(backend) == 0


def test_a_limit_that_is_declared_after_its_job_was_saved_counts_its_runs(backend):
    declare(backend, crm=ONE)
    edited = drafts({"a": {"limits": ["mail"]}}, settings={"limits": {"mail": ONE}})
    holding(backend)
    start(backend, "a")
    catalog.apply(backend.engine, edited)
    declare(backend, mail=ONE)
    assert poke(backend).status == "queued"


def test_a_limit_names_only_so_many_runs_and_the_others_later(backend, monkeypatch):
    monkeypatch.setattr(holders, "_MOST_NAMED", 2)
    edit = add_to_the_job(backend, 1)
    start(backend, *"aaa")
    edit()
    backend.wait("3m")
    assert in_flight(backend) == 2
    backend.finish(position=-1)
    backend.wait("1m")
    assert in_flight(backend) == 2


@pytest.mark.parametrize("before", [{}, ONE, {"overlap": "skip"}])
def test_a_new_per_counts_a_run_in_flight_under_its_key(backend, before):
    holding(backend, **before)
    first = poke(backend, "ann")
    holding(backend, per="$input", **ONE)
    assert [poke(backend, key).status for key in ("ann", "bo")] == ["queued", "running"]
    backend.finish()
    assert outcomes(backend) == ["succeeded", "running", "running"]
    assert backend.runs("a", key="ann")[0].id == first.id
    finish_all(backend)
    assert backend.store.get(semaphore_key("a", first.incarnation)).taken == 0


def test_a_new_per_takes_over_a_busy_queue(backend):
    backend.store.bills_indexes = True
    holding(backend, **ONE)
    first, *_ = [poke(backend, key) for key in ("ann", "bo", "bo", "ann")]
    backend.finish()  # The second run has its place by a grant.
    holding(backend, per="$input", **ONE)
    backend.wait("2m")
    assert outcomes(backend) == ["succeeded", "running", "queued", "running"]
    finish_all(backend)
    semaphore = backend.store.get(semaphore_key("a", first.incarnation))
    assert (semaphore.taken, semaphore.is_listed) == (0, False)
    assert outcomes(backend) == ["succeeded"] * 4


def test_a_new_per_counts_more_keys_than_the_edit_can(backend):
    holding(backend)
    for key in range(30):
        poke(backend, key)
    holding(backend, per="$input", overlap="skip")
    assert {poke(backend, key).reason for key in range(30)} == {"overlap"}


@pytest.mark.parametrize("newer", [0, 60])
def test_a_new_per_counts_a_run_that_waits_for_a_limit(backend, newer):
    declare(backend, crm=ONE)
    backend.apply("b: { limits: [crm] }")
    start(backend, "b")
    holding(backend, overlap="skip", limits=["crm"])
    first = poke(backend, "ann")
    for _ in range(newer):
        poke(backend, "bo")
    holding(backend, overlap="skip", limits=["crm"], per="$input")
    assert poke(backend, "ann").reason == "overlap"
    finish_all(backend)
    assert backend.engine.run(first.id).status == "succeeded"


def test_a_run_that_waits_for_a_limit_gets_no_place_that_its_new_key_lacks(backend):
    declare(backend, crm=ONE)
    holding(backend, concurrency=2, limits=["crm"])
    poke(backend, "ann")
    poke(backend, "ann")
    holding(backend, per="$input", **ONE)
    backend.wait()
    assert outcomes(backend) == ["running", "queued"]
    backend.finish()
    assert outcomes(backend) == ["succeeded", "running"]


def test_a_run_for_which_a_new_per_gives_no_key_goes_on(backend):
    holding(backend, **ONE)
    poke(backend)
    holding(backend, per="$input.customer", **ONE)
    backend.wait("2m")
    assert (backend.finish().error, statuses(backend)) == (None, ["succeeded"])


def test_a_new_key_does_not_remember_a_run_that_began_without_it(backend):
    holding(backend, remember=True)
    poke(backend, "ann")
    backend.finish(output='"of all"')
    second = poke(backend, "ann")
    holding(backend, remember=True, per="$input")
    poke(backend, "ann")
    backend.finish(output='"stale"')
    backend.finish(output='"of ann"')
    reruns.rerun(backend.engine, second.id)
    backend.wait()
    backend.finish(output='"stale"')
    poke(backend, "ann")
    given = [attempt.data["previous"] for attempt in backend.started]
    assert given == ["null", '"of all"', "null", '"of all"', '"of ann"']


def test_other_edits_look_for_no_runs(backend, monkeypatch):
    declare(backend, crm=ONE, mail=ONE)
    holding(backend, per="$input", limits=["crm", "mail"], concurrency=3)
    poke(backend, "ann")
    looks = []
    monkeypatch.setattr(indexes, "running", lambda *args: looks.append(args) or ())
    holding(backend, per="$input", limits=["crm"], concurrency=2)
    declare(backend, crm={"concurrency": 2}, mail=RATE, new=ONE)
    backend.wait("2m")
    assert looks == []
