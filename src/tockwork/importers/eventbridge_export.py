"""The shape of EventBridge Scheduler's GetSchedule response."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import fields

Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Timestamp = str | Annotated[float, Meta(ge=0, le=1e11)]
"""ISO 8601, or Unix seconds from version 1 of the AWS command line."""


class _Exported(Struct, rename="pascal"):
    pass


class RetryPolicy(_Exported):
    maximum_event_age_in_seconds: Count = 86_400
    maximum_retry_attempts: Count = 0


class Window(_Exported):
    mode: str = "OFF"
    maximum_window_in_minutes: Count = 0


class Target(_Exported):
    arn: str
    role_arn: str | None = None
    input: str | None = None
    retry_policy: RetryPolicy = field(default_factory=RetryPolicy)
    dead_letter_config: dict[str, Any] | None = None
    batch_parameters: dict[str, Any] | None = None
    ecs_parameters: dict[str, Any] | None = None
    event_bridge_parameters: dict[str, str] | None = None
    kinesis_parameters: dict[str, str] | None = None
    sage_maker_pipeline_parameters: dict[str, Any] | None = None
    sqs_parameters: dict[str, str] | None = None


class Schedule(_Exported):
    name: str
    schedule_expression: str
    target: Target
    arn: str = ""
    group_name: str = "default"
    description: str | None = None
    state: str = "ENABLED"
    schedule_expression_timezone: str = "UTC"
    start_date: Timestamp | None = None
    end_date: Timestamp | None = None
    creation_date: Timestamp | None = None
    last_modification_date: Timestamp | None = None
    flexible_time_window: Window = field(default_factory=Window)
    action_after_completion: str = "NONE"
    kms_key_arn: str | None = None


def unread_keys(entry: dict[str, Any]) -> list[str]:
    """Those of a valid schedule that this module does not know, such as newer ones."""
    own = entry.keys() - {one.encode_name for one in fields(Schedule)} - {"ResponseMetadata"}
    targets = entry["Target"].keys() - {one.encode_name for one in fields(Target)}
    return sorted(own) + sorted(f"Target.{key}" for key in targets)
