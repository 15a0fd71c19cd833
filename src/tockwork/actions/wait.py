"""`wait`: sleeps for a while or until a time, holding no worker, and passes its data on."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.fields import Text
from tockwork.actions.step import Pause, Step
from tockwork.expressions import render_text
from tockwork.schedule.durations import parse_duration
from tockwork.schedule.moments import parse_instant

Fields = TypedDict("Fields", {"for": NotRequired[Text], "at": NotRequired[Text]})


def check(fields: Fields) -> None:
    if len(fields) != 1:
        raise ValueError("a wait has either `for`, a duration, or `at`, a date and time")
    planned(fields, 0)


def planned(fields: Fields, now: int, zone: str = "UTC") -> int:
    """A length that an expression gives is not known before the run."""
    text = fields.get("for") or fields.get("at", "")
    return 0 if "{{" in text else _length(fields, text, now, zone)


async def run(fields: Fields, step: Step) -> Any:
    if not step.resumed:
        text = render_text(fields.get("for") or fields["at"], step.scope)
        if length := _length(fields, text, step.now, step.attempt.zone):
            raise Pause(length)
    return step.given


def _length(fields: Fields, text: str, now: int, zone: str) -> int:
    return parse_duration(text) if "for" in fields else max(0, parse_instant(text, zone) - now)


KIND = ActionKind("wait", Fields, run, Needs.NOTHING, check, pause=planned)
