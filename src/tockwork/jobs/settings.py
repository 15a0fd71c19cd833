"""The installation's settings. They are stored, and read, as the plain dictionary that
`check_settings` returns: keys as users write them, and no key for what is not set."""

import re
from email.utils import parseaddr
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tockwork import limits
from tockwork.jobs.compile import as_json
from tockwork.jobs.recipients import check_address, is_email, is_url
from tockwork.jobs.validation import Findings, Model, Whole, Word, one_or_many
from tockwork.parsing.fields import AnyCase, Check, Parse, SecretName
from tockwork.parsing.spelling import quoted
from tockwork.schedule.zones import find_zone

_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def _check_sender(sender: str) -> None:
    if not (sender.isprintable() and is_email(parseaddr(sender)[1])):
        raise ValueError(f"{quoted(sender)} is not an e-mail address")


def _check_url(url: str) -> None:
    if not is_url(url):
        raise ValueError(f"{quoted(url)} is not an http(s) URL")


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
    memory: Annotated[Whole, Field(ge=128, le=10_240)] | None = Field(None, description="In MB.")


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
    worker: Worker | None = Field(None, description="The Lambda function that runs actions.")


def check_settings(written: Any) -> dict[str, Any]:
    """Settings in their normal form, which a second check leaves as it is. Raises InvalidJobs."""
    if isinstance(written, dict):
        as_json("settings", written)  # They are stored as a job is, and have its limits.
    found = Findings()
    settings = found.validate(Settings, written, ("settings",))
    found.raise_errors()
    assert settings is not None
    return settings.model_dump(by_alias=True, exclude_none=True)
