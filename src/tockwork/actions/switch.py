"""`switch`: chooses a branch for the job's children, and passes its data on."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.fields import Text
from tockwork.actions.step import Step
from tockwork.expressions import check_expression, evaluate
from tockwork.parsing.fields import Check


def _check_branch(name: str) -> None:
    if not name.strip() or "{{" in name:
        raise ValueError("a branch is a plain name, which the job's children refer to")


Branch = Annotated[Text, Check(_check_branch)]


class Case(TypedDict):
    when: Annotated[Text, Check(check_expression)]
    branch: Branch


class Fields(TypedDict):
    cases: list[Case]
    default: NotRequired[Branch]


def check(fields: Fields) -> None:
    if not fields["cases"]:
        raise ValueError("a switch needs at least one case")


def branches(fields: Fields) -> list[str]:
    named = [case["branch"] for case in fields["cases"]]
    return [fields["default"], *named] if "default" in fields else named


async def run(fields: Fields, step: Step) -> Any:
    chosen = (case["branch"] for case in fields["cases"] if evaluate(case["when"], step.scope))
    step.branch = next(chosen, fields.get("default"))
    return step.given


def conditions(fields: Fields) -> list[object]:
    return [case["when"] for case in fields["cases"]]


KIND = ActionKind(
    "switch", Fields, run, Needs.NOTHING, check, branches=branches, conditions=conditions
)
