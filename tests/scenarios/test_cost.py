"""What a run costs on AWS, counted from its requests, and the meter's own arithmetic."""

from contextlib import closing, suppress

import pytest
from botocore.exceptions import ClientError

from testbed.meter import Meter, item_bytes
from tests.backends.aws.account import TABLE
from tests.scenarios.aws_backend import AwsBackend


@pytest.mark.parametrize(("keys", "most"), [({}, 4), ({"minDelay": "20m"}, 10)])
def test_an_hourly_run_stays_within_its_write_units(tmp_path, account, keys, most):
    def an_hour():
        before = backend.meter.reading()
        backend.wait("1h")
        return backend.meter.reading() - before

    with closing(AwsBackend(tmp_path, account, every_tick=True)) as backend:
        idle = an_hour()
        job = {"schedule": {"kind": "hourly", "minute": 30}} | keys
        backend.apply({"refresh-the-sales-dashboard": job})
        busy = an_hour()
        assert backend.history("refresh-the-sales-dashboard") == ["09:30 succeeded"]

    assert 0 < busy.write_units - idle.write_units <= most
    assert idle.invocations == {"tick": 60}
    assert busy.invocations == {"tick": 60, "worker": 1}
    assert (idle.requests_to("sqs"), busy.requests_to("sqs"), busy.requests_to("s3")) == (0, 3, 0)
    assert idle.log_bytes == 0 < busy.log_bytes < 1024


def test_an_items_size_counts_names_values_and_overheads():
    nested = {"m": {"M": {"é": {"L": [{"BOOL": True}, {"N": "12300"}]}}}}
    assert item_bytes({"shirt-color": {"S": "R"}, "shirt-size": {"S": "M"}}) == 23
    assert item_bytes(nested) == 1 + (3 + 1) + 2 + (3 + 2) + 1 + 3


def test_the_meter_bills_sizes_indexes_transactions_and_failed_conditions(account):
    meter, dynamodb = Meter(), account.dynamodb
    meter.listen(dynamodb)
    key = {"pk": {"S": "a"}, "sk": {"S": "a"}}
    large = key | {"text": {"S": "x" * 4500}}
    if_new = {"ConditionExpression": "attribute_not_exists(pk)"}

    def due(order):
        return key | {"dueGroup": {"S": "g"}, "dueOrder": {"S": order}}

    def units(call, **request):
        before = meter.reading()
        with suppress(ClientError):
            call(**request)
        used = meter.reading() - before
        return used.write_units + used.read_units

    def put(item, **condition):
        return units(dynamodb.put_item, TableName=TABLE, Item=item, **condition)

    def transact(item, **condition):
        absent = {"TableName": TABLE, "Key": key | {"pk": {"S": "b"}}, **if_new}
        write = {"TableName": TABLE, "Item": item, **condition}
        actions = [{"Put": write}, {"ConditionCheck": absent}]
        return units(dynamodb.transact_write_items, TransactItems=actions)

    assert units(dynamodb.get_item, TableName=TABLE, Key=key) == 0.5
    assert [put(due("1")), put(due("1")), put(due("2")), put(due("3"), **if_new)] == [2, 1, 3, 1]
    assert [transact(due("3")), transact(due("4"), **if_new)] == [6, 4]
    assert put(large) == 5 + 1
    assert units(dynamodb.get_item, TableName=TABLE, Key=key, ConsistentRead=True) == 2
    assert units(dynamodb.batch_get_item, RequestItems={TABLE: {"Keys": [key]}}) == 1
    assert units(dynamodb.delete_item, TableName=TABLE, Key=key) == 5
    assert meter.items == {}
