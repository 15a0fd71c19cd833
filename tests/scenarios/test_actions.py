"""Each kind of action, steps, and expressions, from the job file to the run's record."""

import json
import os

import pytest
from standardwebhooks import Webhook

from testbed.loopback import reply
from tests.triggers.test_webhook import SECRET
from tockwork.errors import InvalidJobs
from tockwork.schedule.instants import to_datetime


def test_a_python_function_gets_its_context_and_arguments_and_writes_the_log(backend):
    backend.code(
        """
        import logging

        def load(ctx):
            return {"rows": [1, 2], "given": ctx.input}

        async def report(ctx, rows, title):
            print("printed")
            logging.getLogger("report").warning("logged")
            when = ctx.scheduled_for.isoformat()
            return [ctx.job, ctx.run_id, ctx.attempt, when, ctx.input, ctx.parent, rows, title]
        """
    )
    backend.apply(
        """
        load: { action: { kind: python, call: 'tasks:load' } }
        report:
          schedule: { kind: afterParent, parent: load }
          action:
            kind: python
            call: tasks:report
            with: { rows: '{{ $parent.rows }}', title: Sales }
        """
    )
    loaded = backend.run("load", "Zoë")["output"]
    run = backend.only_run("report")
    assert loaded == {"rows": [1, 2], "given": "Zoë"}
    context = ["report", run["id"], 1, "2027-03-01T08:00:00+00:00", None, loaded]
    assert run["output"] == [*context, [1, 2], "Sales"]
    printed, logged = backend.client.log(run["id"]).splitlines()
    assert printed == "printed" and "logged" in logged


def test_a_function_that_raises_or_crashes_fails_only_its_own_run(backend):
    backend.code(
        """
        import os

        def raises(ctx):
            raise ValueError("no rows")

        def crashes(ctx):
            os._exit(7)

        def works(ctx):
            return "fine"
        """
    )
    names = "raises", "crashes", "works"
    together = {"schedule": "5 8 * * *"}
    backend.apply(
        {n: together | {"action": {"kind": "python", "call": f"tasks:{n}"}} for n in names}
    )
    backend.wait("5m")
    raised, crashed, worked = map(backend.only_run, names)
    assert (raised["status"], raised["error"]) == ("failed", "ValueError: no rows")
    assert "tasks.py" in backend.client.log(raised["id"])
    assert (crashed["status"], worked["output"]) == ("failed", "fine")


def test_a_shell_command_has_its_environment_folder_and_input(backend):
    (backend.folder / "data").mkdir()
    (backend.folder / "data" / "greeting").write_text("hello")
    backend.apply(
        """
        text:
          action:
            kind: shell
            shell: bash
            command: echo "$(cat greeting) ${WHO^^} [$(ls "$TOCKWORK_INPUT")]"
            env: { WHO: '{{ $run.job }}' }
            cwd: data
        json: { action: { kind: shell, command: 'cat "$TOCKWORK_INPUT/input.json"' } }
        broken: { action: { kind: shell, command: [sh, -c, 'echo disk full >&2; exit 3'] } }
        """
    )
    assert backend.run("text")["output"] == "hello TEXT []"
    assert backend.run("json", {"n": [1]})["output"] == {"n": [1]}
    broken = backend.run("broken")
    assert broken["status"] == "failed" and "disk full" in broken["error"]


def test_an_http_request_is_sent_as_written_and_fails_from_400_up(backend, service):
    service.answer("/tickets/7", reply({"closed": True}, 399, x_trace="t1"), reply(b"no", 400))
    backend.apply(
        """
        close:
          action:
            kind: http
            method: PUT
            url: '{{ $vars.api }}/tickets/{{ $input.id }}'
            query: { notify: 'false' }
            headers: { X-Team: ops }
            json: { id: '{{ $input.id }}' }
        """
    )
    output = backend.run("close", {"id": 7})["output"]
    (call,) = service.calls("/tickets/7")
    assert (call.method, call.path, call.headers["x-team"]) == (
        "PUT",
        "/tickets/7?notify=false",
        "ops",
    )
    assert json.loads(call.body) == {"id": 7}
    assert (output["status"], output["body"]) == (399, {"closed": True})
    assert output["headers"]["x-trace"] == "t1"
    assert backend.run("close", {"id": 7})["status"] == "failed"


def test_sign_adds_a_standard_webhooks_signature(backend, service):
    backend.client.set_secret("KEY", SECRET)
    backend.apply("tell: {action: {kind: http, url: '{{ $vars.api }}/in', body: héllo, sign: KEY}}")
    backend.run("tell")
    (call,) = service.calls("/in")
    sent = to_datetime(int(call.headers["webhook-timestamp"]) * 1000)
    expected = Webhook(SECRET).sign(call.headers["webhook-id"], sent, "héllo")
    assert (call.body.decode(), call.headers["webhook-signature"]) == ("héllo", expected)


