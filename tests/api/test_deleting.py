"""The runs that a deleted job leaves."""

from tests.api.caller import ACTION, Caller
from tockwork.engine.changes import Change
from tockwork.schedule.instants import DAY


def test_a_run_that_begins_to_wait_after_the_deletion_is_cancelled_too():
    api = Caller()
    engine = api.world.engine
    api.save("load", action=ACTION)
    run = engine.run(api("POST", "/v1/jobs/load/runs", {})["id"])
    run.status, run.claim, run.due_at = "running", "token", engine.now() + DAY
    run.started_at = engine.now()
    assert engine.commit(Change(run))
    api.raw("DELETE", "/v1/jobs/load")
    api.world.wait("1h")
    run = engine.run(run.id)
    assert (run.status, run.stop_reason) == ("running", None)
    run.claim = None
    assert engine.commit(Change(run))
    api.world.wait("1m")
    run = engine.run(run.id)
    assert (run.status, run.reason) == ("cancelled", "deleted")
