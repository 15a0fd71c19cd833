"""Secrets as encrypted parameters in SSM Parameter Store."""

import logging
import random
import re
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from tockwork.api.hook_tokens import KEY_NAME
from tockwork.backends.aws.clients import error_code, reaching
from tockwork.errors import TockworkError, TooLarge, Unavailable
from tockwork.limits import KB
from tockwork.schedule.instants import MINUTE, SECOND

logger = logging.getLogger(__name__)

CACHED_FOR = MINUTE
"""SSM serves 40 reads a second by default, which a burst of runs would pass, and KMS bills each."""
STANDS_IN_FOR = 15 * MINUTE
"""While SSM cannot be read, a value of up to this age is used."""
PATIENCE = 20 * SECOND
"""With a throttle. It must fit into the margins of a run's lease and of its invocation."""
_ASKED_AGAIN_AFTER = 5 * SECOND
SECRET_BYTES = 8 * KB
_NAME = re.compile(r"[\w.-]+", re.ASCII)
"""SSM reads `NAME:1` as a version of NAME and ignores spaces at the end, so such a spelling would
reach a secret that is refused by its name."""


def secrets_path(stack: str) -> str:
    return f"/tockwork/{stack}/secrets"


class _Cached(NamedTuple):
    value: str
    read_at: int
    fresh_until: int


class SsmSecrets:
    """Any thread may call it. It blocks."""

    def __init__(
        self,
        client: Callable[[], Any],
        stack: str,
        now: Callable[[], int],
        *,
        cached_for: int = CACHED_FOR,
        patience: int = PATIENCE,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._client = client
        self._path = secrets_path(stack)
        self._now = now
        self._cached_for, self._patience, self._sleep = cached_for, patience, sleep
        self._cache: dict[str, _Cached] = {}
        self._reading: dict[str, threading.Lock] = {}

    def get(self, name: str) -> str | None:
        if not _NAME.fullmatch(name):
            return None
        give_up_at = self._now() + self._patience
        while True:
            try:
                # The runs of a batch often want the same secret, and one request serves them all.
                with self._reading.setdefault(name, threading.Lock()):
                    return self._read(name)
            except Unavailable as error:
                if not _is_throttle(error) or self._now() >= give_up_at:
                    raise
            self._sleep(random.uniform(0.2, 2))

    def _read(self, name: str) -> str | None:
        cached, now = self._cache.get(name), self._now()
        if cached and now < cached.fresh_until:
            return cached.value
        try:
            found = self._call("get_parameter", name, WithDecryption=True)
        except Unavailable as error:
            if cached is None or now > cached.read_at + STANDS_IN_FOR:
                raise
            logger.warning("used an earlier value of the secret %s: %s", name, error)
            self._cache[name] = cached._replace(fresh_until=self._now() + _ASKED_AGAIN_AFTER)
            return cached.value
        if found is None:
            # Absence is not cached, so a secret works as soon as it is first set.
            self._cache.pop(name, None)
            self._reading.pop(name, None)
            return None
        value: str = found["Parameter"]["Value"]
        self._cache[name] = _Cached(value, now, now + self._cached_for)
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


def _is_throttle(error: Unavailable) -> bool:
    cause = error.__cause__
    return isinstance(cause, ClientError) and error_code(cause) == "ThrottlingException"
