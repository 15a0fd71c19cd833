"""What editors ask of the API: previews of a change, copies, comments and edges."""

import pytest

from tests.api.caller import ACTION

YAML = {"content-type": "application/yaml"}
SWITCH = {"kind": "switch", "cases": [{"when": "true", "branch": "big"}], "default": "small"}
HOURLY = {"kind": "interval", "every": "1h"}
JOIN = {"kind": "afterAll", "parents": ["a", "b"], "match": "day"}


def after(parent="a", **keys):
    return {"kind": "afterParent", "parent": parent, **keys}


def preview(api, **keys):
    return api("POST", "/v1/preview", {"schedule": HOURLY} | keys)


@pytest.fixture
def parents(api):
    api.save("a", action=SWITCH)
    api.save("b")


@pytest.mark.parametrize(
    "points",
    [
        [after(), after()],
        [after(on="completed"), after()],
        [after(on="failed"), after(on="completed")],
        [after(branch="big"), after()],
        [after(forEach="$parent"), after(forEach="$parent", on="completed")],
        [JOIN, after("b")],
        [JOIN, JOIN | {"on": "completed"}],
    ],
)
def test_points_that_would_run_a_child_twice_are_refused_or_warned_of(api, parents, points):
    definition = {"action": ACTION, "schedule": points}
    error = api("PUT", "/v1/jobs/child?once=true", definition, expect=400)
    assert "would run twice" in error["message"]
    (warning,) = api("PUT", "/v1/jobs/child", definition)["warnings"]
    assert warning["field"] == "schedule[1]" and "would run twice" in warning["message"]
    assert api("PUT", "/v1/jobs/child?once=true", definition | {"retry": 1})["revision"] == 2


@pytest.mark.parametrize(
    "points",
    [
        [after(), after(on="failed")],
        [after(), after("b")],
        [after(branch="big"), after(branch="small")],
        [after(forEach="$parent.new"), after(forEach="$parent.old"), after()],
        [JOIN, after(on="failed")],
    ],
)
def test_points_that_do_different_work_are_saved(api, parents, points):
    saved = api("PUT", "/v1/jobs/child?once=true", {"action": ACTION, "schedule": points})
    assert saved["warnings"] == []


def second_routes(api, job, points):
    found = api("POST", f"/v1/jobs/{job}/second-routes", {"schedule": points})["items"]
    return [(one["job"], one["ancestor"], one["parents"]) for one in found]


@pytest.mark.parametrize(
    ("points", "fork"),
    [
        ([after(), after("left")], ("a", ["a", "left"])),
        ([after("right"), after("below")], ("a", ["below", "right"])),
        ([after("left"), after("below", on="failed")], ("left", ["below", "left"])),
        ([JOIN | {"parents": ["left", "right"]}, after()], ("a", ["a", "left", "right"])),
        ([JOIN | {"parents": ["left", "right"]}], None),
        ([after("b"), after("left")], None),
        ([after(on="failed"), after("below")], None),
        ([after("big"), after(branch="small")], None),
        ([after(forEach="$parent"), after("left")], None),
        ([after("child"), after("missing"), {"kind": "afterParent"}], None),
    ],
)
def test_second_routes_are_found_and_may_still_be_saved(api, parents, points, fork):
    for name, point in {"left": after(), "right": after(), "big": after(branch="big")}.items():
        api.save(name, schedule=point)
    api.save("below", schedule=after("left"))
    assert second_routes(api, "child", points) == ([("child", *fork)] if fork else [])
    if fork:
        api.save("child", schedule=points)
        assert second_routes(api, "child", [*points, after("b")]) == []


def test_an_edge_may_give_a_second_route_to_a_job_below(api, parents):
    api.save("child", schedule=[after(), after("b")])
    assert second_routes(api, "b", after()) == [("child", "a", ["a", "b"])]


def test_a_handler_cannot_also_follow_the_failure(api):
    api.save("alarm")
    api.save("a", onFailure="alarm")
    api.save("b")
    either_way = {"action": ACTION, "schedule": after(on="completed")}
    assert "twice" in api("PUT", "/v1/jobs/alarm?once=true", either_way, expect=400)["message"]
    other = {"action": ACTION, "schedule": [after(), after("b", on="failed")]}
    assert api("PUT", "/v1/jobs/alarm?once=true", other)["revision"] == 2


def test_a_preview_of_a_stored_job_gives_the_runs_that_saving_would(api):
    api.save("job", schedule=HOURLY)
    api.world.wait("20m")
    for schedule in (HOURLY, [HOURLY, HOURLY | {"every": "90m"}]):
        times = preview(api, job="job", schedule=schedule)["times"]
        assert times == api.save("job", schedule=schedule)["nextRuns"]
    assert preview(api, job="other")["times"][0] > times[0]


def test_a_preview_of_a_job_that_is_switched_off_has_no_runs(api):
    api.save("job", schedule=HOURLY)
    api("POST", "/v1/jobs/job/pause")
    for keys, state in [({"job": "job"}, "paused"), ({"enabled": False}, "disabled")]:
        seen = preview(api, **keys)
        assert seen["times"] == []
        assert state in seen["warnings"][0]["message"]


def test_a_preview_warns_of_mail_without_a_sender_and_lets_notices_be_unfinished(api):
    [warning] = preview(api, notify="ops@example.com")["warnings"]
    assert "settings.mail" in warning["message"]
    assert preview(api, notify={"on": "fai"})["warnings"] == []


def test_a_copy_has_the_folder_and_the_pause_of_its_original(api):
    api.world.apply({"original": {}}, folder="/code/reports")
    api("POST", "/v1/jobs/original/pause")
    copy = api("PUT", "/v1/jobs/copy?like=original", {"action": ACTION, "schedule": HOURLY})
    assert (copy["paused"], copy["nextRuns"]) == (True, [])
    api("POST", "/v1/jobs/copy/resume")
    api.world.wait("61m")
    assert [run.folder for run in api.world.started] == ["/code/reports"]
    api("PUT", "/v1/jobs/other?like=gone", {"action": ACTION}, expect=404)


def test_comments_are_told_from_text_that_has_a_hash(api):
    text = "# één 😀\na: 'x # y'  # two\nb: |  # three\n  # a script's\nc: Fri#2\n# four"
    comments = api("POST", "/v1/convert", text, YAML)["comments"]
    assert comments == ["# één 😀", "# two", "# three", "# four"]


def test_the_digest_of_a_jobs_edges_follows_both_ends(api, parents):
    def digests():
        return {job["name"]: job["edgesDigest"] for job in api.get("/v1/jobs")["items"]}

    before = digests()
    api.save("b", description="no edge changes")
    assert digests() == before
    api.save("b", schedule=after())
    assert not set(digests().items()) & set(before.items())
