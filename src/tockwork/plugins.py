"""All that a package needs to add a kind of action or trigger. The built-in kinds use the same."""

from tockwork.actions import ActionKind, Needs
from tockwork.actions.step import ActionFailed, Pause, Step
from tockwork.actions.threads import in_thread
from tockwork.expressions import render, render_text
from tockwork.triggers import PolledKind, PushedKind
from tockwork.triggers.calls import Call, Challenge, Delivery, Refusal
from tockwork.triggers.watching import Event, Polled, PollFailed, Request

__all__ = [
    "ActionFailed",
    "ActionKind",
    "Call",
    "Challenge",
    "Delivery",
    "Event",
    "Needs",
    "Pause",
    "PollFailed",
    "Polled",
    "PolledKind",
    "PushedKind",
    "Refusal",
    "Request",
    "Step",
    "in_thread",
    "render",
    "render_text",
]
