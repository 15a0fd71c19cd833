import gzip
import json

import pytest

from testbed.rivals import before_next_commit
from tests.api.caller import ACTION
from tockwork.actions.attempt import Finished

YAML = {"content-type": "application/yaml"}


def test_a_saved_job_is_shown_and_runs(api):
    saved = api.save("report", schedule="0 9 * * *", timezone="Europe/Oslo", tags=["daily"])
    assert saved["nextRuns"][:2] == ["2027-03-02T08:00:00.000Z", "2027-03-03T08:00:00.000Z"]
    assert "09:00" in saved["schedule"]
    assert (saved["revision"], saved["origin"], saved["lastRun"]) == (1, None, None)
    api.world.wait("1d")
    shown = api.get("/v1/jobs/report")
    assert shown["lastRun"]["status"] == "succeeded"
    assert api.world.started[0].folder == "/code"
    assert api("PUT", "/v1/jobs/report", shown["yaml"], YAML)["revision"] == 1


def test_a_stale_save_is_refused(api):
    api.save("a")
    edit = {"action": ACTION, "description": "mine"}
    api("PUT", "/v1/jobs/a", edit, revision=0, expect=409)
    api("PUT", "/v1/jobs/a", edit, revision=1)
    api("PUT", "/v1/jobs/a", {"action": ACTION}, revision=1, expect=409)
    api("PUT", "/v1/jobs/a/schedule", "@daily", revision=1, expect=409)
    assert api.get("/v1/jobs/a")["definition"] == edit


def test_every_problem_in_yaml_has_its_line(api):
    text = "action: {kind: value, value: 1}\ntimout: 5m\nminDelay: 20\n"
    error = api("PUT", "/v1/jobs/a", text, YAML, expect=400)
    assert {(one["field"], one["line"]) for one in error["problems"]} == {
        ("timout", 2),
        ("minDelay", 3),
    }
    assert api.names() == []


def test_a_cycle_is_refused(api):
    api.save("a")
    api.save("b", schedule={"kind": "afterParent", "parent": "a"})
    looped = {"action": ACTION, "schedule": {"kind": "afterParent", "parent": "b"}}
    assert "cycle" in api("PUT", "/v1/jobs/a", looped, expect=400)["message"]


def test_saving_a_past_once_warns(api):
    assert api.save("a", schedule={"kind": "once", "at": "2020-01-01T00:00Z"})["warnings"]


def test_a_parent_cannot_be_deleted_before_its_child(api):
    api.save("a")
    api.save("b", schedule={"kind": "afterParent", "parent": "a"})
    api("DELETE", "/v1/jobs/a", expect=400)
    api("DELETE", "/v1/jobs/b", expect=204)
    api("DELETE", "/v1/jobs/a", expect=204)
    api("DELETE", "/v1/jobs/a", expect=404)


def test_an_unknown_name_gets_a_suggestion(api):
    api.save("fetch-stats")
    assert "did you mean 'fetch-stats'" in api.get("/v1/jobs/fetch-stat", expect=404)["message"]


@pytest.mark.parametrize("name", ["x" * 5000, "%00", "%ff", "a%2Fschedule", "..", "%C3%A9"])
def test_what_cannot_be_a_name_is_not_found(api, name):
    api.save("a")
    assert len(api.get(f"/v1/jobs/{name}", expect=404)["message"]) < 200


def test_schedule_text_reads_back_as_written(api):
    api.save("a")
    text = "TZ=Europe/Oslo\r\n0 2 * * Mon-Fri  # efter påfyllning\r\n"
    api("PUT", "/v1/jobs/a/schedule", text)
    response = api.raw("GET", "/v1/jobs/a/schedule")
    assert (response.body.decode(), response.media_type) == (text, "text/plain; charset=utf-8")
    assert api("PUT", "/v1/jobs/a/schedule", "")["nextRuns"] == []


@pytest.mark.parametrize(
    ("text", "field"),
    [("61 * * * *", "minute"), ("* * *", "expression"), ("TZ=Mars/Base\n@daily", "timezone")],
)
def test_bad_schedule_text_names_its_field(api, text, field):
    api.save("a", schedule="@daily")
    error = api("PUT", "/v1/jobs/a/schedule", text, expect=400)
    assert error["field"] == field and error["message"]
    assert api.get("/v1/jobs/a/schedule") == "@daily"


def test_schedule_text_does_not_undo_an_edit_made_meanwhile(api):
    api.save("a")
    before_next_commit(api.world, lambda: api.save("a", description="theirs"))
    saved = api("PUT", "/v1/jobs/a/schedule", "@daily")
    assert (saved["description"], saved["definition"]["schedule"]) == ("theirs", "@daily")


def test_a_paused_job_has_no_next_runs(api):
    api.save("a", schedule="@hourly")
    paused = api("POST", "/v1/jobs/a/pause")
    assert (paused["paused"], paused["enabled"], paused["nextRuns"]) == (True, True, [])
    assert len(api("POST", "/v1/jobs/a/resume")["nextRuns"]) == 5


