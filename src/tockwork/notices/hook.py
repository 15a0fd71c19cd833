"""Notices as JSON, posted to Slack or to any URL."""

import html
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from tockwork import net
from tockwork.notices.letter import Letter, NoticeFailed
from tockwork.schedule.instants import to_iso

_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
_TIMEOUT_SECONDS = 15
_CHAT_CHARACTERS = 4000
"""Slack splits a longer message. Other chat services read `text` too, with like limits."""
_ERROR_CODE = re.compile(rb"[a-z]+(_[a-z]+){1,6}")
"""Matches a code such as Slack's `channel_is_archived`. Other bodies might quote the secret URL."""


def send(url: str, letter: Letter) -> None:
    try:
        answer = net.request(
            "POST",
            url,
            headers={"content-type": "application/json", "idempotency-key": letter.id},
            body=msgspec.json.encode(payload(url, letter)),
            timeout=_TIMEOUT_SECONDS,
            # A redirect can turn the POST into a GET, which would succeed and deliver nothing.
            redirects=0,
        )
    except net.NetError as error:
        raise NoticeFailed(str(error)) from None
    if answer.status < 300:
        return
    reason = f"{answer.origin} answered {answer.status}"
    if answer.ok:
        reason += ", a redirect: use the URL that it leads to"
    elif _ERROR_CODE.fullmatch(answer.body) and answer.text() not in url:
        reason += f": {answer.text()}"
    raise NoticeFailed(reason, answer.retry_after)


def payload(url: str, letter: Letter) -> dict[str, Any]:
    parts = urlsplit(url)
    # Slack's workflow hooks share these hosts, and take named fields as any other URL does.
    if parts.hostname in _SLACK_HOSTS and parts.path.startswith("/services/"):
        return {
            "text": _for_slack(letter.text_within(_CHAT_CHARACTERS, _size_in_slack)),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
    message = letter.message
    return {
        "occasion": message.occasion,
        "job": message.job,
        "at": to_iso(message.at),
        "run": message.run,
        "status": message.status,
        "step": message.step,
        "error": message.error,
        "log": letter.log,
        "callbackUrl": message.url,
        "stack": letter.stack,
        "command": letter.command,
        "text": letter.text_within(_CHAT_CHARACTERS),
    }


def _for_slack(text: str) -> str:
    """<...> makes links and mentions even where markup is off."""
    return html.escape(text, quote=False)


def _size_in_slack(text: str) -> int:
    return len(_for_slack(text))
