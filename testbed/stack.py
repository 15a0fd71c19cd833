"""A deployed stack, as a test uses it.

    def test_it(stack):
        stack.apply("mine: {action: {kind: value, value: 1}}")
        stack.cli("run", "mine")
        (run,) = stack.wait_for_runs("mine")

All tests share one stack, so each gives its jobs names of its own. They are deleted after it.
"""

import json
import sysconfig
import textwrap
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

from testbed.waiting import eventually
from tockwork.backends.aws.account import outputs_of
from tockwork.backends.aws.store import DynamoStore
from tockwork.backends.aws.transport import StackTransport

PROJECT = Path(__file__).parent / "project"
TOCKWORK = Path(sysconfig.get_path("scripts")) / "tockwork"


class Stack:
    def __init__(self, emulator, name):
        self.emulator, self.name, self.client = emulator, name, emulator.client

    @cached_property
    def outputs(self):
        described = self.client("cloudformation").describe_stacks(StackName=self.name)
        return outputs_of(described["Stacks"][0])

    @cached_property
    def store(self):
        return DynamoStore(self.client("dynamodb"), self.outputs["TableName"], shards=2)

    def cli(self, *arguments, **options):
        """Runs `tockwork ARGUMENTS --stack NAME`, with the options of `Emulator.run`."""
        return self.emulator.run(TOCKWORK, *arguments, "--stack", self.name, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def apply(self, jobs):
        """`jobs` is YAML, or a dictionary, of definitions by name."""
        text = textwrap.dedent(jobs) if isinstance(jobs, str) else json.dumps(jobs)
        file = self.emulator.folder / "applied.yaml"
        file.write_text("jobs:\n" + textwrap.indent(text, "  "))
        self.cli("apply", file)

    def wait_for_runs(self, job, count=1, seconds=180):
        """The job's finished runs, oldest first, once there are so many."""

        def finished():
            runs = self.api("GET", f"/v1/runs?job={job}&limit=200")["items"]
            runs = [run for run in reversed(runs) if run["finishedAt"]]
            return runs if len(runs) >= count else None

        return eventually(finished, seconds, what=f"{count} runs of {job}")

    def api(self, method, target):
        """A signed call. `tockwork.Client(stack=stack.name)` works in a test too."""
        answer = self._transport.request(method, target)
        assert answer.status < 400, answer.data
        return json.loads(answer.data or "null")

    def unsigned(self, method, url, **request):
        """Calls a path, or a webhook's URL, as an outsider does."""
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        host = {"Host": urlsplit(self.outputs["ApiUrl"]).netloc}
        headers = request.pop("headers", {}) | host
        return urllib3.request(
            method, self.emulator.url + target, headers=headers, timeout=60, **request
        )

    def invoke(self, function, event=None):
        """`stack.invoke("tick")` spares a test the wait for the next minute."""
        answer = self.client("lambda").invoke(
            FunctionName=f"{self.name}-{function}", Payload=json.dumps(event or {})
        )
        result = json.loads(answer["Payload"].read() or "null")
        assert "FunctionError" not in answer, result
        return result

    def logs(self, function):
        pages = self.client("logs").get_paginator("filter_log_events")
        events = pages.paginate(logGroupName=f"/aws/lambda/{self.name}-{function}").search("events")
        return "\n".join(event["message"] for event in events)

    @cached_property
    def _transport(self):
        return StackTransport(self.name)
