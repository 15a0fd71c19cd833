"""The installation's settings. They are stored, and read, as the plain dictionary that
`check_settings` returns: keys as users write them, and no key for what is not set."""

import re
from collections.abc import Sequence
from email.utils import parseaddr
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tockwork import limits
from tockwork.jobs.compile import as_json
from tockwork.jobs.flow import Limit, LimitName
from tockwork.jobs.recipients import check_address, is_email, is_url
from tockwork.jobs.validation import Findings, Model, Whole, Word, one_or_many
from tockwork.parsing.fields import AnyCase, Check, Parse, SecretName
from tockwork.parsing.spelling import quoted
from tockwork.schedule.zones import find_zone

_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}

MOST_WORKERS = 20
"""The permissions to launch them must fit one IAM policy."""
_WORKER_NAME = re.compile(r"[A-Za-z0-9_-]{1,30}")
_LAMBDA_MEMORY = 10_240
_FARGATE_MEMORY: dict[float, Sequence[int]] = {
    0.25: (512, 1024, 2048),
    0.5: range(1024, 4097, 1024),
    1: range(2048, 8193, 1024),
    2: range(4096, 16_385, 1024),
    4: range(8192, 30_721, 1024),
    8: range(16_384, 61_441, 4096),
    16: range(32_768, 122_881, 8192),
}
"""The sizes that Fargate offers, in MB for each number of vCPUs."""


def _check_sender(sender: str) -> None:
    if not (sender.isprintable() and is_email(parseaddr(sender)[1])):
        raise ValueError(f"{quoted(sender)} is not an e-mail address")


def _check_url(url: str) -> None:
    if not is_url(url):
        raise ValueError(f"{quoted(url)} is not an http(s) URL")


def fargate_size(cpu: float | None, memory: int | None) -> tuple[float, int]:
    """The smallest size with that many vCPUs, and at least that much memory."""
    choices = [cpu] if cpu else list(_FARGATE_MEMORY) if memory else [0.5]
    for choice in choices:
        for megabytes in _FARGATE_MEMORY[choice]:
            if megabytes >= (memory or 0):
                return choice, megabytes
    most = _FARGATE_MEMORY[choices[-1]][-1]
    raise ValueError(f"with 'cpu: {choices[-1]:g}' Fargate has at most {most} MB of 'memory'")


def _cpu(written: Any) -> float:
    for cpu in _FARGATE_MEMORY:
        if str(written).strip() in (str(cpu), str(float(cpu))):
            return float(cpu)
    raise ValueError(f"Fargate offers {', '.join(map(str, _FARGATE_MEMORY))} vCPUs")


def _check_secret(name: str) -> None:
    # The message leaves the value out, as it may be the credential itself.
    if not re.fullmatch(r"[\w.-]{1,100}\*?|\*", name, re.ASCII):
        raise ValueError("give the name of a secret, such as MY_KEY, or its start, such as MY_*")


