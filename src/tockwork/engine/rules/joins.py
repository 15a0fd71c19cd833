"""When the parents of an `afterAll` point have met."""

from tockwork.engine.records import Arrival, Join, Run
from tockwork.jobs.spec import Edge
from tockwork.schedule.instants import DAY


def arrive(join: Join, edge: Edge, run: Run) -> dict[str, Arrival] | None:
    """Notes a parent's success. If that completes the join, empties it and gives who met."""
    assert run.finished_at is not None
    known = join.arrivals.get(run.job)
    if run.finished_at < max(join.fired_at, known.finished_at if known else 0):
        return None
    arrivals = join.arrivals | {run.job: Arrival(run.id, run.finished_at)}
    newest = max(arrival.finished_at for arrival in arrivals.values())
    fresh = {
        job: one
        for job, one in arrivals.items()
        if newest - one.finished_at <= (edge.within or DAY)
    }
    if fresh.keys() != set(edge.parents):
        join.arrivals = fresh
        return None
    join.arrivals, join.fired_at = {}, newest
    return fresh
