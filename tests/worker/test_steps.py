"""Steps, and the segments of a run that waits with `until`."""

import asyncio
import json

import pytest
from msgspec.structs import replace

from testbed.loopback import reply, serving, silence
from tests.worker.harness import START, output, python, value
from tockwork import actions
from tockwork.actions.attempt import Suspended
from tockwork.limits import DATA_BYTES
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.worker.until import FAILED_POLLS

BROKEN = value("{{ $input.absent }}")


def test_steps_see_earlier_outputs_and_the_last_gives_the_runs(bench):
    bench.write("def double(ctx, n): return 2 * n")
    outcome = bench.run(
        value(2, name="first"),
        {**python("double", n="{{ $steps.first }}"), "name": "second"},
        value(["{{ $steps.first }}", "{{ $steps.second }}", "{{ $run.id }}"]),
    )

    assert output(outcome) == [2, 4, "run-1"]


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([BROKEN], None),
        ([{**BROKEN, "name": "load"}], "load"),
        ([value(1), BROKEN, value(3)], "2"),
        ([value(1), {**BROKEN, "name": "load"}], "load"),
    ],
)
def test_the_failed_step_is_named(bench, steps, named):
    outcome = bench.run(*steps, input={})

    assert (outcome.status, outcome.step) == ("failed", named)
    assert outcome.error.startswith("$input.absent is missing")


def test_a_failure_stops_the_steps_and_keeps_its_output(bench):
    outcome = bench.run(
        {"kind": "shell", "command": "echo 7; exit 1"}, {"kind": "shell", "command": "touch later"}
    )

    assert (outcome.status, outcome.output) == ("failed", "7")
    assert not (bench.folder / "later").exists()


def test_the_timeout_names_the_step_and_ignores_the_wall_clock(bench):
    bench.now = 0
    outcome = bench.run(value(1), {"kind": "shell", "command": "sleep 600"}, timeout=100)

    assert (outcome.status, outcome.step) == ("timedOut", "2")


