"""Kills a server in the middle of bursts, and compares its records with what really ran.

python -m tests.backends.local.bursts 100
python -m tests.backends.local.bursts 100 python
"""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from testbed.backend import drafts
from testbed.server import Server, eventually
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.engine.commands import catalog
from tockwork.engine.core import Engine
from tockwork.schedule.instants import MINUTE, SECOND, to_iso
from tockwork.worker.timer_queue import TimerQueue

PARENTS = 500
TASKS = """
import os

def mark(ctx):
    descriptor = os.open("began", os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, f"{ctx.run_id}\\n".encode())
    os.close(descriptor)
"""


def store_a_burst(server, with_commands):
    """Jobs that fall due just before the server starts, each with a child. Half may be commands.
    Without those, the calls are prefetched."""
    due = time.time_ns() // 1_000_000
    actions = [
        {"kind": "python", "call": "tasks:mark"},
        {"kind": "shell", "command": 'echo "$TOCKWORK_RUN_ID" >>began'},
    ]
    actions = actions if with_commands else [actions[0]] * 2
    jobs = {}
    for number in range(PARENTS):
        after = {"kind": "afterParent", "parent": f"p{number}", "on": "completed"}
        jobs[f"p{number}"] = {
            "schedule": {"kind": "once", "at": to_iso(due - SECOND)},
            "action": actions[number % 2],
        }
        jobs[f"c{number}"] = {"schedule": after, "action": actions[number // 2 % 2]}
    server.state.mkdir()
    store = SqliteStore(server.state / "tockwork.db")
    engine = Engine(store, MemoryBlobs(), TimerQueue(), lambda: due - MINUTE)
    catalog.apply(engine, drafts(jobs, due - MINUTE, str(server.folder)))
    store.close()
    return jobs


def kill_in_a_burst(folder, rng, with_commands=True):
    """Gives how many runs were interrupted, and how many of those had never begun."""
    (folder / "tasks.py").write_text(TASKS)
    began = folder / "began"
    began.touch()
    temporary = folder / "tmp"
    temporary.mkdir()
    server = Server(folder, paths=())
    server.command = ["env", f"TMPDIR={temporary}", *server.command]
    jobs = store_a_burst(server, with_commands)
    enough = rng.randrange(1, PARENTS) * 35
    with server:
        while began.stat().st_size < enough:
            assert server.process.poll() is None
            time.sleep(0.001)
        server.stop(signal.SIGKILL)
    with server:
        eventually(lambda: len(server.runs(status="completed")) >= len(jobs))
        runs = server.runs()

    eventually(lambda: not any(temporary.iterdir()), what="the removal of temporary folders")
    starts = Counter(began.read_text().split())
    assert sorted(run["job"] for run in runs) == sorted(jobs), "each trigger has one record"
    assert max(starts.values()) == 1, "nothing starts twice"
    assert starts.keys() <= {run["id"] for run in runs}, "all that started has a record"
    interrupted = {run["id"] for run in runs if run["status"] == "interrupted"}
    succeeded = {run["id"] for run in runs if run["status"] == "succeeded"}
    assert len(interrupted) + len(succeeded) == len(jobs) and succeeded <= starts.keys()
    return len(interrupted), len(interrupted - starts.keys())


if __name__ == "__main__":
    results = []
    for seed in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as scratch:
            results.append(
                kill_in_a_burst(Path(scratch), random.Random(seed), "python" not in sys.argv)
            )
    hit = sum(interrupted > 0 for interrupted, _ in results)
    unbegun = [count for _, count in results]
    print(f"{len(results)} kills, {hit} with runs in flight: no record lost, no run started twice")
    begun = [interrupted - count for interrupted, count in results]
    for when, counts in ("before", unbegun), ("after", begun):
        mean = sum(counts) / len(results)
        print(f"interrupted {when} they began: mean {mean:.1f}, most {max(counts)}")
