"""Tells people about runs: by e-mail, in Slack, through an SNS topic, or at any URL."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tockwork.engine.ports import Secrets
from tockwork.engine.records import Message
from tockwork.errors import TockworkError
from tockwork.expressions import ExpressionError, Scope, render_text
from tockwork.jobs.recipients import check_address, is_email, is_url
from tockwork.notices import hook, mail, topic
from tockwork.notices.letter import Letter, NoticeFailed

__all__ = ["NoticeFailed", "send"]


def send(
    to: str, message: Message, *, settings: dict[str, Any], secrets: Secrets, stack: str | None
) -> None:
    """Blocks, and tries once. Raises NoticeFailed, with any secrets masked in its message."""
    hidden: list[str] = []

    def secret(name: str) -> str | None:
        if value := secrets.get(name):
            hidden.append(value.strip())
        return value

    letter = Letter(message, stack)
    try:
        address = _address(to, secret)
        if is_url(address):
            # With some services the host is the credential.
            if (host := urlsplit(address).hostname or "") not in to.lower():
                hidden.append(host)
            hook.send(address, letter)
        elif is_email(address):
            mail.send(address, letter, settings.get("mail"), secret)
        else:
            topic.send(address, letter)
    except (NoticeFailed, ExpressionError, TockworkError) as error:
        reason = str(error)
        for value in sorted(filter(None, hidden), key=len, reverse=True):
            reason = re.sub(re.escape(value), "***", reason, flags=re.IGNORECASE)
        wait = error.retry_after if isinstance(error, NoticeFailed) else 0
        raise NoticeFailed(" ".join(reason.split()), wait) from None


def _address(to: str, secret: Callable[[str], str | None]) -> str:
    address = render_text(to, Scope({}, run={}, zone="UTC", secret=secret)).strip()
    try:
        check_address(address)
    except ValueError:
        raise NoticeFailed(
            "with its secret filled in, the recipient is not an e-mail address,"
            " an SNS topic's ARN or an http(s) URL"
        ) from None
    return address
