"""What follows a settled run: children, joins, retries, handlers and notices."""

import json

import pytest

from testbed.backend import START
from testbed.rivals import take_all
from tockwork import limits
from tockwork.actions.attempt import Finished, Suspended
from tockwork.engine.commands import (
    catalog,
    control,
    deliveries,
    events,
    expiry,
    followups,
    reruns,
    settle,
)
from tockwork.engine.queries import installation, job_views
from tockwork.errors import Unavailable
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND
from tockwork.triggers.watching import Event


def after(parent, **point):
    return {"schedule": {"kind": "afterParent", "parent": parent, **point}}


def run(backend, job, outcome=None):
    if outcome:
        backend.outcomes[job] = outcome
    backend.now += 1
    started = control.run_now(backend.engine, job)
    backend.wait()
    return backend.engine.run(started.id)


def gives(value):
    return Finished("succeeded", json.dumps(value))


@pytest.mark.parametrize(
    ("status", "fired"),
    [
        ("succeeded", {"succeeded", "completed"}),
        ("failed", {"failed", "completed"}),
        ("timedOut", {"failed", "completed"}),
        ("interrupted", {"failed", "completed"}),
        ("cancelled", {"completed"}),
    ],
)
def test_on_picks_the_children(backend, status, fired):
    backend.apply(
        {"a": {}} | {on: after("a", on=on) for on in ("succeeded", "failed", "completed")}
    )
    run(backend, "a", Finished(status))
    assert {attempt.job for attempt in backend.started[1:]} == fired


def test_a_skipped_run_fires_nothing(backend):
    backend.apply(
        {
            "a": {"minDelay": "1h", "concurrency": 1, "overlap": "skip"},
            "b": after("a", on="completed"),
        }
    )
    run(backend, "a")
    control.run_at(backend.engine, "a", 0)
    backend.wait()
    assert (len(backend.runs("a")), len(backend.runs("b"))) == (2, 1)


def test_a_child_fires_only_for_parents_that_finish_after_it_was_saved(backend):
    backend.apply({"a": {}, "old": after("a")})
    backend.outcomes["a"] = None
    run(backend, "a")
    second = run(backend, "a")
    settle.settle(backend.engine, backend.held.pop(0), Finished("succeeded"))
    backend.now += 1
    backend.apply({"new": after("a")})
    backend.finish()
    assert [child.parent_run for child in backend.runs("new")] == [second.id]
    assert len(backend.runs("old")) == 2


def test_children_still_fire_on_a_clock_that_was_set_back(backend):
    backend.apply({"a": {}, "b": after("a")})
    backend.now -= HOUR
    run(backend, "a")
    assert len(backend.runs("b")) == 1


def test_a_lost_stream_record_is_made_good_by_the_tick(backend):
    backend.apply({"a": {}, "b": after("a")})
    backend.outcomes["a"] = None
    run(backend, "a")
    settle.settle(backend.engine, backend.held.pop(), gives(7))
    take_all(backend)
    backend.wait("2m")
    assert backend.started[1].data["parent"] == "7"


def test_a_for_each_that_only_names_a_large_list_starts_no_helper(backend, monkeypatch):
    monkeypatch.delattr("tockwork.expressions.aside.submit")
    backend.apply({"a": {}, "b": after("a", forEach="$parent.rows")})
    run(backend, "a", gives({"rows": ["x" * 100_000] * 3}))
    assert [one.status for one in backend.runs("b")] == ["succeeded"] * 3


