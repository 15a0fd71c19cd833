"""Starting a runner on Lambda or on Fargate."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

import msgspec
from botocore.exceptions import BotoCoreError, ClientError

from tockwork.backends.aws.clients import error_code, reaching
from tockwork.backends.aws.named.mailbox import Launch
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE

CONTAINER = "runner"
_SIGNS_OF_NO_ROOM = ("throttl", "toomanyrequests", "limit on the", "capacity", "resourceconflict")


class Refused(Exception):
    """A launch was refused for a reason that waiting is unlikely to cure."""


class State(NamedTuple):
    ended: bool
    crashed: bool = False
    reason: str = ""


class Platform(Protocol):
    @property
    def allowance(self) -> int:
        """How long a launch may leave no trace before it counts as lost."""

    def start(self, launch: Launch) -> str | None:
        """Gives an id, if the platform has those. Raises Refused, or Unavailable if there is no
        room just now or no answer."""

    def state(self, launch_id: str) -> State | None:
        """None if the platform knows nothing of it."""

    def kill(self, launch_id: str, reason: str) -> None: ...


def resource_name(stack: str, worker: str) -> str:
    """Of the worker's function, and of its task definition."""
    return f"{stack}-worker-{worker}"


def cluster_name(stack: str) -> str:
    return f"{stack}-workers"


@dataclass
class Lambda:
    client: Callable[[], Any]
    function: str
    allowance: int = MINUTE

    def start(self, launch: Launch) -> None:
        with _launching():
            self.client().invoke(
                FunctionName=self.function,
                InvocationType="Event",
                Payload=msgspec.json.encode(launch),
            )

    def state(self, launch_id: str) -> None:
        """Lambda cannot be asked about an invocation."""

    def kill(self, launch_id: str, reason: str) -> None:
        """Nor can it end one, but its own timeout does."""


@dataclass
class Fargate:
    client: Callable[[], Any]
    cluster: str
    family: str
    """Without a revision, since a deploy deactivates the earlier ones."""
    network: Mapping[str, Any]
    allowance: int = 5 * MINUTE

    def start(self, launch: Launch) -> str:
        text = msgspec.json.encode(launch)
        variable = {"name": "TOCKWORK_LAUNCH", "value": text.decode()}
        with _launching():
            answer = self.client().run_task(
                cluster=self.cluster,
                taskDefinition=self.family,
                launchType="FARGATE",
                networkConfiguration={"awsvpcConfiguration": self.network},
                overrides={"containerOverrides": [{"name": CONTAINER, "environment": [variable]}]},
                clientToken=sha256(text).hexdigest(),
                startedBy="tockwork",
            )
        if not answer["tasks"]:
            reasons = (one.get("reason", "") for one in answer.get("failures", []))
            raise Unavailable(f"Fargate started no task: {' '.join(reasons)}")
        return str(answer["tasks"][0]["taskArn"])

    def state(self, launch_id: str) -> State | None:
        with reaching("ECS"):
            tasks = self.client().describe_tasks(cluster=self.cluster, tasks=[launch_id])["tasks"]
        if not tasks:
            return None
        if tasks[0]["lastStatus"] != "STOPPED":
            return State(ended=False)
        container = (tasks[0].get("containers") or [{}])[0]
        status = container.get("exitCode")
        reasons = tasks[0].get("stoppedReason"), container.get("reason")
        exited = f"exit status {status}" if status else None
        return State(True, status != 0, "; ".join(filter(None, (*reasons, exited))))

    def kill(self, launch_id: str, reason: str) -> None:
        with reaching("ECS"):
            self.client().stop_task(cluster=self.cluster, task=launch_id, reason=reason[:255])


def network_of(worker: Mapping[str, Any], own_network: str) -> dict[str, Any]:
    """`own_network` is the stack's, as JSON. It has no NAT gateway, so its tasks need a public
    address to reach anything."""
    if vpc := worker.get("vpc"):
        return {**vpc, "assignPublicIp": "DISABLED"}
    return {**json.loads(own_network), "assignPublicIp": "ENABLED"}


@contextmanager
def _launching() -> Iterator[None]:
    try:
        yield
    except BotoCoreError as error:
        raise Unavailable(str(error)) from error
    except ClientError as error:
        reason = f"{error_code(error)}: {error.response.get('Error', {}).get('Message', '')}"
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        passes = status >= 500 or any(sign in reason.lower() for sign in _SIGNS_OF_NO_ROOM)
        raise (Unavailable if passes else Refused)(reason) from error
