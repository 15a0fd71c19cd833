"""Runs on named workers, whose launches are lost, late, repeated and refused for capacity."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tests.simulation.launches import model
from tests.simulation.launches.world import Mail, World
from tockwork.backends.aws.named import launcher, runner
from tockwork.backends.aws.named.mailbox import Mailbox, folder_of
from tockwork.engine.commands import catalog
from tockwork.engine.queries import step_views
from tockwork.jobs.compile import compile_job
from tockwork.limits import MB
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND

WORKERS = {"light": {"concurrency": 3}, "heavy": {"runsOn": "fargate"}}
CODE = {"action": {"kind": "shell", "command": "work"}}
JOBS = {
    "quick": CODE | {"worker": "light", "timeout": "14m"},
    "staged": {"steps": [CODE["action"]] * 2, "worker": "light", "timeout": "14m"},
    "long": CODE | {"worker": "heavy", "timeout": "none"},
    "alone": CODE
    | {"worker": "heavy", "timeout": "1h", "concurrency": 1, "retry": {"delays": "1s"}},
}
SEGMENTS = {"quick": 1, "staged": 2, "long": 1, "alone": 1}
CAPS = {("alone",): 1, ("quick", "staged"): 3}
RATES = {
    **dict.fromkeys(["launch lost", "launch late", "launch repeated", "no capacity"], 0.15),
    **dict.fromkeys(["launch denied", "answer lost", "crash on starting", "hint lost"], 0.08),
    **dict.fromkeys(["notification lost", "notification late", "message repeated"], 0.2),
    **dict.fromkeys(["runners die", "runners cut_off", "runners retire", "write repeated"], 0.1),
    **dict.fromkeys(["scheduler dies", "scheduler stalls", "S3 fails"], 0.01),
}
SEEDS = range(10)


def storm(seed, rates=RATES):
    with closing(World(WORKERS, JOBS, seed, **rates)) as world:
        chance = world.random
        for _ in range(16):
            job = chance.choice(list(JOBS))
            seconds, raises = chance.choice([0, 3, 40, 300]), chance.random() < 0.1
            run = world.run(job, seconds=seconds, segments=SEGMENTS[job], raises=raises)
            if chance.random() < 0.15:
                world.later(chance.randrange(2 * MINUTE), world.cancel, run)
            world.wait(chance.randrange(30 * SECOND))
        world.wait(4 * HOUR)
        return list(model.violations(world.told(), SEGMENTS, CAPS)), world


def test_every_run_ends_rightly_and_none_runs_twice():
    faults, statuses = Counter(), Counter()
    for seed in SEEDS:
        violations, world = storm(seed)
        assert violations == [], f"seed {seed}"
        faults += world.faults
        statuses.update(story.status for story in world.stories.values())
    assert (+faults).keys() == {*RATES, "refused for capacity"}
    assert statuses.keys() == {"succeeded", "failed", "interrupted", "cancelled"}


@pytest.mark.parametrize(
    ("owner", "name", "value", "fault", "violation"),
    [
        (Mailbox, "begin", lambda self, launch: True, "launch repeated", "ran twice"),
        (runner, "_LONGEST_SILENCE_SECONDS", 3600, "runners cut_off", "went on after"),
        (launcher, "GIVEN_UP_AFTER", 10 * MINUTE, "runners die", "over five minutes"),
        (launcher, "_ALLOWANCES", (MINUTE,), "launch lost", "could have been launched"),
    ],
)
def test_the_model_notices_a_missing_safeguard(monkeypatch, owner, name, value, fault, violation):
    monkeypatch.setattr(owner, name, value)
    assert any(violation in one for seed in SEEDS for one in storm(seed, {fault: 0.9})[0])


def test_the_model_knows_nothing_of_the_code():
    assert "tockwork" not in Path(model.__file__).read_text()


@pytest.fixture
def world():
    with closing(World(WORKERS, JOBS)) as world:
        yield world


def test_a_run_leaves_only_its_mark_in_the_mailbox(world):
    run = world.run("long", seconds=200)
    world.wait(2 * MINUTE)
    assert world.log(run) == "at work\n"
    world.wait(3 * MINUTE)
    assert (world.engine.run(run).status, world.log(run)) == ("succeeded", "done")
    assert [key.rpartition("/")[2] for key in world.objects] == ["begun"]


@pytest.mark.parametrize(("job", "worker"), [("quick", "light"), ("long", "heavy")])
def test_a_dead_runner_is_noticed_within_three_minutes_and_its_log_is_kept(world, job, worker):
    run = world.run(job, seconds=600)
    world.wait(2 * MINUTE)
    world.platforms[worker].alive[0].die()
    world.wait(3 * MINUTE)
    assert (world.engine.run(run).status, world.log(run)) == ("interrupted", "at work\n")


def test_readers_see_which_step_it_is_at(world):
    run = world.run("staged", seconds=100)
    world.wait(5 * SECOND)
    steps = step_views.steps(world.engine, world.engine.run(run))
    assert [step.status for step in steps] == ["succeeded", "running"]


def test_a_short_loss_of_s3_costs_nothing(world):
    run = world.run("long", seconds=300)
    world.wait(2 * MINUTE)
    world.platforms["heavy"].alive[0].cut_off(seconds=60)
    world.wait(5 * MINUTE)
    assert world.engine.run(run).status == "succeeded"


def test_a_run_waits_a_day_for_capacity_and_says_why(world):
    world.platforms["heavy"].room = 0
    doomed = world.run("long", seconds=1)
    world.wait(23 * HOUR)
    patient = world.run("long", seconds=1)
    assert "no capacity" in world.log(doomed)
    world.wait(DAY - 23 * HOUR + 5 * MINUTE)
    world.platforms["heavy"].room = 1
    world.wait(5 * MINUTE)
    assert world.engine.run(doomed).error == "the worker heavy could not start it: no capacity"
    assert world.engine.run(patient).status == "succeeded"


def test_a_launch_that_is_always_denied_fails_its_run_within_a_minute(world):
    world.platforms["light"].denial = "AccessDenied"
    run = world.run("quick", seconds=1)
    world.wait(MINUTE)
    assert world.engine.run(run).error == "the worker light could not start it: AccessDenied"


def test_a_run_that_is_cancelled_while_its_task_starts_never_begins(world):
    run = world.run("long", seconds=1)
    world.wait(10 * SECOND)
    world.cancel(run)
    world.wait(2 * SECOND)
    assert world.engine.run(run).status == "cancelled"
    world.wait(5 * MINUTE)
    assert world.story(run).executions == {}


def test_a_job_whose_worker_is_gone_fails_and_runs_nowhere_else(world):
    world.engine.workers = {}
    run = world.run("quick", seconds=1)
    world.wait(SECOND)
    assert "there is no worker 'light'" in world.engine.run(run).error
    assert world.objects == {}


def move(world, job, worker):
    options = {"settings": {"workers": WORKERS}, "folder": ".", "backend": "aws", "now": world.now}
    catalog.apply(world.engine, [compile_job(job, JOBS[job] | {"worker": worker}, **options)[0]])


def remove_from_stack(world, worker):
    """As a deploy does, before it saves the jobs and the settings."""
    catalog.save_settings(world.engine, {"workers": WORKERS})
    world.engine.workers = {name: one for name, one in WORKERS.items() if name != worker}
    del world.platforms[worker]


@pytest.mark.parametrize("removed", [False, True])
def test_a_run_that_has_waited_goes_on_where_its_job_is_now(world, removed):
    run = world.run("staged", seconds=1, segments=2)
    world.wait(10 * SECOND)
    assert (world.engine.run(run).worker, world.engine.run(run).claim) == ("light", None)
    if removed:
        remove_from_stack(world, "light")
    move(world, "staged", "heavy")
    world.wait(5 * MINUTE)
    assert (world.engine.run(run).status, world.engine.run(run).worker) == ("succeeded", "heavy")


@pytest.mark.parametrize("launched", [False, True])
def test_a_run_waits_for_the_deploy_that_has_removed_its_worker_to_move_its_job(world, launched):
    run = world.run("quick", seconds=1)
    if launched:
        world.platforms["light"].denial = "there is no such function"
        world.wait(SECOND)
    remove_from_stack(world, "light")
    world.wait(30 * MINUTE)
    assert "no longer deployed" in world.log(run)
    move(world, "quick", "heavy")
    world.wait(5 * MINUTE)
    assert (world.engine.run(run).status, world.engine.run(run).worker) == ("succeeded", "heavy")
    assert len(world.story(run).executions[0]) == 1


def finished(**fields):
    return msgspec.msgpack.encode({"finished": {"status": "succeeded", **fields}})


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xc1",
        b"\x80",
        finished(status="skipped"),
        finished(output="{"),
        finished(output="1" * (4 * MB + 1)),
        finished(output="[" * 100_000),
        finished(branch="x" * MB),
        finished(status="failed", retry_after=2**62),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_damaged_outcome_fails_only_its_own_run(world, content):
    run = world.run("quick", seconds=100)
    world.wait(5 * SECOND)
    Mail(world).put(f"{folder_of(world.engine.run(run))}/outcome", content)
    world.wait(5 * SECOND)
    assert world.engine.run(run).error.startswith("its worker's answer cannot be used")


def test_one_worker_cannot_answer_for_another(world):
    run = world.run("long", seconds=100)
    world.wait(5 * SECOND)
    folder = folder_of(world.engine.run(run)).replace("/heavy/", "/light/")
    for key in (f"{folder}/outcome", "mail/light/nonsense/outcome", "mail/light/a/b/outcome"):
        Mail(world).put(key, finished())
    world.wait(5 * SECOND)
    assert world.engine.run(run).status == "running"


def test_signs_of_life_do_not_keep_a_run_past_its_timeout(world):
    run = world.run("quick", seconds=3600)
    world.wait(20 * MINUTE)
    assert world.engine.run(run).status == "timedOut"
