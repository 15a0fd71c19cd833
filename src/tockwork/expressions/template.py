"""Fills in expressions. A value is never searched for expressions of its own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from tockwork.expressions.budget import Budget
from tockwork.expressions.errors import ExpressionError, MissingName
from tockwork.expressions.scope import Scope
from tockwork.expressions.syntax import Expression, parse, split
from tockwork.expressions.values import as_text


class Piece(NamedTuple):
    """Part of a filled-in string, for callers that must escape what expressions gave."""

    text: str
    expression: Expression | None = None


def check_template(value: Any) -> None:
    """Refuses bad syntax in any string or key of a JSON value."""
    for _, template in templates_in(value):
        split(template)


def templates_in(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, str]]:
    """Each string with an expression, so that a fault in it is placed on its own line."""
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from templates_in(item, (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from templates_in(key, (*path, key))
            yield from templates_in(item, (*path, key))
    elif isinstance(value, str) and "{{" in value:
        yield path, value


def check_expression(text: str) -> None:
    _whole(text)


def evaluate(text: str, scope: Scope) -> Any:
    """The value of one expression, written with or without its braces."""
    return _compute(_whole(text), scope, Budget())


def render(value: Any, scope: Scope) -> Any:
    """A JSON value with its expressions filled in. A string that is one keeps its type."""
    return _render(value, scope, Budget())


def render_text(value: Any, scope: Scope) -> str:
    return as_text(render(value, scope))


def pieces(text: str, scope: Scope) -> list[Piece]:
    return _pieces(text, scope, Budget())


def _whole(text: str) -> Expression:
    text = text.strip()
    if not text.startswith("{{"):
        return parse(text)
    match split(text):
        case (Expression() as expression,):
            return expression
    raise ExpressionError("this must be one expression: put all of it inside one {{ }}")


def _render(value: Any, scope: Scope, budget: Budget) -> Any:
    if isinstance(value, str):
        if "{{" not in value:
            return value
        match split(value):
            case (Expression() as expression,):
                return _compute(expression, scope, budget)
        return "".join(piece.text for piece in _pieces(value, scope, budget))
    if isinstance(value, dict):
        return {
            as_text(_render(key, scope, budget)): _render(item, scope, budget)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_render(item, scope, budget) for item in value]
    return value


def _pieces(text: str, scope: Scope, budget: Budget) -> list[Piece]:
    return [
        Piece(part)
        if isinstance(part, str)
        else Piece(as_text(_compute(part, scope, budget)), part)
        for part in split(text)
    ]


def _compute(expression: Expression, scope: Scope, budget: Budget) -> Any:
    try:
        value = expression.compute(scope, budget)
        budget.spend_on_result(len(msgspec.json.encode(value)))
    except MissingName as error:
        if str(error).startswith("$"):
            raise
        raise MissingName(f"{expression}: {error}") from None
    except ExpressionError as error:
        raise ExpressionError(f"{expression}: {error}") from None
    except RecursionError:
        raise ExpressionError(f"{expression}: the data is nested too deeply") from None
    return value
