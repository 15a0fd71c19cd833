"""Faults that the pipeline simulation found, each pinned to the order of events that matters."""

import json
import sys
from contextlib import suppress

import pytest

from testbed.rivals import before_next_commit
from tockwork.actions.attempt import Finished
from tockwork.engine.changes import Change
from tockwork.engine.commands import backfills, catalog, control, followups, joining, reruns, settle
from tockwork.engine.queries import pipeline_views
from tockwork.engine.records import Join, Receipt
from tockwork.engine.rules import pipelines
from tockwork.errors import Conflict
from tockwork.schedule.instants import DAY, HOUR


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


def test_a_failure_counts_if_its_job_is_deleted_before_the_retry_is_stored(backend):
    root = start(backend, {"a": {}, "b": after("a") | {"retry": 1}}, b=None)
    settle.settle(backend.engine, backend.held.pop(), Finished("failed"))
    catalog.delete(backend.engine, "b")
    backend.wait("5m")
    assert status(backend, root) == "failed"


def test_a_rerun_is_followed_up_however_quickly_its_join_looks_again(backend):
    root = start(backend, DIAMOND)
    backend.outcomes["b"] = None
    reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait()
    rerun = settle.settle(backend.engine, backend.held.pop(), Finished("succeeded"))
    commit = backend.store.commit

    def after_the_join_has_looked(change):
        if change.puts[0].key == rerun.key:
            for join in backend.store.partition("join#join", limit=1):
                if join.pending and join.due_at <= backend.now:
                    joining.advance(backend.engine, join)
        return commit(change)

    backend.store.commit = after_the_join_has_looked
    followups.follow_up(backend.engine, rerun)
    del backend.store.commit
    backend.wait()
    assert (statuses(backend, "join"), status(backend, root)) == (["succeeded"] * 2, "succeeded")


def test_the_receipt_of_a_backfilled_slot_lasts_as_long_as_its_run(backend):
    backend.apply({"a": {"schedule": [{"kind": "hourly", "minute": 30}], "retention": "60d"}})
    receipts = []
    before_next_commit(
        backend,
        lambda: None,
        lambda change: receipts.extend(one for one in change.puts if isinstance(one, Receipt)),
    )
    backfills.start(backend.engine, "a", backend.now - HOUR, backend.now)
    backend.wait()
    assert [receipt.expires_at for receipt in receipts] == [backend.now + 60 * DAY]


def test_a_rerun_that_ends_while_its_pipeline_run_is_read_does_not_escape_cancelling(backend):
    root = start(backend, DIAMOND)
    backend.outcomes |= {"b": None, "join": None}
    rerun = reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait()
    get_many = backend.store.get_many

    def after_the_rerun(keys, **options):
        if rerun.key in keys:
            del backend.store.get_many
            ended = settle.settle(backend.engine, backend.held.pop(), Finished("succeeded"))
            followups.follow_up(backend.engine, ended)
        return get_many(keys, **options)

    backend.store.get_many = after_the_rerun
    reruns.cancel_pipeline(backend.engine, root)
    backend.wait("1m")
    assert statuses(backend, "join") == ["succeeded", "cancelled"]


def test_reruns_that_were_queued_go_on_after_an_edit_to_overlap_replace(backend):
    root = start(backend, {"a": {"overlap": "queue"}}, a=None)
    for _ in range(2):
        reruns.rerun(backend.engine, root.id)
    backend.apply({"a": {"overlap": "replace"}})
    del backend.outcomes["a"]
    backend.finish()
    backend.wait("1m")
    assert statuses(backend, "a") == ["succeeded"] * 3


def test_repairing_a_bad_list_leaves_the_jobs_other_lists_alone(backend):
    def lists(*expressions):
        return {"schedule": [after("a", forEach=one)["schedule"][0] for one in expressions]}

    root = start(backend, {"a": {}, "each": lists("[1]", "$parent.typo")})
    backend.apply({"each": lists("[1]", "[2]")})
    reruns.repair(backend.engine, backend.engine.run(root.id), "token")
    backend.wait("1s")
    assert [one.data["item"] for one in backend.started if one.job == "each"] == ["1", "2"]


