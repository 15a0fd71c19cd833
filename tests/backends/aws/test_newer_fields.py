"""During a deploy, old code rewrites items that new code has added fields to."""

import json

from tests.backends.aws.account import TABLE
from tockwork.backends.aws.items import key_attributes
from tockwork.engine.commands import control
from tockwork.engine.records import job_key

ADDED = {"priority": {"N": "7"}, "labels": {"M": {"team": {"S": "billing"}}}}


def stored(account, key):
    return account.dynamodb.get_item(TableName=TABLE, Key=key_attributes(key))["Item"]


def add(account, key, attributes):
    account.dynamodb.put_item(TableName=TABLE, Item=stored(account, key) | attributes)


def test_a_run_keeps_them_through_its_claim_and_its_end(cloud, account):
    cloud.apply({"a": {"schedule": []}})
    control.run_now(cloud.engine, "a")
    key = cloud.runs()[0].key
    add(account, key, ADDED)
    cloud.wait()
    item = stored(account, key)
    assert item["status"] == {"S": "succeeded"} and "dueGroup" not in item
    assert {name: item[name] for name in ADDED} == ADDED


def test_a_spec_keeps_them_until_it_is_replaced(cloud, account):
    def spec():
        return json.loads(stored(account, job_key("a"))["spec"]["S"])

    cloud.apply({"a": {"schedule": []}})
    add(account, job_key("a"), {"spec": {"S": json.dumps(spec() | {"priority": 7})}})
    cloud.apply({"child": {"schedule": {"kind": "afterParent", "parent": "a"}}})
    assert cloud.engine.job("a").children == ("child",)
    assert spec()["priority"] == 7
    cloud.apply({"a": {"schedule": [], "timeout": "7s"}})
    assert spec()["timeout"] == 7000 and "priority" not in spec()
