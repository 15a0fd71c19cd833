"""`python`: calls `function(ctx, **with)` in a child process."""

import re
from collections.abc import Awaitable, Mapping
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.fields import Object, render_object
from tockwork.actions.step import Step
from tockwork.parsing.fields import Parse

_DECLARED_JOB = re.compile(r"[\w-]+(\.[\w-]+)*:@.+")
"""A job of a Python job file whose function does not have its name, as one that a loop made."""


def _parse_call(written: object) -> str:
    if not isinstance(written, str):
        raise ValueError("write it as module:function, such as tasks:report")
    if _DECLARED_JOB.fullmatch(written):
        return written
    module, colon, function = (part.strip() for part in written.partition(":"))
    if _is_dotted_name(module) and _is_dotted_name(function) and not module.endswith(".py"):
        return f"{module}:{function}"
    if not colon:
        module, _, function = module.rpartition(".")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    function = function.removesuffix("()")
    if _is_dotted_name(module) and _is_dotted_name(function) and function != "py":
        raise ValueError(f"write it as module:function: did you mean {module}:{function}?")
    raise ValueError(
        "write it as module:function, such as tasks:report for report() in tasks.py;"
        " each name is letters, digits and underscores"
    )


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


Fields = TypedDict(
    "Fields",
    {
        "call": Annotated[str, Parse(_parse_call)],
        "with": NotRequired[Object],
        "fresh": NotRequired[bool],
    },
)


def run(fields: Fields, step: Step) -> Awaitable[Any]:
    call, fresh = fields["call"], fields.get("fresh", False)
    if "with" not in fields:
        return step.processes.call_python(step, call, {}, fresh=fresh)
    arguments, signature = render_object(fields, "with", step.scope), signature_of(fields)
    return step.processes.call_python(step, call, arguments, fresh=fresh, signature=signature)


def signature_of(fields: Mapping[str, Any]) -> str:
    """What the function must accept: the names in `with`, or the expression that gives them."""
    written = fields.get("with", "")
    return written if isinstance(written, str) else ",".join(sorted(written))


def modules(fields: Fields) -> list[str]:
    return [] if fields.get("fresh") else [fields["call"]]


def uses_scope(fields: Fields) -> bool:
    return "with" in fields


KIND = ActionKind(
    "python", Fields, run, Needs.PYTHON_PROCESS, python_modules=modules, uses_scope=uses_scope
)
