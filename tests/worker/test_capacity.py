"""The local worker on a machine of a stated size, with a clock that the test moves."""

from collections import Counter
from types import SimpleNamespace

import pytest

from testbed.backend import START, drafts
from tests.worker.machines import StatedMachine
from tockwork.actions.attempt import Finished
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.local.worker import LocalWorker
from tockwork.engine.commands import catalog, control, tick
from tockwork.engine.core import Engine
from tockwork.engine.ids import job_of
from tockwork.engine.queries import run_views
from tockwork.limits import MB
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.worker.fair_queue import FairQueue
from tockwork.worker.machine import Machine

HTTP = {"action": {"kind": "http", "url": "http://127.0.0.1:9/"}}
SHELL = {"action": {"kind": "shell", "command": "true"}}
PYTHON = {"action": {"kind": "python", "call": "tasks:main"}}


class Rig:
    """Claimed work lasts until the test ends it."""

    def __init__(self, folder, **size):
        self.folder, self.now, self.work = folder, START, {}
        self.short_calls, self.prefetches, self.output = False, False, "null"
        self.machine, self.idle = StatedMachine(**size), set()
        store, blobs = SqliteStore(folder / "db"), FileBlobs(folder / "blobs")
        self.engine = Engine(store, blobs, FairQueue(), lambda: self.now)
        executor = SimpleNamespace(
            machine=self.machine,
            execute=self._execute,
            starting=int,
            computing_jobs=lambda: set(map(job_of, self.work)) - self.idle,
            prefetches=lambda *_: self.prefetches,
            burst_backlog=lambda *_: 0 if self.short_calls else None,
        )
        journal = SimpleNamespace(
            usable=True,
            enter=lambda tokens: [tuple] * len(tokens),
            note_outcome=lambda *_: None,
            forget_outcomes=tuple,
        )
        self.worker = LocalWorker(
            self.engine, self.engine.queue, executor, None, journal, tuple, lambda: self.now / 1000
        )
        self.worker.perform = self._perform

    def run(self, jobs, times=1):
        catalog.apply(self.engine, drafts(jobs, START, str(self.folder)))
        with self.engine.store.batch():
            for name in [*jobs] * times:
                control.run_now(self.engine, name)

    def turns(self, count=1, computing=False):
        """`computing`: each process that has started uses a processor."""
        for _ in range(count):
            turn = self.worker.driver.turn()
            assert turn.errors == []
            self.work |= zip(turn.claimed, self.worker.driver.start(turn), strict=True)
            if computing:
                self.machine.computing = len(self.work)
        return Counter(map(job_of, self.work))

    def end(self, prefix="", kind="runs"):
        for key in [key for key in self.work if key[0].startswith(f"{kind}#{prefix}")]:
            with pytest.raises(StopIteration):
                self.work.pop(key).send(None)

    def close(self):
        for work in self.work.values():
            work.close()
        self.engine.store.close()

    async def _execute(self, attempt, begin):
        return Finished("failed" if attempt.job.startswith("failing") else "succeeded", self.output)

    async def _perform(self, task):
        pass


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path, descriptors=256)
    yield rig
    rig.close()


def many(job, count, name="load"):
    return {f"{name}-{number}": job for number in range(count)}


@pytest.mark.parametrize(("job", "share"), [(HTTP, 24), (SHELL, 16), (PYTHON, 16)])
def test_one_job_takes_half_of_its_kinds_places_and_status_names_it(rig, job, share):
    rig.run({"flood": job}, times=60)
    assert rig.turns(20) == {"flood": share}

    rig.run({"other": job})
    assert rig.turns()["other"] == 1

    rig.now += MINUTE
    rig.turns()
    signal = rig.worker.signal()
    assert not signal["well"]
    assert f"flood holds {share} of the {share + 1} places" in signal["message"]

    for _ in range(30):
        rig.end()
        rig.turns()
    assert (rig.work, rig.worker.signal()) == ({}, None)


def test_a_run_starts_before_another_jobs_fan_out_is_all_stored(rig, monkeypatch):
    each = {"kind": "afterParent", "parent": "list", "forEach": "$parent"}
    rig.output = str([0] * 5000)
    catalog.apply(rig.engine, drafts({"list": HTTP, "item": HTTP | {"schedule": each}}, START))
    control.run_now(rig.engine, "list")
    rig.turns()
    rig.end()
    rig.run({"other": SHELL})
    commit = rig.engine.store.commit

    def slow_commit(change):
        rig.now += 5
        return commit(change)

    monkeypatch.setattr(rig.engine.store, "commit", slow_commit)
    assert rig.turns(2)["other"] == 1
    assert 0 < len(rig.engine.store.partition("runs#item", limit=5000)) < 2500


@pytest.mark.parametrize("job", [HTTP, SHELL, PYTHON])
def test_a_crowd_of_long_jobs_leaves_room_for_a_prompt_one_just_like_them(rig, job):
    rig.run({"prompt": job})
    rig.turns()
    rig.end()
    rig.run(many(job, 60))
    assert 20 < rig.turns(20).total() < 40

    control.run_now(rig.engine, "prompt")
    assert rig.turns()["prompt"] == 1


