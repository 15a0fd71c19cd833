"""How late an action starts on ministack, beside a function that only receives a delayed message.

Both call the same local server, which takes the time. Ours is thus late by all that precedes the
action, the claim included. The two share the emulator, and the same minutes.
"""

import io
import json
import os
import random
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

from benchmarks.harness import percentile, seconds
from benchmarks.rows import Row
from testbed.emulator import Emulator, running_emulator
from testbed.loopback import Handler, reply, serving
from testbed.stack import Stack
from tockwork.schedule.instants import SECOND, to_iso

WARM_UP, MEASURED, GRACE = 15, 185, 10
"""Seconds. Saving a job sends its first 160 seconds of messages, and ticks send the rest."""
BARE_DELAY = 3
WARM_INSTANCES = 4

BARE_FUNCTION = """
import time, urllib.request

def handler(event, context):
    time.sleep(event.get("hold", 0))
    for record in event.get("Records", []):
        urllib.request.urlopen(record["body"]).close()
"""

Calls = list[tuple[str, float, float]]
"""Who called, when it was due, and when it came."""


@contextmanager
def taking_times(calls: Calls) -> Iterator[str]:
    def take_time(handler: Handler) -> None:
        came = time.time()
        _, who, due = unquote(handler.received.path).split("/")
        calls.append((who, seconds(due), came))
        reply(status=204, connection="close")(handler)

    with serving() as server:
        server.answer = take_time
        yield server.url


def make_bare_function(emulator: Emulator) -> str:
    """Gives the URL of its queue."""
    iam, sqs, functions = map(emulator.client, ("iam", "sqs", "lambda"))

    def allowing(**statement: object) -> str:
        return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow"} | statement]})

    url = sqs.create_queue(QueueName="bare")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]["QueueArn"]
    trust = allowing(Action="sts:AssumeRole", Principal={"Service": "lambda.amazonaws.com"})
    role = iam.create_role(RoleName="bare", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    grant = allowing(Action="sqs:*", Resource=arn)
    iam.put_role_policy(RoleName="bare", PolicyName="queue", PolicyDocument=grant)
    with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
        archive.writestr("bare.py", BARE_FUNCTION)
    functions.create_function(
        FunctionName="timing-bare",
        Runtime="python3.13",
        Role=role,
        Handler="bare.handler",
        Timeout=20,
        Code={"ZipFile": code.getvalue()},
    )
    functions.get_waiter("function_active_v2").wait(FunctionName="timing-bare")
    functions.create_event_source_mapping(EventSourceArn=arn, FunctionName="timing-bare")
    return str(url)


def warm(stack: Stack) -> None:
    """Keeps several instances of each function busy at once, so that all of them exist."""
    with ThreadPoolExecutor(WARM_INSTANCES) as pool:
        list(pool.map(stack.invoke, ["bare"] * WARM_INSTANCES, [{"hold": 3}] * WARM_INSTANCES))
        hint = json.dumps([int(time.time() + 4) * SECOND, ["nothing", "nothing"]])
        event = {"Records": [{"messageId": "1", "body": hint}]}
        list(pool.map(stack.invoke, ["worker"] * WARM_INSTANCES, [event] * WARM_INSTANCES))


def measure(emulator: Emulator) -> Calls:
    stack, calls, chance = Stack(emulator, "timing"), Calls(), random.Random(1)
    (project := emulator.folder / "project").mkdir()
    (project / "jobs.yaml").write_text("jobs: {}")
    stack.cli("deploy", project)
    queue = make_bare_function(emulator)
    warm(stack)
    with taking_times(calls) as url:
        action = {"kind": "http", "url": url + "/ours/{{ $run.scheduledFor }}"}
        stack.apply({"beat": {"schedule": {"kind": "interval", "every": "1s"}, "action": action}})
        first = int(time.time()) + WARM_UP
        while time.time() < first + MEASURED + GRACE:
            # At uneven times, or all would meet the emulator's once-a-second poll alike.
            time.sleep(chance.uniform(0, 2))
            due = to_iso(int((time.time() + BARE_DELAY) * SECOND))
            emulator.client("sqs").send_message(
                QueueUrl=queue, MessageBody=f"{url}/bare/{due}", DelaySeconds=BARE_DELAY
            )
    calls = [call for call in calls if first <= call[1] < first + MEASURED]
    slots = sorted(due for who, due, _ in calls if who == "ours")
    assert slots == list(range(first, first + MEASURED)), "a slot was lost or ran twice"
    return calls


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_emulator(Path(scratch)) as emulator,
        mock.patch.dict(os.environ, AWS_ENDPOINT_URL=emulator.url),
    ):
        calls = measure(emulator)
    ours, bare = (
        [came - due for who, due, came in calls if who == one] for one in ("ours", "bare")
    )
    yield Row(
        "AWS, p99 lateness on ministack beyond that of a bare delayed message",
        percentile(ours, 0.99) - percentile(bare, 0.99),
        " s",
        "; ".join(
            f"p99 {percentile(late, 0.99):.2f} s, median {percentile(late, 0.5):.2f} s"
            for late in (ours, bare)
        ),
        must=1.2,
        aim=0.3,
    )
    yield Row(
        "AWS, runs that started early on ministack",
        sum(late < 0 for late in ours),
        "",
        f"of {len(ours)}; the earliest was {1000 * min(ours):.0f} ms late",
        must=0,
    )
