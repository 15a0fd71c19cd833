"""Counts what AWS would bill, from the requests that the functions really make.

    meter = Meter()
    meter.listen(boto3_client)  # DynamoDB's from an empty table on, to know each item's size
    before = meter.reading()
    ...
    used = meter.reading() - before

The rules are those of DynamoDB's developer guide, for a table whose indexes hold only keys:

- A write takes a unit for each KB, rounded up, of the item, before or after, whichever is larger.
  A failed condition is billed all the same, and a transaction bills each of its items twice.
- An index takes a write when an item enters or leaves it, and two when the item's keys change.
- A read takes a unit for each 4 KB, rounded up, even if it finds nothing. An eventually
  consistent read takes half. A batch is rounded up item by item, and a query as a whole.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, fields
from typing import Any

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter

from testbed.table import INDEXES, index_entry
from tockwork.backends.aws.items import Attributes, key_of
from tockwork.engine.records import Key
from tockwork.limits import KB

_SQS_REQUEST_BYTES = 64 * KB


@dataclass
class Usage:
    requests: Counter[str] = field(default_factory=Counter)
    """By service and operation, such as `dynamodb.PutItem`."""
    invocations: Counter[str] = field(default_factory=Counter)
    """By function."""
    read_units: float = 0
    write_units: int = 0
    index_units: Counter[str] = field(default_factory=Counter)
    """Those of the write units that went to an index, by index and group: `due running`."""
    log_bytes: int = 0
    """The functions' own log lines and metrics, without those that Lambda adds."""

    def requests_to(self, service: str) -> int:
        return sum(n for name, n in self.requests.items() if name.startswith(f"{service}."))

    def __sub__(self, earlier: "Usage") -> "Usage":
        names = [one.name for one in fields(self)]
        return Usage(**{name: getattr(self, name) - getattr(earlier, name) for name in names})


def item_bytes(attributes: Attributes) -> int:
    return sum(len(name.encode()) + _value_bytes(one) for name, one in attributes.items())


def _value_bytes(attribute: Attributes) -> int:
    ((form, value),) = attribute.items()
    match form:
        case "S":
            return len(value.encode())
        case "N":
            return math.ceil(len(value.strip("-0")) / 2) + 1
        case "M":
            return 3 + len(value) + item_bytes(value)
        case "L":
            return 3 + len(value) + sum(map(_value_bytes, value))
        case "BOOL" | "NULL":
            return 1
    raise ValueError(f"the meter has no rule for the size of a {form}")


def _blocks(size: int, block: int) -> int:
    return max(1, math.ceil(size / block))


class Meter:
    """`on_write` is given each item before and after a write, `{}` standing for none."""

    def __init__(self, on_write: Callable[[Attributes, Attributes], None] | None = None) -> None:
        self.items: dict[Key, Attributes] = {}
        """The table, as the writes have left it."""
        self.log: list[str] = []
        self._usage = Usage()
        self._on_write = on_write

    def reading(self) -> Usage:
        return self._usage - Usage()

    def listen(self, client: Any) -> None:
        client.meta.events.register("provide-client-params", self._keep_request)
        client.meta.events.register("after-call", self._count)

    def invoked(self, function: str) -> None:
        self._usage.invocations[function] += 1

    def delivered_batch(self) -> None:
        """Lambda receives and deletes on the worker's behalf. Its empty polls are not counted."""
        self._usage.requests.update(["sqs.ReceiveMessage", "sqs.DeleteMessageBatch"])

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Takes what is logged or printed meanwhile, in the form that CloudWatch would get."""
        logger, handler = logging.getLogger("tockwork"), logging.StreamHandler(self)
        handler.setFormatter(LambdaPowertoolsFormatter(location=None, timestamp=None))
        level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with redirect_stdout(self):
                yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def write(self, text: str) -> int:
        self.log.append(text)
        self._usage.log_bytes += len(text.encode())
        return len(text)

    def flush(self) -> None:
        """Nothing is buffered."""

    def _keep_request(self, params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
        context["metered"] = params

    def _count(
        self, http_response: Any, parsed: Any, model: Any, context: dict[str, Any], **_: Any
    ) -> None:
        service, request, billed = model.service_model.service_name, context["metered"], 1
        if service == "dynamodb":
            self._count_units(model.name, request, parsed, http_response.status_code == 200)
        elif model.name == "SendMessageBatch":
            size = sum(len(entry["MessageBody"].encode()) for entry in request["Entries"])
            billed = _blocks(size, _SQS_REQUEST_BYTES)
        self._usage.requests[f"{service}.{model.name}"] += billed

    def _count_units(self, operation: str, request: Any, answer: Any, won: bool) -> None:
        match operation:
            case "GetItem":
                self._read(request, self._stored_bytes(request["Key"]))
            case "BatchGetItem":
                for wanted in request["RequestItems"].values():
                    for key in wanted["Keys"]:
                        self._read(wanted, self._stored_bytes(key))
            case "Query" | "Scan":
                self._read(request, sum(map(item_bytes, answer["Items"])))
            case "PutItem" | "DeleteItem":
                self._write(request, done=won, times=1)
            case "TransactWriteItems":
                for ((kind, action),) in (one.items() for one in request["TransactItems"]):
                    self._write(action, done=won and kind != "ConditionCheck", times=2)
            case _:
                raise ValueError(f"the meter has no rule for {operation}")

    def _stored_bytes(self, key: Attributes) -> int:
        return item_bytes(self.items.get(key_of(key), {}))

    def _read(self, request: dict[str, Any], size: int) -> None:
        price = 1 if request.get("ConsistentRead") else 0.5
        self._usage.read_units += _blocks(size, 4 * KB) * price

    def _write(self, action: dict[str, Any], *, done: bool, times: int) -> None:
        new = action.get("Item", {})
        key = key_of(new or action["Key"])
        old = self.items.get(key, {})
        self._usage.write_units += times * _blocks(max(item_bytes(old), item_bytes(new)), KB)
        if not done or not (old or new):
            return
        for index in INDEXES:
            entries = index_entry(old, index), index_entry(new, index)
            if entries[0] != entries[1]:
                for entry in filter(None, entries):
                    units = _blocks(item_bytes(entry), KB)
                    group = entry[f"{index}Group"]["S"].partition("#")[0]
                    self._usage.write_units += units
                    self._usage.index_units[f"{index} {group}"] += units
        if new:
            self.items[key] = new
        else:
            del self.items[key]
        if self._on_write:
            self._on_write(old, new)
