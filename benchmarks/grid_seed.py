"""A state folder with many runs of one wide pipeline."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from testbed.backend import Backend
from tockwork.actions.attempt import Finished
from tockwork.backends.local.files import FileBlobs
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.schedule.instants import HOUR

GRID_SLOTS, GRID_JOBS, FAN_OUT = 100, 50, 10_000


def seed_grid(state: Path) -> None:
    """Hourly pipeline runs from `step-00`, made by the engine. The last job fans out, in the
    newest slot to `FAN_OUT` items and otherwise to three."""
    names = [f"step-{n:02}" for n in range(GRID_JOBS)]
    jobs: dict[str, dict[str, Any]] = {name: {"retention": "3650d"} for name in names}
    jobs[names[0]]["schedule"] = "0 * * * *"
    for n in range(1, GRID_JOBS):
        jobs[names[n]]["schedule"] = {"kind": "afterParent", "parent": names[(n - 1) // 2]}
    jobs[names[-1]]["schedule"] |= {"parent": names[-2], "forEach": "range($parent) | list"}

    folder = StateFolder(state)
    world = Backend(int(time.time() * 1000) - GRID_SLOTS * HOUR)
    with folder.locked(), closing(SqliteStore(folder.database)) as store, store.batch():
        world.store = world.engine.store = store
        world.engine.blobs = FileBlobs(folder.blobs)
        world.apply(jobs)
        for hours, items in ((GRID_SLOTS - 1, 3), (1, FAN_OUT)):
            world.outcomes[names[-2]] = Finished("succeeded", str(items))
            world.wait(f"{hours}h")
        world.engine.blobs.sync()
