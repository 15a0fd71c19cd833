"""DynamoDB refuses keys and ranges that SQLite merely finds nothing for."""

import pytest

from tests.api.caller import Caller
from tests.backends.aws.account import mock_account


@pytest.fixture(scope="module")
def api():
    with mock_account() as account:
        api = Caller(stack="prod")
        api.world.store = api.world.engine.store = account.store(shards=3)
        api.world.engine.blobs = account.blobs()
        api.save("a", schedule="@hourly", tags=["t"])
        api.save("b", schedule={"kind": "afterParent", "parent": "a"})
        api("POST", "/v1/jobs/a/runs", {"input": "x" * 5000})
        api.world.wait()
        yield api


def test_every_view_reads_the_table(api):
    assert api.names(order="trouble", limit=1) == ["a", "b"]
    assert api.names(tag="t") == ["a"]
    pages = api.pages("/v1/runs", limit=1)
    runs = {run["job"]: run["id"] for page in pages for run in page}
    assert api.get(f"/v1/runs/{runs['a']}")["input"] == "x" * 5000
    assert api.get("/v1/jobs/b")["lastRun"]["id"] == runs["b"]
    assert len(api.get("/v1/graph")["edges"]) == 1
    total = api.get("/v1/timeline")["total"]
    assert (sum(total["runs"]), sum(total["planned"])) == (2, 24)
    assert api.get("/v1/status")["well"]


@pytest.mark.parametrize(
    "target",
    [
        "/v1/runs?since=2030-01-01&until=2020-01-01",
        "/v1/runs?job=a&since=2030-01-01&until=2020-01-01",
        "/v1/runs?since=2027-01-01&after=0",
        "/v1/jobs?after=" + "z" * 200,
        "/v1/jobs?names=,%00," + "x" * 3000,
    ],
    ids=lambda target: target[:50],
)
def test_odd_ranges_and_names_find_nothing(api, target):
    assert api.get(target) == {"items": [], "next": None}


def test_a_name_too_long_for_a_key_is_not_found(api):
    api.get(f"/v1/jobs/{'x' * 3000}", expect=404)
    api("PUT", f"/v1/jobs/{'x' * 3000}", {"action": {"kind": "value", "value": 1}}, expect=400)
    api("POST", f"/hooks/{'x' * 3000}", expect=401)
