"""Google Sheets' addresses, and its API as a service account reads it."""

import json
import re
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from tockwork.schedule.instants import SECOND
from tockwork.triggers.service import Grant, Service, grant, with_token
from tockwork.triggers.watching import PollFailed, Request

BASE_URL = "https://sheets.googleapis.com"
SCOPE = "https://www.googleapis.com/auth/spreadsheets.readonly"

DOCUMENT = re.compile(r"(.*/spreadsheets/(?:u/\d+/)?d/([\w-]+))(?:/edit|/view|/?$|/?[?#])")
_TAB_NUMBER = re.compile(r"[?&#]gid=(\d+)")


class Tab(NamedTuple):
    cells: list[list[str]]
    number: int | None = None
    """Its `gid`, unless it was asked for by name."""
    is_first: bool = True


class _Properties(msgspec.Struct, rename="camel"):
    title: str
    sheet_id: int = 0
    hidden: bool = False


class _Sheet(msgspec.Struct):
    properties: _Properties


class _Spreadsheet(msgspec.Struct):
    sheets: list[_Sheet]


class _Values(msgspec.Struct):
    range: str
    values: list[list[str]] = []


def csv_address(url: str) -> str:
    """People paste the address of the editor, or of the published page."""
    tab = f"&gid={number[1]}" if (number := _TAB_NUMBER.search(url)) else ""
    if match := DOCUMENT.match(url):
        return f"{match[1]}/export?format=csv{tab}"
    published, is_page, _ = url.partition("/pubhtml")
    return f"{published}/pub?output=csv{tab}" if is_page else url


def read(request: Request, earlier: int | None) -> Tab:
    """`earlier` is the tab that the last poll read. It is kept to when the fields name none."""
    fields = request.fields
    key_file = request.secret(fields["secret"])
    base = fields.get("baseUrl", BASE_URL).rstrip("/")
    url = f"{base}/v4/spreadsheets/{DOCUMENT.findall(fields['url'])[0][1]}"
    number = int(match[1]) if (match := _TAB_NUMBER.search(fields["url"])) else earlier
    # 403 is a sheet that is not shared with the account, which a new token would not fix.
    service = Service("Google Sheets", refusals=(401,))

    def values(title: str, token: str) -> list[list[str]]:
        cells = quote("'{}'".format(title.replace("'", "''")), safe="")
        return service.fetch_json(f"{url}/values/{cells}", _Values, token=token).values

    def tab(token: str) -> Tab:
        if "tab" in fields:
            return Tab(values(fields["tab"], token))
        # Cells can be asked for only by their tab's name, or as those of whichever tab is first.
        listed = service.fetch_json(f"{url}?fields=sheets.properties", _Spreadsheet, token=token)
        tabs = sorted((one.properties for one in listed.sheets), key=lambda one: one.hidden)
        for one in tabs:
            if number in (None, one.sheet_id):
                return Tab(values(one.title, token), one.sheet_id, one is tabs[0])
        names = ", ".join(one.title for one in tabs)[:300]
        raise PollFailed(f"The sheet has no tab with gid={number}. Its tabs are {names}.")

    return with_token(key_file, request.now, lambda: _sign_in(request, key_file), tab)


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
