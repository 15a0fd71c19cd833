"""`inbox`: new mail over IMAP. The mailbox is opened read-only, so mail stays unread."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from tockwork import limits
from tockwork.parsing.fields import AnyCase, SecretName
from tockwork.triggers import PolledKind
from tockwork.triggers.service import Address, Refused, Service, grant, with_token
from tockwork.triggers.watching import Event, Polled, PollFailed, Request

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

    host = request.fields["host"]
    try:
        box = _connect(request.fields)
        try:
            _sign_in(box, request.fields, credential)
            return _read(box, request)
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


def _read(box: "BaseMailBox", request: Request) -> Polled:
    from imap_tools import MailboxFolderSelectError

    mailbox = request.fields.get("mailbox", "INBOX")
    try:
        box.folder.set(mailbox, readonly=True)
    except MailboxFolderSelectError:
        names = ", ".join(one.name for one in box.folder.list())[:300]
        raise PollFailed(f"The mailbox {mailbox!r} cannot be opened. There are: {names}.") from None
    validity = int(box.client.response("UIDVALIDITY")[1][0])

    position = request.position
    if position is None or position["validity"] != validity:
        newest = max(map(int, box.uids("UID *", charset=None)), default=0)
        note = position and "The server renumbered the mailbox, so watching starts anew from here."
        return Polled([], {"validity": validity, "uid": newest}, note=note)

    # `n:*` matches the newest message even when its number is below n.
    matches = map(int, box.uids(f"UID {position['uid'] + 1}:*", charset=None))
    uids = sorted(uid for uid in matches if uid > position["uid"])
    polled = Polled([], dict(position))
    fetched, deadline = 0, time.monotonic() + POLL_SECONDS
    for uid in uids[: request.limit]:
        if (raw := _fetch(box, uid)) is not None:
            described = {"mailbox": mailbox, "uid": uid} | _describe(raw)
            polled.events.append(Event(f"{validity}.{uid}", described))
            fetched += len(raw)
        polled.position["uid"] = uid
        if fetched > POLL_BYTES or time.monotonic() > deadline:
            break
    polled.more = bool(uids) and polled.position["uid"] < uids[-1]
    return polled


def _fetch(box: "BaseMailBox", uid: int) -> bytes | None:
    """None for a message that has been deleted since it was listed."""
    status, parts = box.client.uid("FETCH", str(uid), f"(BODY.PEEK[]<0.{MESSAGE_BYTES}>)")
    if status != "OK":
        raise PollFailed(f"The server would not hand over message {uid}.")
    return next((part[1] for part in parts if isinstance(part, tuple)), None)


def _describe(raw: bytes) -> dict[str, Any]:
    from tockwork.triggers import mail

    try:
        return mail.describe(raw, whole=len(raw) < MESSAGE_BYTES)
    except Exception:
        # Anyone can send mail, and one malformed message must not hold up those behind it.
        return mail.describe(b"", whole=False)


KIND = PolledKind(name="inbox", fields=Fields, source=source, poll=poll, check=check)