def test_a_fan_out_survives_crashes_and_replays(backend):
    backend.apply({"a": {}, "b": after("a", forEach="$parent") | {"concurrency": 1}})
    backend.outcomes["a"] = None
    parent = run(backend, "a")
    settle.settle(backend.engine, backend.held.pop(), gives(list(range(1500))))
    stale = backend.engine.run(parent.id)
    commit, commits = backend.store.commit, []

    def crashing(change):
        commits.append(change)
        if len(commits) == 5:
            raise Unavailable("crash")
        return commit(change)

    backend.store.commit = crashing
    with backend.store.batch(), pytest.raises(Unavailable):
        followups.follow_up(backend.engine, backend.engine.run(parent.id))
    followups.follow_up(backend.engine, stale)
    backend.wait("10m")
    assert [json.loads(attempt.data["item"]) for attempt in backend.started[1:]] == list(
        range(1500)
    )


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({}, "$parent.rows"),
        ({"rows": "text"}, "must give a list"),
        ({"rows": [0] * (limits.FOR_EACH_ITEMS + 1)}, "limit"),
    ],
)
def test_a_bad_for_each_fails_one_run_and_nothing_else(backend, output, cause):
    backend.apply(
        {
            "a": {},
            "b": after("a", forEach="$parent.rows") | {"retry": 2, "onFailure": "h"},
            "c": after("a"),
            "h": {},
        }
    )
    run(backend, "a", gives(output))
    (failed,) = backend.runs("b")
    assert failed.status == "failed" and cause in failed.error
    assert sorted(attempt.job for attempt in backend.started) == ["a", "c", "h"]


def test_a_join_wants_a_fresh_success_of_each_parent_each_time(backend):
    backend.apply(
        {
            "a": {},
            "b": {},
            "j": {
                "schedule": {
                    "kind": "afterAll",
                    "parents": ["a", "b"],
                    "match": "latest",
                    "within": "1h",
                }
            },
        }
    )
    run(backend, "a", gives(1))
    backend.wait("2h")
    run(backend, "b", gives(2))
    run(backend, "b", gives(3))
    run(backend, "a", Finished("failed"))
    assert not backend.runs("j")
    run(backend, "a", gives(4))
    run(backend, "a", gives(5))
    (joined,) = backend.runs("j")
    assert (backend.data(joined, "parents.a"), backend.data(joined, "parents.b")) == (4, 3)


def test_a_waiting_child_outlives_its_parents_blob(backend):
    backend.apply({"a": {}, "b": after("a")})
    catalog.set_paused(backend.engine, "b", True)
    parent = run(backend, "a", gives("x" * 100_000))
    backend.engine.blobs.delete_folder(parent.blob_folder)
    (skipped,) = backend.runs("b")
    assert skipped.reason == "disabled"
    reruns.rerun(backend.engine, skipped.id)
    backend.wait()
    assert json.loads(backend.started[-1].data["parent"]) == "x" * 100_000


