"""Types of field that several kinds of action share."""

from collections.abc import Mapping
from typing import Annotated, Any

from tockwork.actions.step import ActionFailed
from tockwork.expressions import Scope, check_expression, render
from tockwork.expressions.values import as_text, type_in_words
from tockwork.parsing.fields import Parse


def _scalar_as_text(value: Any) -> Any:
    return as_text(value) if isinstance(value, int | float) else value


def _object_or_expression(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith("{{"):
        check_expression(value)
        return value.strip()
    if not isinstance(value, dict):
        raise ValueError("give names with values, or one {{ expression }} that gives them")
    return value


Text = Annotated[str, Parse(_scalar_as_text, str | float | bool)]
"""YAML reads `true` and `404` as something other than the text that was meant."""

Object = Annotated[Any, Parse(_object_or_expression, dict[str, Any] | str)]


def render_object(fields: Mapping[str, Any], name: str, scope: Scope) -> dict[str, Any]:
    if name not in fields:
        return {}
    value = render(fields[name], scope)
    if not isinstance(value, dict):
        raise ActionFailed(f"{name} must be an object, not {type_in_words(value)}")
    return value
