"""`inbox`: new mail over IMAP. The mailbox is opened read-only, so mail stays unread."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from tockwork import limits
from tockwork.parsing.fields import AnyCase, SecretName
from tockwork.triggers import PolledKind
from tockwork.triggers.service import Address, Refused, Service, grant, with_token
from tockwork.triggers.watching import Polled, PollFailed, Request

if TYPE_CHECKING:
    from imap_tools import BaseMailBox

TIMEOUT_SECONDS = 30.0
MESSAGE_BYTES = 10 * limits.MB
"""No more of a message is fetched."""
POLL_BYTES = 32 * limits.MB
POLL_SECONDS = 60.0
"""Past either of these, the rest is left to the next poll."""


class OAuth(TypedDict):
    tokenUrl: Address
    clientId: str
    clientSecret: NotRequired[SecretName]
    refreshToken: NotRequired[SecretName]
    scope: NotRequired[str]


class Fields(TypedDict):
    host: str
    port: NotRequired[int]
    security: NotRequired[Annotated[Literal["tls", "starttls", "none"], AnyCase()]]
    user: str
    secret: NotRequired[SecretName]
    oauth: NotRequired[OAuth]
    mailbox: NotRequired[str]


def check(fields: Fields) -> None:
    if ("secret" in fields) == ("oauth" in fields):
        raise ValueError("give either `secret`, which names the password, or `oauth`")
    if "oauth" in fields and not fields["oauth"].keys() & {"clientSecret", "refreshToken"}:
        raise ValueError("`oauth` needs `refreshToken`, `clientSecret` or both")
    if "/" in fields["host"] or fields["host"].count(":") == 1 or not fields["host"].strip():
        raise ValueError("`host` is only the server's name, such as imap.example.com")
    if not 0 < fields.get("port", 993) < 65536:
        raise ValueError("`port` is between 1 and 65535")


def source(job: str, fields: Fields) -> str:
    return f"{job} {fields['host'].lower()} {fields['user']} {fields.get('mailbox', 'INBOX')}"


def poll(request: Request) -> Polled:
    if not (oauth := request.fields.get("oauth")):
        return _visit(request, request.secret(request.fields["secret"]))
    form = {
        "grant_type": "refresh_token" if "refreshToken" in oauth else "client_credentials",
        "client_id": oauth["clientId"],
    }
    for name, field in (("client_secret", "clientSecret"), ("refresh_token", "refreshToken")):
        if field in oauth:
            form[name] = request.secret(oauth[field])
    if "scope" in oauth:
        form["scope"] = oauth["scope"]
    return with_token(
        (oauth["tokenUrl"], *form.values()),
        request.now,
        lambda: grant("The sign-in service", oauth["tokenUrl"], form),
        lambda token: _visit(request, token),
    )


def _visit(request: Request, credential: str) -> Polled:
    import imaplib

    from imap_tools import ImapToolsError

    from tockwork.triggers import mailbox

    host = request.fields["host"]
    try:
        box = _connect(request.fields)
        try:
            _sign_in(box, request.fields, credential)
            return mailbox.read(box, request)
        finally:
            with suppress(OSError, imaplib.IMAP4.error):
                box.client.logout()
    except TimeoutError:
        raise PollFailed(f"{host} did not answer within {TIMEOUT_SECONDS:g} seconds.") from None
    except (OSError, UnicodeError, imaplib.IMAP4.error, ImapToolsError) as error:
        reason = Service(host, credential).hide(str(error))[:300]
        raise PollFailed(f"Mail could not be read from {host}: {reason}") from None


def _connect(fields: Fields) -> "BaseMailBox":
    import ssl

    from imap_tools import MailBox, MailBoxStartTls, MailBoxUnencrypted

    security = fields.get("security", "starttls" if fields.get("port") == 143 else "tls")
    address = fields["host"], fields.get("port", 993 if security == "tls" else 143)
    if security == "none":
        return MailBoxUnencrypted(*address, TIMEOUT_SECONDS)
    # Left to itself, imaplib accepts any certificate.
    secure = MailBox if security == "tls" else MailBoxStartTls
    return secure(*address, TIMEOUT_SECONDS, ssl_context=ssl.create_default_context())


def _sign_in(box: "BaseMailBox", fields: Fields, credential: str) -> None:
    from imap_tools import MailboxLoginError

    user = fields["user"]
    plain = (user + credential).isascii() and (user + credential).isprintable()
    sign_in = box.xoauth2 if "oauth" in fields else box.login if plain else box.login_utf8
    try:
        sign_in(user, credential, initial_folder=None)
    except box.client.abort:
        raise
    except (MailboxLoginError, box.client.error) as error:
        said = error.command_result[1][0].decode() if hasattr(error, "command_result") else error
        reason = Service(user, credential).hide(str(said))[:300]
        raise Refused(f"{fields['host']} refused the credential of {user} ({reason}).") from None


KIND = PolledKind(name="inbox", fields=Fields, source=source, poll=poll, check=check)
