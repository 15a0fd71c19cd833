"""`scripts/check-aws`, which leaves nothing behind however it ends."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from testbed.tools import CHECKOUT

COMMAND = CHECKOUT / "scripts" / "check-aws", "--yes", "--minutes", "0.25", "--burst", "20"


@contextmanager
def checking(emulator, **environment):
    with subprocess.Popen(
        COMMAND,
        env=emulator.environment | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as check:
        try:
            yield check
        finally:
            check.terminate()
            check.stdout.read()


@pytest.fixture(scope="module", autouse=True)
def whole_check(shared_emulator):
    """Mostly waits, so it runs during the other test. It holds only the deployer's policy."""
    policy = (CHECKOUT / "infra" / "deployer-policy.json").read_text()
    iam = shared_emulator.client("iam")
    made = iam.create_policy(
        PolicyName="deployer", PolicyDocument=policy.replace("STACK", "tockwork-check-*")
    )
    deployer = shared_emulator.user_with("deployer", made["Policy"]["Arn"])
    with checking(shared_emulator, **deployer) as check:
        yield check


def read_up_to(check, pattern):
    lines = []
    for line in check.stdout:
        lines.append(line)
        if found := re.search(pattern, line):
            return found
    pytest.fail(f"it ended without {pattern!r}:\n{''.join(lines)}")


def things_of(emulator, stack):
    s3 = emulator.client("s3")
    stacks = emulator.client("cloudformation").describe_stacks()["Stacks"]
    buckets = [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
    code = [s3.list_objects_v2(Bucket=one) for one in buckets if one.startswith("tockwork-code")]
    secrets = emulator.client("ssm").get_parameters_by_path(Path=f"/tockwork/{stack}/secrets")
    names = [
        *(one["StackName"] for one in stacks if one["StackStatus"] != "DELETE_COMPLETE"),
        *buckets,
        *(one["Key"] for listed in code for one in listed.get("Contents", [])),
        *emulator.client("dynamodb").list_tables()["TableNames"],
        *(one["Name"] for one in secrets["Parameters"]),
    ]
    return [name for name in names if stack in name]


def test_a_broken_promise_is_reported_and_an_interrupted_check_removes_its_stack(emulator):
    with checking(emulator) as check:
        stack = read_up_to(check, r"Stack (\S+) in account")[1]
        read_up_to(check, "Bucket: create complete")
        # Without its bucket, the job that leaves marks there fails.
        (bucket,) = [one for one in things_of(emulator, stack) if "-bucket-" in one]
        emulator.client("s3").delete_bucket(Bucket=bucket)
        assert read_up_to(check, r"^(\w+) +Every slot")[1] == "BROKEN"
    assert check.returncode == 1
    assert things_of(emulator, stack) == []


def test_every_promise_is_kept_and_lateness_is_measured(emulator, whole_check):
    report = whole_check.stdout.read()
    assert whole_check.wait() == 0, report
    assert len(re.findall(r"^ok ", report, re.M)) == 14
    assert re.search(r"lateness of 3 runs: median \d+ ms", report)
    assert things_of(emulator, re.search(r"Stack (\S+) in account", report)[1]) == []
