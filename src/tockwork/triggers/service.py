"""Asks an outside service over HTTP, and puts whatever goes wrong into plain words."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from tockwork import limits, net
from tockwork.expressions.values import number_or_text
from tockwork.parsing.decoding import BOM, declared_charset
from tockwork.parsing.fields import Check
from tockwork.schedule.instants import MINUTE, SECOND
from tockwork.triggers.watching import PollFailed

TIMEOUT_SECONDS = 60.0
ANSWER_BYTES = 64 * limits.MB

T = TypeVar("T")

Address = Annotated[str, Check(net.check_url)]

_WEB_PAGE = re.compile(rb"\s*<(!doctype\s+html|html|head|body|!--(?>.*?-->)\s*<)", re.I | re.S)


class Refused(PollFailed):
    """The service does not accept the credential."""


class Throttled(PollFailed):
    pass


class Document(NamedTuple):
    content: bytes
    charset: str


class Service:
    def __init__(self, name: str, *credentials: str, refusals: tuple[int, ...] = (401, 403)):
        """`credentials` are kept out of messages, should the service quote them."""
        self.name = name
        self._credentials = credentials
        self._refusals = refusals

    def fetch(
        self, url: str, *, token: str | None = None, form: Mapping[str, str] | None = None
    ) -> Document:
        headers = {"authorization": f"Bearer {token}"} if token else {}
        if form:
            headers["content-type"] = "application/x-www-form-urlencoded"
        try:
            response = net.request(
                "POST" if form else "GET",
                url,
                headers=headers,
                body=urlencode(form).encode() if form else None,
                timeout=TIMEOUT_SECONDS,
                max_bytes=ANSWER_BYTES,
            )
        except net.NetError as error:
            raise PollFailed(f"{self.name} could not be read: {self.hide(str(error))}") from None
        if response.status >= 300:
            raise self._failure(response, token or "")
        if _WEB_PAGE.match(response.body.removeprefix(BOM.encode())):
            raise PollFailed(
                f"{self.name} sent a web page in place of data, perhaps one for signing in. "
                "Check the address, and that it is still shared."
            )
        label = declared_charset(response.headers.get("content-type", ""))
        return Document(response.body, label or "utf-8")

    def fetch_json(self, url: str, shape: type[T], **options: Any) -> T:
        decoder = msgspec.json.Decoder(shape, strict=False, float_hook=number_or_text)
        try:
            return decoder.decode(self.fetch(url, **options).content)
        except msgspec.DecodeError as error:
            raise PollFailed(f"{self.name} sent an answer that cannot be read: {error}") from None

    def hide(self, text: str, *others: str) -> str:
        for credential in filter(None, (*self._credentials, *others)):
            text = text.replace(credential, "***")
        return text

    def _failure(self, response: net.Response, token: str) -> PollFailed:
        complaint = _complaint(response.body)
        said = self.hide(complaint.text, token)[:300]
        detail = f"(HTTP {response.status}{': ' if said else ''}{said})"
        wait = response.retry_after or complaint.parameters.retry_after * SECOND
        if response.status == 429:
            asked = f" It asks for a wait of {wait // SECOND} s." if wait else ""
            return Throttled(f"{self.name} is getting too many requests {detail}.{asked}", wait)
        if response.status in self._refusals:
            return Refused(f"{self.name} refused the credential {detail}.")
        if response.status >= 500:
            return PollFailed(f"{self.name} has trouble of its own {detail}.", wait)
        if response.status == 404:
            return PollFailed(f"{self.name} was not found at its address {detail}.")
        return PollFailed(f"{self.name} refused the request {detail}.")


class _Wait(msgspec.Struct, frozen=True):
    retry_after: int = 0


class _Nested(msgspec.Struct):
    message: str = ""


class _Complaint(msgspec.Struct):
    """The places where Telegram, OAuth servers, Hostaway and Google explain an error."""

    description: str = ""
    error_description: str = ""
    message: str = ""
    error: str | _Nested = ""
    parameters: _Wait = _Wait()

    @property
    def text(self) -> str:
        error = self.error if isinstance(self.error, str) else self.error.message
        return self.description or self.error_description or self.message or error


def _complaint(body: bytes) -> _Complaint:
    try:
        return msgspec.json.decode(body, type=_Complaint)
    except msgspec.DecodeError:
        return _Complaint()


class Grant(msgspec.Struct):
    """An OAuth server's answer."""

    access_token: str
    expires_in: int = 3600


_tokens: dict[object, tuple[str, int]] = {}


def grant(name: str, url: str, form: Mapping[str, str]) -> Grant:
    private = [form.get(key, "") for key in ("client_secret", "refresh_token", "assertion")]
    return Service(name, *private, refusals=(400, 401, 403)).fetch_json(url, Grant, form=form)


def with_token(owner: object, now: int, issue: Callable[[], Grant], use: Callable[[str], T]) -> T:
    """Calls `use` with the access token that this process keeps for `owner`, or with a new one
    when that has expired or is refused."""
    token, expires_at = _tokens.get(owner, ("", now))
    if now < expires_at:
        try:
            return use(token)
        except Refused:
            _tokens.pop(owner, None)
    issued = issue()
    _tokens[owner] = issued.access_token, now + issued.expires_in * SECOND - 5 * MINUTE
    return use(issued.access_token)
