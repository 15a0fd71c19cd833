"""Which of a run's times a period goes by. It is 1 March."""

import pytest

from tockwork.actions.attempt import Finished

DAYS = {"since": "2027-02-11", "until": "2027-02-12"}


@pytest.fixture(autouse=True)
def backfilled(api):
    api.save("night", schedule="30 0 * * *", timezone="Europe/Helsinki")
    api.save("child", schedule={"kind": "afterParent", "parent": "night", "on": "completed"})
    api.world.outcomes["night"] = Finished("failed")
    api("POST", "/v1/jobs/night/backfill", {"from": "2027-02-10", "to": "2027-02-13"})
    api.world.wait("1m")


def listed(api, **query):
    return [run for page in api.pages("/v1/runs", limit=1, **query) for run in page]


@pytest.mark.parametrize("status", [{}, {"status": "failed"}])
def test_a_jobs_list_and_its_bulk_rerun_take_the_same_slots(api, status):
    runs = listed(api, job="night", **DAYS, **status)
    assert [run["scheduledFor"][:16] for run in runs] == ["2027-02-11T22:30", "2027-02-10T22:30"]
    assert api.get("/v1/jobs/night/bulk-rerun", **DAYS)["items"] == [run["id"] for run in runs]
    assert listed(api, job="night", since="2027-03-01", **status) == []
    assert api.get("/v1/jobs/night/bulk-rerun", since="2027-03-01")["items"] == []


def test_children_and_reruns_keep_their_slot(api):
    assert len(listed(api, job="child", **DAYS)) == 2
    first = listed(api, job="night", **DAYS)[0]
    again = api("POST", f"/v1/runs/{first['id']}/rerun")
    assert api.get("/v1/jobs/night/bulk-cancel", **DAYS)["items"] == [again["id"]]


def test_all_jobs_go_by_when_runs_were_due_and_either_can_be_chosen(api):
    assert len(listed(api, since="2027-03-01")) == 8
    assert len(listed(api, job="night", since="2027-03-01", by="due")) == 4
    assert len(listed(api, **DAYS, by="slot")) == 4


def test_an_old_period_across_jobs_reads_no_newer_run(api):
    reads = api.count_reads()
    assert listed(api, **DAYS) == []
    assert [key for key in reads if key[0].startswith("runs#")] == []