def test_a_preview_reads_a_bare_time_in_the_schedules_zone(api):
    unsaved = {"schedule": "TZ=Asia/Tokyo\n0 9 * * *", "action": "unfinished", "count": 1}
    seen = api("POST", "/v1/preview", unsaved | {"after": "2027-06-01T08:30"})
    assert (seen["timezone"], seen["times"]) == ("Asia/Tokyo", ["2027-06-01T00:00:00.000Z"])
    error = api("POST", "/v1/preview", {"schedule": "0 25 * * *"}, expect=400)
    assert error["field"] == "schedule" and "hour" in error["message"]


def test_a_preview_without_a_schedule_is_refused_and_not_taken_for_on_demand(api):
    error = api("POST", "/v1/preview", {"expression": "0 9 * * *"}, expect=400)
    assert "`schedule`" in error["message"]
    assert api("POST", "/v1/preview", {"schedule": None})["times"] == []


def test_convert_goes_both_ways(api):
    converted = api("POST", "/v1/convert", "notify: {on: [failed]}\nat: 9:00\n", YAML)
    assert converted["definition"] == {"notify": {"on": ["failed"]}, "at": "9:00"}
    assert converted["lines"] == {"notify": 1, "notify.on": 1, "notify.on[0]": 1, "at": 2}
    assert api("POST", "/v1/convert", converted["definition"]) == converted | {"lines": {}}


def test_lists_are_paged_and_filtered(api):
    names = [f"job-{number:02}" for number in range(25)]
    api.world.apply({name: {"tags": ["odd"] * (int(name[-1]) % 2)} for name in names})
    assert [len(page) for page in api.pages("/v1/jobs", limit=10)] == [10, 10, 5]
    assert api.names(limit=7) == names
    assert api.names(limit=3, tag="odd") == names[1::2]
    assert api.names(limit=2, search="B-2") == names[20:]
    assert api.names(limit=1, names="job-07,gone,job-03") == ["job-03", "job-07"]
    assert api.get("/v1/tags") == {"jobs": 25, "tags": {"odd": 12}}


@pytest.mark.parametrize("limit", [1, 2, 3, 100])
def test_unhealthy_jobs_can_come_first(api, limit):
    hourly = {"schedule": "@hourly"}
    api.world.apply({"a": hourly, "b": {"expectSuccessEvery": "1m"}, "c": hourly, "d": hourly})
    api.world.outcomes["d"] = Finished("failed")
    api.world.wait("2h")
    jobs = [job for page in api.pages("/v1/jobs", order="trouble", limit=limit) for job in page]
    assert [(job["name"], job["trouble"]) for job in jobs] == [
        ("b", ["overdue"]),
        ("d", ["failing"]),
        ("a", []),
        ("c", []),
    ]


def test_a_page_and_a_search_read_few_of_many_jobs(api):
    api.world.apply({f"job-{number:03}": {} for number in range(600)})
    reads = api.count_reads()
    assert len(api.get("/v1/jobs", limit=10)["items"]) == 10
    assert api.names(search="599") == ["job-599"]
    assert len(reads) < 40


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b'{"a": 1e999}', b'{"a":' * 100_000, b'{"a": "\\ud800"}']
)
def test_an_unreadable_body_is_refused(api, body):
    assert "cannot be read" in api("PUT", "/v1/jobs/a", body, expect=400)["message"]


def test_a_body_may_have_a_bom_or_be_compressed(api):
    body, packed = json.dumps({"action": ACTION}).encode(), {"content-encoding": "gzip"}
    api("PUT", "/v1/jobs/a", b"\xef\xbb\xbf" + body)
    api("PUT", "/v1/jobs/b", gzip.compress(body), packed)
    api("PUT", "/v1/jobs/a/schedule", gzip.compress(b"@daily")[:-6], packed, expect=400)
    api("PUT", "/v1/jobs/c", gzip.compress(b" " * 20_000_000), packed, expect=413)
    assert api.names() == ["a", "b"]


@pytest.mark.parametrize("query", ["limit=0", "limit=many", "limt=5", "after=~~", "order=size"])
def test_a_bad_query_is_refused(api, query):
    assert query.partition("=")[0] in api.get(f"/v1/jobs?{query}", expect=400)["message"]


def test_unknown_addresses_and_methods(api):
    api.get("/v1/nothing", expect=404)
    response = api.raw("POST", "/v1/jobs/a")
    assert (response.status, response.headers["allow"]) == (405, "GET, PUT, DELETE")


def test_an_unforeseen_error_is_logged_and_not_shown(api, caplog):
    api.world.store.get = lambda key: {}["a detail"]
    assert "a detail" not in api.get("/v1/jobs/a", expect=500)["message"]
    assert "a detail" in caplog.text


def test_a_limit_beyond_the_largest_page_gives_that_page_and_a_page_token(api, monkeypatch):
    monkeypatch.setattr("tockwork.api.jobs.MOST_JOBS", 2)
    monkeypatch.setattr("tockwork.api.runs.MOST_RUNS", 2)
    for name in "abc":
        api("PUT", f"/v1/jobs/{name}", {"action": {"kind": "value", "value": 1}})
        api("POST", f"/v1/jobs/{name}/runs", {})
    for path in ("/v1/jobs", "/v1/runs"):
        assert [len(page) for page in api.pages(path, limit=10_000)] == [2, 1]
