"""Fields that are one expression, with or without its braces: `when`, `failWhen`, `forEach`."""

from typing import Annotated, Any

from tockwork.expressions import check_expression
from tockwork.expressions.syntax import parse
from tockwork.parsing.fields import Check, Parse


def _bare(written: Any) -> Any:
    """Without its braces, so that both spellings are the same point or trigger."""
    if isinstance(written, bool):
        return str(written).lower()
    if isinstance(written, list):
        raise ValueError("expected an expression, not a list; put the list in quotes")
    if not isinstance(written, str):
        return written
    check_expression(written)
    text = written.strip()
    return text[2:-2].strip() if text.startswith("{{") else text


def _check_no_secrets(source: str) -> None:
    if "secrets" in parse(source).names:
        raise ValueError("$secrets is not available here, only in actions")


Expression = Annotated[str, Parse(_bare, str | bool)]
ExpressionWithoutSecrets = Annotated[Expression, Check(_check_no_secrets)]
"""The engine evaluates these, and it has no access to secrets."""
