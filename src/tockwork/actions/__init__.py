"""The kinds of action. Each is one module, loaded on first use.

A kind's module has `Fields`, optionally `check(fields)`, and `async def run(fields, step)`, which
returns JSON or raises `ActionFailed`, and stops its work when it is cancelled.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

KINDS = {
    "python": "tockwork.actions.python",
    "shell": "tockwork.actions.shell",
    "http": "tockwork.actions.http",
    "lambda": "tockwork.actions.lambda_",
    "aws": "tockwork.actions.aws",
    "switch": "tockwork.actions.switch",
    "value": "tockwork.actions.value",
}


@cache
def kind(name: str) -> ModuleType:
    return import_module(KINDS[name])


def python_modules(steps: Iterable[dict[str, Any]]) -> list[str]:
    """The modules that these steps import in a Python process."""
    return [step["call"].partition(":")[0] for step in steps if step["kind"] == "python"]


def branches(step: dict[str, Any]) -> list[str]:
    """Those that the step can choose, starting with its default."""
    named = [step.get("default"), *(case["branch"] for case in step.get("cases", ()))]
    return list(dict.fromkeys(filter(None, named)))
