"""AWS access for users' jobs: clients, made on first use and then shared, and IAM grants."""

import math
import os
import re
import threading
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from tockwork.net import keepalive

Grant = tuple[str, str]
"""An IAM action, and a resource that may use CloudFormation's pseudo parameters."""
PLAIN_NAME = re.compile(r"[\w+=,.@:/$-]+", re.ASCII)
"""No expression, and no wildcard."""

CONNECT_SECONDS = 5
CONNECTIONS = 256
ROLE_MARGIN_SECONDS = 20 * 60
"""A role's keys are renewed while they would still outlast the longest call."""
CONNECTION_SECONDS = 20
"""A frozen Lambda function does not hear that a connection was closed. A request that is sent only
once would fail on it, so those are given no older connection than this."""

_clients: dict[tuple[object, ...], tuple[Any, float]] = {}
_session_lock = threading.Lock()


def client(
    service: str,
    *,
    region: str | None = None,
    role: str | None = None,
    once: bool = False,
    read_timeout: float = 20,
) -> Any:
    """Blocks. With `once`, the SDK never repeats a request, whatever became of it."""
    key = (service, region, role, once, read_timeout)
    found, good_until = _clients.get(key, (None, 0.0))
    if time.time() < good_until:
        return found
    keys, good_until = _assume(role, region) if role else ({}, math.inf)
    with _session_lock:
        # A burst of first calls would otherwise build one client each.
        if time.time() >= _clients.get(key, (None, 0.0))[1]:
            _clients[key] = _build(service, region, once, read_timeout, keys), good_until
        return _clients[key][0]


def errors() -> tuple[type[Exception], ...]:
    """For `except errors():`, which loads the SDK no sooner than a call does."""
    from botocore.exceptions import BotoCoreError, ClientError

    return BotoCoreError, ClientError


def explain(error: Exception) -> str:
    from botocore import exceptions

    match error:
        case exceptions.ClientError(response=response, operation_name=operation):
            detail = response.get("Error", {})
            return f"{operation}: {detail.get('Code', 'refused')}: {detail.get('Message', '')}"
        case exceptions.NoRegionError():
            return "no AWS region is set: set AWS_REGION, or a region in your AWS profile"
        case exceptions.NoCredentialsError():
            return "no AWS credentials were found: set AWS_PROFILE, or sign in with the AWS CLI"
        case exceptions.ProxyConnectionError():
            # The SDK's own message has the proxy's address, and does not always mask its password.
            return "AWS could not be reached through the proxy that the environment names"
        case exceptions.ReadTimeoutError() | exceptions.ConnectionClosedError():
            return "AWS did not answer, and may or may not have carried out the request"
    return " ".join(str(error).splitlines())


@cache
def session() -> Any:
    """The botocore session behind every client. It also describes the services."""
    from botocore.session import get_session

    return get_session()


def _build(
    service: str, region: str | None, once: bool, read_timeout: float, keys: dict[str, str]
) -> Any:
    from botocore.config import Config

    config = Config(  # type: ignore[call-arg]  # The stubs lack the keep-alive times.
        retries={"mode": "standard", "total_max_attempts": 1 if once else 3},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_timeout,
        max_pool_connections=CONNECTIONS,
        tcp_keepalive=True,
        tcp_keepalive_idle=keepalive.IDLE_SECONDS,
        tcp_keepalive_interval=keepalive.INTERVAL_SECONDS,
    )
    region = region or os.environ.get("AWS_REGION")
    made = session().create_client(service, region_name=region, config=config, **keys)
    if once:
        _drop_old_connections(made)
    return made


def _drop_old_connections(made: Any) -> None:
    dropped_at = time.time()

    def before_send(**_: Any) -> None:
        nonlocal dropped_at
        if time.time() - dropped_at > CONNECTION_SECONDS:
            dropped_at = time.time()
            made.close()  # Requests in flight keep theirs, and the client opens new ones.

    made.meta.events.register("before-send", before_send)


def _assume(role: str, region: str | None) -> tuple[dict[str, str], float]:
    answer = client("sts", region=region).assume_role(RoleArn=role, RoleSessionName="tockwork")
    granted = answer["Credentials"]
    keys = {
        "aws_access_key_id": granted["AccessKeyId"],
        "aws_secret_access_key": granted["SecretAccessKey"],
        "aws_session_token": granted["SessionToken"],
    }
    return keys, granted["Expiration"].timestamp() - ROLE_MARGIN_SECONDS


def grant(action: str, name: str, prefix: str = "") -> list[Grant]:
    """Empty unless `name` is written out: what an expression gives is not known at a deploy."""
    return [(action, prefix + name)] if PLAIN_NAME.fullmatch(name) else []


def role_grant(fields: Mapping[str, Any]) -> list[Grant]:
    """Lets the worker assume the `role` that the fields name, if they name one."""
    return grant("sts:AssumeRole", fields.get("role", ""))
