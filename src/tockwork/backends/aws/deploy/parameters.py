"""Chooses the values of the template's parameters."""

import platform
from typing import Any

from tockwork.backends.aws.account import Stack, parameters_of
from tockwork.backends.aws.transport import is_aws
from tockwork.errors import TockworkError

_OTHER_FUNCTIONS = 4
"""How much of the account's Lambda quota the workers leave to the tick, reactor and API."""
_NEW_ACCOUNTS_QUOTA = 10
_WORKERS_PER_POLLER = 10
_HOST_ARCHITECTURES = {"aarch64": "arm64", "arm64": "arm64"}


def choose_parameters(
    stack: Stack,
    template: dict[str, Any],
    live: dict[str, Any] | None,
    given: dict[str, str],
    settings: dict[str, Any],
) -> dict[str, str]:
    """Those given, else those deployed, else defaults that suit the account."""
    defaults = {key: str(one["Default"]) for key, one in template["Parameters"].items()}
    if unknown := given.keys() - defaults.keys():
        raise TockworkError(f"There is no parameter {min(unknown)}, only {', '.join(defaults)}.")
    if live:
        deployed = parameters_of(live)
        before = {key: deployed.get(key, default) for key, default in defaults.items()}
    else:
        before = defaults | _suited_to_account(stack, template["Parameters"]["WorkerConcurrency"])
    chosen = before | given
    if memory := settings.get("worker", {}).get("memory"):
        chosen["WorkerMemory"] = str(memory)
    for key, parameter in template["Parameters"].items():
        allowed = list(map(str, parameter.get("AllowedValues", ())))
        if allowed and chosen[key] not in allowed:
            raise TockworkError(f"{key} is one of {', '.join(allowed)}.")
    if live and chosen["Shards"].isdecimal() and int(chosen["Shards"]) < int(before["Shards"]):
        raise TockworkError(
            f"Shards cannot go below {before['Shards']}: jobs in the other shards would stop."
        )
    return chosen


def quota_warnings(stack: Stack, chosen: dict[str, str]) -> list[str]:
    quota = _free_concurrency(stack)
    workers = _WORKERS_PER_POLLER * int(chosen["WorkerPollers"]) or int(chosen["WorkerConcurrency"])
    if workers > quota - _OTHER_FUNCTIONS:
        return [
            f"{workers} workers can take up the {quota} Lambda instances that this account has "
            "free, which would hold up the tick and the API. Lower the parameter "
            "WorkerConcurrency or WorkerPollers, or ask AWS for a higher quota."
        ]
    if quota <= _NEW_ACCOUNTS_QUOTA:
        return [
            f"This account has only {quota} Lambda instances free, which the stack shares with the "
            "functions that its jobs invoke. Ask AWS for a higher quota before production."
        ]
    return []


def _free_concurrency(stack: Stack) -> int:
    """The account's quota, less what other functions have reserved."""
    limits = stack.client("lambda").get_account_settings()["AccountLimit"]
    return int(limits["UnreservedConcurrentExecutions"])


def _suited_to_account(stack: Stack, workers: dict[str, Any]) -> dict[str, str]:
    room = min(workers["Default"], _free_concurrency(stack) - _OTHER_FUNCTIONS)
    steps = workers["AllowedValues"]
    suited = {"WorkerConcurrency": str(max((n for n in steps if n <= room), default=steps[0]))}
    if not is_aws(stack.cloudformation.meta.endpoint_url):
        # An emulator runs the functions on this machine's processor.
        suited["Architecture"] = _HOST_ARCHITECTURES.get(platform.machine().lower(), "x86_64")
    return suited