def test_any_steps_output_has_the_limit(bench):
    text = "x" * (DATA_BYTES * 3 // 5)
    switch = {"kind": "switch", "cases": [{"when": "true", "branch": "a"}], "name": "big"}

    outcome = bench.run(switch, value(1), input=[text, text])

    assert outcome.step == "big"
    assert "over the limit of 4 MB" in outcome.error


def test_a_fault_in_an_action_fails_the_run_and_nothing_else(bench, monkeypatch):
    monkeypatch.setattr("tockwork.actions.value.render", lambda *_: 1 / 0)

    outcome = bench.run(value(1))

    assert outcome.error == "ZeroDivisionError: division by zero"
    assert "Traceback" in outcome.log


def test_a_stopped_callers_task_is_left_as_it_was(bench):
    async def two_runs():
        sleep = {"kind": "shell", "command": "sleep 600"}
        statuses = [(await bench.executor.execute(bench.attempt(sleep, timeout=1))).status]
        statuses.append((await bench.executor.execute(bench.attempt(value(1)))).status)
        return statuses, asyncio.current_task().cancelling()

    assert bench.finish(two_runs()) == (["timedOut", "succeeded"], 0)


@pytest.fixture
def service():
    with serving() as service:
        service.answer = reply({"state": "running"})
        yield service


@pytest.fixture
def long_task(service):
    def long_task(started="t1", **changes):
        until = {
            "action": {"kind": "http", "url": service.url + "/{{ $started }}"},
            "when": "$result.body.state == 'done'",
            "failWhen": "$result.body.state == 'lost'",
            "every": "30s",
            "timeout": "1h",
        }
        return value(started, name="task", until=until | changes)

    return long_task


class Segments:
    """Hands each segment what the one before it left, as the engine does, on a virtual clock."""

    def __init__(self, bench, *steps, **options):
        self.bench = bench
        self.attempt = bench.attempt(*steps, **options)
        self.last = bench.finish(bench.start(self.attempt))

    def start_next(self, **changes):
        self.bench.now += self.last.wait
        data = self.attempt.data | {"progress": self.last.progress, "log": self.last.log}
        return self.bench.start(replace(self.attempt, data=data, **changes))

    def next(self, **changes):
        self.last = self.bench.finish(self.start_next(**changes))
        return self.last

    def to_the_end(self):
        while isinstance(self.last, Suspended):
            self.next()
        return self.last


def test_a_run_waits_between_polls_and_goes_on_in_a_segment_that_is_not_repeated(
    bench, service, long_task
):
    segments = Segments(
        bench,
        {"kind": "shell", "command": "echo before >&2; echo 1", "name": "first"},
        {"kind": "switch", "cases": [{"when": "true", "branch": "chosen"}]},
        long_task(),
        {"kind": "shell", "command": "echo after >&2"},
        value(["{{ $steps.first }}", "{{ $steps.task.body.state }}"]),
    )
    assert (segments.last.wait, segments.last.repeatable, service.requests) == (
        30 * SECOND,
        True,
        [],
    )
    assert (segments.next().wait, segments.last.repeatable) == (30 * SECOND, True)

    service.answer = reply({"state": "done"})
    assert (segments.next().wait, segments.last.repeatable, segments.last.log) == (
        0,
        False,
        "before\n",
    )

    assert output(segments.next()) == [1, "done"]
    assert (segments.last.log, segments.last.branch) == ("before\nafter\n", "chosen")
    assert [request.path for request in service.requests] == ["/t1", "/t1"]


def test_the_last_polls_result_is_the_output(bench, service, long_task):
    service.answer = reply({"state": "done"})
    assert output(Segments(bench, long_task()).next())["body"] == {"state": "done"}


def test_fail_when_fails_the_run_with_the_result(bench, service, long_task):
    service.answer = reply({"state": "lost"})

    outcome = Segments(bench, long_task(when="true")).next()

    assert (outcome.status, outcome.step) == ("failed", "task")
    assert outcome.error == "failWhen came true: $result.body.state == 'lost'"
    assert json.loads(outcome.output)["body"] == {"state": "lost"}


def test_the_last_poll_is_at_the_deadline(bench, service, long_task):
    outcome = Segments(bench, long_task(timeout="70s")).to_the_end()

    assert (outcome.status, outcome.step) == ("timedOut", "task")
    assert outcome.error.startswith("timed out after 1m10s; still waiting for $result")
    assert (bench.now - START, len(service.requests)) == (70 * SECOND, 3)


def test_failing_polls_back_off_and_are_forgiven_by_a_good_one(bench, service, long_task):
    segments = Segments(bench, long_task())
    for _ in range(2):
        service.answer = reply(status=503)
        waits = [segments.next().wait / MINUTE for _ in range(FAILED_POLLS - 1)]
        assert waits == [1, 2, 4, 5, 5]
        service.answer = reply({"state": "running"})
        assert segments.next().wait == 30 * SECOND

    assert segments.last.log.startswith("Poll 1 failed: ")


def test_polls_that_keep_failing_fail_the_run(bench, service, long_task):
    service.answer = reply(status=403)

    outcome = Segments(bench, long_task()).to_the_end()

    assert (outcome.status, len(service.requests)) == ("failed", FAILED_POLLS)
    assert outcome.error.startswith("6 polls in a row failed: ")
    assert "403" in outcome.error


def test_a_bad_expression_in_a_poll_fails_at_once(bench, long_task):
    outcome = Segments(bench, long_task(action=value("{{ $started.id }}"))).next()
    assert outcome.error.startswith("$started.id is missing")


def test_a_poll_that_hangs_is_only_a_failed_poll(bench, service, long_task):
    service.answer = silence

    outcome = Segments(bench, long_task()).next(timeout=50)

    assert outcome.repeatable
    assert outcome.log.startswith("Poll 1 failed: ")


def test_a_wait_survives_an_interruption_but_not_a_cancellation(bench, service, long_task):
    service.answer = silence
    segments = Segments(bench, long_task())

    def stop_a_poll(*statuses):
        polls = len(service.requests)
        task = segments.start_next()
        bench.wait_until(lambda: len(service.requests) > polls)
        for status in statuses:
            bench.executor.stop(segments.attempt.run_id, status)
        segments.last = bench.finish(task)
        return segments.last

    assert stop_a_poll("interrupted").repeatable
    assert stop_a_poll("interrupted", "cancelled").status == "cancelled"


def test_a_secret_stays_out_of_the_progress_and_masked_in_later_segments(bench, service, long_task):
    bench.secrets["key"] = "open-sesame"
    service.answer = reply({"state": "done", "echo": "open-sesame"})
    segments = Segments(
        bench,
        value("{{ $secrets.key }}", name="first"),
        long_task(started="t-{{ $secrets.key }}"),
        {"kind": "shell", "command": "echo open-sesame"},
    )

    assert "sesame" not in segments.last.progress
    assert "sesame" not in segments.next().progress
    assert output(segments.next()) == "***"


def test_a_plug_in_that_changes_its_fields_does_not_change_the_next_run(bench, monkeypatch):
    async def take(fields, step):
        return fields["names"].pop()

    kind = actions.ActionKind("take", dict, take, actions.Needs.NOTHING)
    monkeypatch.setitem(actions.KINDS._loaded, "take", kind)
    attempt = replace(bench.attempt(value(0)), steps=({"kind": "take", "names": ["a", "b"]},))
    assert [output(bench.finish(bench.start(attempt))) for _ in range(2)] == ["b", "b"]
