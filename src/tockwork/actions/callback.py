"""`callback`: waits for an answer from a person or a service. The answer is its output."""

from typing import Any, NotRequired

import msgspec
from typing_extensions import TypedDict

from tockwork.actions import ActionKind, Needs
from tockwork.actions.attempt import USUAL_ANSWER_TIMEOUT, Answer
from tockwork.actions.step import ActionFailed, Pause, Step
from tockwork.schedule.durations import Duration, format_duration


class Fields(TypedDict):
    timeout: NotRequired[Duration]


async def run(fields: Fields, step: Step) -> Any:
    timeout = fields.get("timeout", USUAL_ANSWER_TIMEOUT)
    if text := step.attempt.data.get("answer"):
        answer = msgspec.json.decode(text, type=Answer)
        if answer.rejected:
            raise ActionFailed(f"rejected by {answer.by}", answer.value, retry_after=None)
        return answer.value
    if step.resumed:
        raise ActionFailed(f"no answer came within {format_duration(timeout)}", status="timedOut")
    raise Pause(timeout, for_answer=True)


KIND = ActionKind("callback", Fields, run, Needs.NOTHING, pause=lambda *_: 0, takes_answer=True)
