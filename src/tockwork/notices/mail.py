"""Notices by e-mail, through SES or an SMTP server."""

import hashlib
import smtplib
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime, parseaddr
from typing import Any

from tockwork.net import aws_clients
from tockwork.notices.letter import Letter, NoticeFailed
from tockwork.schedule.zones import local_time

_TIMEOUT_SECONDS = 15


def send(
    to: str, letter: Letter, settings: dict[str, Any] | None, secret: Callable[[str], str | None]
) -> None:
    if settings is None:
        raise NoticeFailed("e-mail needs a sender: add `mail` to the job file's `settings`")
    email = _compose(to, letter, settings["from"])
    if settings["kind"] == "ses":
        _send_by_ses(to, email, settings.get("region"))
    else:
        _send_by_smtp(to, email, settings, _password(settings, secret))


def _compose(to: str, letter: Letter, sender: str) -> EmailMessage:
    email = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
    email["From"] = sender
    email["To"] = to
    email["Subject"] = letter.subject
    email["Date"] = format_datetime(local_time(letter.message.at, letter.message.zone))
    # Mail servers drop a repeated id. Two recipients may share a server, so each gets its own.
    unique = hashlib.sha256(f"{letter.id} {to}".encode()).hexdigest()[:32]
    email["Message-ID"] = f"<{unique}@{parseaddr(sender)[1].rpartition('@')[2]}>"
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(letter.text)
    return email


def _send_by_ses(to: str, email: EmailMessage, region: str | None) -> None:
    try:
        aws_clients.client("ses", region=region).send_raw_email(
            Destinations=[to], RawMessage={"Data": email.as_bytes()}
        )
    except aws_clients.errors() as error:
        raise NoticeFailed(f"SES: {aws_clients.explain(error)}") from None


def _password(settings: dict[str, Any], secret: Callable[[str], str | None]) -> str | None:
    if (name := settings.get("passwordSecret")) is None:
        return None
    if (password := secret(name)) is None:
        raise NoticeFailed(
            f"the SMTP password is not set: add it with `tockwork secret set {name}`"
        )
    if not (password + settings["username"]).isascii():
        raise NoticeFailed("the SMTP username and password can hold only ASCII characters")
    return password


def _send_by_smtp(
    to: str, email: EmailMessage, settings: dict[str, Any], password: str | None
) -> None:
    try:
        with closing(_connect(settings)) as server:
            # Without a context, smtplib would accept any certificate.
            if settings["security"] == "starttls":
                server.starttls(context=ssl.create_default_context())
            if password is not None:
                server.login(settings["username"], password)
            server.send_message(email, to_addrs=[to])
            # The mail is accepted. Failing now would only have it sent again.
            with suppress(OSError):
                server.quit()
    except OSError as error:
        raise NoticeFailed(
            f"the mail server {settings['host']}:{settings['port']} {_explain(error)}"
        ) from None


def _connect(settings: dict[str, Any]) -> smtplib.SMTP:
    host, port = settings["host"], settings["port"]
    if settings["security"] == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=context)
    return smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)


def _explain(error: OSError) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            # The server's reply might quote the credentials.
            return f"refused the username and password ({error.smtp_code})"
        case smtplib.SMTPRecipientsRefused():
            return f"refused the recipient: {_answer(*next(iter(error.recipients.values())))}"
        case smtplib.SMTPResponseException():
            return f"refused the mail: {_answer(error.smtp_code, error.smtp_error)}"
        case smtplib.SMTPNotSupportedError():
            return f"lacks what `settings.mail` asks for: {error}"
        case ssl.SSLCertVerificationError():
            return f"has a certificate that cannot be trusted: {error.verify_message}"
        case ssl.SSLError():
            return f"did not speak TLS ({error.reason}): check `security` and `port`"
    return f"could not be reached: {error.strerror or error}"


def _answer(code: int, text: bytes | str) -> str:
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
