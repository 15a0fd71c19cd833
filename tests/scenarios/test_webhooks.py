"""Jobs that an HTTP call starts."""

import base64
import hashlib
import hmac
import json
from urllib.parse import urlencode, urlsplit

import pytest

from tests.triggers.test_webhook import BODY, FORM, OTHER, SECRET, SIGNERS
from tockwork.errors import InvalidJobs
from tockwork.limits import MB


def github(secret, body, at):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": "d1"}


def basic(secret, body, at):
    credentials = base64.b64encode(f"me:{secret}".encode()).decode()
    return {"Authorization": f"Basic {credentials}", "Idempotency-Key": "k1"}


def svix(secret, body, at):
    signed = SIGNERS["standard"](secret, body, at)
    return {name.replace("Webhook", "svix"): value for name, value in signed.items()}


def gitlab(secret, body, at):
    return {"X-Gitlab-Token": secret, "Idempotency-Key": "k1"}


def shopify(secret, body, at):
    signature = base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()
    return {"X-Shopify-Hmac-Sha256": signature, "X-Shopify-Webhook-Id": "w1"}


PROOFS = SIGNERS | {one.__name__: one for one in (github, basic, svix, gitlab, shopify)}


def target_of(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


@pytest.fixture
def hook(backend):
    """Saves the job `hook`, with further trigger fields and job keys, and gives its URL."""

    def hook(fields=None, **keys):
        backend.apply({"hook": {"trigger": {"kind": "webhook", **(fields or {})}, **keys}})
        return backend.client.hook("hook")["url"]

    return hook


def test_a_call_is_answered_with_its_run_whose_input_is_the_call(backend, hook):
    status, answer = backend.post(
        hook() + "&shop=oslo", {"n": 1}, {"X-Event": "paid", "Cookie": "c"}
    )
    run = backend.only_run("hook")
    assert (status, answer) == (202, {"run": run["id"]})
    assert (run["status"], run["trigger"]) == ("succeeded", "webhook")
    assert run["input"] == {
        "body": {"n": 1},
        "headers": {"content-type": "application/json", "x-event": "paid"},
        "query": {"shop": "oslo"},
    }


def test_an_accepted_call_outlives_an_outage(backend, hook):
    target = "/hooks/hook?" + hook().partition("?")[2]
    assert backend.send("POST", target, {"content-type": "text/plain"}, b"hello")[0] == 202
    backend.outage("1d")
    backend.wait("1m")
    run = backend.only_run("hook")
    assert (run["status"], run["input"]["body"]) == ("succeeded", "hello")


def test_a_token_is_good_for_one_job_until_it_is_rotated_or_the_job_recreated(backend, hook):
    def bearer(url):
        return {"Authorization": "Bearer " + url.partition("token=")[2]}

    first = hook()
    backend.apply("other: {trigger: {kind: webhook}}")
    assert (
        backend.post("/hooks/hook", {})[0]
        == backend.post("/hooks/other", {}, bearer(first))[0]
        == 401
    )
    assert backend.runs() == []
    assert hook(description="edited") == first
    assert backend.post("/hooks/hook", {}, bearer(first))[0] == 202

    second = backend.client.hook("hook", rotate=True)["url"]
    assert (backend.post(first, {})[0], backend.post(second, {})[0]) == (401, 202)
    backend.client.delete("hook")
    hook()
    assert backend.post(first, {})[0] == backend.post(second, {})[0] == 401


@pytest.mark.parametrize("mode", PROOFS)
def test_a_call_needs_the_secret_and_its_repeat_is_the_same_run(backend, hook, mode):
    url = hook({"verify": mode.replace("svix", "standard"), "secret": "KEY"})

    def call(secret):
        return backend.post(url, BODY, PROOFS[mode](secret, BODY, backend.now))

    assert call(SECRET)[0] == 401
    backend.client.set_secret("KEY", SECRET)
    assert (call(OTHER)[0], backend.runs()) == (401, [])
    first = call(SECRET)
    backend.wait("1h")
    again, run = call(SECRET), backend.only_run("hook")
    assert again == first == (200 if mode == "slack" else 202, {"run": run["id"]})
    assert not [name for name in run["input"]["headers"] if "hmac" in name or "token" in name]


@pytest.mark.parametrize("sender", ["svix", "shopify", "stripe", "slack"])
def test_a_senders_repeat_is_known_at_a_token_url_too(backend, hook, sender):
    url = hook()
    for _ in range(2):
        backend.post(url, BODY, PROOFS[sender](OTHER, BODY, backend.now))
    assert len(backend.runs()) == 1


def test_gitlab_may_send_the_jobs_own_token(backend, hook):
    url, token = hook().split("?token=")
    assert backend.post(url, {}, {"X-Gitlab-Token": "wrong"})[0] == 401
    assert backend.post(url, {}, {"X-Gitlab-Token": token})[0] == 202


@pytest.mark.parametrize("fields", [{}, {"verify": "github", "secret": "KEY"}])
def test_githubs_form_is_read_as_its_json(backend, hook, fields):
    backend.client.set_secret("KEY", SECRET)
    url = hook(fields | {"when": "$input.body.ref == 'refs/heads/main'"})
    push = {"ref": "refs/heads/main", "message": "a+b & é = 100%"}
    body = urlencode({"payload": json.dumps(push)}).encode()
    backend.post(url, body, github(SECRET, body, 0) | FORM)
    run = backend.only_run("hook")
    assert (run["status"], run["input"]["body"]) == ("succeeded", push)


def test_a_call_that_quotes_its_own_address_does_not_store_the_token(backend, hook):
    url = hook()
    backend.post(url, {"hook": {"config": {"url": url}}}, {"X-GitHub-Event": "ping"})
    assert backend.only_run("hook")["input"]["body"]["hook"]["config"]["url"].endswith("token=***")
    assert url.partition("token=")[2].encode() not in backend.stored()


@pytest.mark.parametrize("fields", [{}, {"verify": "slack", "secret": "KEY"}])
def test_a_slack_button_gets_an_empty_200_and_leaves_no_credential(backend, hook, fields):
    backend.client.set_secret("KEY", SECRET)
    click = {"type": "block_actions", "actions": [{"value": "go"}]}
    credentials = {"token": "legacy-proof", "bot_access_token": "xwfp-proof"}
    body = urlencode({"payload": json.dumps(click | credentials)}).encode()
    signed = SIGNERS["slack"](SECRET, body, backend.now)
    assert backend.post(hook(fields), body, signed | FORM) == (200, "")
    assert backend.only_run("hook")["input"]["body"] == click
    assert b"-proof" not in backend.stored()


def test_a_sender_that_needs_200_can_have_it(backend, hook):
    assert backend.post(hook({"status": 200}), {}) == (200, {"run": backend.only_run("hook")["id"]})


def test_a_check_of_the_address_needs_the_token_and_starts_no_run(backend, hook):
    target = target_of(hook())
    grid = {"aeg-event-type": "SubscriptionValidation"}, b'[{"data": {"validationCode": "c"}}]'
    for method, query, headers, body, answer in [
        ("HEAD", "", {}, b"", b""),
        ("GET", "", {}, b"", b"This webhook works. A POST starts a run.\n"),
        ("GET", "&hub.mode=subscribe&hub.challenge=12", {}, b"", b"12"),
        ("OPTIONS", "", {"webhook-request-origin": "events.example"}, b"", b""),
        ("POST", "&validationToken=a+b%3A", {}, b"", b"a b:"),
        ("POST", "", *grid, b'{"validationResponse":"c"}'),
    ]:
        status, _, content = backend.send(method, target + query, headers, body)
        assert (status, content) == (200, answer)
        assert backend.send(method, f"{target}0{query}", headers, body)[0] == 401
    assert backend.send("GET", f"{target}&text=hello", {}, b"")[0] == 405
    assert backend.runs() == []


def test_put_a_trailing_slash_and_a_repeated_parameter(backend, hook):
    target = target_of(hook()).replace("?", "/?") + "&tag=a&tag=b"
    assert backend.send("PUT", target, {}, b"hello")[0] == 202
    assert backend.only_run("hook")["input"]["query"] == {"tag": ["a", "b"]}


def test_an_idempotency_key_is_remembered_past_a_short_retention_and_an_edit(backend, hook):
    url, key = hook(retention="1h"), {"Idempotency-Key": "order-1"}
    first = backend.post(url, {}, key)
    backend.wait("10d")
    hook(retention="2h")
    assert backend.post(url, {}, key) == first
    assert len(backend.executed) == 1
    backend.post(url, {})
    backend.post(url, {})
    assert len(backend.executed) == 3


def test_when_filters_calls_on_false_or_a_missing_name(backend, hook):
    url = hook({"when": "$input.body.total > 100"})
    for body in ({"total": 500}, {"total": 5}, {}):
        assert backend.post(url, body)[0] == 202
        backend.wait("1m")
    assert backend.history("hook") == [
        "08:00 succeeded",
        "08:01 skipped filtered",
        "08:02 skipped filtered",
    ]


def test_min_delay_thins_out_a_chatty_hook_and_filtered_calls_do_not_count(backend, hook):
    url = hook({"when": "$input.body.wanted"}, minDelay="90s")
    for wanted in (False, True, True, True):
        backend.post(url, {"wanted": wanted})
        backend.wait("1m")
    assert backend.history("hook") == [
        "08:00 skipped filtered",
        "08:01 succeeded",
        "08:02 skipped minDelay",
        "08:03 succeeded",
    ]


def test_a_large_call_is_taken_and_an_oversized_one_stores_nothing(backend, hook):
    url = hook(action={"kind": "value", "value": "{{ $input.body | length }}"})
    assert (backend.post(url, "x" * 4 * MB)[0], backend.runs()) == (413, [])
    assert backend.post(url, "x" * (4 * MB - 200))[0] == 202
    assert backend.outputs("hook") == [4 * MB - 200]


def test_slacks_challenge_is_answered_without_a_run(backend, hook):
    backend.client.set_secret("KEY", SECRET)
    body = json.dumps({"type": "url_verification", "challenge": "c-1"}).encode()
    signed = SIGNERS["slack"](SECRET, body, backend.now)
    assert backend.post(hook({"verify": "slack", "secret": "KEY"}), body, signed) == (200, "c-1")
    assert backend.runs() == []


@pytest.mark.parametrize(
    "jobs",
    [
        "hook: {trigger: {kind: webhook}, schedule: {kind: hourly}}",
        "{hook: {trigger: {kind: webhook}}, sync: {onFailure: hook}}",
    ],
    ids=["schedule", "handler"],
)
def test_a_job_with_a_trigger_is_always_a_root(backend, jobs):
    with pytest.raises(InvalidJobs, match="trigger"):
        backend.apply(jobs)
