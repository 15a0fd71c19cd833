import hmac
from urllib.parse import urlsplit

import pytest

from tockwork.api.hook_tokens import KEY_NAME
from tockwork.engine.commands import watching
from tockwork.engine.queries import job_views
from tockwork.triggers.watching import Event, Polled, PollFailed

WEBHOOK = {"kind": "webhook"}
SIGNED = {"kind": "webhook", "verify": "github", "secret": "SIGNING"}
WATCHER = {"kind": "folder-watch", "path": "s3://bucket/in", "when": "$input.size > 1"}


def hook(api, job="a", **body):
    url = urlsplit(api("POST", f"/v1/jobs/{job}/hook", body)["url"])
    assert url.netloc == "hooks.example"
    return f"{url.path}?{url.query}"


def test_a_call_is_stored_once_and_without_its_token(api):
    api.save("a", trigger=WEBHOOK)
    headers = {"content-type": "application/json", "idempotency-key": "one"}
    target = hook(api)
    accepted = api("POST", f"{target}&from=shop", {"order": 7}, headers, expect=202)
    assert api("POST", target, {"order": 7}, headers, expect=202) == accepted
    [run] = api.get("/v1/runs")["items"]
    assert (run["id"], run["trigger"]) == (accepted["run"], "webhook")
    assert run["input"] == {"body": {"order": 7}, "headers": headers, "query": {"from": "shop"}}


def test_rotating_voids_the_old_url(api):
    api.save("a", trigger=WEBHOOK)
    old = hook(api)
    assert hook(api) == old
    new = hook(api, rotate=True)
    api("POST", old, expect=401)
    api("POST", new, expect=202)


def test_a_signed_hook_works_once_its_secret_is_set(api):
    api.save("a", trigger=SIGNED)
    signature = {"x-hub-signature-256": "sha256=" + hmac.new(b"s", b"{}", "sha256").hexdigest()}
    api("POST", hook(api), b"{}", signature, expect=401)
    api("PUT", "/v1/secrets/SIGNING", {"value": "s"}, expect=204)
    api("POST", hook(api), b"{}", signature, expect=202)
    assert "SIGNING" in api("POST", "/v1/jobs/a/hook", {"rotate": True}, expect=400)["message"]


@pytest.mark.parametrize(
    ("body", "status"), [(b"{}", 401), (b"x" * (4 * 2**20 + 1), 413)], ids=["small", "large"]
)
def test_a_refused_call_learns_nothing_and_stores_nothing(api, body, status):
    api.save("a", trigger=WEBHOOK)
    api.save("signed", trigger=SIGNED)
    api.save("unset", trigger=SIGNED | {"secret": "UNSET"})
    api.save("plain")
    api.world.secrets["SIGNING"] = "s"
    hook(api)
    first, *others = (
        api.raw("POST", f"/hooks/{job}?token=guess", body)
        for job in ("a", "signed", "unset", "plain", "absent", "%00")
    )
    assert first.status == status and others == [first] * 5
    assert api.get("/v1/runs")["items"] == []


def test_the_operator_is_told_the_cause_once_an_hour(api, caplog):
    api.save("told", trigger=SIGNED)
    for _ in range(4):
        api("POST", "/hooks/told", expect=401)
        api.world.wait("20m")
    assert ["no token or secret yet" in message for message in caplog.messages] == [True, True]


def test_a_verified_caller_hears_what_is_wrong_with_its_body(api):
    api.save("a", trigger=WEBHOOK)
    api("POST", hook(api), b"{", {"content-type": "application/json"}, expect=400)


@pytest.mark.parametrize("path", ["/hooks/../v1/jobs", "/hooks/..%2Fv1%2Fjobs", "/hooks//v1/jobs"])
def test_the_public_prefix_leads_to_no_other_route(api, path):
    assert api.raw("GET", path).status in (401, 404)


def test_secrets_are_write_only_and_the_hook_key_is_hidden(api):
    api.save("a", trigger=WEBHOOK)
    hook(api)
    api("PUT", "/v1/secrets/API_KEY", {"value": "line\n"}, expect=204)
    assert api.world.secrets["API_KEY"] == "line\n"
    assert api.get("/v1/secrets")["items"] == ["API_KEY"]
    api.get("/v1/secrets/API_KEY", expect=405)
    api("PUT", f"/v1/secrets/{KEY_NAME}", {"value": "mine"}, expect=400)
    api("DELETE", f"/v1/secrets/{KEY_NAME}", expect=400)
    api("PUT", "/v1/secrets/a%2Fb", {"value": "x"}, expect=400)
    api("PUT", "/v1/secrets/LARGE", {"value": "x" * 70_000}, expect=413)
    api("DELETE", "/v1/secrets/API_KEY", expect=204)
    api("DELETE", "/v1/secrets/API_KEY", expect=404)


def test_a_test_notice_reports_each_recipient(api):
    api.save("a", notify=["one@example.com", "two@example.com"])
    api.unreachable.add("two@example.com")
    tried = api("POST", "/v1/jobs/a/test-notice")
    assert not tried["sent"]
    assert [one["error"] for one in tried["deliveries"]] == [None, "the server refused it"]
    assert {message.occasion for _, message in api.sent} == {"test"}


@pytest.mark.parametrize("route", ["hook", "test-notice", "test-trigger"])
def test_a_job_without_the_feature_says_so(api, route):
    api.save("a")
    assert "a has no" in api("POST", f"/v1/jobs/a/{route}", expect=400)["message"]


def test_a_test_poll_shows_events_and_moves_nothing(api):
    api.save("a", trigger=WATCHER)
    assert api("POST", "/v1/jobs/a/test-trigger")["baseline"]
    api.world.wait()
    watching.finish(api.world.engine, api.world.held.pop(), Polled([], {"seen": 1}))
    events = [Event("1", {"size": 5}), Event("2", {"size": 0}), Event("3", {}, jobs=("b",))]
    api.polled = Polled(events, {"seen": 4})
    tried = api("POST", "/v1/jobs/a/test-trigger")
    assert [(one["id"], one["passes"]) for one in tried["events"]] == [("1", True), ("2", False)]
    assert not tried["baseline"]
    assert job_views.watched(api.world.engine, "a")[1] == {"seen": 1}
    assert api.get("/v1/runs")["items"] == []
    api.polled = PollFailed("access denied")
    assert api("POST", "/v1/jobs/a/test-trigger")["error"] == "access denied"


def test_a_failed_poll_shows_on_the_job(api):
    api.save("a", trigger=WATCHER)
    api.world.wait()
    watching.finish(api.world.engine, api.world.held.pop(), PollFailed("access denied"))
    watcher = api.get("/v1/jobs/a")["watcher"]
    assert (watcher["error"], watcher["failures"]) == ("access denied", 1)
    assert watcher["nextPollAt"] > watcher["polledAt"]
