"""A backfill's counts."""

import pytest

from tockwork.actions.attempt import Finished


@pytest.fixture(autouse=True)
def pipeline(api):
    api.save("night", schedule="0 0 * * *")
    api.save("load", schedule={"kind": "afterParent", "parent": "night"}, overlap="allow")


def backfill(api, **body):
    api("POST", "/v1/jobs/night/backfill", {"from": "2027-02-10", "to": "2027-02-12"} | body)
    api.world.wait("1m")


def progress(api):
    found = api.get("/v1/jobs/night/backfills")["items"]
    return [(one["status"], one["succeeded"], one["failed"], one["running"]) for one in found]


def test_it_succeeds_once_all_its_failed_slots_are_repaired(api):
    api.world.outcomes["load"] = Finished("failed")
    backfill(api)
    first, second, _ = api.get("/v1/runs", job="load")["items"]
    api("POST", f"/v1/runs/{first['id']}/rerun")
    api.world.wait("1m")
    assert progress(api) == [("failed", 0, 3, 0)]
    del api.world.outcomes["load"]
    api("POST", f"/v1/runs/{second['id']}/rerun")
    api.world.wait("1m")
    assert progress(api) == [("failed", 1, 2, 0)]
    backfill(api)
    assert progress(api) == [("succeeded", 2, 0, 0), ("succeeded", 3, 0, 0)]


def test_slots_that_are_cancelled_with_it_have_not_failed(api):
    api.world.outcomes["load"] = None
    backfill(api, parallel=2)
    [started] = api.get("/v1/jobs/night/backfills")["items"]
    api("POST", f"/v1/jobs/night/backfills/{started['id']}/stop")
    api.world.finish("cancelled")
    api.world.finish("cancelled")
    api.world.wait("1m")
    assert progress(api) == [("cancelled", 0, 0, 0)]
