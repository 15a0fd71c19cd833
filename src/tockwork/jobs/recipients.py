"""Who can be told: an e-mail address, an SNS topic, or a URL such as a Slack hook."""

import re
from urllib.parse import urlsplit

from tockwork.parsing.spelling import quoted

_EMAIL = re.compile(r"[^\s@<>,;:\"]+@[^\s@<>,;:/\"]+")
_TOPIC = re.compile(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w.-]+")
_SECRET = re.compile(r"\{\{\s*\$secrets(\.[\w-]+|\[\s*('[^']+'|\"[^\"]+\")\s*\])\s*\}\}")


def is_email(text: str) -> bool:
    return bool(_EMAIL.fullmatch(text)) and text.isprintable()


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        parts.port  # noqa: B018 (reading it is what checks it)
    except ValueError:
        return False
    whole = text.isprintable() and " " not in text
    return whole and parts.scheme in ("http", "https") and bool(parts.hostname)


def check_address(to: str) -> None:
    if not (is_url(to) or _TOPIC.fullmatch(to) or is_email(to)):
        raise ValueError(
            f"{quoted(to)} is not an e-mail address, an SNS topic's ARN or an http(s) URL"
        )


def check_recipient(to: str) -> None:
    """An address, all or part of which may be `{{ $secrets.NAME }}`."""
    if _SECRET.fullmatch(to):
        return
    shown = _SECRET.sub("SECRET", to)
    if "{{" in shown:
        raise ValueError("the only expression that a recipient can hold is {{ $secrets.NAME }}")
    check_address(shown)
