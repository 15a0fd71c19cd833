"""The user's own way into AWS, with a sentence for each thing that can be missing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except exceptions.NoRegionError as error:
        raise TockworkError(
            "No AWS region is set. Set AWS_DEFAULT_REGION, or give your profile a region."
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
        self.session = boto3.Session()
        self.cloudformation = self.client("cloudformation")
        self.region: str = self.cloudformation.meta.region_name

    def client(self, service: Any) -> Any:
        return self.session.client(service, config=_CONFIG)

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
