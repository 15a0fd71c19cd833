"""The client's methods for roles and tokens."""

from contextlib import suppress

from tockwork.api import access_schemas
from tockwork.api.access_schemas import ROLES, Role
from tockwork.client.calls import Calls
from tockwork.errors import Forbidden


class AccessCalls(Calls):
    def caller(self) -> access_schemas.Caller:
        """Who this client is to the installation, and its roles. It needs the role `read`."""
        caller = self._call(access_schemas.Caller, "GET", ["caller"])
        if caller["roles"] is None:
            roles: list[Role] = ["read"]
            with suppress(Forbidden):
                for role in ROLES[1:]:
                    self._send("POST", ["caller", role])
                    roles.append(role)
            caller["roles"] = roles
        return caller

    def tokens(self) -> list[access_schemas.Token]:
        return list(self._pages("tokens"))

    def create_token(self, name: str, role: Role, *more: Role) -> access_schemas.NewToken:
        """For a local server. The answer's `token` cannot be read again."""
        body = {"name": name, "roles": [role, *more]}
        return self._call(access_schemas.NewToken, "POST", ["tokens"], body)

    def revoke_token(self, name: str) -> None:
        self._send("DELETE", ["tokens", name])
