"""Prints the table. Exits with 1 if a "must" is missed, or a benchmark fails.

python -m benchmarks [NAME...]
"""

import os
import sys
import tempfile
import time
from importlib import import_module
from multiprocessing import get_context

from benchmarks import SEEDS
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


def print_rows(name: str) -> None:
    missed = False
    for row in import_module(f"benchmarks.{name}").rows():
        print(row, flush=True)
        missed |= not row.reaches(row.must)
    sys.exit(missed)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {' '.join(NAMES)}")
    isolate_from_aws()
    print(HEADER, flush=True)
    failed = False
    with tempfile.TemporaryDirectory() as seeds:
        os.environ[SEEDS] = seeds
        for name in names or NAMES:
            # In a process of its own, so that neither its memory nor its failure reaches the next.
            process, began = (
                get_context("fork").Process(target=print_rows, args=[name]),
                time.time(),
            )
            process.start()
            process.join()
            print(f"{name} took {time.time() - began:.0f} s", file=sys.stderr)
            failed |= process.exitcode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
