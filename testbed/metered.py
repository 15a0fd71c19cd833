"""The real tick, worker and reactor on a virtual clock, with all that they use counted.

Requests pass through real botocore clients, so that their CPU time is counted too, and are
answered in the place of the network.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from botocore import xform_name
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from botocore.session import get_session
from msgspec.structs import replace

from testbed.backend import drafts
from testbed.cloud import Cloud
from testbed.meter import Usage
from testbed.table import Table
from tockwork.actions.attempt import Finished
from tockwork.backends.aws.clients import error_code
from tockwork.backends.aws.deploy.template import load_template
from tockwork.backends.aws.queue import SqsQueue
from tockwork.backends.aws.store import DynamoStore
from tockwork.engine.commands import catalog
from tockwork.engine.core import Engine
from tockwork.schedule.instants import SECOND

TEMPLATE = load_template()
DEFAULTS = {name: one["Default"] for name, one in TEMPLATE["Parameters"].items()}

OUTCOME = Finished("succeeded", output=json.dumps({"status": 200, "body": "x" * 100}))
"""Every action ends at once, with this."""


@dataclass
class Invocation:
    function: str
    event: dict[str, Any]
    cpu: float = 0
    """Seconds, as `waited` is. Neither includes what an invocation that it made did."""
    waited: float = 0
    requests: int = 0


class Metered(Cloud):
    def __init__(self, shards: int = DEFAULTS["Shards"], burst_workers: int = 0) -> None:
        self.table, self.shards = Table(), shards
        self.invocations: list[Invocation] = []
        self._under_way: list[Invocation] = []
        self.dynamodb = self._client("dynamodb", self.table)
        super().__init__(self)
        sqs = self._client("sqs", self.messages)
        self.meter.listen(sqs)
        self.engine.queue = SqsQueue(sqs, "queue", now=self.engine.now, sleep=self.sleep)
        if burst_workers:
            self.allow_bursts(burst_workers)
        for client in (self.dynamodb, sqs):
            self._leave_out_the_meter(client)
        handlers = {"tick": self.ticker, "worker": self.worker, "reactor": self.reactor}
        for function, handler in handlers.items():
            handler.handle = partial(self._invoke, function, handler.handle)

    def store(self, **options: Any) -> DynamoStore:
        return DynamoStore(self.dynamodb, "table", shards=self.shards, **options)

    def load(self, definition: dict[str, Any], numbers: Iterable[int]) -> None:
        """Saves a job for each number, quickly: past the clients, and so unseen by the meter."""
        (draft,) = drafts({"job": definition}, self.now)
        store = DynamoStore(self.table, "table", shards=self.shards)
        queue = SqsQueue(self.messages, "queue", now=self.engine.now, sleep=lambda _: None)
        copies = [replace(draft, name=f"refresh-customer-{number:06}") for number in numbers]
        catalog.apply(Engine(store, self.engine.blobs, queue, self.engine.now), copies)

    def measure(self, duration: str) -> tuple[Usage, list[Invocation], int]:
        """What was used in this much time, by which invocations, for how many runs."""
        self.invocations, self.started = [], []
        before = self.meter.reading()
        with self.meter.logging():
            self.wait(duration)
        return self.meter.reading() - before, self.invocations, len(self.started)

    async def execute(self, attempt: Any) -> Finished:
        self.started.append(attempt)
        return OUTCOME

    def _invoke(self, function: str, handle: Callable[..., Any], event: Any, *context: Any) -> Any:
        self.meter.invoked(function)
        if function == "worker" and "lease" not in event:
            self.meter.delivered_batch()
        invocation = Invocation(function, event)
        self.invocations.append(invocation)
        with self._charging(invocation):
            return handle(event, *context)

    @contextmanager
    def _charging(self, invocation: Invocation) -> Iterator[None]:
        """Moves the time spent inside to this invocation, from the one that it interrupts."""
        self._under_way.append(invocation)
        cpu, now = time.thread_time(), self.now
        try:
            yield
        finally:
            cpu, waited = time.thread_time() - cpu, (self.now - now) / SECOND
            for sign, one in zip((1, -1), reversed(self._under_way), strict=False):
                one.cpu += sign * cpu
                one.waited += sign * waited
            self._under_way.pop()

    def _leave_out_the_meter(self, client: Any) -> None:
        def charge(sign: int, **_: Any) -> None:
            for invocation in self._under_way[-1:]:
                invocation.cpu += sign * time.thread_time()

        client.meta.events.register_first("after-call", partial(charge, 1))
        client.meta.events.register_last("after-call", partial(charge, -1))

    def _client(self, service: str, stand_in: object) -> Any:
        def answer(request: Any, event_name: str, **_: Any) -> AWSResponse:
            for invocation in self._under_way[-1:]:
                invocation.requests += 1
            with self._charging(Invocation(service, {})):
                operation = getattr(stand_in, xform_name(event_name.rpartition(".")[2]))
                try:
                    status, result = 200, operation(**json.loads(request.body))
                except ClientError as error:
                    status, result = 400, {"__type": error_code(error), **error.response}
                body = json.dumps(result).encode()
                return AWSResponse(request.url, status, {}, SimpleNamespace(stream=lambda: [body]))

        client = get_session().create_client(service)
        client.meta.events.register("before-send", answer)
        return client
