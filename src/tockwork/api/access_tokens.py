"""A local server's named tokens. Only their hashes are stored."""

import re
import threading
from collections.abc import Collection
from hashlib import sha256
from secrets import token_urlsafe

import msgspec

from tockwork.api.access_schemas import ROLES, Role
from tockwork.engine.ports import Secrets
from tockwork.errors import Conflict, NotFound, TockworkError

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}")


class AccessToken(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    roles: tuple[Role, ...]
    created_at: int
    created_by: str


class AccessTokens:
    """`stored` maps a token's hash to what is known of it. Any thread may call."""

    def __init__(self, stored: Secrets) -> None:
        self._stored = stored
        self._lock = threading.Lock()

    def find(self, token: str) -> AccessToken | None:
        return self._read(_hash(token))

    def all(self) -> list[AccessToken]:
        return sorted(filter(None, map(self._read, self._stored.names())), key=lambda one: one.name)

    def create(
        self, name: str, roles: Collection[Role], now: int, by: str
    ) -> tuple[AccessToken, str]:
        if not _NAME.fullmatch(name):
            raise TockworkError(
                "a token's name is up to 100 of A-Z, a-z, 0-9, '_', '.', '@' and '-', "
                "and begins with a letter or a digit"
            )
        made = AccessToken(name, tuple(role for role in ROLES if role in roles), now, by)
        token = f"tw_{token_urlsafe(32)}"
        with self._lock:
            if self._hash_named(name):
                raise Conflict(f"there is a token named {name!r} already; revoke it first")
            self._stored.set(_hash(token), msgspec.json.encode(made).decode())
        return made, token

    def revoke(self, name: str) -> None:
        with self._lock:
            if (hashed := self._hash_named(name)) is None:
                # The message leaves the name out, as it may be the token, given by mistake.
                raise NotFound("there is no token of that name; `tockwork token list` shows them")
            self._stored.delete(hashed)

    def _hash_named(self, name: str) -> str | None:
        known = ((hashed, self._read(hashed)) for hashed in self._stored.names())
        return next((hashed for hashed, one in known if one and one.name == name), None)

    def _read(self, hashed: str) -> AccessToken | None:
        text = self._stored.get(hashed)
        return None if text is None else msgspec.json.decode(text, type=AccessToken)


def _hash(token: str) -> str:
    # A token is 256 random bits, so a slow or salted hash would add nothing.
    return sha256(token.encode()).hexdigest()