def _check_package(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+(=[\w.+:~*-]+)?", name, re.ASCII):
        raise ValueError(f"{quoted(name)} is not the name of a Debian package")


def _aws_ids(prefix: str, most: int) -> Any:
    def check(written: str) -> None:
        if not re.fullmatch(rf"{prefix}-[0-9a-z]+", written):
            raise ValueError(f"{quoted(written)} is not an id such as {prefix}-0123abcd")

    one = Annotated[Word, Check(check)]
    return Annotated[list[one], Field(min_length=1, max_length=most), one_or_many(str)]


Subnets = _aws_ids("subnet", 16)
SecurityGroups = _aws_ids("sg", 5)


class Mail(Model):
    kind: Annotated[Literal["ses", "smtp"], AnyCase()] | None = Field(
        None, description="By default smtp if there is a host, and ses otherwise."
    )
    sender: Annotated[Word, Check(_check_sender)] = Field(alias="from")
    region: Word | None = Field(None, description="The SES region, if not the installation's.")
    host: Word | None = None
    port: Annotated[Whole, Field(ge=1, le=65535)] | None = None
    security: Annotated[Literal["starttls", "tls", "none"], AnyCase()] | None = Field(
        None, description="By default tls on port 465, and starttls otherwise."
    )
    username: Word | None = None
    password_secret: SecretName | None = Field(
        None, description="The name of the secret that holds the SMTP password."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.kind = self.kind or ("smtp" if self.host else "ses")
        if self.kind == "ses":
            if self.host or self.port or self.security or self.username or self.password_secret:
                raise ValueError("SES takes only 'from' and 'region'; SMTP needs a 'host'")
            return self
        if not self.host or self.region:
            raise ValueError("SMTP needs a 'host', and takes no 'region'")
        if bool(self.username) != bool(self.password_secret):
            raise ValueError("'username' and 'passwordSecret' go together")
        self.security = self.security or ("tls" if self.port == 465 else "starttls")
        self.port = self.port or _SMTP_PORTS[self.security]
        return self


class Vpc(Model):
    subnets: Subnets  # type: ignore[valid-type]
    security_groups: SecurityGroups  # type: ignore[valid-type]


Policy = str | dict[str, Any]


class Worker(Model):
    policies: Annotated[list[Policy], one_or_many(Policy)] | None = Field(
        None, description="As in SAM: managed policies, policy templates or policy documents."
    )
    vpc: Vpc | None = None
    memory: Annotated[Whole, Field(ge=128, le=_LAMBDA_MEMORY)] | None = Field(
        None, description="In MB."
    )


class NamedWorker(Worker):
    runs_on: Annotated[Literal["lambda", "fargate"], AnyCase()] | None = Field(
        None, description="By default lambda. Fargate has no limit on a job's timeout."
    )
    memory: Annotated[Whole, Field(ge=128)] | None = Field(None, description="In MB.")
    cpu: Annotated[float, Parse(_cpu, float)] | None = Field(None, description="Fargate's vCPUs.")
    secrets: Annotated[list[Annotated[Word, Check(_check_secret)]], one_or_many(str)] | None = (
        Field(None, description="The only secrets that its jobs can read. A name may end in *.")
    )
    concurrency: Annotated[Whole, Field(ge=1, le=limits.CONCURRENCY)] | None = Field(
        None, description="On AWS, the most runs that it has in flight. The others wait."
    )
    requirements: Word | None = Field(
        None, description="A requirements file, relative to the file that has these settings."
    )
    packages: Annotated[list[Annotated[Word, Check(_check_package)]], one_or_many(str)] | None = (
        Field(None, description="Debian packages, on Fargate.")
    )
    image: Word | None = Field(None, description="A container image, on Fargate.")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.runs_on == "fargate":
            fargate_size(self.cpu, self.memory)
            return self
        for key in ("cpu", "packages", "image"):
            if getattr(self, key):
                raise ValueError(f"'{key}' needs 'runsOn: fargate'")
        if (self.memory or 0) > _LAMBDA_MEMORY:
            raise ValueError(f"more 'memory' than {_LAMBDA_MEMORY} needs 'runsOn: fargate'")
        return self


class Settings(Model):
    timezone: Annotated[str, Parse(lambda name: find_zone(str(name)).key, str)] | None = Field(
        None, description="The zone of jobs whose file names none."
    )
    unknown_timezone: Annotated[Literal["refuse", "fallback"], AnyCase()] | None = Field(
        None, description="What a job's unknown zone leads to. By default, refuse."
    )
    mail: Mail | None = Field(None, description="How notices are sent to e-mail addresses.")
    alarms_to: (
        Annotated[
            list[Annotated[Word, Check(check_address)]],
            Field(max_length=limits.NOTICE_RECIPIENTS),
            one_or_many(str),
        ]
        | None
    ) = Field(None, description="Who hears when the scheduler itself is unhealthy.")
    heartbeat: Annotated[Word, Check(_check_url)] | None = Field(
        None, description="A URL that is called as long as the scheduler ticks."
    )
    limits: dict[LimitName, Limit] | None = Field(
        None, description="Rates and concurrencies that jobs share, by name."
    )
    worker: Worker | None = Field(None, description="The shared worker, a Lambda function.")
    workers: dict[str, NamedWorker] | None = Field(
        None, description="Workers with a role, secrets and requirements of their own, by name."
    )

    @field_validator("workers", mode="before")
    @classmethod
    def _check_workers(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        if len(written) > MOST_WORKERS:
            raise ValueError(f"there can be at most {MOST_WORKERS} workers")
        for name in written:
            if not _WORKER_NAME.fullmatch(name):
                raise ValueError(
                    f"{quoted(name)} is not a worker's name: use up to 30 of A-Z, a-z, 0-9, '_' "
                    "and '-'"
                )
        return {name: {} if keys is None else keys for name, keys in written.items()}


def check_settings(written: Any) -> dict[str, Any]:
    """Settings in their normal form, which a second check leaves as it is. Raises InvalidJobs."""
    if isinstance(written, dict):
        as_json("settings", written)  # They are stored as a job is, and have its limits.
    found = Findings()
    settings = found.validate(Settings, written, ("settings",))
    found.raise_errors()
    assert settings is not None
    return settings.model_dump(by_alias=True, exclude_none=True)
