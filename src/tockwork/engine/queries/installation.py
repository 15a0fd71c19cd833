"""The installation as a whole: its settings and its health."""

from typing import Any, NamedTuple

from tockwork.engine.core import Engine
from tockwork.engine.records import (
    SETTINGS_KEY,
    TICK_KEY,
    Health,
    Job,
    Key,
    Notice,
    Settings,
    Tick,
    job_key,
)
from tockwork.engine.stored_names import FAILING, MAINTENANCE, UNHEALTHY


class Installation(NamedTuple):
    ticked_at: int | None
    oldest_due_at: int | None
    """Of the runs and maintenance that nobody has taken up."""
    unhealthy: list[Health]
    unsent: list[Notice]


def settings(engine: Engine) -> dict[str, Any]:
    stored = engine.read(Settings, SETTINGS_KEY)
    return stored.values if stored else {}


def overview(engine: Engine, *, most: int = 200) -> Installation:
    now = engine.now()
    mark = engine.read(Tick, TICK_KEY)
    firsts = [engine.store.due(lane, now, limit=1) for lane in ("queued", MAINTENANCE)]

    def failing(group: str) -> list[Key]:
        return [entry.key for entry in engine.store.index(FAILING, group, limit=most)]

    healths = engine.read_many(Health, failing(UNHEALTHY))
    incarnations = {
        job.incarnation for job in engine.read_many(Job, [job_key(one.job) for one in healths])
    }
    return Installation(
        ticked_at=mark.ticked_at if mark else None,
        oldest_due_at=min((due.at for first in firsts for due in first), default=None),
        unhealthy=[
            health for health in healths if health.failing and health.incarnation in incarnations
        ],
        unsent=engine.read_many(Notice, failing("unsent")),
    )
