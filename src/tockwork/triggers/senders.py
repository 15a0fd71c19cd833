"""The habits of the services that call webhooks.

A sender is known by its headers and not by `verify`, since any of them may be given a token URL.
Nothing here sees a call before its credential has been checked.
"""

from typing import Any

import msgspec

from tockwork.triggers.calls import Call, Challenge
from tockwork.triggers.signatures import standard_prefix
from tockwork.triggers.webhook_body import FORM, parsed

# Each is the same when a call is repeated, and differs between any two events. GitLab's
# `X-Gitlab-Event-UUID` and Shopify's `X-Shopify-Event-Id` can be shared by different events.
_DELIVERY_HEADERS = (
    "idempotency-key",
    "webhook-id",
    "x-github-delivery",
    "svix-id",
    "x-shopify-webhook-id",
    "shopify-webhook-id",
    "x-atlassian-webhook-identifier",
)
_GITHUB_HEADERS = ("x-github-event", "x-github-delivery", "x-hub-signature-256")


def is_slack(call: Call) -> bool:
    return "x-slack-signature" in call.headers


def is_form(call: Call) -> bool:
    return call.headers.get("content-type", "").lower().startswith(FORM)


def payload(call: Call, data: dict[str, Any]) -> dict[str, Any]:
    """The input with what the sender has to say as its `body`, without wrapping and credentials."""
    wraps = is_slack(call) or any(name in call.headers for name in _GITHUB_HEADERS)
    if wraps and is_form(call):
        match data["body"]:
            case {"payload": str(text)}:
                data = parsed(text)
    body = data["body"]
    if is_slack(call) and isinstance(body, dict):
        # Slack's older way to verify, which would let a reader of the run pose as Slack elsewhere.
        body.pop("token", None)
        # Calls for a workflow's step bring a token that acts as the app.
        for part in (body, body.get("event")):
            if isinstance(part, dict):
                part.pop("bot_access_token", None)
    return data


def challenge(call: Call, body: Any) -> Challenge | None:
    """The answer, if the call only checks that the address works."""
    if call.method == "HEAD":
        return Challenge("")
    if call.method == "OPTIONS":
        # CloudEvents asks whether this sender is welcome.
        origin = call.headers.get("webhook-request-origin")
        welcome = {"webhook-allowed-origin": origin, "webhook-allowed-rate": "*"} if origin else {}
        return Challenge("", headers={"allow": "POST, PUT"} | welcome)
    if call.method == "GET":
        if text := call.parameter("hub.challenge") or call.parameter("challenge"):
            return Challenge(text)
        # A GET that brings data is refused, so that its sender does not take it for delivered.
        bare = call.query.keys() <= {"token"} and not call.body
        return Challenge("This webhook works. A POST starts a run.\n") if bare else None
    match body:
        case None if "validationToken" in call.query:
            return Challenge(call.parameter("validationToken"))
        case {"type": "url_verification"} if is_slack(call):
            return Challenge(str(body.get("challenge", "")))
        case {"ssl_check": "1"} if is_slack(call):
            return Challenge("")
        case [{"data": {"validationCode": code}}] if (
            call.headers.get("aeg-event-type") == "SubscriptionValidation"
        ):
            answer = msgspec.json.encode({"validationResponse": code})
            return Challenge(answer.decode(), "application/json")
    return None


def delivery_id(mode: str, call: Call, body: Any) -> str | None:
    """Taken from the signed part where the sender allows, so that a replay cannot change it."""
    signed = body if isinstance(body, dict) else {}
    if mode == "standard":
        return call.headers[f"{standard_prefix(call)}id"]
    if mode == "slack":
        return str(signed.get("event_id") or call.headers["x-slack-signature"])
    if "stripe-signature" in call.headers and signed.get("id"):
        return str(signed["id"])
    if is_slack(call) and signed.get("event_id"):
        return str(signed["event_id"])
    return next(filter(None, map(call.headers.get, _DELIVERY_HEADERS)), None)
