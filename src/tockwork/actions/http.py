"""`http`: makes one request."""

import codecs
import re
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, NotRequired
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from typing_extensions import TypedDict

from tockwork import net
from tockwork.actions import ActionKind, Needs, urls
from tockwork.actions.fields import Object, render_object
from tockwork.actions.step import ActionFailed, Step
from tockwork.actions.threads import in_thread
from tockwork.expressions import render, render_text
from tockwork.expressions.values import as_text, json_or_text, query_string
from tockwork.parsing.bodies import BASE64, as_base64, text_of
from tockwork.parsing.decoding import declared_charset, is_charset
from tockwork.parsing.fields import Check, Parse

_SECRET = re.compile(r"\{\{\s*\$secrets\.([\w-]+)\s*\}\}")
_JSON_TYPE = re.compile(r"[^;]*[/+-]json\b", re.IGNORECASE)
_QUOTED_CHARACTERS = 300


def _check_method(method: str) -> None:
    if "{{" not in method and not re.fullmatch(r"\s*[A-Za-z-]+\s*", method):
        raise ValueError("a method is one word, such as GET or POST")


def _check_headers(headers: dict[str, Any] | str) -> None:
    for name in headers if isinstance(headers, dict) else ():
        if not net.HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header's name")


def _secret_name(written: Any) -> Any:
    if isinstance(written, dict) and written.keys() == {"secret"}:
        written = written["secret"]
    if isinstance(written, str) and (named := _SECRET.fullmatch(written.strip())):
        return named[1]
    if not isinstance(written, str) or "{{" in written or written.startswith("whsec_"):
        raise ValueError("give the name of a secret, and set its value with `tockwork secret set`")
    return written


class Fields(TypedDict):
    url: Annotated[str, Check(urls.check)]
    method: NotRequired[Annotated[str, Check(_check_method)]]
    headers: NotRequired[Annotated[Object, Check(_check_headers)]]
    query: NotRequired[Object]
    json: NotRequired[Any]
    body: NotRequired[Any]
    sign: NotRequired[Annotated[str, Parse(_secret_name, str | dict[str, str])]]
    followAsGet: NotRequired[bool]


def check(fields: Fields) -> None:
    if "json" in fields and "body" in fields:
        raise ValueError("give json or body, not both")
    if isinstance(fields.get("body"), list):
        raise ValueError("body is text or the fields of a form; send a list with json")


async def run(fields: Fields, step: Step) -> dict[str, Any]:
    url, host_from_data = urls.fill(fields["url"], step.scope)
    if query := query_string(render_object(fields, "query", step.scope)):
        url = url.partition("#")[0]
        url += ("&" if "?" in url else "?") + query
    given = {k.lower(): v for k, v in render_object(fields, "headers", step.scope).items()}
    body, headers = _content(fields, step, as_text(given.get("content-type") or ""))
    usual_method = "GET" if body is None else "POST"
    method = render_text(fields.get("method", usual_method), step.scope).strip().upper()
    headers["idempotency-key"] = step.idempotency_key
    if "sign" in fields:
        headers |= await in_thread(partial(_signature, fields["sign"], body or b"", step))
    for name, value in given.items():
        if value is None:
            headers.pop(name, None)
        else:
            headers[name] = as_text(value)
    abort = net.Abort()
    send = partial(
        net.request,
        method,
        url,
        headers=headers,
        body=body,
        # A little past the deadline, so that the executor is the one to report a timeout.
        timeout=step.seconds_left + 1,
        follow_as_get=fields.get("followAsGet", False),
        public_only=host_from_data,
        abort=abort,
    )
    try:
        response = await in_thread(send)
    except net.NetError as error:
        raise ActionFailed(str(error)) from None
    finally:
        abort()
    if response.method != method:
        step.log(f"The {method} was redirected. The output is the answer to a GET that followed.\n")
    return _output(response)


def _output(response: net.Response) -> dict[str, Any]:
    """Raises ActionFailed, with the output, for an answer that is not a success."""
    output: dict[str, Any] = {"status": response.status, "headers": response.headers}
    text = text_of(response.body, response.headers.get("content-type", ""))
    if text is None:
        output |= {"body": as_base64(response.body), "encoding": BASE64}
    else:
        output["body"] = _body(response, text)
    if response.status < 300 or response.status == 304:
        return output
    error = f"{response.origin} answered {response.status}"
    if response.status < 400:
        error += f", a redirect, so the {response.method} may not have been carried out"
        if "location" in response.headers:
            error += "; use the URL in the output's `location` header"
            if response.method == "POST":
                error += ", or set `followAsGet` if the service redirects to its result"
    elif text and 0 < len(text.strip()) <= _QUOTED_CHARACTERS:
        # A long answer is left to the output: half of a secret would not be masked.
        error += f": {text.strip()}"
    raise ActionFailed(error, output, retry_after=response.retry_after)


def _content(fields: Fields, step: Step, declared: str) -> tuple[bytes | None, dict[str, str]]:
    """The body, in the form that the job's `declared` Content-Type promises, and its usual type."""
    encode = partial(_encoded, charset=declared_charset(declared) or "utf-8")
    has_names = isinstance(fields.get("body"), dict)
    if "json" in fields or (has_names and _JSON_TYPE.match(declared)):
        content = msgspec.json.encode(render(fields.get("json", fields.get("body")), step.scope))
        return encode(content.decode()), {"content-type": "application/json"}
    if has_names:
        pairs = parse_qsl(query_string(render(fields["body"], step.scope)), keep_blank_values=True)
        form = urlencode([(encode(name), encode(value)) for name, value in pairs], quote_via=quote)
        return form.encode(), {"content-type": "application/x-www-form-urlencoded"}
    if fields.get("body") is not None:
        text = render_text(fields["body"], step.scope)
        return encode(text), {"content-type": "text/plain; charset=utf-8"}
    return None, {}


def _encoded(text: str, charset: str) -> bytes:
    try:
        return text.encode(_codec(charset))
    except UnicodeEncodeError as error:
        raise ActionFailed(
            f"the body's character U+{ord(text[error.start]):04X} cannot be written in "
            f"{charset[:40]}, the charset of its Content-Type"
        ) from None


def _codec(charset: str) -> str:
    """Python's meaning comes first: a browser's is wider, and the receiver may not share it."""
    if not is_charset(charset):
        return "ascii"
    try:
        return codecs.lookup(charset).name
    except LookupError:
        import webencodings

        return str(webencodings.lookup(charset).codec_info.name)


def _signature(secret_name: str, body: bytes, step: Step) -> dict[str, str]:
    from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

    secret = step.secret(secret_name)
    if secret is None:
        raise ActionFailed(f"the secret {secret_name}, which signs the request, is not set")
    try:
        signer = Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise ActionFailed(f"the secret {secret_name} must be Base64, as in whsec_...") from None
    now = datetime.now(UTC)
    # The signed text is joined with full stops, so the standard keeps them out of ids.
    message = step.idempotency_key.replace(".", "_")
    return {
        "webhook-id": message,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(message, now, body),
    }


def _body(response: net.Response, text: str) -> Any:
    """Many servers mislabel JSON, but the plain text `007` or `true` is not taken for it."""
    labelled = "json" in response.headers.get("content-type", "").lower()
    return (
        json_or_text(text, declared=True)
        if labelled or text.lstrip().startswith(("{", "["))
        else text
    )


def secrets(fields: Fields) -> list[str]:
    return [fields["sign"]] if "sign" in fields else []


KIND = ActionKind("http", Fields, run, Needs.CONNECTION, check, secrets=secrets)