def test_a_rerun_stops_the_join_that_a_rerun_further_down_would_reopen(backend):
    root = start(backend, DIAMOND)
    backend.outcomes["b"] = None
    reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait("1s")
    backend.outcomes["a"] = None
    reruns.rerun(backend.engine, root.id)
    backend.finish("cancelled")
    backend.wait("1m")
    assert statuses(backend, "join") == ["succeeded"]


def test_a_key_that_closed_with_no_arrival_is_given_up_after_the_next(backend):
    start(backend, {"a": {}, "b": {}, "join": after_all("a", "b", match="day", within="1m")})
    backend.outcomes["a"] = None
    reruns.rerun(backend.engine, backend.runs("a")[0].id)
    backend.wait("5m")
    backend.finish()
    backend.wait("5m")
    assert statuses(backend, "join") == ["skipped"]


CHAIN = {"a": {}, "b": after("a"), "c": after("b")}


def started(backend, job):
    return sum(one.job == job for one in backend.started)


def test_a_rerun_is_stopped_if_the_run_above_it_is_replaced_at_that_moment(backend):
    root = start(backend, CHAIN)
    backend.outcomes["a"] = None
    before_next_commit(backend, lambda: reruns.rerun(backend.engine, root.id))
    overtaken = reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait("1s")
    assert backend.engine.run(overtaken.id).reason == "replaced"
    assert (started(backend, "b"), started(backend, "c")) == (1, 1)


@pytest.mark.parametrize("replaced", ["a", "b"])
def test_a_bad_list_is_not_tried_again_below_a_run_that_is_replaced_meanwhile(backend, replaced):
    start(backend, CHAIN | {"c": after("b", forEach="$parent.typo")})
    backend.apply({"c": after("b", forEach="[1]")})
    backend.outcomes[replaced] = None
    before_next_commit(backend, lambda: reruns.rerun(backend.engine, backend.runs(replaced)[0].id))
    with suppress(Conflict):
        reruns.rerun(backend.engine, backend.runs("c")[0].id)
    backend.wait("1s")
    assert started(backend, "c") == 0
    backend.finish()
    backend.wait("1s")
    assert started(backend, "c") == 1


def test_a_child_that_is_added_during_a_rerun_does_not_follow_the_replaced_run(backend):
    root = start(backend, {"a": {}}, a=None)
    rerun = reruns.rerun(backend.engine, root.id)
    backend.wait("1s")
    backend.apply({"b": after("a")})
    while backend.held:
        backend.finish()
    backend.wait("1s")
    assert [run.parent_run for run in backend.runs("b")] == [rerun.id]


def test_what_a_rerun_replaces_is_stopped_even_if_the_request_dies(backend):
    root = start(backend, CHAIN | {"b": after("a") | {"retry": 1}}, b=Finished("failed"))
    del backend.outcomes["b"]

    def cancels(change):
        return any(getattr(item, "unnoticed", False) for item in change.puts)

    before_next_commit(backend, sys.exit, cancels)
    with pytest.raises(SystemExit):
        reruns.rerun(backend.engine, root.id)
    backend.wait("5m")
    assert [run.reason for run in backend.runs("b") if run.attempt == 2] == ["replaced"]
    assert started(backend, "c") == 1


def test_a_join_does_not_take_the_result_of_one_that_was_stopped(backend):
    root = start(backend, DIAMOND | {"last": after_all("b", "join")})
    backend.outcomes["b"] = None
    reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait("1s")
    tree = pipeline_views.pipeline(backend.engine, backend.engine.run(root.id)).tree
    (join,) = (one for one in tree.items.values() if isinstance(one, Join) and one.job == "join")
    join.replaced, join.signature = True, None
    assert backend.engine.commit(Change(join))
    backend.finish()
    backend.wait("1m")
    assert (started(backend, "join"), started(backend, "last")) == (1, 1)


