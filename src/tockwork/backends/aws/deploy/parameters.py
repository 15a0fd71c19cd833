"""Chooses the values of the template's parameters."""

import platform
import time
from typing import Any

from tockwork.backends.aws.account import Stack, parameters_of
from tockwork.backends.aws.transport import is_aws
from tockwork.errors import TockworkError
from tockwork.jobs.workers import Workers, is_on_fargate

POLLERS = "WorkerPollers"
"""A parameter of earlier versions."""
_USUAL_CONCURRENCY = 100
_OTHER_FUNCTIONS = 4
"""How much of the account's Lambda quota the workers leave to the tick, reactor and API."""
_NEW_ACCOUNTS_QUOTA = 10
_SPARE_IN_A_BURST = 20
_FORMER_MEMORY = "512"
"""The default of the versions before BurstWorkers."""
_NEVER_LOWERED = {
    "Shards": "jobs in the other shards would stop",
    "WarmWrites": "DynamoDB cannot lower it",
}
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
    if unknown := given.keys() - defaults.keys() - {POLLERS}:
        raise TockworkError(f"There is no parameter {min(unknown)}, only {', '.join(defaults)}.")
    deployed = parameters_of(live) if live else {}
    if live:
        before = {key: deployed.get(key, default) for key, default in defaults.items()}
        if "BurstWorkers" not in deployed and before["WorkerMemory"] == _FORMER_MEMORY:
            before["WorkerMemory"] = defaults["WorkerMemory"]
    else:
        before = defaults | _suited_to_account(stack, template["Parameters"]["WorkerConcurrency"])
    chosen = before | {key: value for key, value in given.items() if key != POLLERS}
    if memory := settings.get("worker", {}).get("memory"):
        chosen["WorkerMemory"] = str(memory)
    for key, parameter in template["Parameters"].items():
        allowed = list(map(str, parameter.get("AllowedValues", ())))
        if allowed and chosen[key] not in allowed:
            raise TockworkError(f"{key} is one of {', '.join(allowed)}.")
        if parameter["Type"] == "Number" and not chosen[key].isdecimal():
            raise TockworkError(f"{key} is a whole number.")
    for key, reason in _NEVER_LOWERED.items():
        if live and int(chosen[key]) < int(before[key]):
            raise TockworkError(f"{key} cannot go below {before[key]}: {reason}.")
    if "BurstWorkers" not in deployed | given:
        room = _free_concurrency(stack) - int(chosen["WorkerConcurrency"]) - _SPARE_IN_A_BURST
        if "vpc" in settings.get("worker", {}):
            room = 0  # A VPC need not have a way to Lambda and SQS.
        chosen["BurstWorkers"] = str(max(0, min(int(defaults["BurstWorkers"]), room)))
    return chosen


def turn_pollers_off(stack: Stack) -> None:
    """Taking the property out of the template leaves them running, and billed."""
    client = stack.client("lambda")
    listed = client.list_event_source_mappings(FunctionName=f"{stack.name}-worker")
    for mapping in listed["EventSourceMappings"]:
        if mapping.get("ProvisionedPollerConfig"):
            client.update_event_source_mapping(UUID=mapping["UUID"], ProvisionedPollerConfig={})
            while client.get_event_source_mapping(UUID=mapping["UUID"])["State"] == "Updating":
                time.sleep(2)


def with_concurrency(stack: Stack, chosen: dict[str, str], workers: Workers) -> Workers:
    """Launches bypass WorkerConcurrency. So that they cannot starve the tick, the workers on
    Lambda that set no `concurrency` share what the account's quota leaves."""
    functions = sum(not is_on_fargate(worker) for worker in workers.values())
    share = 0
    if functions:
        room = _free_concurrency(stack) - _OTHER_FUNCTIONS
        share = max(1, (room - min(_shared_workers(chosen), room // 2)) // functions)
    return {
        name: {
            "concurrency": _USUAL_CONCURRENCY
            if is_on_fargate(worker)
            else min(share, _USUAL_CONCURRENCY),
            **worker,
        }
        for name, worker in workers.items()
    }


def _shared_workers(chosen: dict[str, str]) -> int:
    return int(chosen["WorkerConcurrency"]) + int(chosen["BurstWorkers"])


def quota_warnings(stack: Stack, chosen: dict[str, str]) -> list[str]:
    quota, workers = _free_concurrency(stack), _shared_workers(chosen)
    if workers > quota - _OTHER_FUNCTIONS:
        return [
            f"{workers} workers can take up the {quota} Lambda instances that this account has "
            "free, which would hold up the tick and the API. Lower the parameter "
            "WorkerConcurrency or BurstWorkers, or ask AWS for a higher quota."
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