def test_only_the_last_attempt_is_followed(backend):
    notify = {"to": ["ops@example.com"]}
    backend.apply(
        {
            "a": {"retry": 4, "onFailure": "h", "notify": notify},
            "b": after("a", on="failed"),
            "h": {},
        }
    )
    first = run(backend, "a", Finished("failed", error="boom", step="load"))
    backend.wait("1h")
    attempts = [attempt for attempt in backend.started if attempt.job == "a"]
    assert [(one.started_at - first.started_at) // MINUTE for one in attempts] == [0, 1, 6, 21, 36]
    assert {one.first_run_id for one in attempts} == {first.id}
    (handler,), last = backend.runs("h"), attempts[-1].run_id
    assert backend.data(handler, "failure") == {
        "job": "a",
        "run": last,
        "status": "failed",
        "step": "load",
        "error": "boom",
    }
    assert [child.parent_run for child in backend.runs("b")] == [last]
    assert [notice.message.run for notice in backend.sent] == [last]


def test_notices_wait_for_failures_in_a_row_and_tell_of_recovery(backend):
    backend.apply({"a": {"notify": {"to": ["ops@example.com"], "after": 2}}})
    told = []
    for status in ["failed", "succeeded", "failed", "failed", "failed", "succeeded", "succeeded"]:
        run(backend, "a", Finished(status))
        told.append(backend.sent.pop().message.occasion if backend.sent else None)
    assert told == [None, None, None, "failed", "failed", "recovered", None]


def test_a_job_without_a_success_turns_overdue_once_but_not_while_paused(backend):
    backend.apply({"a": {"expectSuccessEvery": "26h", "notify": {"to": ["ops@example.com"]}}})
    backend.wait("25h")
    run(backend, "a")
    backend.wait("5d")
    assert [(one.message.occasion, one.message.at) for one in backend.sent] == [
        ("overdue", START + 51 * HOUR + 1)
    ]
    assert [health.job for health in installation.overview(backend.engine).unhealthy] == ["a"]
    run(backend, "a")
    catalog.set_paused(backend.engine, "a", True)
    backend.wait("5d")
    assert [one.message.occasion for one in backend.sent] == ["overdue", "recovered"]


def test_an_unsent_notice_is_retried_and_shown(backend):
    backend.apply({"a": {"notify": {"to": ["ops@example.com"]}}})
    perform = backend.work
    backend.work = lambda work: (
        deliveries.finish(backend.engine, work, "refused") if hasattr(work, "to") else perform(work)
    )
    run(backend, "a", Finished("failed"))
    backend.wait("10m")
    assert [(one.error, one.attempts) for one in job_views.unsent_notices(backend.engine, "a")] == [
        ("refused", 4)
    ]
    backend.work = perform
    backend.wait("1h")
    assert (len(backend.sent), job_views.unsent_notices(backend.engine, "a")) == (1, [])


def test_an_old_event_is_recognised_after_a_short_retention(backend):
    backend.apply({"a": {"trigger": {"kind": "webhook"}, "retention": "1m"}})
    first = events.receive(backend.engine, backend.engine.job("a"), Event("e1", {}))
    backend.wait("14d")
    assert not backend.runs("a") and not backend.store.expired(backend.now, 10)
    assert events.receive(backend.engine, backend.engine.job("a"), Event("e1", {})) == first
    backend.wait()
    assert len(backend.started) == 1
    assert backend.store.expired(backend.now + 2 * DAY, 10)


def fan_out_over_days(backend, days, failing=None):
    """Each item of `each` waits for its number of days, while records expire."""
    backend.outcomes["each"] = lambda attempt: (
        Finished("failed" if attempt.data["item"] == str(failing) else "succeeded", "1")
        if "progress" in attempt.data
        else Suspended(int(attempt.data["item"]) * DAY, "{}", repeatable=False)
    )
    run(backend, "list", Finished("succeeded", json.dumps(days)))
    for _ in range(max(days)):
        assert not backend.sent
        expiry.delete(backend.engine, backend.store.expired(backend.now, 100))
        backend.wait("1d")


@pytest.mark.parametrize(("failing", "told"), [(None, ["succeeded"]), (14, [])])
def test_a_fan_out_that_outlasts_its_parents_retention_is_judged_whole(backend, failing, told):
    notify = {"to": ["ops@example.com"], "on": ["succeeded"]}
    backend.apply({"list": {}, "each": after("list", forEach="$parent") | {"notify": notify}})
    fan_out_over_days(backend, [1, 14, 100], failing)
    assert [notice.message.occasion for notice in backend.sent] == told


SUCCESSES = {"notify": {"to": ["ops@example.com"], "on": ["succeeded"]}}


@pytest.mark.parametrize(("failing", "told"), [(None, ["succeeded"]), (40, [])])
@pytest.mark.parametrize("job", ["each", "next", "both"])
def test_a_fan_out_is_judged_although_its_first_success_comes_late(backend, job, failing, told):
    jobs = {"list": {}, "each": after("list", forEach="$parent")}
    jobs |= {"next": after("each", on="completed"), "side": after("each", on="completed")}
    jobs["both"] = {"schedule": {"kind": "afterAll", "parents": ["next", "side"]}}
    jobs[job] |= SUCCESSES
    backend.apply(jobs)
    fan_out_over_days(backend, [40, 80], failing)
    expected = told if job == "each" else ["succeeded"]
    assert [notice.message.occasion for notice in backend.sent] == expected


def test_a_failing_job_recovers_with_a_fan_out_whose_first_success_comes_late(backend):
    notify = {"notify": {"to": ["ops@example.com"], "on": ["recovered"]}}
    backend.apply({"list": {}, "each": after("list", forEach="$parent") | notify})
    fan_out_over_days(backend, [1], failing=1)
    fan_out_over_days(backend, [40, 41])
    assert [notice.message.occasion for notice in backend.sent] == ["recovered"]


def test_a_fan_out_is_one_success_across_a_rename(backend):
    each = after("list", forEach="$parent") | SUCCESSES
    backend.apply({"list": {}, "each": each})
    backend.outcomes["each"] = None
    run(backend, "list", Finished("succeeded", "[1, 2]"))
    backend.apply({"every": each | {"renamedFrom": "each"}})
    backend.finish()
    backend.finish()
    assert [notice.message.job for notice in backend.sent] == ["every"]


def test_nothing_waits_for_a_fan_out_whose_success_is_no_news(backend):
    total = {"schedule": {"kind": "afterAll", "parents": ["each"]}} | SUCCESSES
    backend.apply({"list": {}, "each": after("list", forEach="$parent"), "total": total})
    backend.outcomes["each"] = None
    run(backend, "list", Finished("succeeded", "[1, 2]"))
    assert not any(backend.store.partition(f"fan-out#{job}", limit=1) for job in ("each", "total"))


def test_each_of_many_jobs_below_a_fan_out_tells_of_it_once(backend):
    below = {f"j{number}": after("each") | SUCCESSES for number in range(120)}
    backend.apply({"list": {}, "each": after("list", forEach="$parent")} | below)
    fan_out_over_days(backend, [40, 41])
    assert sorted(notice.message.job for notice in backend.sent) == sorted(below)


@pytest.mark.parametrize("retention", ["1d", "30d"])
def test_a_gather_that_waits_for_months_has_every_item(backend, retention):
    total = {"schedule": {"kind": "afterAll", "parents": ["each"]}}
    total["action"] = {"kind": "value", "value": "{{ $parents.each }}"}
    jobs = {"list": {}, "each": after("list", forEach="$parent"), "total": total}
    backend.apply({name: job | {"retention": retention} for name, job in jobs.items()})
    fan_out_over_days(backend, [*range(1, 30), 100])
    assert [backend.data(one, "parents.each") for one in backend.runs("total")] == [[1] * 30]


def test_a_fan_out_and_a_join_that_wait_below_one_run_each_keep_their_records(backend):
    each = after("list", forEach="$parent") | {
        "notify": {"to": ["a@example.com"], "on": ["succeeded"]}
    }
    total = {"schedule": {"kind": "afterAll", "parents": ["each", "side"]}}
    backend.apply({"list": {}, "each": each, "side": after("list"), "total": total})
    fan_out_over_days(backend, [1, 100])
    assert len(backend.sent) == 1
    assert [one.status for one in backend.runs("total")] == ["succeeded"]


def test_a_chain_has_a_limit(backend, monkeypatch):
    monkeypatch.setattr(limits, "CHAIN_DEPTH", 2)
    backend.apply({"j0": {}})
    for number in range(1, 5):
        backend.apply({f"j{number}": after(f"j{number - 1}")})
    run(backend, "j0")
    assert [attempt.job for attempt in backend.started] == ["j0", "j1", "j2"]
    assert "longer than 2" in backend.runs("j3")[0].error


def test_a_success_that_is_stored_late_does_not_bring_the_overdue_notice_forward(backend):
    backend.apply({"a": {"expectSuccessEvery": "1h", "notify": {"to": ["ops@example.com"]}}})
    backend.outcomes["a"] = None
    for _ in range(3):
        run(backend, "a")
    backend.wait("1m")
    backend.finish(position=0)
    succeeded_at = backend.now
    backend.finish("failed", position=0)
    backend.now -= 30 * SECOND  # As its worker read the clock, before it stalled.
    backend.finish()
    backend.wait("2h")
    overdue = [one.message.at for one in backend.sent if one.message.occasion == "overdue"]
    assert overdue == [succeeded_at + HOUR]
