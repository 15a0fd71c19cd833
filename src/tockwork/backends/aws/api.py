"""What the API needs on AWS beyond the engine: the worker's help, and the stack's own health."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from tockwork.api.schemas import Signal
from tockwork.backends.aws.clients import reaching
from tockwork.engine.records import Message
from tockwork.errors import Unavailable
from tockwork.triggers.watching import Polled, PollFailed

_ALARMS = {
    "queue-age": "No message has waited too long.",
    "stream-lag": "The reactor is keeping up.",
}
"""With what each says when it is quiet. The tick and the dead letters are asked directly."""


@dataclass
class Trials:
    """A test of a notice or a watcher runs in the worker, whose permissions and VPC it tests."""

    invoke_worker: Callable[[dict[str, Any]], Any]

    def send(self, to: str, message: Message) -> str | None:
        failure: str | None = self.invoke_worker({"send": msgspec.to_builtins(message), "to": to})
        return failure

    def poll(self, job: str) -> Polled | PollFailed:
        answer = self.invoke_worker({"poll": job})
        return PollFailed(answer) if isinstance(answer, str) else msgspec.convert(answer, Polled)


def signals(client: Callable[[str], Any], stack: str, dead_letters: str) -> list[Signal]:
    try:
        with reaching("CloudWatch or SQS"):
            names = [f"{stack}-{name}" for name in _ALARMS]
            alarms = client("cloudwatch").describe_alarms(AlarmNames=names)["MetricAlarms"]
            attributes = client("sqs").get_queue_attributes(
                QueueUrl=dead_letters, AttributeNames=["ApproximateNumberOfMessages"]
            )["Attributes"]
    except Unavailable as error:
        return [Signal(name="alarms", well=False, message=str(error))]
    firing = {
        alarm["AlarmName"].removeprefix(f"{stack}-"): alarm["AlarmDescription"]
        for alarm in alarms
        if alarm["StateValue"] == "ALARM"
    }
    dead = int(attributes["ApproximateNumberOfMessages"])
    advice = f"Dead letters: {dead:,}. See the functions' logs, then purge {dead_letters}"
    return [
        *(
            Signal(name=name, well=name not in firing, message=firing.get(name, quiet))
            for name, quiet in _ALARMS.items()
        ),
        Signal(
            name="dead-letters",
            well=not dead,
            message=advice if dead else "There are no dead letters.",
        ),
    ]
