"""Which named worker takes a job. Workers are described as in `settings.workers`."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from tockwork import actions

Workers = Mapping[str, Mapping[str, Any]]

DEFAULT = "default"
_PROCESSES = actions.Needs.PYTHON_PROCESS, actions.Needs.COMMAND_PROCESS


def runs_code(steps: Iterable[dict[str, Any]]) -> bool:
    kinds = (step["kind"] for step in actions.with_polls(steps))
    return any(kind in actions.KINDS and actions.kind(kind).needs in _PROCESSES for kind in kinds)


def worker_for(named: str | None, steps: Iterable[dict[str, Any]], workers: Workers) -> str | None:
    """None stands for the shared worker."""
    return named or (DEFAULT if DEFAULT in workers and runs_code(steps) else None)


def is_on_fargate(worker: Mapping[str, Any]) -> bool:
    return worker.get("runsOn") == "fargate"


def is_listed(secret: str, patterns: Iterable[str]) -> bool:
    """`patterns` are a worker's `secrets`."""
    return any(fnmatchcase(secret, pattern) for pattern in patterns)
