"""Validation for the fields of action and trigger kinds.

A kind declares its fields as a TypedDict. pydantic validates that on save, and the kind's code
receives the validated dictionary, so a worker never pays for importing pydantic.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, get_args


class Parse:
    """`Annotated[int, Parse(f)]`: `f` turns what the user wrote into the type, or raises
    ValueError with a message for the user."""

    def __init__(self, parse: Callable[[Any], Any], written_as: Any = None) -> None:
        self.parse = parse
        self.written_as = written_as

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        written = None if self.written_as is None else handler.generate_schema(self.written_as)
        return core_schema.no_info_before_validator_function(
            self.parse, handler(source), json_schema_input_schema=written
        )


class Check:
    """`Annotated[T, Check(f)]`: `f` sees the validated value and may raise ValueError."""

    def __init__(self, check: Callable[[Any], object]) -> None:
        self.check = check

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def checked(value: Any) -> Any:
            self.check(value)
            return value

        return core_schema.no_info_after_validator_function(checked, handler(source))


class AnyCase:
    """`Annotated[Literal[...], AnyCase()]`: accepts any letter case, and outer spaces."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        spelling = {choice.lower(): choice for choice in get_args(source)}

        def respell(value: Any) -> Any:
            return spelling.get(value.strip().lower(), value) if isinstance(value, str) else value

        return Parse(respell).__get_pydantic_core_schema__(source, handler)


def _check_secret_name(name: str) -> None:
    # The message leaves the value out, as it is likely to be the credential itself.
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise ValueError(
            "give the name of a secret, such as MY_KEY, and store its value with "
            "`tockwork secret set MY_KEY`"
        )


def one_or_more(*, keep_case: bool = False) -> Parse:
    """Accepts a list of words or a lone one."""

    def parse(written: Any) -> list[str]:
        words = [
            str(word).strip() for word in (written if isinstance(written, list) else [written])
        ]
        if not words:
            raise ValueError("give at least one")
        return words if keep_case else [word.lower() for word in words]

    return Parse(parse, list[str | int] | str | int)


SecretName = Annotated[str, Check(_check_secret_name)]
