"""A run's record, its data and its log, and that each attempt starts at most once."""

import json

import pytest

from tockwork.errors import InvalidJobs, NotFound, TooLarge
from tockwork.limits import MB


def test_a_scheduled_run_and_its_child_leave_these_records(backend):
    backend.apply(
        """
        fetch:
          schedule: { kind: daily, time: '08:05' }
          action: { kind: value, value: { given: '{{ $input }}', rows: 3 } }
        report:
          schedule: { kind: afterParent, parent: fetch }
          action: { kind: value, value: '{{ $parent.rows }}' }
        """
    )
    backend.wait("4m59s")
    assert backend.runs() == []
    backend.wait("1s")
    fetch, report = backend.only_run("fetch"), backend.only_run("report")
    expected = {
        "job": "fetch",
        "status": "succeeded",
        "trigger": "schedule",
        "attempt": 1,
        "output": {"given": None, "rows": 3},
        **dict.fromkeys(["scheduledFor", "startedAt", "finishedAt"], "2027-03-01T08:05:00.000Z"),
        **dict.fromkeys(["reason", "parentRun", "branch", "step", "input", "error"]),
    }
    assert {key: fetch[key] for key in expected} == expected
    assert (report["trigger"], report["parentRun"], report["output"]) == ("parent", fetch["id"], 3)


def test_a_run_is_queued_then_running_then_finished(backend):
    backend.apply("slow: {action: *held}")
    run = backend.client.run("slow", {"n": 1})
    assert (run["status"], run["trigger"], run["input"]) == ("queued", "manual", {"n": 1})
    backend.wait("3m")
    assert backend.history("slow") == ["08:00 running"]
    backend.release()
    assert backend.client.wait(run["id"])["finishedAt"] == "2027-03-01T08:03:00.000Z"


def test_whatever_is_delivered_twice_each_attempt_starts_once(backend, service):
    backend.delivers_twice = True
    backend.apply(
        f"""
        list:
          schedule: {{ kind: daily, time: '08:05' }}
          action: {{ kind: value, value: [1, 2] }}
        each:
          schedule: {{ kind: afterParent, parent: list, forEach: $parent }}
          concurrency: 1
        flaky:
          schedule: {{ kind: afterParent, parent: list }}
          action: *failing
          retry: 1
          onFailure: handler
          notify: {service.url}/notices
        handler: {{}}
        """
    )
    backend.wait("10m")
    jobs = sorted(run["job"] for run in backend.runs())
    assert jobs == ["each", "each", "flaky", "flaky", "handler", "list"]
    assert sorted(backend.executed) == sorted(run["id"] for run in backend.runs())
    assert len(service.calls("/notices")) == 1


def test_a_timeout_ends_the_action_and_counts_as_a_failure(backend):
    backend.apply("stuck: {timeout: 1s, action: {kind: shell, command: 'sleep 600'}}")
    run = backend.run("stuck")
    assert (run["status"], run["error"]) == ("timedOut", "timed out after 1s")
    assert backend.runs(status="failed") == backend.runs(status="timedOut") == [run]


def test_only_aws_refuses_a_timeout_that_outlives_a_lambda(backend):
    job = {"timeout": "15m", "action": {"kind": "value", "value": 1}}
    if backend.kind == "aws":
        with pytest.raises(InvalidJobs, match="until"):
            backend.client.save("long", job)
    else:
        assert backend.client.save("long", job)["definition"] == job


def test_failed_and_completed_are_families_of_statuses(backend):
    backend.apply(
        """
        fine: { minDelay: 1h, schedule: { kind: once, at: '2027-03-01T08:01' } }
        broken: { action: *failing }
        lost: { action: *held }
        unwanted: { action: *held }
        """
    )
    for job in ("fine", "broken", "lost"):
        backend.run(job)
    backend.client.cancel(backend.run("unwanted")["id"])
    backend.wait()
    backend.outage()
    backend.wait("20m")

    def statuses(wanted, job=None):
        return sorted(run["status"] for run in backend.runs(job, status=wanted))

    assert statuses("failed") == ["failed", "interrupted"]
    assert statuses("completed") == ["cancelled", "failed", "interrupted", "succeeded"]
    assert statuses("skipped") == ["skipped"]
    assert (statuses("failed", "lost"), statuses("completed", "fine")) == (
        ["interrupted"],
        ["succeeded"],
    )


def test_four_megabytes_go_in_come_out_and_reach_a_child(backend):
    backend.code(
        """
        def reverse(ctx):
            return ctx.input[::-1]
        """
    )
    backend.apply(
        """
        reverse: { action: { kind: python, call: 'tasks:reverse' } }
        pass-on:
          schedule: { kind: afterParent, parent: reverse }
          action: { kind: value, value: '{{ $parent }}' }
        """
    )
    given = 'é"' + "x" * (4 * MB - 6)
    assert len(json.dumps(given, ensure_ascii=False).encode()) == 4 * MB
    run = backend.run("reverse", given)
    intact = run["input"] == given, run["output"] == given[::-1]
    assert intact == (True, True), run["error"]
    assert bool(backend.only_run("pass-on")["output"] == given[::-1])


def test_more_than_four_megabytes_are_refused_as_input_and_fail_as_output(backend):
    backend.apply("double: {action: {kind: value, value: ['{{ $input }}', '{{ $input }}']}}")
    with pytest.raises(TooLarge, match="input"):
        backend.client.run("double", "x" * (4 * MB - 1))
    assert backend.runs() == []
    run = backend.run("double", "x" * 2 * MB)
    assert run["status"] == "failed" and "output" in run["error"]


def test_lists_carry_data_under_four_kilobytes_and_mark_the_rest(backend):
    backend.apply("grow: {action: {kind: value, value: '{{ $input }}x'}}")
    whole = backend.run("grow", "x" * 4093)
    (listed,) = backend.runs()
    assert (listed["input"], listed["output"]) == ("x" * 4093, None)
    assert (listed["leftOut"], whole["output"]) == (["output"], "x" * 4094)


def test_a_long_log_keeps_its_head_and_tail(backend):
    backend.apply("chatty: {action: {kind: shell, command: 'seq 400000 >&2'}}")
    log = backend.client.log(backend.run("chatty")["id"])
    assert (log[:4], log[-14:]) == ("1\n2\n", "399999\n400000\n")
    assert 0.99 * MB < len(log.encode()) <= MB and "\n200000\n" not in log


def test_a_finished_run_is_shown_for_its_retention(backend):
    backend.apply("{brief: {retention: 1d}, usual: {}}")
    brief, usual = backend.run("brief"), backend.run("usual")
    backend.wait("23h")
    assert len(backend.runs()) == 2
    backend.wait("2h")
    assert (backend.runs(), backend.runs("brief")) == ([usual], [])
    with pytest.raises(NotFound):
        backend.client.get_run(brief["id"])
    backend.wait("29d")
    assert backend.runs() == []
