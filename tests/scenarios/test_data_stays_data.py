"""Whatever a caller sends arrives unchanged, wherever an expression puts it."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from testbed.loopback import reply
from tests.scenarios.service import running_service

AWKWARD = (
    "a  b; touch ran $(touch ran) `touch ran` '$HOME' \"*\" \\ {{ 7 * 7 }} {{ $secrets.KEY }}"
    "\r\nX-Added: 1\nEND\n../../up?x=1&y=%41#é"
)


@pytest.fixture
def send(backend):
    """Gives `$input.body` to a job with this action, through a webhook, and returns its run."""

    def send(action, value=AWKWARD):
        backend.client.set_secret("KEY", "never asked for")
        backend.apply({"job": {"trigger": {"kind": "webhook"}, "action": action}})
        _, answer = backend.post(backend.client.hook("job")["url"], value)
        return backend.client.get_run(answer["run"])

    return send


def test_a_value_is_one_word_anywhere_in_a_shell_script(backend, send):
    script = """
printf '<%s>' {{ $input.body }} "{{ $input.body }}" '{{ $input.body }}' "$VALUE" \\
    "$(printf %s {{ $input.body }})"
cat <<END
<{{ $input.body }}>
END
"""
    run = send({"kind": "shell", "command": script, "env": {"VALUE": "{{ $input.body }}"}})
    assert run["output"] == f"<{AWKWARD}>" * 6
    assert not (backend.folder / "ran").exists()


def test_bash_does_not_run_a_value_that_it_uses_as_a_number(backend, send):
    script = 'n={{ $input.body }}; s=abcdef; echo "${s:0:$n}"'
    action = {"kind": "shell", "shell": "bash", "command": script}
    assert send(action, "3")["output"] == "abc"
    run = send(action, "z[$(touch ran)]")
    assert run["status"] == "failed" and "hidden in a value" in run["error"]
    assert not (backend.folder / "ran").exists()


def test_a_value_is_one_argument_of_a_program(send):
    run = send({"kind": "shell", "command": ["printf", "<%s>", "-{{ $input.body }}"]})
    assert run["output"] == f"<-{AWKWARD}>"


def test_a_value_cannot_lead_a_command_out_of_its_folder(backend, send):
    (backend.folder / "data").mkdir()
    run = send({"kind": "shell", "command": "pwd", "cwd": "data/{{ $input.body }}"}, "../..")
    assert (run["status"], run["output"]) == ("failed", None)


def test_a_value_keeps_its_place_in_a_request(send, service):
    value = "{{ $input.body }}"
    url = f"{service.url}/files/{value}/raw?a={value}"
    send(
        {
            "kind": "http",
            "url": url,
            "query": {"b": value},
            "headers": {"X-Note": value},
            "json": [value],
        }
    )
    (call,) = service.requests
    target = urlsplit(call.path)
    assert [unquote(part) for part in target.path.split("/")] == ["", "files", AWKWARD, "raw"]
    assert parse_qsl(target.query) == [("a", AWKWARD), ("b", AWKWARD)]
    assert "x-added" not in call.headers and "X-Added: 1 END" in call.headers["x-note"]
    assert json.loads(call.body) == [AWKWARD]


def test_a_value_is_never_a_template_all_through_a_pipeline(backend):
    backend.code("def echo(ctx, value):\n    return value")
    backend.client.set_secret("KEY", "never asked for")
    backend.apply(
        """
        choose:
          action: { kind: switch, cases: [{ when: $input.a == $input.b, branch: same }] }
        each:
          schedule: { kind: afterParent, parent: choose, branch: same, forEach: '[$parent.a]' }
          steps:
            - { name: echo, kind: python, call: 'tasks:echo', with: { value: '{{ $item }}' } }
            - kind: value
              value: '{{ $steps.echo }}'
              until:
                action: { kind: value, value: '<{{ $started }}>' }
                when: $started in $result
                failWhen: $item not in $result
        join:
          schedule: { kind: afterAll, parents: [choose, each] }
          action: { kind: value, value: '{{ $parents.each[0] }}{{ $parents.choose.b }}' }
        """
    )
    backend.run("choose", {"a": AWKWARD, "b": AWKWARD})
    backend.wait("1m")
    assert backend.outputs("join") == [f"<{AWKWARD}>{AWKWARD}"]


@pytest.mark.parametrize("url", ["{{ $input.body.url }}", "http://{{ $input.body.host }}:PORT/"])
def test_data_cannot_choose_a_private_host(send, service, url):
    action = {"kind": "http", "url": url.replace("PORT", str(service.port))}
    run = send(action, {"url": service.url, "host": "127.0.0.1"})
    assert (run["status"], service.requests) == ("failed", [])
    assert "127.0.0.1" in run["error"]


def test_a_redirect_cannot_choose_a_private_host(send, service):
    service.answer("/moved", reply(status=302, location=f"http://localhost:{service.port}/inner"))
    run = send({"kind": "http", "url": f"{service.url}/moved"})
    assert (run["status"], service.calls("/inner")) == ("failed", [])


def test_a_redirect_to_another_origin_carries_none_of_the_jobs_headers(send, service):
    with running_service() as other:
        service.answer("/moved", reply(status=302, location=f"{other.url}/here"))
        send({"kind": "http", "url": f"{service.url}/moved", "headers": {"X-Key": "k"}})
    assert service.calls("/moved")[0].headers["x-key"] == "k"
    assert "x-key" not in other.calls("/here")[0].headers
