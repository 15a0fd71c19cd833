"""The user's own way into AWS, with a sentence for each thing that can be missing."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from tockwork.backends.aws.clients import error_code
from tockwork.errors import NotFound, TockworkError, Unavailable

_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 4}, connect_timeout=10, read_timeout=120
)
_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,49}")
"""Shorter than CloudFormation allows, since the functions are named after it."""
_OWN_PARAMETERS = {"Shards", "WorkerConcurrency", "HookRate"}
"""Deploying over a stack without these would delete somebody else's resources."""
_DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "403")
_STALE = (
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
)
SIGN_IN = "Sign in with `aws configure` or `aws sso login`, or set AWS_PROFILE."
_SHARED_FILES = {
    "AWS_CONFIG_FILE": "~/.aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
}
# A client may be shared between threads; the session that makes it may not.
_making = threading.Lock()


def session() -> boto3.Session:
    """One for the whole process, since each asks for an MFA code. It is replaced only when the
    environment or the files that it was made from change."""
    sources: list[object] = [one for one in os.environ.items() if one[0].startswith("AWS_")]
    for variable, default in _SHARED_FILES.items():
        with suppress(OSError, RuntimeError):
            sources.append(Path(os.environ.get(variable, default)).expanduser().stat().st_mtime_ns)
    return _session_from(frozenset(sources))


@lru_cache(maxsize=1)
def _session_from(sources: frozenset[object]) -> boto3.Session:
    # As the AWS CLI and the jobs' clients do. boto3 alone reads only AWS_DEFAULT_REGION.
    return boto3.Session(region_name=os.environ.get("AWS_REGION") or None)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except exceptions.NoRegionError as error:
        raise TockworkError(
            "No AWS region is set. Set AWS_REGION, or give your profile a region."
        ) from error
    except exceptions.NoCredentialsError as error:
        raise TockworkError(f"No AWS credentials were found. {SIGN_IN}") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise Unavailable(f"AWS could not be reached. Check your connection. ({error})") from error
    except exceptions.ParamValidationError as error:
        raise TockworkError(str(error)) from error
    except exceptions.BotoCoreError as error:
        raise TockworkError(f"Your AWS profile could not be used: {error}. {SIGN_IN}") from error
    except exceptions.ClientError as error:
        if error_code(error) in _STALE:
            raise TockworkError(f"Your AWS credentials are wrong or expired. {SIGN_IN}") from error
        if error_code(error) in _DENIED:
            raise TockworkError(
                f"Your AWS identity may not call {error.operation_name}. Ask for the policy that "
                f"docs/aws.md gives for this command. ({error})"
            ) from error
        raise TockworkError(f"AWS refused: {error}") from error


class Stack:
    """One stack, which need not exist yet. Use it inside `explained`."""

    def __init__(self, name: str) -> None:
        if not _STACK_NAME.fullmatch(name):
            raise TockworkError(
                f"{name!r} cannot name a stack. Use a letter, then up to 49 letters, digits or "
                "hyphens."
            )
        self.name = name
        self.session = session()
        self.cloudformation = self.client("cloudformation")
        self.region: str = self.cloudformation.meta.region_name

    def client(self, service: Any) -> Any:
        with _making:
            return self.session.client(service, config=_CONFIG)

    @property
    def ca_bundle(self) -> str | None:
        """The certificates that the SDK's own clients trust, if the user has named any."""
        named = self.session._session.get_config_variable("ca_bundle")
        return named or os.environ.get("REQUESTS_CA_BUNDLE")

    def describe(self) -> dict[str, Any] | None:
        try:
            found: dict[str, Any] = self.cloudformation.describe_stacks(StackName=self.name)
        except exceptions.ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        described: dict[str, Any] = found["Stacks"][0]
        empty = described["StackStatus"] == "REVIEW_IN_PROGRESS"
        if not empty and not parameters_of(described).keys() >= _OWN_PARAMETERS:
            raise TockworkError(f"The stack {self.name} is not Tockwork's. Choose another name.")
        return described

    def outputs(self) -> dict[str, str]:
        outputs = outputs_of(self.describe() or {})
        if not outputs:
            raise NotFound(
                f"There is no finished stack {self.name} in {self.region}. Check the region and "
                f"profile, or make it with `tockwork deploy --stack {self.name}`."
            )
        return outputs


def outputs_of(described: dict[str, Any]) -> dict[str, str]:
    return {one["OutputKey"]: one["OutputValue"] for one in described.get("Outputs", [])}


def parameters_of(described: dict[str, Any]) -> dict[str, str]:
    return {one["ParameterKey"]: one["ParameterValue"] for one in described.get("Parameters", [])}
