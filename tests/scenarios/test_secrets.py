"""Secrets reach actions, and nothing that is stored, shown or sent."""

import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from testbed.loopback import reply
from testbed.services import Telegram
from tests.triggers.test_webhook import SECRET, SIGNERS
from tockwork.errors import NotFound

VALUE = 'Xq7mule/Kettle9 "Orbit&é+Zw4'
WORDS = ("Xq7mule", "Kettle9", "Orbit")
"""Escaping and percent-encoding leave these as they are."""


def traces(value, words=()):
    """The forms to search for. Base64 has three, by where in a longer text the value starts."""
    raw = value.encode()
    shifted = [base64.b64encode(b"." * shift + raw)[4:-4] for shift in range(3)]
    texts = [value, quote(value, safe=""), quote_plus(value), raw.hex(), *words]
    return [*shifted, *(text.encode() for text in texts)]


@pytest.fixture
def leaks(backend, service):
    """The traces of a value in all that the back end stores, the API shows and notices say."""

    def leaks(value=VALUE, words=WORDS):
        runs = [backend.client.get_run(run["id"]) for run in backend.runs()]
        jobs = [backend.client.job(job["name"]) for job in backend.client.jobs()]
        logs = [backend.client.log(run["id"]) for run in runs]
        shown = [runs, jobs, logs, backend.client.status(), service.posted("/notices")]
        stored = backend.stored()
        assert all(run["id"].encode() in stored for run in runs), "the search misses records"
        everything = stored + json.dumps(shown, ensure_ascii=False).encode()
        return [trace for trace in traces(value, words) if trace in everything]

    backend.client.set_secret("KEY", VALUE)
    return leaks


def test_the_search_finds_what_is_no_secret_in_a_record_and_in_a_blob(backend, leaks):
    backend.apply("echo: {action: {kind: value, value: '{{ $input }}'}}")
    backend.run("echo", "Kettle9")
    backend.run("echo", "." * 5000 + base64.b64encode(b"user:" + VALUE.encode()).decode())
    assert len([trace for trace in traces(VALUE, WORDS) if trace in backend.stored()]) == 2
    assert len(leaks()) == 2


def test_secrets_are_set_listed_replaced_and_deleted_but_never_read(backend, service):
    backend.apply(
        "call: {action: {kind: http, url: '{{ $vars.api }}/in', json: '{{ $secrets.KEY }}'}}"
    )
    for value in ("first value", "second value"):
        backend.client.set_secret("KEY", value)
        backend.run("call")
    assert service.posted("/in") == ["first value", "second value"]
    assert backend.client.secrets() == ["KEY"]
    assert backend.send("GET", "/v1/secrets/KEY", {}, b"")[0] == 405

    backend.client.delete_secret("KEY")
    assert "$secrets.KEY" in backend.run("call")["error"]
    with pytest.raises(NotFound):
        backend.client.delete_secret("KEY")


FOLLOWERS = """
          retry: 1
          onFailure: handler
          notify: '{{ $vars.api }}/notices'
        handler: { action: { kind: value, value: '{{ $failure }}' } }
        child:
          schedule: { kind: afterParent, parent: leaky, on: completed }
          action: { kind: value, value: '{{ $parent }}' }
        """


def test_python_cannot_print_return_or_raise_a_secret(backend, service, leaks):
    backend.code(
        """
        import base64, json, logging
        from urllib.parse import quote, quote_plus

        def leak(ctx):
            key = ctx.secret("KEY")
            raw = key.encode()
            forms = [key, repr(key), json.dumps(key), quote(key), quote_plus(key), raw.hex()]
            forms += [base64.b64encode(start + raw).decode() for start in (b"", b"a:", b"abc:")]
            print(*forms, "." * 5000, sep="\\n")
            logging.error("%s", forms)
            if ctx.input == "raise":
                raise ValueError(forms)
            return {key: forms, "length": len(key), "padding": "." * 5000}
        """
    )
    backend.apply(
        """
        leaky:
          action: { kind: python, call: 'tasks:leak' }"""
        + FOLLOWERS
    )
    assert backend.run("leaky")["output"]["length"] == len(VALUE)
    backend.run("leaky", "raise")
    backend.wait("1m")
    assert "***" in backend.only_run("handler")["output"]["error"]
    assert "***" in service.posted("/notices")[0]["error"]
    assert leaks() == []


def test_a_command_cannot_print_a_secret(backend, service, leaks):
    backend.apply(
        """
        leaky:
          action:
            kind: shell
            env: { KEY: '{{ $secrets.KEY }}' }
            command: |
              set -x
              echo {{ $secrets.KEY }}; printf %s "$KEY" | base64 | tee /dev/stderr
              set +x; echo "refused $KEY" >&2; exit 1"""
        + FOLLOWERS
    )
    backend.run("leaky")
    backend.wait("1m")
    assert "refused ***" in service.posted("/notices")[0]["error"]
    assert leaks() == []


