"""The keys of a job, and the rules that each must meet on its own."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import Field

from tockwork.jobs.flow import Debounce, LimitName, debounce_form
from tockwork.jobs.recipients import check_recipient
from tockwork.jobs.spec import NO_TIMEOUT, CatchUp, Occasion, Overlap
from tockwork.jobs.validation import ExpressionWithoutSecrets, Model, Whole, Word, one_or_many
from tockwork.limits import CONCURRENCY, LIMITS_OF_A_JOB, NOTICE_RECIPIENTS, RETRIES, TAGS
from tockwork.parsing.fields import AnyCase, Check, Parse
from tockwork.parsing.spelling import quoted
from tockwork.schedule.durations import Duration, parse_duration
from tockwork.schedule.holidays import find_region
from tockwork.schedule.instants import MINUTE
from tockwork.schedule.moments import parse_date

JOB_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def check_job_name(name: str) -> None:
    if not JOB_NAME.fullmatch(name):
        raise ValueError(
            f"{quoted(name)} is not a job name: use up to 100 of A-Z, a-z, 0-9, '_', '.' and '-', "
            "starting with a letter or a digit"
        )


def _check_positive(duration: int) -> None:
    if duration <= 0:
        raise ValueError("must be longer than zero")


JobName = Annotated[Word, Check(check_job_name)]
Span = Annotated[Duration, Check(_check_positive)]
Instant = Annotated[Word, Field(examples=["2027-03-01T09:00"])]


class Retry(Model):
    count: Annotated[Whole, Field(ge=0, le=RETRIES)] | None = Field(
        None, description="Attempts after the first. By default, one for each delay."
    )
    delays: Annotated[list[Duration], Field(min_length=1, max_length=RETRIES), one_or_many(str)] = (
        Field(
            default_factory=lambda: [MINUTE, 5 * MINUTE, 15 * MINUTE],
            description="The wait before each; the last repeats. By default 1m, 5m, 15m.",
        )
    )


class Notify(Model):
    to: Annotated[
        list[Annotated[Word, Check(check_recipient)]],
        Field(min_length=1, max_length=NOTICE_RECIPIENTS),
        one_or_many(str),
    ] = Field(description="E-mail addresses, Slack hooks, SNS topics or URLs.")
    on: (
        Annotated[
            list[Annotated[Occasion, AnyCase()]],
            Field(min_length=1),
            one_or_many(Occasion),
        ]
        | None
    ) = Field(None, description="By default failed, recovered, overdue and waiting.")
    after: Annotated[Whole, Field(ge=1, le=1000)] = Field(
        1, description="How many failures in a row it takes."
    )


class Except(Model):
    dates: Annotated[list[Annotated[date, Parse(parse_date, str)]], one_or_many(str)] = Field(
        default_factory=list, description="Local dates, such as 2027-12-24."
    )
    holidays: Annotated[list[Annotated[Word, Check(find_region)]], one_or_many(str)] = Field(
        default_factory=list, description="Countries or regions, such as FI or US-CA."
    )


class Timing(Model):
    """The keys that decide a job's slots."""

    schedule: Any = Field(None, description="Points, one point, or schedule text.")
    timezone: Word | None = Field(None, description="An IANA name, such as Europe/Helsinki.")
    jitter: Duration | None = Field(None, description="A stable offset below this duration.")
    start_at: Instant | None = Field(None, description="Clock points fire from this time on.")
    end_at: Instant | None = Field(None, description="Clock points fire up to this time.")
    excepted: Except | None = Field(
        None, alias="except", description="Days on which clock points do not fire."
    )


def _timeout(written: Any) -> int:
    return NO_TIMEOUT if str(written).strip().lower() == "none" else parse_duration(written)


def _retry_form(written: Any) -> Any:
    return written if isinstance(written, dict) else {"count": written}


def _notify_form(written: Any) -> Any:
    return written if isinstance(written, dict) else {"to": written}


class Job(Timing):
    """`schedule`, `trigger`, `action` and `steps` have kinds, and are validated by kind."""

    trigger: Any = Field(None, description="An outside source that starts runs.")
    action: Any = Field(None, description="What runs.")
    steps: Any = Field(None, description="Actions that run in order, within one run.")
    enabled: bool = Field(True, description="The kill switch.")
    min_delay: Duration | None = Field(
        None, description="Triggers this soon after the last finish are skipped."
    )
    overlap: Annotated[Overlap, AnyCase()] | None = Field(
        None, description="What a trigger does when `concurrency` runs are in flight."
    )
    concurrency: Annotated[Whole, Field(ge=1, le=CONCURRENCY)] | None = Field(
        None, description="How many runs may be in flight. Alone, it implies `overlap: queue`."
    )
    per: ExpressionWithoutSecrets | None = Field(
        None,
        description="Gives each run a key. overlap, concurrency, minDelay, debounce and remember "
        "then apply to each key separately.",
        examples=["$input.customer"],
    )
    limits: Annotated[list[LimitName], Field(max_length=LIMITS_OF_A_JOB), one_or_many(str)] = Field(
        default_factory=list, description="The shared limits of `settings.limits` that it obeys."
    )
    debounce: Annotated[Debounce, Parse(debounce_form, Debounce | str)] | None = Field(
        None, description="One run, with the last input, once triggers have paused."
    )
    remember: bool = Field(
        False, description="Gives each run the output of the last success, as $previous."
    )
    catch_up: Annotated[CatchUp, AnyCase()] = Field("latest", description="Which missed slots run.")
    catch_up_window: Duration | None = Field(
        None, description="Older slots never run. By default 24h."
    )
    timeout: Annotated[int, Parse(_timeout, str), Check(_check_positive)] | None = Field(
        None, description="For each attempt, or none. By default 5m."
    )
    grace: Duration | None = Field(
        None, description="From asking an attempt to stop until it is killed. By default 10s."
    )
    worker: Word | None = Field(None, description="The one of `settings.workers` that runs it.")
    retry: Annotated[Retry, Parse(_retry_form, Retry | int)] | None = Field(
        None, description="How many more attempts follow a failure."
    )
    on_failure: JobName | None = Field(None, description="The job to run when this one fails.")
    notify: Annotated[Notify, Parse(_notify_form, Notify | str | list[str])] | None = Field(
        None, description="Who is told, and when."
    )
    expect_success_every: Span | None = Field(
        None, description="The job is overdue when no run has succeeded for this long."
    )
    retention: Span | None = Field(
        None,
        description="How long finished runs are shown. By default 30d.",
    )
    renamed_from: JobName | None = Field(
        None, description="Its earlier name. It takes over that job, with all its state."
    )
    description: Word = ""
    tags: Annotated[
        list[Annotated[Word, Field(min_length=1, max_length=100)]],
        Field(max_length=TAGS),
        one_or_many(str),
    ] = Field(default_factory=list)


def keys_of(model: type[Model]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


JOB_KEYS = keys_of(Job)
