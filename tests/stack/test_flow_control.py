"""What an application can do with the run policy alone."""

import sys

import pytest

from tockwork import Client
from tockwork.errors import NotFound

KEYS = ["customer-17", "acme/eu west", "größe/東京", "50%2F?#"]

APPLICATION = """
import sys
import pytest
from tockwork import Client
from tockwork.errors import TockworkError

client, keys = Client(stack=sys.argv[1]), sys.argv[2:]
for key in keys:
    client.put_schedule("digest", key, "0 8 1 1 *", input="replaced")
    client.put_schedule("digest", key, "0 9 1 1 *", timezone="Asia/Tokyo", input=key)
    assert client.get_schedule("digest", key)["input"] == key
    client.run("digest", "replaced", at="2999-01-01", key=key)
    client.run("digest", key, at="2999-01-02", key=key)
assert sorted(one["key"] for one in client.schedules("digest")) == sorted(keys)
for key in keys[1:]:
    client.delete_schedule("digest", key)
    assert client.cancel_reminder("digest", key)["status"] == "cancelled"
for name in ("digest", "intruder"):
    with pytest.raises(TockworkError, match="may not"):
        client.save(name, {"action": {"kind": "value", "value": "changed"}})
"""


def test_the_run_policy_manages_schedules_and_reminders_and_saves_no_job(stack):
    stack.apply("digest: {action: {kind: value, value: kept}}")
    user = stack.emulator.user_with("application", stack.outputs["RunPolicyArn"])
    stack.emulator.run(sys.executable, "-c", APPLICATION, stack.name, *KEYS, **user)

    admin = Client(stack=stack.name)
    (schedule,) = admin.schedules("digest")
    assert (schedule["key"], schedule["timezone"]) == (KEYS[0], "Asia/Tokyo")
    (reminder,) = admin.runs("digest", status="queued")
    assert reminder["scheduledFor"].startswith("2999-01-02")
    assert admin.job("digest")["revision"] == 1
    with pytest.raises(NotFound):
        admin.job("intruder")
