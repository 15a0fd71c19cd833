"""What the API answers about callers and tokens."""

from typing import Literal, TypedDict

Role = Literal["read", "run", "admin"]
ROLES: tuple[Role, ...] = ("read", "run", "admin")


class Caller(TypedDict):
    """`name` is the token's, or the IAM principal. An admin has all three `roles`. They are null
    from AWS, where only IAM knows them: `POST /v1/caller/run` and `/v1/caller/admin` find out."""

    name: str
    roles: list[Role] | None


class Token(TypedDict):
    name: str
    roles: list[Role]
    createdAt: str
    createdBy: str


class NewToken(Token):
    """`token` is shown this once."""

    token: str


class TokenPage(TypedDict):
    items: list[Token]
    next: str | None
