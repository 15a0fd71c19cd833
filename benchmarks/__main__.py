"""Prints the table. Exits with 1 if a "must" is missed.

python -m benchmarks [NAME...]
"""

import sys
from importlib import import_module

from benchmarks.rows import HEADER
from testbed.isolation import isolate_from_aws

NAMES = (
    "burst",
    "waiting",
    "hop",
    "commands",
    "rate_limit",
    "customers",
    "idle",
    "applying",
    "start_up",
    "history",
    "archives",
    "pipelines",
    "growth",
    "flatness",
    "wide",
    "neighbours",
    "triggers",
    "console",
    "aws_cost",
    "aws_scale",
    "aws_partitions",
    "aws_lateness",
    "aws_rate_limit",
    "aws_cold_start",
)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {' '.join(NAMES)}")
    isolate_from_aws()
    print(HEADER)
    missed = False
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").rows():
            print(row, flush=True)
            missed |= not row.reaches(row.must)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
