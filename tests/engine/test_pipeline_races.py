"""Faults that the pipeline simulation found, each pinned to the order of events that matters."""

from testbed.rivals import before_next_commit
from tockwork.actions.attempt import Finished
from tockwork.engine.changes import Change
from tockwork.engine.commands import control, reruns
from tockwork.engine.queries import pipeline_views
from tockwork.engine.records import Join


def after(parent, **more):
    return {"schedule": [{"kind": "afterParent", "parent": parent, **more}]}


def after_all(*parents, **more):
    return {"schedule": [{"kind": "afterAll", "parents": list(parents), **more}]}


DIAMOND = {"a": {}, "b": after("a"), "c": after("a"), "join": after_all("b", "c", on="completed")}


def start(backend, jobs, **outcomes):
    backend.apply(jobs)
    backend.outcomes |= outcomes
    root = control.run_now(backend.engine, "a")
    backend.wait("1s")
    return root


def status(backend, root):
    return pipeline_views.pipeline(backend.engine, backend.engine.run(root.id)).status


def statuses(backend, job):
    return [run.status for run in backend.runs(job)]


def test_reruns_under_overlap_replace_do_not_wait_for_each_other(backend):
    root = start(backend, {"a": {"overlap": "replace"}})
    for _ in range(2):
        reruns.rerun(backend.engine, root.id)
    backend.wait("1m")
    assert statuses(backend, "a") == ["succeeded"] * 3


def test_a_rerun_counts_though_the_first_attempt_was_rerun_before_its_retry(backend):
    root = start(backend, {"a": {"retry": 1}}, a=Finished("failed"))
    backend.outcomes["a"] = Finished("failed", retry_after=None)
    reruns.rerun(backend.engine, root.id)
    backend.wait("2m")
    (retry,) = (run for run in backend.runs("a") if run.attempt == 2)
    backend.outcomes["a"] = Finished("succeeded")
    reruns.rerun(backend.engine, retry.id)
    backend.wait()
    assert status(backend, root) == "succeeded"


def test_cancelling_a_pipeline_run_during_a_rerun_fires_no_join(backend):
    root = start(backend, DIAMOND)
    reruns.rerun(backend.engine, backend.runs("b")[0].id)
    reruns.cancel_pipeline(backend.engine, root)
    backend.wait("1m")
    assert statuses(backend, "join") == ["succeeded", "cancelled"]


def test_a_join_is_cancelled_before_its_parents_even_if_that_loses_a_race(backend):
    waiting = DIAMOND | {"b": after("a") | {"retry": 1}}
    root = start(backend, waiting, b=Finished("failed"))
    tree = pipeline_views.pipeline(backend.engine, backend.engine.run(root.id)).tree
    (join,) = (item for item in tree.items.values() if isinstance(item, Join))

    def ends_a_run(change):
        return any(getattr(item, "status", None) == "cancelled" for item in change.puts)

    def rival():
        assert backend.engine.commit(Change(join))
        commit = backend.store.commit

        def then_all_that_follows(change):
            stored = commit(change)
            if ends_a_run(change):
                del backend.store.commit
                backend.wait()
            return stored

        backend.store.commit = then_all_that_follows

    before_next_commit(backend, rival)
    reruns.cancel_pipeline(backend.engine, root)
    backend.wait("1m")
    assert statuses(backend, "join") == ["cancelled"]