def test_a_rerun_spares_the_children_of_a_handler(backend):
    jobs = {
        "alert": {},
        "ticket": after("alert"),
        "a": {},
        "b": after("a") | {"onFailure": "alert"},
    }
    root = start(backend, jobs, b=Finished("failed"), ticket=None)
    del backend.outcomes["b"]
    reruns.rerun(backend.engine, root.id)
    backend.wait("1s")
    assert [run.stop_reason for run in backend.runs("ticket")] == [None]


def test_an_edit_that_keeps_a_joins_parents_leaves_an_untaken_branch_harmless(backend):
    jobs = DIAMOND | {"c": after("a", on="failed")}
    root = start(backend, jobs, b=None)
    backend.apply({"join": after_all("b", "c")})
    backend.finish()
    backend.wait("1s")
    assert (statuses(backend, "join"), status(backend, root)) == (["skipped"], "succeeded")


def test_a_repair_that_is_resumed_after_another_can_try_a_bad_list_again(backend):
    root = start(backend, {"a": {}, "each": after("a", forEach="$parent.typo")})
    for token in ("first", "second", "first"):
        reruns.repair(backend.engine, backend.engine.run(root.id), token)
        backend.wait("1s")
    assert (statuses(backend, "each"), status(backend, root)) == (["failed"] * 4, "failed")


def test_a_join_fires_again_when_a_repair_mends_a_failure_and_takes_another_branch(backend):
    jobs = {
        "a": {},
        "b": after("a") | {"action": {"kind": "switch", "cases": [{"when": "1", "branch": "x"}]}},
        "c": after("b", branch="x"),
        "join": after_all("a", "c", on="completed"),
    }
    root = start(backend, jobs, b=Finished("failed", error="it broke"))
    backend.outcomes["b"] = Finished("succeeded")
    reruns.rerun(backend.engine, backend.runs("b")[0].id)
    backend.wait("1m")
    failures = [json.loads(run.data["failures"]) for run in backend.runs("join")]
    assert [[one["job"] for one in each] for each in failures] == [["b"], []]
    assert status(backend, root) == "succeeded"


def test_a_failed_join_is_repaired_although_the_mended_run_still_leads_to_no_parent(backend):
    jobs = {
        "a": {},
        "b": after("a") | {"action": {"kind": "switch", "cases": [{"when": "1", "branch": "x"}]}},
        "c": after("b", branch="x"),
        "d": after("a"),
        "inner": after_all("c", "d"),
        "join": after_all("a", "inner", on="completed"),
    }
    failed = Finished("failed", error="it broke")
    root = start(backend, jobs, b=Finished("succeeded"), d=failed, join=failed)
    del backend.outcomes["d"], backend.outcomes["join"]
    reruns.repair(backend.engine, backend.engine.run(root.id), "token")
    backend.wait("1m")
    assert statuses(backend, "join") == ["failed", "succeeded"]


@pytest.mark.parametrize("mended", [True, False])
def test_a_key_does_not_join_a_rerun_with_what_that_has_replaced(backend, mended):
    jobs = {"a": {}, "b": after("a"), "join": after_all("a", "b", match="day")}
    root = start(backend, jobs, a=Finished("succeeded", "1"), b=Finished("succeeded", "1"))
    second = Finished("succeeded", "2")
    backend.outcomes |= {"a": second, "b": second if mended else Finished("failed")}
    reruns.rerun(backend.engine, root.id)
    backend.wait("1m")
    joined = [(run.data["parents.a"], run.data["parents.b"]) for run in backend.runs("join")]
    assert joined == [("1", "1"), ("2", "2")][: 1 + mended]
    tree = pipeline_views.pipeline(backend.engine, backend.engine.run(root.id)).tree
    assert ("join" in {node.job for node in pipelines.walk(tree, root.id)}) == mended


def test_a_handlers_arrival_stands_when_the_failure_is_rerun(backend):
    jobs = {"a": {"onFailure": "alert"}, "alert": {}, "ack": {}}
    jobs["join"] = after_all("alert", "ack", match="day")
    root = start(backend, jobs, a=Finished("failed"))
    del backend.outcomes["a"]
    reruns.rerun(backend.engine, root.id)
    backend.wait("1s")
    control.run_now(backend.engine, "ack")
    backend.wait("1s")
    assert statuses(backend, "join") == ["succeeded"]


