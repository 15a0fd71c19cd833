"""The memory guard on a machine whose measurements are given."""

import asyncio
import signal
from types import SimpleNamespace

import pytest

from tockwork.backends.aws import memory
from tockwork.limits import MB

LARGER, SMALLER = 1, 2


@pytest.mark.parametrize(
    ("second_look", "killed"),
    [({LARGER: 480, SMALLER: 440}, []), ({LARGER: 540, SMALLER: 400}, [LARGER])],
)
def test_only_growth_of_a_run_that_is_not_paused_leads_to_a_kill(monkeypatch, second_look, killed):
    kills, signals = [], []
    monkeypatch.setattr(memory, "kill_tree", kills.append)
    monkeypatch.setattr(memory, "_signal", lambda pids, number: signals.append((*pids, number)))
    machine = SimpleNamespace(memory=1024 * MB, survey=lambda: None)
    executor = SimpleNamespace(machine=machine, kill_idle=bool, segment_of=lambda pids: None)
    guard = memory.MemoryGuard(executor, 10)

    def look(megabytes):
        machine.used = (50 + sum(megabytes.values())) * MB
        machine.weigh = lambda: (machine.used, [{pid: n * MB} for pid, n in megabytes.items()])
        guard._make_room()

    async def watch():
        with guard.watching("one", 60), guard.watching("other", 60):
            look({LARGER: 480, SMALLER: 400})
            assert signals == [(SMALLER, signal.SIGSTOP)]
            look(second_look)

    asyncio.run(watch())
    assert kills == killed
