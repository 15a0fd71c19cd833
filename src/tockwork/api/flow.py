"""Routes for what keeps runs waiting across jobs: the shared limits, and the hold."""

from typing import Any, cast

from tockwork.api import flow_schemas
from tockwork.api.backend import Backend
from tockwork.api.presenting import iso
from tockwork.api.routing import READ, Body, Route
from tockwork.engine.commands import holds, limit_queues, restoring
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation
from tockwork.engine.records import LIMIT_QUEUE, Hold, Limit, QueueEntry

_RUNS_COUNTED = 1000
_RUNS_NAMED = 5
_JOBS_LISTED = 20


class Nothing(Body):
    pass


def list_limits(backend: Backend) -> flow_schemas.SharedLimits:
    """Show each shared limit, and the runs that use it or wait for it."""
    engine = backend.engine
    rules = installation.settings(engine).get("limits", {})
    found = limit_queues.read(engine, rules)
    return {"items": [_limit_json(engine, one, rules[one.name]) for one in found]}


def hold(backend: Backend, body: Nothing, caller: str) -> flow_schemas.Hold:
    """Start a maintenance window. Nothing starts until the release, and events wait."""
    return hold_json(holds.hold(backend.engine, caller))


def release(backend: Backend) -> flow_schemas.Hold:
    """End the maintenance window."""
    restoring.refuse_if_incomplete(backend.engine)
    return hold_json(holds.release(backend.engine))


def hold_json(state: Hold | None) -> flow_schemas.Hold:
    state = state or Hold()
    return {"held": state.since_at is not None, "since": iso(state.since_at), "by": state.by}


def _limit_json(engine: Engine, limit: Limit, rule: dict[str, Any]) -> flow_schemas.SharedLimit:
    waiting: list[flow_schemas.WaitingJob] = []
    queue, above, truncated = LIMIT_QUEUE + limit.name, "", False
    while first := engine.store.partition(queue, above=above, limit=1):
        if len(waiting) == _JOBS_LISTED:
            truncated = True
            break
        job = cast("QueueEntry", first[0]).job
        page = engine.store.partition(queue, above=above, below=f"{job} ~", limit=_RUNS_COUNTED + 1)
        runs = sorted(entry.run for entry in cast("list[QueueEntry]", page[:_RUNS_COUNTED]))
        waiting.append({"job": job, "count": len(runs), "runs": runs[:_RUNS_NAMED]})
        above, truncated = f"{job} ~", truncated or len(page) > _RUNS_COUNTED
    return {
        "name": limit.name,
        "rate": rule.get("rate"),
        "concurrency": rule.get("concurrency"),
        "running": list(limit.holders),
        "waiting": waiting,
        "truncated": truncated,
    }


ROUTES = (
    Route("GET", "/v1/limits", list_limits, READ),
    Route("POST", "/v1/hold", hold),
    Route("POST", "/v1/release", release),
)
