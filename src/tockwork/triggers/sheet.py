"""`sheet-watch`: new and changed rows of a Google Sheet, or of any CSV on the web."""

import json
import re
from collections import Counter
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import quote

import msgspec
from typing_extensions import TypedDict

from tockwork.parsing.fields import Parse, SecretName, one_or_more
from tockwork.schedule.instants import SECOND
from tockwork.triggers import PolledKind, snapshot
from tockwork.triggers.service import Address, Grant, Refused, Service, grant, with_token
from tockwork.triggers.snapshot import Versions
from tockwork.triggers.table import Row, Table, find_table, read_csv
from tockwork.triggers.watching import Polled, PollFailed, Request

BASE_URL = "https://sheets.googleapis.com"
SCOPE = "https://www.googleapis.com/auth/spreadsheets.readonly"

_DOCUMENT = re.compile(r"(.*/spreadsheets/(?:u/\d+/)?d/([\w-]+))(?:/edit|/view|/?$|/?[?#])")
_TAB_NUMBER = re.compile(r"[?&#]gid=(\d+)")

Name = Annotated[str, Parse(str)]


class Fields(TypedDict):
    url: Address
    secret: NotRequired[SecretName]
    tab: NotRequired[Name]
    key: NotRequired[Name]
    headerRow: NotRequired[int]
    on: NotRequired[Annotated[list[Literal["created", "updated"]], one_or_more()]]
    baseUrl: NotRequired[Address]


class _Values(msgspec.Struct):
    range: str
    values: list[list[str]] = []


def check(fields: Fields) -> None:
    if fields.get("headerRow", 1) < 1:
        raise ValueError("`headerRow` counts from 1")
    if fields.get("on") == ["updated"] and "key" not in fields:
        raise ValueError("`on: updated` needs `key`, since without it a changed row is a new row")
    if "secret" not in fields:
        if "tab" in fields:
            raise ValueError("`tab` goes with `secret`; without it, give the tab's own `url`")
    elif not _DOCUMENT.match(fields["url"]):
        raise ValueError("with `secret`, `url` is the sheet's address as the browser shows it")
    elif "tab" not in fields and _tab_number(fields["url"]) not in (None, "0"):
        raise ValueError("Google's API knows a tab only by its name: give that as `tab`")


def source(job: str, fields: Fields) -> str:
    return json.dumps([job, _csv_address(fields["url"]), fields.get("tab"), fields.get("key")])


def poll(request: Request) -> Polled:
    fields, position = request.fields, request.position
    known = position["columns"] if position else []
    table = find_table(
        _read(request), header_row=fields.get("headerRow"), key=fields.get("key"), known=known
    )

    def fresh_position() -> dict[str, Any]:
        versions, _, _ = _index(request, table, list(range(len(table.columns))))
        return snapshot.baseline(request, versions, columns=table.columns)

    if position is None:
        return Polled([], fresh_position())

    on = set(fields.get("on", ("created", "updated")))
    # Rows are compared by the columns they had, so a new, moved or renamed column changes none.
    lost = [name for name in known if name not in table.columns]
    if lost == known and position["seen"] and not table.rows:
        # As while a formula that fills the sheet shows "Loading...".
        raise PollFailed(f"The sheet has no table, only {table.columns[0][:100]!r}.")
    renamed = len(known) == len(table.columns) and all(
        old == new or old in lost for old, new in zip(known, table.columns, strict=True)
    )
    positions = [
        at if renamed else table.columns.index(name)
        for at, name in enumerate(known)
        if renamed or name not in lost
    ]
    versions, rows, note = _index(request, table, positions)
    if lost and not renamed and position["seen"]:
        on &= {"created"} if "key" in fields else set()
        note = f"The column {lost[0]!r} is gone, so the rows were taken as they now stand."

    def describe(key: str, earlier: str | None) -> dict[str, Any]:
        number, cells = rows[key]
        return {
            "change": snapshot.created_or_updated(earlier),
            "key": key if "key" in fields else None,
            "rowNumber": number,
            "row": dict(zip(table.columns, cells, strict=True)),
        }

    polled = snapshot.compare(request, versions, describe, on)
    if table.columns != known and not polled.more:
        polled.position = fresh_position()
    polled.note = note
    return polled


def _index(
    request: Request, table: Table, positions: list[int]
) -> tuple[Versions, dict[str, Row], str | None]:
    """Each row's version and the row itself by its key, and a note about keys that repeat."""
    key_at = table.position(request.fields["key"]) if "key" in request.fields else None
    versions: Versions = {}
    rows: dict[str, Row] = {}
    copies: Counter[str] = Counter()
    note = None
    for number, cells in table.rows:
        content = snapshot.digest([cells[at] for at in positions])
        if key_at is None:
            copies[content] += 1
            key, content = f"{content}.{copies[content]}", ""
        elif not (key := cells[key_at]):
            continue
        elif key in rows:
            note = f"Rows {rows[key][0]} and {number} have the same key, so edits to them wait."
            # Rows with the same key cannot be told apart, and sorting them must not fire.
            seen = request.position["seen"] if request.position else {}
            versions[key] = seen.get(key, versions[key])
            continue
        versions[key], rows[key] = content, (number, cells)
    return versions, rows, note


def _read(request: Request) -> list[list[str]]:
    fields = request.fields
    if "secret" not in fields:
        try:
            return read_csv(Service("The sheet").fetch(_csv_address(fields["url"])))
        except Refused:
            raise PollFailed(
                "The sheet is not public. Share it by link, or give a service account as `secret`."
            ) from None

    key_file = request.secret(fields["secret"])
    document = _DOCUMENT.findall(fields["url"])[0][1]
    cells = "'{}'".format(fields["tab"].replace("'", "''")) if "tab" in fields else "A:ZZZ"
    base = fields.get("baseUrl", BASE_URL).rstrip("/")
    url = f"{base}/v4/spreadsheets/{document}/values/{quote(cells, safe='')}"

    def values(token: str) -> list[list[str]]:
        # 403 is a sheet that is not shared with the account, which a new token would not fix.
        service = Service("Google Sheets", refusals=(401,))
        return service.fetch_json(url, _Values, token=token).values

    return with_token(key_file, request.now, lambda: _sign_in(request, key_file), values)


def _sign_in(request: Request, key_file: str) -> Grant:
    from google.auth import crypt, jwt

    try:
        account = json.loads(key_file)
        issued = request.now // SECOND
        claims = {"iss": account["client_email"], "aud": account["token_uri"], "scope": SCOPE}
        signer = crypt.RSASigner.from_service_account_info(account)  # type: ignore[no-untyped-call]
        signed = jwt.encode(signer, claims | {"iat": issued, "exp": issued + 3600})  # type: ignore[no-untyped-call]
    except (ValueError, KeyError, TypeError):
        raise PollFailed(
            f"The secret {request.fields['secret']} is not a service account's JSON key file."
        ) from None
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}
    return grant("Google", account["token_uri"], form | {"assertion": signed.decode()})


def _tab_number(url: str) -> str | None:
    return match[1] if (match := _TAB_NUMBER.search(url)) else None


def _csv_address(url: str) -> str:
    """People paste the address of the editor, or of the published page."""
    tab = f"&gid={number}" if (number := _tab_number(url)) else ""
    if match := _DOCUMENT.match(url):
        return f"{match[1]}/export?format=csv{tab}"
    published, is_page, _ = url.partition("/pubhtml")
    return f"{published}/pub?output=csv{tab}" if is_page else url


KIND = PolledKind(name="sheet-watch", fields=Fields, source=source, poll=poll, check=check)
