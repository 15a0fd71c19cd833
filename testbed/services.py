"""Stand-ins on loopback for the services that watchers poll. Each enforces the paging, errors and
rate limits that its service documents. Use one in a `with` block; `url` is its base address."""

import csv
import io
import json
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from testbed.loopback import reply, serving, silence
from tockwork.backends import wall_clock
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, to_datetime

SIGN_IN_PAGE = b"\n<!DOCTYPE html><html><title>Sign in</title><body>a,b</body></html>"


class Call(NamedTuple):
    method: str
    path: str
    values: dict
    """The query and the form."""
    bearer: str


class Answer(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


class Service:
    def __init__(self, now=wall_clock):
        self.now = now
        self.calls = []
        self.outage = None
        """An Answer to give to every call, or "silence"."""
        self._served_at = []
        self._running = ExitStack()

    def __enter__(self):
        server = self._running.enter_context(serving())
        self.url, server.answer = server.url, self._serve
        return self

    def __exit__(self, *_):
        self._running.close()

    def _serve(self, handler):
        request = handler.received
        target = urlsplit(request.path)
        values = dict(parse_qsl(target.query) + parse_qsl(request.body.decode()))
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        self.calls.append(call := Call(request.method, unquote(target.path), values, bearer))
        if self.outage == "silence":
            silence(handler)
        else:
            status, body, headers = self.outage or self.answer(call)
            # A connection kept open would go on being answered after the service has stopped.
            reply(body, status, connection="close", **dict(headers))(handler)

    def over_limit(self, calls, window):
        self._served_at = [at for at in self._served_at if self.now() - at < window]
        if len(self._served_at) >= calls:
            return True
        self._served_at.append(self.now())
        return False


class Document(Service):
    """Serves `content` at every path."""

    content = b""
    content_type = "text/plain"

    def answer(self, call):
        return Answer(200, self.content, [("content_type", self.content_type)])


class Telegram(Service):
    def __init__(self, now=wall_clock):
        super().__init__(now)
        self.token = "4242:AAE-private_part"
        self.queue = []
        self.next_id = 9000
        self.has_webhook = False

    def send(self, text, chat=7, *, kind="message", username=None, **more):
        message = {
            "message_id": self.next_id % 1000,
            "date": self.now() // SECOND,
            "chat": {"id": chat, "type": "private" if chat > 0 else "group"}
            | ({"username": username} if username else {}),
            **({"text": text} if text else {}),
            **more,
        }
        self.queue.append((self.now(), {"update_id": self.next_id, kind: message}))
        self.next_id += 1

    def migrate(self, group, supergroup):
        self.send(None, supergroup, migrate_from_chat_id=group)
        self.send(None, group, migrate_to_chat_id=supergroup)

    def answer(self, call):
        if call.path == f"/bot{self.token}/getMe":
            me = {"id": 4242, "is_bot": True, "first_name": "Reports", "username": "My_Bot"}
            return Answer(200, {"ok": True, "result": me})
        if call.path != f"/bot{self.token}/getUpdates":
            return self._error(401, "Unauthorized")
        if self.has_webhook:
            return self._error(409, "Conflict: can't use getUpdates method while webhook is active")
        if self.over_limit(30, SECOND):
            return self._error(
                429, "Too Many Requests: retry after 7", parameters={"retry_after": 7}
            )
        offset, limit = int(call.values.get("offset", 0)), int(call.values.get("limit", 100))
        if not 1 <= limit <= 100:
            return self._error(400, "Bad Request: wrong limit")
        kept = [(at, one) for at, one in self.queue if self.now() - at < DAY]
        self.queue = (
            kept[offset:] if offset < 0 else [u for u in kept if u[1]["update_id"] >= offset]
        )
        return Answer(200, {"ok": True, "result": [one for _, one in self.queue[:limit]]})

    def _error(self, status, description, **more):
        return Answer(
            status, {"ok": False, "error_code": status, "description": description, **more}
        )


@cache
def _key_pair():
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return private.decode(), key.public_key()


class Sheets(Service):
    """One spreadsheet, through the API and as exported CSV, and Google's token endpoint."""

    ACCOUNT = "reader@project.example"

    def __init__(self, now=wall_clock):
        super().__init__(now)
        self.tabs = {"Sheet1": []}
        """By name, in the order that the sheet shows them."""
        self.gids = {"Sheet1": 0, "Other": 1_846_203_557}
        self.shared_with = {self.ACCOUNT, "anyone"}
        self.tokens = {}

    @property
    def link(self):
        return f"{self.url}/spreadsheets/d/1aB-c_9/edit?gid=0#gid=0"

    @property
    def rows(self):
        return self.tabs["Sheet1"]

    def key_file(self, account=ACCOUNT):
        key = {"private_key": _key_pair()[0], "token_uri": f"{self.url}/token"}
        return json.dumps({"type": "service_account", "client_email": account, **key})

    def answer(self, call):
        if call.path == "/token":
            return self._grant(call)
        if call.path == "/spreadsheets/d/1aB-c_9/export" and call.values["format"] == "csv":
            if "anyone" not in self.shared_with:
                return Answer(401, SIGN_IN_PAGE)
            return Answer(307, b"", [("location", f"/download?gid={call.values.get('gid', '')}")])
        if call.path in ("/download", "/spreadsheets/d/e/2PACX-1v/pub"):
            gid = call.values.get("gid")
            tabs = [rows for name, rows in self.tabs.items() if gid in (None, self._gid(name))]
            if not tabs:
                return Answer(400, SIGN_IN_PAGE)
            text, width = io.StringIO(), max(map(len, tabs[0]), default=0)
            csv.writer(text).writerows(row + [""] * (width - len(row)) for row in tabs[0])
            return Answer(200, text.getvalue().removesuffix("\r\n").encode())
        document, _, cells = call.path.partition("/values/")
        if document != "/v4/spreadsheets/1aB-c_9":
            return self._error(404, "Requested entity was not found.")
        return self._values(call, cells)

    def _gid(self, name):
        return str(self.gids.setdefault(name, 1000 + len(self.gids)))

    def _values(self, call, cells):
        account, expires_at = self.tokens.get(call.bearer, (None, 0))
        if self.now() >= expires_at:
            return self._error(401, "Request had invalid authentication credentials.")
        if account not in self.shared_with:
            return self._error(403, "The caller does not have permission")
        if self.over_limit(60, MINUTE):
            return self._error(429, "Quota exceeded for quota metric 'Read requests'")
        if not cells:
            listed = [{"sheetId": int(self._gid(name)), "title": name} for name in self.tabs]
            return Answer(200, {"sheets": [{"properties": one} for one in listed]})
        tab = cells[1:-1].replace("''", "'") if cells[0] == "'" else next(iter(self.tabs))
        if tab not in self.tabs:
            return self._error(400, f"Unable to parse range: {cells}")
        values = _without_empty_end([_without_empty_end(row) for row in self.tabs[tab]])
        found = {"range": f"{tab}!A1:Z1000", "majorDimension": "ROWS"}
        return Answer(200, found | ({"values": values} if values else {}))

    def _grant(self, call):
        from base64 import urlsafe_b64decode

        from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
        from cryptography.hazmat.primitives.hashes import SHA256

        signed, _, signature = call.values["assertion"].rpartition(".")
        _key_pair()[1].verify(
            urlsafe_b64decode(signature + "=="), signed.encode(), PKCS1v15(), SHA256()
        )
        claims = json.loads(urlsafe_b64decode(signed.split(".")[1] + "=="))
        if not (
            (call.method, call.values["grant_type"])
            == ("POST", "urn:ietf:params:oauth:grant-type:jwt-bearer")
            and (claims["iss"], claims["aud"]) == (self.ACCOUNT, f"{self.url}/token")
            and claims["scope"].endswith("/auth/spreadsheets.readonly")
            and claims["iat"] <= self.now() // SECOND < claims["exp"] <= claims["iat"] + 3600
        ):
            return Answer(400, {"error": "invalid_grant", "error_description": "account not found"})
        token = f"ya29.{len(self.calls)}"
        self.tokens[token] = claims["iss"], self.now() + HOUR
        return Answer(200, {"access_token": token, "expires_in": 3599, "token_type": "Bearer"})

    def _error(self, status, message):
        return Answer(status, {"error": {"code": status, "message": message}})


def _without_empty_end(items):
    items = list(items)
    while items and not items[-1]:
        items.pop()
    return items


class Hostaway(Service):
    def __init__(self, now=wall_clock):
        super().__init__(now)
        self.account, self.key = "10450", "f00d-api-key"
        self.tokens = {}
        self.reservations = {}
        """In the order of their last update."""
        self.between_pages = lambda: None
        self.allowance = 15
        """Requests in ten seconds: the lowest limit that Hostaway has documented."""
        self.throttled = 0

    def save(self, number, *, active=True, **values):
        """Makes or edits a reservation. Unless `active`, its `latestActivityOn` stays."""
        now = to_datetime(self.now())
        reservation = self.reservations.pop(number, None) or {
            "id": number,
            "status": "new",
            "listingMapId": 40,
            "guestName": f"Guest {number}",
            "arrivalDate": f"{to_datetime(self.now() + 20 * DAY):%F}",
            "departureDate": f"{to_datetime(self.now() + 23 * DAY):%F}",
            "totalPrice": 267.5,
            "doorCode": "8841#",
            "cvc": "737",
        }
        activity = {"latestActivityOn": f"{now:%F %T}"} if active else {}
        self.reservations[number] = reservation | activity | values

    def answer(self, call):
        if self.over_limit(self.allowance, 10 * SECOND):
            self.throttled += 1
            again = [("X-RateLimit-Retry-After", self._served_at[0] // SECOND + 10)]
            return Answer(429, {"status": "fail", "message": "Too Many Requests"}, again)
        if (call.method, call.path) == ("POST", "/v1/accessTokens"):
            right = {"client_id": self.account, "client_secret": self.key, "scope": "general"}
            if call.values != right | {"grant_type": "client_credentials"}:
                said = f"Client authentication failed for {call.values['client_secret']}"
                return Answer(401, {"error": "invalid_client", "message": said})
            token = f"jwt.{len(self.calls)}"
            self.tokens[token] = self.now()
            return Answer(200, {"access_token": token, "expires_in": 730 * 86_400})
        if self.now() - self.tokens.get(call.bearer, self.now()) < SECOND:
            return Answer(403, {"status": "fail", "message": "The request was denied."})
        if call.path != "/v1/reservations" or "offset" in call.values:
            return Answer(404, {"status": "fail", "message": "Not found"})
        return Answer(200, {"status": "success", "result": self._page(call.values)})

    def _page(self, query):
        if "afterId" in query:
            self.between_pages()
        listed = [
            one
            for one in reversed(self.reservations.values())
            if one["departureDate"] >= query.get("departureStartDate", "")
            and one["latestActivityOn"] >= query.get("latestActivityStart", "")
        ]
        if "afterId" in query:
            listed = listed[[one["id"] for one in listed].index(int(query["afterId"])) + 1 :]
        return listed[: min(int(query.get("limit", 100)), 100)]


class TokenService(Service):
    """An OAuth server that trades one refresh token, and vouches for the access tokens."""

    def __init__(self, user, now=wall_clock):
        super().__init__(now)
        self.user, self.refresh_token, self.tokens = user, "1//refresh-me", set()

    def answer(self, call):
        if call.path == "/introspect":
            return Answer(200, {"active": call.values["token"] in self.tokens, "email": self.user})
        offered = call.values.get(
            "refresh_token" if "refresh" in call.values["grant_type"] else "client_secret"
        )
        if offered != self.refresh_token:
            return Answer(400, {"error": "invalid_grant", "error_description": "Token revoked."})
        self.tokens.add(token := f"access-{len(self.calls)}")
        return Answer(200, {"access_token": token, "expires_in": "3599"})


def ics(*events, head=""):
    """A calendar of events, each given as its lines."""
    body = "".join(f"BEGIN:VEVENT\n{event}\nEND:VEVENT\n" for event in events)
    text = f"BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:tests\n{head}{body}END:VCALENDAR\n"
    return text.replace("\n", "\r\n").encode()
