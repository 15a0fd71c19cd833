"""Turns counts into time and money. Whatever is assumed, and not counted, stands here."""

from collections.abc import Sequence

from testbed.meter import Usage
from testbed.metered import DEFAULTS, TEMPLATE, Invocation
from tockwork.limits import KB, MB

MILLION = 1_000_000
GB = KB * MB
MINUTES_A_MONTH = 730 * 60

# List prices in us-east-1, in dollars.
WRITE_UNIT = 0.625 / MILLION
READ_UNIT = 0.125 / MILLION
TABLE_GB_MONTH = 0.25
RECOVERY_GB_MONTH = 0.20
SQS_REQUEST = 0.40 / MILLION
INVOCATION = 0.20 / MILLION
ARM_GB_SECOND = 0.0000133334
SCHEDULED_CALL = 1.00 / MILLION
LOG_GB = 0.50
LOG_GB_MONTH = 0.03
ALARM_MONTH = 0.10
METRIC_MONTH = 0.30
S3_PUT_OR_LIST = 5.00 / MILLION
KMS_REQUEST = 3.00 / MILLION

# Assumed.
LATENCY = 0.008
"""Seconds that a request waits for DynamoDB or SQS."""
NETWORK_CPU = 0.0005
"""Seconds for each request's HTTP, TLS and change of thread, which the stand-in spares it."""
RUNTIME_CPU = 0.002
"""Seconds for Lambda's own handling of an invocation."""
COLD_START = 1 / 200
"""Seconds for each invocation: one in 200 starts cold, and that takes a second."""
LAMBDA_LOG_BYTES = 700
"""Lambda's log lines about an invocation, although the template's log level should drop them."""
SQS_BATCHES = (1, 2, 3)
"""Without a batching window, Lambda's pollers seldom fill a batch. These sizes come in turn."""
SECRET_READS = 1
"""For each invocation of the worker, as if no instance lived to use its cache again."""
EMPTY_POLLS_A_MINUTE = 5 * 3
"""A mapping with a concurrency limit keeps five pollers, each of which waits 20 seconds."""

_MB_FOR_A_CORE = 1769


def memory(function: str, parameters: dict[str, int] = DEFAULTS) -> int:
    size = TEMPLATE["Resources"][function.title()]["Properties"]["MemorySize"]
    return parameters[size["Ref"]] if isinstance(size, dict) else int(size)


def seconds_of(
    invocation: Invocation, parameters: dict[str, int] = DEFAULTS, *, threads: int = 1
) -> float:
    """Its CPU time, stretched to its share of a core, and then its waits, as if none overlapped
    the CPU. A batch's runs wait for their requests side by side."""
    cpu = invocation.cpu + RUNTIME_CPU + invocation.requests * NETWORK_CPU
    stretch = max(1, _MB_FOR_A_CORE / memory(invocation.function, parameters))
    if invocation.function == "worker":
        threads = len(invocation.event["Records"])
    return cpu * stretch + invocation.requests * LATENCY / threads + invocation.waited


def cost_of(used: Usage, invocations: Sequence[Invocation]) -> dict[str, float]:
    megabyte_seconds = sum(
        (seconds_of(one) + COLD_START) * memory(one.function) for one in invocations
    )
    logged = (used.log_bytes + LAMBDA_LOG_BYTES * len(invocations)) / GB
    return {
        "writes": used.write_units * WRITE_UNIT,
        "reads": used.read_units * READ_UNIT,
        "SQS": used.requests_to("sqs") * SQS_REQUEST,
        "Lambda": len(invocations) * INVOCATION + megabyte_seconds / KB * ARM_GB_SECOND,
        "logs": logged * (LOG_GB + LOG_GB_MONTH * DEFAULTS["LogDays"] / 30),
    }


def standing_costs() -> dict[str, float]:
    """A month of what the template makes, whether or not anything runs."""
    kinds = [one["Type"] for one in TEMPLATE["Resources"].values() if "Condition" not in one]
    return {
        "alarms": kinds.count("AWS::CloudWatch::Alarm") * ALARM_MONTH,
        "empty polls": MINUTES_A_MONTH * EMPTY_POLLS_A_MINUTE * SQS_REQUEST,
        "schedule": MINUTES_A_MONTH * SCHEDULED_CALL,
    }
