"""Secrets as encrypted parameters in SSM Parameter Store."""

import re
from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from tockwork.api.hook_tokens import KEY_NAME
from tockwork.backends.aws.clients import error_code, reaching
from tockwork.errors import TockworkError, TooLarge
from tockwork.limits import KB
from tockwork.schedule.instants import SECOND

CACHED_FOR = 5 * SECOND
"""SSM serves 40 reads a second by default, which a burst of runs or webhooks would pass."""
SECRET_BYTES = 8 * KB
_NAME = re.compile(r"[\w.-]+", re.ASCII)
"""SSM reads `NAME:1` as a version of NAME and ignores spaces at the end, so such a spelling would
reach a secret that is refused by its name."""


def secrets_path(stack: str) -> str:
    return f"/tockwork/{stack}/secrets"


class SsmSecrets:
    def __init__(self, client: Callable[[], Any], stack: str, now: Callable[[], int]) -> None:
        self._client = client
        self._path = secrets_path(stack)
        self._now = now
        self._cache: dict[str, tuple[int, str]] = {}

    def get(self, name: str) -> str | None:
        if not _NAME.fullmatch(name):
            return None
        cached = self._cache.get(name)
        if cached and self._now() < cached[0]:
            return cached[1]
        # Absence is not cached, so a secret works as soon as it is first set.
        found = self._call("get_parameter", name, WithDecryption=True)
        if found is None:
            return None
        value: str = found["Parameter"]["Value"]
        self._cache[name] = self._now() + CACHED_FOR, value
        return value

    def set(self, name: str, value: str) -> None:
        if not value:
            raise TockworkError("A secret cannot be empty on AWS.")
        if len(value.encode()) > SECRET_BYTES:
            raise TooLarge(f"A secret holds at most {SECRET_BYTES // KB} KB on AWS.")
        self._call(
            "put_parameter",
            name,
            Value=value,
            Type="SecureString",
            # Two API functions may each make the webhooks' key. The first must stand.
            Overwrite=name != KEY_NAME,
            # Free up to 4 KB; only a larger value becomes a billed, advanced parameter.
            Tier="Intelligent-Tiering",
        )
        self._cache.pop(name, None)

    def delete(self, name: str) -> bool:
        self._cache.pop(name, None)
        return self._call("delete_parameter", name) is not None

    def names(self) -> list[str]:
        with reaching("SSM"):
            pages = self._client().get_paginator("describe_parameters")
            inside = {"Key": "Name", "Option": "BeginsWith", "Values": [f"{self._path}/"]}
            found = pages.paginate(ParameterFilters=[inside], PaginationConfig={"PageSize": 50})
            return sorted(
                name.removeprefix(f"{self._path}/") for name in found.search("Parameters[].Name")
            )

    def _call(self, operation: str, name: str, **request: Any) -> Any:
        with reaching("SSM"):
            try:
                return getattr(self._client(), operation)(Name=f"{self._path}/{name}", **request)
            except ClientError as error:
                if error_code(error) in ("ParameterNotFound", "ParameterAlreadyExists"):
                    return None
                if error_code(error) == "ValidationException":
                    if operation != "put_parameter":
                        return None  # No parameter can have such a name.
                    # SSM's own message may quote the value.
                    raise TockworkError(
                        "SSM refused this secret, as it does one that holds {{ and }}. Store it "
                        "in base64."
                    ) from None
                raise