def test_a_lambda_function_is_invoked_once_whatever_it_answers(backend, account, service):
    # The back end's own clients exist by now, so only the job's goes to the service. The account
    # restores the environment; monkeypatch would put the account's values back after that.
    os.environ.update(AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="false", AWS_ENDPOINT_URL=service.url)
    path = "/2015-03-31/functions/rollup/invocations"
    raised = reply({"errorMessage": "no rows"}, x_amz_function_error="Unhandled")
    service.answer(path, {"rows": 5}, raised, 500, reply(status=202))
    backend.apply(
        """
        rollup: { action: { kind: lambda, function: rollup, payload: { day: '{{ $input }}' } } }
        start: { action: { kind: lambda, function: rollup, wait: false } }
        """
    )
    assert backend.run("rollup", "Mon")["output"] == {"rows": 5}
    assert "no rows" in backend.run("rollup", "Tue")["error"]
    assert backend.run("rollup", "Wed")["status"] == "failed"
    assert backend.run("start")["status"] == "succeeded"
    assert service.posted(path) == [{"day": "Mon"}, {"day": "Tue"}, {"day": "Wed"}, {}]
    assert service.calls(path)[-1].headers["x-amz-invocation-type"] == "Event"


def test_any_aws_call_is_an_action_and_may_assume_a_role(backend, account):
    account.client("s3").create_bucket(Bucket="reports")
    backend.apply(
        """
        store:
          steps:
            - kind: aws
              service: s3
              operation: PutObject
              with: { Bucket: reports, Key: a, Body: '{{ $input }}' }
            - { kind: aws, service: s3, operation: GetObject, with: { Bucket: reports, Key: a } }
        who:
          action:
            kind: aws
            service: sts
            operation: GetCallerIdentity
            role: arn:aws:iam::123456789012:role/operator
        """
    )
    assert backend.run("store", "sales")["output"]["Body"] == "sales"
    assert "assumed-role/operator" in backend.run("who")["output"]["Arn"]


def test_steps_run_in_order_and_the_first_failure_stops_them(backend, service):
    backend.apply(
        """
        load:
          steps:
            - { name: parse, kind: value, value: '{{ $input | int }}' }
            - { name: divide, kind: value, value: '{{ 12 // $steps.parse }}' }
            - { kind: http, url: '{{ $vars.api }}/results', json: '{{ $steps.divide }}' }
            - { kind: value, value: '{{ $steps.parse }} gives {{ $steps.divide }}' }
        """
    )
    run = backend.run("load", "4")
    assert (run["output"], run["step"]) == ("4 gives 3", None)
    run = backend.run("load", "0")
    assert (run["status"], run["step"], service.posted("/results")) == ("failed", "divide", [3])


def test_expressions_keep_types_and_work_with_times_in_the_jobs_zone(backend):
    backend.apply(
        """
        shape:
          timezone: Pacific/Honolulu
          action:
            kind: value
            value:
              key: '{{ $input.items }}'
              inside: 'n={{ $input.items | length }}'
              fallback: '{{ $input.user.name | default(false) }}'
              literal: "{{ '{{' }} {% if %} $input ${x}"
              yesterday: "{{ $run.scheduledFor | shift('-1d') | date }}"
              run: '{{ [$run.job, $run.trigger, $run.attempt] }}'
        """
    )
    assert backend.run("shape", {"items": [1, None]})["output"] == {
        "key": [1, None],
        "inside": "n=2",
        "fallback": False,
        "literal": "{{ {% if %} $input ${x}",
        "yesterday": "2027-02-27",
        "run": ["shape", "manual", 1],
    }


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("$input.body.rowz", "$input.body.rowz"), ("'x' * 10 ** 10", "MB")],
    ids=["missing", "unbounded"],
)
def test_an_expression_that_fails_costs_one_run(backend, expression, cause):
    backend.apply(
        {"bad": {"action": {"kind": "value", "value": f"{{{{ {expression} }}}}"}}, "good": {}}
    )
    good = backend.client.run("good")
    bad = backend.run("bad", {"body": {"rows": 1}})
    assert bad["status"] == "failed" and cause in bad["error"]
    assert backend.client.wait(good["id"])["status"] == "succeeded"


def test_an_expressions_syntax_is_checked_on_save(backend):
    with pytest.raises(InvalidJobs) as refusal:
        backend.client.save("bad", "action: {kind: value, value: '{{ $input. }}'}")
    assert [problem.field for problem in refusal.value.problems] == ["action.value"]