def gives(backend, job, output):
    backend.outcomes[job] = Finished("succeeded", str(output))


def run_giving(backend, job, output):
    gives(backend, job, output)
    run = control.run_now(backend.engine, job)
    backend.wait("1s")
    return run


def joined_by(backend, job, *parents):
    runs = backend.runs(job)
    return [tuple(int(run.data[f"parents.{one}"]) for one in parents) for run in runs]


@pytest.mark.parametrize("rerun", ["a", "top"])
@pytest.mark.parametrize("meanwhile", [False, True])
def test_under_latest_a_rerun_takes_the_old_runs_place(backend, rerun, meanwhile):
    jobs = {"top": {}, "a": after("top"), "b": {}, "join": after_all("a", "b", match="latest")}
    backend.apply(jobs)
    gives(backend, "a", 1)
    run_giving(backend, "top", 0)
    if not meanwhile:
        run_giving(backend, "b", 10)
    for output in 2, 3:
        backend.outcomes["a"] = None
        reruns.rerun(backend.engine, backend.runs(rerun)[0].id)
        backend.wait("1s")
        if meanwhile and output == 2:
            run_giving(backend, "b", 10)
        backend.finish(output=str(output))
        backend.wait("1s")
    run_giving(backend, "b", 20)
    gives(backend, "a", 4)
    run_giving(backend, "top", 0)
    assert joined_by(backend, "join", "a", "b") == [(1, 10), (2, 10), (3, 10), (4, 20)][meanwhile:]


@pytest.mark.parametrize("rerun", ["a", "b"])
@pytest.mark.parametrize("match", [{"match": "day"}, {}])
def test_a_key_waits_for_a_join_that_any_parents_rerun_will_fire_again(backend, rerun, match):
    jobs = {"top": {}, "a": after("top"), "b": after("top"), "c": {}}
    jobs |= {"inner": after_all("a", "b", **match), "outer": after_all("inner", "c", match="day")}
    backend.apply(jobs)
    gives(backend, "inner", 1)
    run_giving(backend, "top", 0)
    backend.outcomes[rerun] = None
    reruns.rerun(backend.engine, backend.runs(rerun)[0].id)
    run_giving(backend, "c", 10)
    gives(backend, "inner", 2)
    backend.finish()
    backend.wait("1s")
    assert joined_by(backend, "outer", "inner", "c") == [(2, 10)]


@pytest.mark.parametrize("has_fired", [False, True])
def test_under_latest_the_repair_of_an_earlier_cycle_is_not_taken_for_the_next(backend, has_fired):
    backend.apply({"a": {}, "b": {}, "join": after_all("a", "b", match="latest")})
    backend.outcomes["a"] = Finished("failed")
    failed = control.run_now(backend.engine, "a")
    backend.wait("1s")
    run_giving(backend, "a", 2)
    if has_fired:
        run_giving(backend, "b", 2)
    gives(backend, "a", 1)
    reruns.rerun(backend.engine, failed.id)
    backend.wait("1s")
    if not has_fired:
        run_giving(backend, "b", 2)
    run_giving(backend, "b", 3)
    run_giving(backend, "a", 3)
    assert joined_by(backend, "join", "a", "b") == [(2, 2), (3, 3)]


def test_under_latest_a_backfill_does_not_displace_todays_run(backend):
    daily = {"schedule": "0 0 * * *"}
    backend.apply({"a": daily, "b": {}, "join": after_all("a", "b", match="latest")})
    run_giving(backend, "a", 2)
    gives(backend, "a", 1)
    backfills.start(backend.engine, "a", backend.now - DAY, backend.now - HOUR)
    backend.wait("1s")
    run_giving(backend, "b", 2)
    assert len(backend.runs("a")) == 2 and joined_by(backend, "join", "a", "b") == [(2, 2)]
