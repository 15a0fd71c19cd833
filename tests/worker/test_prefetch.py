"""Calls that are sent to a child ahead of their turn."""

import asyncio
import json
import math
from collections import Counter

import pytest

from testbed.waiting import eventually
from tests.worker.harness import output, python
from tockwork.backends import wall_clock
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.worker import executor
from tockwork.worker.executor import Executor
from tockwork.worker.journal_line import is_unbegun
from tockwork.worker.process import members, pool, prefetch

TASKS = """
    import os, resource, types
    VERSION = 1
    # A busy disk can make any call wait, after which its child would not go on to the next.
    usage = types.SimpleNamespace(ru_utime=0, ru_stime=0, ru_nvcsw=0, ru_maxrss=0)
    resource.getrusage = lambda who: usage

    def main(ctx):
        with open("begun", "a") as begun:
            begun.write(f"{ctx.run_id}\\n")
        if ctx.input in ("spin", "spin on"):
            while not os.path.exists(ctx.input):
                pass
        elif ctx.input == "print":
            print(ctx.run_id)
        elif ctx.input == "fail":
            raise ValueError(ctx.run_id)
        elif ctx.input == "crash":
            os._exit(3)
        elif ctx.input == "set":
            os.environ["LEFT"] = "over"
        elif ctx.input == "keep":
            main.kept = ctx.secret("KEY")
        elif ctx.input == "tell":
            return main.kept
        elif ctx.input == "keep and tell":
            return ctx.secret("KEY")
        elif ctx.input == "credentials":
            return os.environ["AWS_SECRET_ACCESS_KEY"]
        elif ctx.input == "long":
            return "x" * 300
        return [ctx.run_id, VERSION, os.environ.get("LEFT")]
"""


class Burst:
    """One function with one warm child, on an executor that has a claim journal."""

    def __init__(self, bench, journal):
        self.bench, self.journal, self.ids, self.lines = bench, journal, {}, {}

    def start(self, *inputs):
        jobs = enumerate(inputs, len(self.ids))
        attempts = [self.bench.attempt(python("main"), job=f"j{n}", input=one) for n, one in jobs]
        lines = self.journal.enter([one.run_id for one in attempts])
        executions = map(self.bench.executor.execute, attempts, lines)
        tasks = [*map(self.bench.loop.create_task, executions)]
        self.ids |= {task: one.run_id for task, one in zip(tasks, attempts, strict=True)}
        self.lines |= zip(tasks, lines, strict=True)
        return tasks

    def start_held(self, *inputs):
        """Returns once the first is at work, with all the others prefetched behind it."""
        tasks = self.start("spin", *inputs)
        self.bench.wait_until(lambda: self.ids[tasks[0]] in self.begun())
        assert self.prefetched() == len(inputs)
        return tasks

    def prefetched(self):
        return sum(len(child.prefetched) for child in self.bench.executor._pool._children)

    def release(self, name="spin"):
        (self.bench.folder / name).touch()

    def finish(self, *tasks):
        return self.bench.finish(asyncio.gather(*tasks))

    def begun(self):
        return Counter((self.bench.folder / "begun").read_text().split())

    def unbegun(self):
        return {token for token in self.journal.left_unbegun() if not token.startswith("-")}


@pytest.fixture
def burst(bench, tmp_path, monkeypatch):
    # Whatever the machine's speed, all that is started together is sent together, and stays sent.
    monkeypatch.setattr(prefetch.Streak, "worth_prefetching", prefetch.MOST_CALLS)
    monkeypatch.setattr(members.Function, "at_work", 1)
    monkeypatch.setattr(pool, "REVIEW_EVERY", 600)
    monkeypatch.setattr(pool, "MOST_CHILDREN", 16)  # Or it would depend on the limit on open files.
    monkeypatch.setattr(executor, "_MOST_REVIEWS", math.inf)
    journal = ClaimJournal(tmp_path / "unbegun")
    journal.start()
    bench.write(TASKS)
    bench.executor = Executor(bench.secrets, save_log=print, now=int, journal=journal.shared)
    burst = Burst(bench, journal)
    burst.finish(*burst.start(None))
    yield burst
    burst.release()
    burst.release("spin on")
    journal.close()


