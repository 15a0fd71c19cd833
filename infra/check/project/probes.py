"""What the scratch stack's jobs call."""

import os
from functools import cache
from typing import Any
from uuid import uuid4

import boto3
from botocore.exceptions import ClientError


@cache
def _s3() -> Any:
    return boto3.client("s3")


def mark(ctx: Any) -> None:
    """Leaves an object for each execution, which no record can misreport."""
    _s3().put_object(Bucket=os.environ["TOCKWORK_BUCKET"], Key=f"marks/{ctx.run_id}/{uuid4()}")


def exhaust_memory(ctx: Any) -> int:
    megabytes = int(os.environ["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"]) + 128
    return len(b"x" * (megabytes << 20))


def reach(ctx: Any) -> list[str]:
    """Which of the stack's things its role may use. The input names those that it cannot know."""
    bucket, secrets = os.environ["TOCKWORK_BUCKET"], ctx.input["secrets"]
    requests = {
        "its secret": ("ssm", "get_parameter", {"Name": f"{secrets}/word"}),
        "another secret": ("ssm", "get_parameter", {"Name": f"{secrets}/other"}),
        "the table": ("dynamodb", "scan", {"TableName": ctx.input["table"], "Limit": 1}),
        "the queue": ("sqs", "receive_message", {"QueueUrl": ctx.input["queue"]}),
        "another's data": ("s3", "get_object", {"Bucket": bucket, "Key": ctx.input["mail"]}),
    }
    reached = []
    for name, (service, operation, request) in requests.items():
        try:
            getattr(boto3.client(service), operation)(**request)  # type: ignore[call-overload]
            reached.append(name)
        except ClientError as error:
            if "AccessDenied" not in str(error):
                raise
    return reached
