"""Where a run's expressions are evaluated."""

from typing import Any

from tockwork.actions import ActionKind
from tockwork.actions.step import Step
from tockwork.expressions import Scope, evaluate


async def run_action(kind: ActionKind[Any], fields: dict[str, Any], step: Step) -> Any:
    return await kind.run(fields, step)


async def evaluate_condition(expression: str, scope: Scope) -> bool:
    return bool(evaluate(expression, scope))
