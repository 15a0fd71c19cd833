"""Events from outside reach the deployed stack: through API Gateway, and by a worker's polls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.services import Telegram, wall_clock
from testbed.stack import Stack
from testbed.waiting import eventually
from tests.triggers.test_webhook import BODY, JSON, OTHER, SECRET, SIGNERS
from tockwork import Client
from tockwork.worker.job_secrets import KEY_NAME

ECHO = {"kind": "value", "value": "{{ $input }}"}


def wait_for_baseline(stack, job):
    def watcher():
        state = stack.api("GET", f"/v1/jobs/{job}")["watcher"]
        return state if state["hasBaseline"] or state["error"] else None

    assert eventually(watcher, what="a baseline")["error"] is None


def wait_for_a_further_poll(stack, job):
    def polled_at():
        return stack.api("GET", f"/v1/jobs/{job}")["watcher"]["polledAt"]

    last = polled_at()
    eventually(lambda: polled_at() != last, what="another poll")


@pytest.fixture
def deliver(stack):
    """Saves a job for each way of signing, and gives a function that calls one."""
    trigger = {"kind": "webhook", "secret": "SIGNING"}
    stack.apply({mode: {"trigger": trigger | {"verify": mode}, "action": ECHO} for mode in SIGNERS})
    stack.cli("secret", "set", "SIGNING", input=SECRET)

    def deliver(mode, secret=SECRET):
        headers = SIGNERS[mode](secret, BODY, wall_clock()) | JSON
        answer = stack.unsigned("POST", f"/hooks/{mode}", body=BODY, headers=headers)
        return answer.status, answer.json().get("run")

    return deliver


def test_a_signature_survives_api_gateway_and_a_second_delivery_is_the_same_run(stack, deliver):
    for mode in SIGNERS:
        assert deliver(mode, OTHER) == (401, None)
        first = deliver(mode)
        (run,) = stack.wait_for_runs(mode)
        assert deliver(mode) == first == (200 if mode == "slack" else 202, run["id"])
        assert run["output"]["body"]["name"] == "Zoë é"
        assert len(stack.api("GET", f"/v1/runs?job={mode}")["items"]) == 1


def test_twenty_deliveries_at_once_are_one_run(stack, deliver):
    with ThreadPoolExecutor(20) as callers:
        answers = list(callers.map(deliver, ["standard"] * 20))
    (run,) = stack.wait_for_runs("standard")
    assert answers == [(202, run["id"])] * 20
    assert len(stack.api("GET", "/v1/runs?job=standard")["items"]) == 1


def test_checks_of_the_address_put_and_a_trailing_slash_reach_the_function(stack):
    """ministack answers every OPTIONS itself, so that method is not tried here."""
    stack.apply({"checked": {"trigger": {"kind": "webhook"}, "action": ECHO}})
    url = Client(stack=stack.name).hook("checked")["url"]
    assert stack.unsigned("HEAD", url).status == 200
    assert stack.unsigned("GET", f"{url}&challenge=abc").data == b"abc"
    assert stack.unsigned("PUT", "/hooks/checked", json=0).status == 401
    assert stack.unsigned("PUT", url, json=1).status == 202
    assert stack.unsigned("POST", url.replace("?", "/?"), json=2).status == 202
    assert [run["output"]["body"] for run in stack.wait_for_runs("checked", 2)] == [1, 2]


def test_the_workers_role_reads_secrets_but_not_the_webhooks_key(stack):
    name = f"/tockwork/{stack.name}/secrets/{{{{ $input }}}}"
    read = {"kind": "aws", "service": "ssm", "operation": "GetParameter", "with": {"Name": name}}
    stack.apply(
        {"keyed": {"trigger": {"kind": "webhook"}, "action": ECHO}, "read": {"action": read}}
    )
    client = Client(stack=stack.name)
    client.hook("keyed")
    client.set_secret("ORDINARY", "an ordinary secret")
    client.run("read", "ORDINARY")
    client.run("read", KEY_NAME)
    runs = {run["input"]: run for run in stack.wait_for_runs("read", 2)}
    assert runs["ORDINARY"]["status"] == "succeeded"
    assert "AccessDenied" in runs[KEY_NAME]["error"]


def test_a_worker_polls_a_bot_and_each_message_is_one_run(stack):
    with Telegram() as bot:
        bot.send("before the baseline")
        stack.cli("secret", "set", "CHAT_BOT", input=bot.token)
        trigger = {"kind": "telegram-watch", "secret": "CHAT_BOT", "chats": 7, "baseUrl": bot.url}
        stack.apply({"chat": {"trigger": trigger | {"every": "1s"}, "action": ECHO}})
        wait_for_baseline(stack, "chat")
        bot.send("one")
        bot.send("two")
        stack.wait_for_runs("chat", 2)
        wait_for_a_further_poll(stack, "chat")
        stack.cli("pause", "chat")
    assert [run["output"]["text"] for run in stack.wait_for_runs("chat")] == ["one", "two"]


WATCHING = """
settings:
  worker:
    policies: [{ S3ReadPolicy: { BucketName: drop } }]
jobs:
  load:
    trigger: { kind: folder-watch, path: 's3://drop/in', pattern: '*.csv', every: 1s }
    action:
      kind: aws
      service: s3
      operation: GetObject
      with: { Bucket: drop, Key: '{{ $input.key }}' }
"""


def test_a_new_object_in_s3_is_one_run_with_the_permissions_of_the_job_file(emulator, tmp_path):
    s3, stack = emulator.client("s3"), Stack(emulator, "watching")
    s3.create_bucket(Bucket="drop")
    s3.put_object(Bucket="drop", Key="in/old.csv", Body=b"old")
    (tmp_path / "jobs.yaml").write_text(WATCHING)
    stack.cli("deploy", tmp_path)
    try:
        wait_for_baseline(stack, "load")
        s3.put_object(Bucket="drop", Key="in/notes.txt", Body=b"no match")
        s3.put_object(Bucket="drop", Key="in/a b+é.csv", Body=b"new")
        stack.wait_for_runs("load")
        wait_for_a_further_poll(stack, "load")
        (run,) = stack.wait_for_runs("load")
    finally:
        stack.cli("remove", "--delete-data", "--yes")
    assert (run["input"]["name"], run["output"]["Body"]) == ("a b+é.csv", "new")
