"""`value`: gives a value, with its expressions filled in."""

from typing import Any

from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.step import Step
from tockwork.expressions import render


class Fields(TypedDict):
    value: Any


async def run(fields: Fields, step: Step) -> Any:
    return render(fields["value"], step.scope)


KIND = ActionKind("value", Fields, run, Needs.NOTHING)