def test_a_prefetched_call_is_struck_out_of_the_journal_only_as_it_begins(burst):
    tasks = burst.start_held(None, None)
    assert burst.unbegun() == {burst.ids[one] for one in tasks[1:]}
    assert burst.bench.executor.waiting == 2

    burst.release()
    assert [output(one)[0] for one in burst.finish(*tasks)] == [burst.ids[one] for one in tasks]
    assert burst.unbegun() == set()


def test_calls_behind_a_slow_one_go_to_another_child(burst, monkeypatch):
    monkeypatch.setattr(pool, "REVIEW_EVERY", 0.01)
    slow, *others = burst.start("spin", *[None] * 50)
    assert {one.status for one in burst.finish(*others)} == {"succeeded"}
    assert not slow.done()

    burst.release()
    burst.finish(slow)
    assert set(burst.begun().values()) == {1}


def test_each_call_has_its_own_log_and_outcome_whatever_its_neighbours_do(burst):
    inputs = [None, "print", "print", None, "fail", None, "crash", None, "set", None, None] * 8
    tasks = burst.start(*inputs)
    for given, task, outcome in zip(inputs, tasks, burst.finish(*tasks), strict=True):
        own = burst.ids[task]
        if given == "fail":
            assert outcome.error == f"ValueError: {own}"
        elif given == "crash":
            assert "exited with status 3" in outcome.error
        else:
            assert output(outcome) == [own, 1, "over" if given == "set" else None]
            assert outcome.log == (f"{own}\n" if given == "print" else "")
    assert burst.begun() == Counter(burst.ids.values())


def test_output_goes_to_its_own_call_although_the_server_has_fallen_behind(burst):
    tasks = burst.start_held(None, "print", "print", None)
    burst.release()
    eventually(lambda: burst.ids[tasks[2]] in burst.begun())
    logs = [one.log.strip() for one in burst.finish(*tasks)]
    assert logs == ["", "", burst.ids[tasks[2]], burst.ids[tasks[3]], ""]


def test_a_prefetched_call_that_is_cancelled_never_begins(burst):
    first, cancelled, last = burst.start_held(None, None)
    burst.bench.executor.stop(burst.ids[cancelled], "cancelled")
    assert "never called" in burst.bench.finish(cancelled).log

    burst.release()
    assert {one.status for one in burst.finish(first, last)} == {"succeeded"}
    assert burst.ids[cancelled] not in burst.begun()


def test_cancelling_a_call_that_the_child_has_left_does_not_stop_the_next(burst):
    first, second, third = burst.start_held("spin on", None)
    burst.release()
    # The loop stands still, so the server has yet to hear that the child went on.
    eventually(lambda: burst.ids[second] in burst.begun())
    burst.bench.executor.stop(burst.ids[first], "cancelled")
    burst.finish(first)

    burst.release("spin on")
    assert {one.status for one in burst.finish(second, third)} == {"succeeded"}
    assert set(burst.begun().values()) == {1}


def test_stopping_a_call_leaves_those_behind_it_to_another_child(burst):
    first, *others = burst.start_held(None, None)
    burst.bench.executor.stop(burst.ids[first], "cancelled")
    statuses = [one.status for one in burst.finish(first, *others)]
    assert statuses == ["cancelled", "succeeded", "succeeded"]


def test_interrupting_the_unbegun_spares_the_call_that_the_child_has_gone_on_to(burst):
    first, second, third = burst.start_held("spin on", None)
    burst.release()
    eventually(lambda: burst.ids[second] in burst.begun())
    burst.bench.do(burst.bench.executor.interrupt_unbegun)
    burst.release("spin on")
    statuses = [one.status for one in burst.finish(first, second, third)]
    assert statuses == ["succeeded", "succeeded", "interrupted"]
    assert burst.unbegun() == {burst.ids[third]} and burst.ids[third] not in burst.begun()


