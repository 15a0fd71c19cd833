"""Who changed a job, and going back."""

import json

import pytest

from testbed.rivals import before_next_commit
from tests.api.caller import ACTION
from tests.formats.conftest import restart, store_of
from tockwork.api.messages import Request
from tockwork.schedule.instants import from_iso

__all__ = ["restart", "store_of"]


def history(api, job="a", **query):
    return [entry for page in api.pages(f"/v1/jobs/{job}/revisions", **query) for entry in page]


def outline(entries):
    return [(entry["revision"], entry["change"]) for entry in entries]


def test_saves_pauses_and_deletions_are_listed_on_pages_of_any_size(api):
    api.save("a", schedule="0 9 * * *")
    for verb in ("pause", "pause", "resume"):
        api("POST", f"/v1/jobs/a/{verb}")
    for _ in range(2):
        api.save("a", schedule="0 10 * * *")
    api("DELETE", "/v1/jobs/a", expect=204)
    api.world.wait("400d")
    api.save("a")
    api("POST", "/v1/jobs/a/pause")

    entries = history(api)
    assert outline(entries) == [
        (3, "paused"),
        (3, "created"),
        (2, "deleted"),
        (2, "updated"),
        (1, "resumed"),
        (1, "paused"),
        (1, "created"),
    ]
    assert [entry["current"] for entry in entries] == [False, True] + [False] * 5
    assert entries[3]["keys"] == [{"key": "schedule", "before": "0 9 * * *", "after": "0 10 * * *"}]
    assert entries[1]["keys"] == [{"key": "action", "before": None, "after": ACTION}]
    assert [entries[1]["at"][:4], entries[2]["at"][:4]] == ["2028", "2027"]
    assert history(api, limit=1) == history(api, limit=2) == entries


def test_an_entry_says_who_and_through_what(api):
    def ask(caller, via, method, path, body):
        request = Request(
            method, path, "", {"tockwork-via": via}, json.dumps(body).encode(), caller
        )
        assert api.answer(request).status < 300

    filed = {"jobs": {"a": {"definition": {"action": ACTION}, "file": "jobs.yaml"}}}
    ask("ci", "cli", "POST", "/v1/apply", filed | {"appliedBy": "deploy"})
    ask("ada", "console", "PUT", "/v1/jobs/a", {"action": ACTION, "retry": 1})
    ask("bo", "deploy", "POST", "/v1/jobs/a/rollback", {"to": 1})
    ask("cy", "cli", "POST", "/v1/apply", {"jobs": {}, "prune": True})
    assert [(one["by"], one["via"], one["file"], one["rolledBackTo"]) for one in history(api)] == [
        ("cy", "apply", None, None),
        ("bo", "api", None, 1),
        ("ada", "console", None, None),
        ("ci", "deploy", "jobs.yaml", None),
    ]


def test_a_rollback_is_a_new_revision_and_each_run_records_its_own(api):
    def run():
        started = api("POST", "/v1/jobs/a/runs")
        assert started["revision"] is None
        api.world.wait()
        ended = api.get(f"/v1/runs/{started['id']}")
        return ended["revision"], api.world.started[-1].steps[0]["value"]

    api.save("a", action={"kind": "value", "value": "good"})
    api.save("a", action={"kind": "value", "value": "bad"})
    api("POST", "/v1/jobs/a/pause")
    assert run() == (2, "bad")
    api("POST", "/v1/jobs/a/rollback", {"to": 1, "revision": 1}, expect=409)
    assert api("POST", "/v1/jobs/a/rollback", {"to": 1, "revision": 2})["paused"]
    assert run() == (3, "good")
    assert api("POST", "/v1/jobs/a/rollback", {"to": 1})["revision"] == 3
    assert api.get("/v1/jobs/a/revisions/2")["definition"]["action"]["value"] == "bad"


def test_a_deleted_job_is_brought_back_with_the_folder_that_it_last_had(api):
    for folder, retry in (("/old", 1), ("/new", 2)):
        job = {"definition": {"action": ACTION, "retry": retry}, "folder": folder}
        api("POST", "/v1/apply", {"jobs": {"a": job}})
    api("DELETE", "/v1/jobs/a", expect=204)
    back = api("POST", "/v1/jobs/a/rollback", {"to": 1})
    assert (back["revision"], back["definition"]["retry"]) == (3, 1)
    assert api.world.engine.job("a").spec.folder == "/new"


def test_a_definition_that_no_longer_fits_is_refused(api):
    api.save("handler")
    api.save("a", onFailure="handler")
    api.save("a")
    api("DELETE", "/v1/jobs/handler", expect=204)
    refusal = api("POST", "/v1/jobs/a/rollback", {"to": 1}, expect=400)
    assert "unknown handler" in refusal["message"]
    assert outline(history(api)) == [(2, "updated"), (1, "created")]


@pytest.mark.parametrize(
    "path", ["b/revisions", "%C3%A9/revisions", "a/revisions/2", "a/revisions/x"]
)
def test_what_never_existed_is_not_found(api, path):
    api.save("a")
    api.get(f"/v1/jobs/{path}", expect=404)


def test_a_job_that_comes_and_goes_during_a_save_keeps_its_number(api):
    def rival():
        api.save("a", retry=1)
        api("DELETE", "/v1/jobs/a", expect=204)

    api.save("other")
    before_next_commit(api.world, rival)
    assert api.save("a")["revision"] == 2
    assert outline(history(api)) == [(2, "created"), (1, "deleted"), (1, "created")]


def test_a_job_of_the_released_format_has_a_first_entry_and_can_go_back_to_it(restart):
    client = restart("format-1", from_iso("2027-03-03T08:00:00Z")).client
    stored = client.job("hourly")
    [first] = client.revisions("hourly")
    assert (first["revision"], first["at"]) == (stored["revision"], stored["updatedAt"])
    assert (first["by"], first["current"]) == (None, True)

    client.save("hourly", stored["definition"] | {"description": "new"})
    newest, oldest = client.revisions("hourly")
    assert oldest == first | {"current": False}
    assert (newest["via"], [key["key"] for key in newest["keys"]]) == ("python", ["description"])
    assert client.rollback("hourly", first["revision"])["definition"] == stored["definition"]
