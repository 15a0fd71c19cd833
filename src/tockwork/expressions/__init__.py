"""`{{ ... }}`: Jinja expressions over a run's data."""

from tockwork.expressions.errors import ExpressionError, MissingName
from tockwork.expressions.hurry import TooSlow, hurried
from tockwork.expressions.scope import Scope, run_facts
from tockwork.expressions.template import (
    check_expression,
    check_template,
    evaluate,
    render,
    render_text,
)

__all__ = [
    "ExpressionError",
    "MissingName",
    "Scope",
    "TooSlow",
    "check_expression",
    "check_template",
    "evaluate",
    "hurried",
    "render",
    "render_text",
    "run_facts",
]
