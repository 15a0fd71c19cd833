"""Whether a webhook call comes from the holder of the secret, for each `verify` mode.

Each scheme takes the raw body and the headers with their names in lower case.
"""

import base64
import hmac
from collections.abc import Callable, Iterable

from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.triggers.calls import Call

REPLAY_WINDOW = 5 * MINUTE

_TOKEN_HEADERS = ("x-gitlab-token", "x-telegram-bot-api-secret-token")


class Unverified(Exception):
    """The message goes to the caller, who may be anyone."""


def _token(call: Call, token: str) -> None:
    offered = [call.parameter("token"), _authorization(call, "bearer")]
    offered += [call.headers.get(name, "") for name in _TOKEN_HEADERS]
    _expect(token, offered, "The token is missing or wrong.")


def _basic(call: Call, secret: str) -> None:
    wrong = "The user name or password is missing or wrong."
    try:
        offered = base64.b64decode(_authorization(call, "basic")).decode()
    except ValueError:
        raise Unverified(wrong) from None
    _expect(secret, [offered if ":" in secret else offered.partition(":")[2]], wrong)


def _standard(call: Call, secret: str) -> None:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_") + "==")
    except ValueError:
        key = b""
    if not key:
        raise Unverified("The webhook's secret is not in the form whsec_ followed by base64.")
    delivery, sent, signatures = (
        _header(call, f"{standard_prefix(call)}{part}") for part in ("id", "timestamp", "signature")
    )
    _recent(sent, call.now)
    digest = hmac.digest(key, f"{delivery}.{sent}.".encode() + call.body, "sha256")
    _expect(f"v1,{base64.b64encode(digest).decode()}", signatures.split())


def standard_prefix(call: Call) -> str:
    """Svix signs as Standard Webhooks does, under its own name."""
    is_svix = "svix-signature" in call.headers and "webhook-signature" not in call.headers
    return "svix-" if is_svix else "webhook-"


def _github(call: Call, secret: str) -> None:
    _expect(f"sha256={_hex_digest(secret, '', call)}", [_header(call, "x-hub-signature-256")])


def _gitlab(call: Call, secret: str) -> None:
    _expect(secret, [_header(call, "x-gitlab-token")], "The token is wrong.")


def _shopify(call: Call, secret: str) -> None:
    # Shopify's newer deliveries name their headers without the `X-`.
    offered = call.headers.get("shopify-hmac-sha256") or _header(call, "x-shopify-hmac-sha256")
    _expect(base64.b64encode(hmac.digest(secret.encode(), call.body, "sha256")).decode(), [offered])


def _stripe(call: Call, secret: str) -> None:
    items = [item.strip() for item in _header(call, "stripe-signature").split(",")]
    sent = _recent(next((item[2:] for item in items if item.startswith("t=")), ""), call.now)
    _expect(f"v1={_hex_digest(secret, f'{sent}.', call)}", items)


def _slack(call: Call, secret: str) -> None:
    sent = _recent(_header(call, "x-slack-request-timestamp"), call.now)
    _expect(f"v0={_hex_digest(secret, f'v0:{sent}:', call)}", [_header(call, "x-slack-signature")])


SCHEMES: dict[str, Callable[[Call, str], None]] = {
    "token": _token,
    "standard": _standard,
    "github": _github,
    "gitlab": _gitlab,
    "shopify": _shopify,
    "stripe": _stripe,
    "slack": _slack,
    "basic": _basic,
}


def _header(call: Call, name: str) -> str:
    if value := call.headers.get(name):
        return value
    raise Unverified(f"The header {name} is missing.")


def _authorization(call: Call, scheme: str) -> str:
    offered, _, credential = call.headers.get("authorization", "").partition(" ")
    return credential.strip() if offered.lower() == scheme else ""


def _recent(seconds: str, now: int) -> str:
    try:
        age = now - int(seconds) * SECOND
    except ValueError:
        raise Unverified("The signature's time is not a whole number of seconds.") from None
    if abs(age) > REPLAY_WINDOW:
        raise Unverified("The signature's time is more than five minutes from now.")
    return seconds


def _hex_digest(secret: str, prefix: str, call: Call) -> str:
    return hmac.digest(secret.encode(), prefix.encode() + call.body, "sha256").hex()


def _expect(right: str, offered: Iterable[str], wrong: str = "The signature is wrong.") -> None:
    if not any(hmac.compare_digest(right.encode(), one.encode()) for one in offered):
        raise Unverified(wrong)
