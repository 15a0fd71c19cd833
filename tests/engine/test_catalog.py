"""Applying, saving and deleting definitions."""

import pytest
from msgspec.structs import replace

from testbed.backend import drafts
from testbed.rivals import before_next_commit
from tockwork.engine.commands import catalog
from tockwork.engine.queries import job_views
from tockwork.errors import Conflict, InvalidJobs
from tockwork.jobs.spec import Origin

CHILD = {"schedule": {"kind": "afterParent", "parent": "a"}}


def changes(applied):
    return {difference.job: difference.change for difference in applied.differences}


def names(backend):
    return [job.name for job in job_views.all_jobs(backend.engine)]


def test_applying_again_writes_nothing(backend):
    jobs = {"b": CHILD, "a": {"schedule": {"kind": "interval", "every": "1h"}, "tags": ["x"]}}
    assert changes(backend.apply(jobs)) == {"a": "created", "b": "created"}
    before = list(job_views.all_jobs(backend.engine))
    backend.wait("1m")
    assert changes(backend.apply(jobs)) == {"a": "unchanged", "b": "unchanged"}
    assert list(job_views.all_jobs(backend.engine)) == before


@pytest.mark.parametrize(
    "bad",
    [
        {"a": {"schedule": {"kind": "afterParent", "parent": "h"}}},
        {"h": {"onFailure": "a"}},
        {"h": {"trigger": {"kind": "webhook"}}},
        {"x": {"onFailure": "nobody"}},
        {"x": {"schedule": {"kind": "afterParent", "parent": "a", "branch": "left"}}},
    ],
)
def test_a_change_that_breaks_the_stored_graph_changes_nothing(backend, bad):
    backend.apply({"a": {}, "b": CHILD | {"onFailure": "h"}, "h": {}})
    with pytest.raises(InvalidJobs):
        backend.apply({"fine": {}} | bad)
    assert names(backend) == ["a", "b", "h"]


@pytest.mark.parametrize("needed", ["a", "h"])
def test_a_parent_or_a_handler_cannot_be_deleted_alone(backend, needed):
    backend.apply({"a": {}, "b": CHILD | {"onFailure": "h"}, "h": {}})
    with pytest.raises(InvalidJobs, match=f"b.*needs {needed}"):
        catalog.delete(backend.engine, needed)
    backend.apply({}, prune=lambda job: True)
    assert names(backend) == []


def test_a_parent_that_gains_a_child_while_being_deleted_stays(backend):
    backend.apply({"a": {}})
    before_next_commit(backend, lambda: backend.apply({"b": CHILD}))
    with pytest.raises(Conflict):
        catalog.delete(backend.engine, "a")
    assert names(backend) == ["a", "b"]


def test_an_edge_is_turned_round_in_one_apply(backend):
    backend.apply({"a": {}, "b": CHILD})
    backend.apply({"a": {"schedule": {"kind": "afterParent", "parent": "b"}}, "b": {}})
    assert [job.children for job in job_views.all_jobs(backend.engine)] == [(), ("a",)]


def test_a_stale_save_is_refused(backend):
    one, two = (drafts({"a": {"description": text}})[0] for text in ("one", "two"))
    revision = catalog.save(backend.engine, one, revision=0).revision
    catalog.set_paused(backend.engine, "a", True)
    catalog.save(backend.engine, two, revision=revision)
    for stale in (0, revision):
        with pytest.raises(Conflict):
            catalog.save(backend.engine, one, revision=stale)
    assert backend.engine.job("a").spec.description == "two"


def test_a_save_that_was_meant_for_a_deleted_job_misses_its_successor(backend):
    one, two = (drafts({"a": {"description": text}})[0] for text in ("one", "two"))
    stale = []
    for _ in range(2):
        stale.append(catalog.save(backend.engine, one, revision=0).revision)
        catalog.delete(backend.engine, "a")
    catalog.save(backend.engine, two, revision=0)
    for revision in stale:
        with pytest.raises(Conflict):
            catalog.save(backend.engine, one, revision=revision)


def test_an_edit_stands_until_the_job_changes_in_its_file(backend):
    def reload(text):
        draft = replace(drafts({"a": {"description": text}})[0], origin=Origin("f", "serve", text))
        return changes(catalog.apply(backend.engine, [draft], keep_edits=True))["a"]

    reload("one")
    catalog.save(backend.engine, drafts({"a": {"description": "mine"}})[0])
    assert [reload("one"), reload("two")] == ["kept", "updated"]
    assert not backend.engine.job("a").edited


def test_an_apply_that_runs_out_of_time_goes_on_when_repeated(backend):
    jobs = {f"j{number}": {} for number in range(450)}
    assert [backend.apply(jobs, deadline=0).remaining for _ in range(3)] == [250, 50, 0]
    assert len(names(backend)) == 450


def test_a_whole_chain_is_pruned_children_first(backend):
    links = {
        f"j{n}": {"schedule": {"kind": "afterParent", "parent": f"j{n - 1}"}} for n in range(1, 450)
    }
    backend.apply({"j0": {}} | links)
    backend.apply({}, prune=lambda job: True)
    assert names(backend) == []


def test_a_job_that_keeps_its_edit_follows_its_file_to_another_folder(backend):
    def serve(folder):
        (draft,) = drafts("a: {}", folder=folder)
        origin = Origin(f"{folder}/jobs.yaml", "serve", "digest")
        catalog.apply(backend.engine, [replace(draft, origin=origin)], keep_edits=True)

    serve("/old")
    catalog.save(backend.engine, drafts("a: {retry: 1}", folder="/old")[0])
    serve("/new")
    job = backend.engine.job("a")
    assert (job.spec.folder, job.spec.retry.count, job.edited) == ("/new", 1, True)
