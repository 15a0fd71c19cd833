"""The keys for flow control: `debounce` in a job, and `limits` in the settings."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tockwork import limits
from tockwork.jobs.spec import parse_rate
from tockwork.jobs.validation import Model, Whole, Word
from tockwork.parsing.fields import Check, Parse
from tockwork.parsing.spelling import quoted
from tockwork.schedule.durations import Duration


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise ValueError(
            f"{quoted(name)} is not a name: use up to 100 of A-Z, a-z, 0-9, '_', '.' and '-'"
        )


def _rate(written: Any) -> str:
    parse_rate(written)
    return str(written).strip()


LimitName = Annotated[Word, Check(_check_name)]


class Limit(Model):
    rate: Annotated[str, Parse(_rate, str)] | None = Field(
        None,
        description="The most starts in any such stretch of time.",
        examples=["5/s", "100/15m"],
    )
    concurrency: Annotated[Whole, Field(ge=1, le=limits.CONCURRENCY)] | None = Field(
        None, description="The most runs in flight."
    )

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.rate is None and self.concurrency is None:
            raise ValueError("a limit needs a 'rate', a 'concurrency' or both")
        return self


class Debounce(Model):
    pause: Duration = Field(alias="for", description="How long triggers must pause.")
    at_most: Duration | None = Field(
        None, description="The longest wait after the first trigger. By default ten times `for`."
    )

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.pause <= 0:
            raise ValueError("'for' must be longer than zero")
        if self.at_most is not None and self.at_most < self.pause:
            raise ValueError("'atMost' cannot be shorter than 'for'")
        return self


def debounce_form(written: Any) -> Any:
    return written if isinstance(written, dict) else {"for": written}
