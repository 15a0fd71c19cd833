"""The errors of expressions."""


class ExpressionError(ValueError):
    """An expression cannot be read or evaluated. The message is written for its author."""


class MissingName(ExpressionError):
    """An expression needs a name, key or item that the run's data lacks."""