def test_a_service_cannot_echo_a_secret_into_the_history(backend, service, leaks):
    def echo(handler):
        call = handler.received
        reply({"path": call.path, **call.headers, "body": call.body.decode()}, 401)(handler)

    service.answer("/echo", echo)
    backend.apply(
        f"""
        leaky:
          action:
            kind: http
            url: 'http://me:{{{{ $secrets.KEY }}}}@127.0.0.1:{service.port}/echo'
            query: {{ key: '{{{{ $secrets.KEY }}}}' }}
            headers: {{ X-Key: '{{{{ $secrets.KEY | b64encode }}}}' }}
            json: {{ key: '{{{{ $secrets.KEY }}}}' }}"""
        + FOLLOWERS
    )
    backend.run("leaky")
    backend.wait("1m")
    assert service.posted("/echo") == [{"key": VALUE}] * 2
    assert backend.only_run("child")["output"]["body"]["path"] == "/echo?key=***"
    assert leaks() == []


def test_a_run_that_waits_stores_no_secret_between_its_polls(backend, service, leaks):
    service.answer("/poll", {"done": False, "key": VALUE}, {"done": True, "key": VALUE})
    backend.apply(
        """
        wait:
          steps:
            - { name: header, kind: value, value: 'Bearer {{ $secrets.KEY }}' }
            - kind: value
              value: { key: '{{ $secrets.KEY }}' }
              until:
                action: { kind: http, url: '{{ $vars.api }}/poll' }
                when: $result.body.done
        """
    )
    backend.run("wait")
    backend.wait("45s")
    assert (backend.only_run("wait")["status"], leaks()) == ("running", [])
    backend.wait("45s")
    assert (backend.only_run("wait")["output"]["body"], leaks()) == (
        {"done": True, "key": "***"},
        [],
    )


def test_a_secret_in_a_step_s_output_is_whole_after_a_wait(backend, service, leaks):
    backend.apply(
        """
        call:
          steps:
            - name: made
              kind: value
              value: ['Bearer {{ $secrets.KEY }}', "{{ ('me:' ~ $secrets.KEY) | b64encode }}"]
            - { kind: wait, for: 1m }
            - { kind: wait, for: 1m }
            - { kind: http, url: '{{ $vars.api }}/in', json: '{{ $steps.made }}' }
        """
    )
    backend.run("call")
    assert leaks() == []
    backend.wait("3m")
    basic = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert service.posted("/in") == [[f"Bearer {VALUE}", basic]]


@pytest.mark.parametrize("expression", ["$secrets.KEY | int", "$input[$secrets.KEY]"])
def test_an_expressions_error_quotes_no_secret(backend, leaks, expression):
    backend.apply({"bad": {"action": {"kind": "value", "value": f"{{{{ {expression} }}}}"}}})
    assert (backend.run("bad", {})["status"], leaks()) == ("failed", [])


def test_a_recipient_that_is_a_secret_stays_one_when_sending_fails(backend, service, leaks):
    service.answer("/T0/Hq81zzPw", reply(b"no such hook: /T0/Hq81zzPw", 404))
    backend.client.set_secret("HOOK", url := f"{service.url}/T0/Hq81zzPw")
    backend.apply("broken: {notify: '{{ $secrets.HOOK }}', action: *failing}")
    backend.run("broken")
    assert "404" in backend.client.job("broken")["unsentNotices"][0]["error"]
    assert "Hq81zzPw" not in json.dumps(backend.client.test_notice("broken"))
    assert leaks(url, ["Hq81zzPw"]) == []