def test_calls_that_are_left_waiting_by_a_slow_one_are_given_up_unbegun(burst, monkeypatch):
    monkeypatch.setattr(pool, "MOST_CHILDREN", 1)
    monkeypatch.setattr(pool, "REVIEW_EVERY", 0.01)
    monkeypatch.setattr(executor, "_MOST_REVIEWS", 3)
    slow, *others = burst.start("spin", *[None] * 50)
    assert {one.status for one in burst.finish(*others)} == {"interrupted"}

    burst.journal.enter(["later"] * 4096)
    assert [is_unbegun(burst.lines[one]) for one in (slow, *others)] == [False] + [True] * 50
    burst.release()
    assert burst.finish(slow)[0].status == "succeeded"
    assert burst.begun().keys().isdisjoint(map(burst.ids.get, others))


def test_calls_that_begin_after_a_reload_have_the_new_code(burst):
    tasks = burst.start_held(None, None)
    burst.bench.write(TASKS.replace("VERSION = 1", "VERSION = 22"))
    burst.bench.do(burst.bench.executor.reload_code)
    burst.release()
    assert [output(one)[1] for one in burst.finish(*tasks)] == [1, 22, 22]


def test_the_outcomes_that_the_server_has_yet_to_read_are_in_the_journal(burst):
    *ended, last = burst.start_held(None, "spin on")
    released_at = wall_clock()
    burst.release()
    eventually(lambda: burst.ids[last] in burst.begun())
    assert all(released_at <= at <= wall_clock() for at, _ in burst.journal.left_ended().values())
    noted = {token: outcome for token, (_, outcome) in burst.journal.left_ended().items()}

    burst.release("spin on")
    assert [noted[burst.ids[one]] for one in ended] == burst.finish(*ended, last)[:2]
    assert burst.ids[last] not in noted


@pytest.mark.parametrize("given", ["print", "fail", "long", "keep and tell"])
def test_a_child_does_not_go_on_from_an_outcome_that_it_cannot_note(burst, given):
    burst.bench.secrets["KEY"] = "correct-horse"
    first, odd, last = burst.start_held(given, None)
    burst.release()
    assert burst.finish(first, odd, last)[2].status == "succeeded"
    assert burst.journal.left_ended().keys() == {burst.ids[first]}


def test_a_secret_that_an_earlier_call_kept_is_masked_and_stays_out_of_the_journal(burst):
    burst.bench.secrets["KEY"] = "correct-horse"
    burst.finish(*burst.start("keep"))
    outcomes = burst.finish(*burst.start("tell", "tell", "tell"))
    assert "***" in [json.loads(one.output or "null") for one in outcomes]
    assert "correct-horse" not in str(outcomes) and not burst.journal.left_ended()


def test_the_servers_own_credentials_stay_out_of_the_journal(monkeypatch, request):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-key-of-twenty-characters")
    burst = request.getfixturevalue("burst")
    outcomes = burst.finish(*burst.start("credentials", "credentials", None))
    assert output(outcomes[0]) == "***" and "twenty" not in str(burst.journal.left_ended())


def test_a_call_that_is_only_one_step_of_its_run_is_not_noted(burst):
    attempts = [burst.bench.attempt(python("main"), python("main")) for _ in range(3)]
    lines = burst.journal.enter([one.run_id for one in attempts])
    executions = map(burst.bench.executor.execute, attempts, lines)
    burst.finish(*map(burst.bench.loop.create_task, executions))
    assert not burst.journal.left_ended()


def test_a_call_with_much_data_is_not_prefetched(burst):
    first, large = burst.start("spin", "x" * prefetch.MOST_CHARACTERS)
    assert output(burst.bench.finish(large)) and not first.done()
    burst.release()
    burst.finish(first)