def test_jobs_that_compute_start_a_few_at_a_time_and_do_not_shut_others_out(rig):
    rig.run(many(PYTHON, 20))
    assert rig.turns(10, computing=True).total() == 4

    rig.run({"newcomer": SHELL})
    assert rig.turns(computing=True)["newcomer"] == 1

    rig.now += 2 * SECOND
    assert rig.turns(10, computing=True).total() == 6


def test_a_job_whose_runs_only_wait_starts_more_beside_one_that_fills_the_processors(rig):
    rig.idle = {"poll"}
    rig.run({"hog": SHELL, "poll": SHELL})
    rig.turns()
    rig.machine.computing = 8
    for started in range(2, 6):
        rig.now += SECOND
        rig.run({"hog": SHELL, "poll": SHELL})
        assert rig.turns(3) == {"hog": 1, "poll": started}


@pytest.mark.parametrize("limit", [{"overlap": "skip"}, {"minDelay": "1s"}])
def test_a_slot_is_skipped_on_time_while_its_own_job_fills_the_processors(rig, limit):
    rig.run({"backup": SHELL | limit | {"schedule": "* * * * *"}})
    rig.turns()
    rig.machine.computing = 8
    for _ in range(3):
        tick.tick(rig.engine)
        rig.now += MINUTE
        rig.turns(3)
    runs = run_views.runs(rig.engine, name="backup", limit=10).items
    assert [run.status for run in runs] == ["skipped"] * 3 + ["running"]


@pytest.mark.parametrize("short", [True, False])
def test_only_short_calls_are_claimed_ahead_of_the_processors(rig, short):
    rig.short_calls, rig.machine.computing = short, 2
    rig.run(many(PYTHON, 40))
    for _ in range(3):
        rig.end()
        claimed = rig.turns().total()

    assert claimed >= 16 if short else claimed <= 6


@pytest.mark.parametrize(("prefetches", "share"), [(True, 3 / 4), (False, 1 / 2)])
def test_one_job_is_claimed_beyond_its_share_only_while_its_calls_share_processes(
    rig, prefetches, share
):
    rig.short_calls, rig.prefetches = True, prefetches
    rig.run({"one": PYTHON}, times=1500)
    most = 0
    while claimed := rig.turns().total():
        most = max(most, claimed)
        rig.end()

    assert most == share * rig.worker.capacity.limits["Python processes"]


def test_growth_stops_short_of_half_the_memory(rig):
    rig.run(many(PYTHON, 30))
    for _ in range(20):
        rig.machine.used = 50 * MB * rig.turns().total()
        rig.now += SECOND

    assert 300 * MB < rig.machine.used < 500 * MB
    assert "(memory)" in rig.worker.signal()["message"]


def test_notices_have_a_share_of_their_own(rig):
    notify = {"notify": {"to": ["https://hooks.example.com/hangs"]}}
    rig.run(many(HTTP | notify, 30, "failing"))
    for _ in range(10):
        rig.turns()
        rig.end()

    assert [key[0].partition("#")[0] for key in rig.work] == ["notices"] * 6


def test_a_slot_that_waits_for_room_is_queued_and_never_missed(rig):
    rig.run({"minutely": SHELL | {"schedule": "* * * * *", "catchUp": "none"}}, times=16)
    rig.turns(10)
    for _ in range(4 * 5):
        tick.tick(rig.engine)
        rig.now += 15 * SECOND
        rig.turns(2)

    def slots():
        runs = run_views.runs(rig.engine, limit=100).items
        return [run.status for run in runs if run.trigger == "schedule"]

    assert slots() == ["queued"] * 4
    for _ in range(5):
        rig.end()
        rig.turns()
    assert slots() == ["succeeded"] * 5


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/b/memory.max": "max",
            "sys/fs/cgroup/a/memory.max": "1000000",
            "sys/fs/cgroup/a/b/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_control_groups_limits_are_the_machines(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    machine = Machine(tmp_path)

    assert (machine.cores, machine.memory) == (1, 1_000_000)


def test_a_survey_sees_descendants_compute_and_take_memory(bench):
    machine = bench.executor.machine
    machine.survey()
    before = machine.used
    bench.write("def main(ctx):\n  kept = b'x' * 100_000_000\n  while True: pass")
    bench.start(bench.attempt({"kind": "python", "call": "tasks:main"}))

    bench.wait_until(
        lambda: machine.survey() or (machine.computing and machine.used > before + 90 * MB)
    )


def test_a_survey_tells_the_jobs_that_compute_from_those_that_wait(bench):
    bench.write("import time\ndef spin(ctx):\n  while True: pass\ndef nap(ctx): time.sleep(600)")
    steps = {
        "spinning function": {"kind": "python", "call": "tasks:spin"},
        "sleeping function": {"kind": "python", "call": "tasks:nap"},
        "spinning command": {"kind": "shell", "command": "yes | cat >/dev/null"},
        "sleeping command": {"kind": "shell", "command": "sleep 600"},
    }
    for job, step in steps.items():
        bench.start(bench.attempt(step, job=job))

    executor, spinning = bench.executor, {"spinning function", "spinning command"}
    bench.wait_until(lambda: executor.machine.survey() or executor.computing_jobs() == spinning)