def test_a_webhooks_credentials_are_not_kept(backend, leaks):
    backend.client.set_secret("SIGNING", SECRET)
    backend.apply(
        """
        token: { trigger: { kind: webhook } }
        basic: { trigger: { kind: webhook, verify: basic, secret: KEY } }
        signed: { trigger: { kind: webhook, verify: standard, secret: SIGNING } }
        """
    )
    url = backend.client.hook("token")["url"]
    token = url.partition("token=")[2]
    basic = {"Authorization": "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()}
    signed = SIGNERS["standard"](SECRET, b"{}", backend.now)
    calls = [(url, {}), ("/hooks/token", {"Authorization": f"Bearer {token}"})]
    for target, headers in [*calls, ("/hooks/basic", basic), ("/hooks/signed", signed)]:
        assert backend.post(target, {}, headers)[0] == 202
    assert leaks() + leaks(token, []) + leaks(SECRET, [signed["Webhook-Signature"]]) == []


def test_a_watchers_credential_is_not_in_its_error_or_its_notice(backend, service, leaks):
    backend.client.set_secret("BOT", token := "4242:AAE-revoked_token")
    with Telegram(lambda: backend.now) as bot:
        trigger = {"kind": "telegram-watch", "secret": "BOT", "chats": 7, "baseUrl": bot.url}
        backend.apply({"bot": {"trigger": trigger, "notify": f"{service.url}/notices"}})
        backend.wait("10m")
    assert service.posted("/notices")[0]["error"] == backend.client.job("bot")["watcher"]["error"]
    assert leaks(token, ["revoked_token"]) == []


HOOK_KEY = "tockwork.hook-key"


def test_a_recipient_and_a_watcher_cannot_read_the_webhooks_key(backend, service):
    address = f"{service.url}/notices?key={{{{ $secrets['{HOOK_KEY}'] }}}}"
    with Telegram(lambda: backend.now) as bot:
        trigger = {"kind": "telegram-watch", "secret": HOOK_KEY, "chats": 7, "baseUrl": bot.url}
        backend.apply({"hook": {"trigger": {"kind": "webhook"}}})
        backend.client.hook("hook")
        backend.apply({"bot": {"trigger": trigger, "notify": address}})
        backend.wait("2m")
    assert "is not set" in backend.client.job("bot")["watcher"]["error"]
    assert "is not set" in json.dumps(backend.client.test_notice("bot"))


AWS_KEY = "madeUp/Secret+Key0123456789abcdefghijKLM"
AWS_TOKEN = "madeUpSession//////////Token+" + "Zy9x" * 60 + "=="


@pytest.fixture
def credentials(backend, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_KEY)
    monkeypatch.setenv("AWS_SESSION_TOKEN", AWS_TOKEN)
    monkeypatch.setenv("AWS_SECURITY_TOKEN", "testing")


def test_a_command_cannot_log_the_schedulers_credentials(backend, leaks, credentials):
    command = "env | grep ^AWS_S >&2; printenv AWS_SECRET_ACCESS_KEY | base64 >&2; exit 1"
    backend.apply({"env": {"action": {"kind": "shell", "command": command}}})
    log = backend.client.log(backend.run("env")["id"])
    assert {"AWS_SESSION_TOKEN=***", "AWS_SECURITY_TOKEN=testing"} <= set(log.split())
    assert leaks(AWS_KEY, []) + leaks(AWS_TOKEN, []) == []


def test_a_run_and_a_webhook_cannot_read_the_webhooks_key(backend):
    backend.code(f"def read(ctx):\n    return ctx.secret('{HOOK_KEY}')[::-1]")
    backend.apply(
        f"""
        token: {{ trigger: {{ kind: webhook }} }}
        basic: {{ trigger: {{ kind: webhook, verify: basic, secret: {HOOK_KEY} }} }}
        expression: {{ action: {{ kind: value, value: "{{{{ $secrets['{HOOK_KEY}'] }}}}" }} }}
        function: {{ action: {{ kind: python, call: 'tasks:read' }} }}
        """
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tockwork.api.hook_tokens.token_hex", lambda _: "known-key")
        backend.client.hook("token")
    assert "is not set" in backend.run("expression")["error"]
    assert "is not set" in backend.run("function")["error"]
    basic = {"Authorization": "Basic " + base64.b64encode(b"me:known-key").decode()}
    assert backend.post("/hooks/basic", {}, basic)[0] == 401


def test_the_schedulers_credentials_are_in_no_output_and_no_progress(backend, leaks, credentials):
    backend.apply(
        """
        env:
          steps:
            - { name: env, kind: shell, command: env }
            - { kind: wait, for: 1m }
            - { kind: shell, command: 'env | grep ^AWS_S; printenv AWS_SESSION_TOKEN | base64' }
        """
    )
    backend.run("env")
    assert leaks(AWS_KEY, []) + leaks(AWS_TOKEN, []) == []
    backend.wait("2m")
    assert "AWS_SECRET_ACCESS_KEY=***" in backend.only_run("env")["output"]
    assert leaks(AWS_KEY, ["Zy9xZy9x"]) + leaks(AWS_TOKEN, []) == []


def test_a_presigned_url_keeps_its_session_token_unless_the_key_is_beside_it(backend, credentials):
    backend.apply("sign: {action: {kind: value, value: '{{ $input }}'}}")
    url = f"https://bucket.example/a?X-Amz-Security-Token={quote(AWS_TOKEN, safe='')}"
    assert backend.run("sign", url)["output"] == url
    masked = ["https://bucket.example/a?X-Amz-Security-Token=***", "***"]
    assert backend.run("sign", [url, AWS_KEY])["output"] == masked
