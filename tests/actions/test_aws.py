import base64
import re
from types import SimpleNamespace

import boto3
import pytest
from moto import mock_aws

from testbed.loopback import reply
from tests.actions.harness import HOSTILE, run, save
from tockwork import limits
from tockwork.actions.step import ActionFailed
from tockwork.net import aws_clients

ROLE = "arn:aws:iam::210987654321:role/reports"


@pytest.fixture(autouse=True)
def new_clients(monkeypatch):
    monkeypatch.setattr(aws_clients, "_clients", {})


@pytest.fixture
def account(monkeypatch):
    with mock_aws():
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        aws_clients.session.cache_clear()
        yield
    aws_clients.session.cache_clear()


@pytest.fixture
def bucket(account):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="reports")
    return s3


def call(service, operation, parameters=None, *, input=None, **fields):
    written = {"service": service, "operation": operation, "with": parameters or {}, **fields}
    return run("aws", written, input=input)


@pytest.mark.parametrize(
    "operation", ["ListObjectsV2", "list_objects_v2", "list-objects-v2", "{{ 'listObjectsV2' }}"]
)
def test_an_operation_in_any_spelling(bucket, operation):
    output = call(" S3", operation, {"Bucket": "reports"})
    assert output["KeyCount"] == 0
    assert "ResponseMetadata" not in output


def test_streams_and_dates_become_json(bucket):
    place = {"Bucket": "reports", "Key": "day.json"}
    call("s3", "PutObject", {**place, "Body": "{{ $input | tojson }}"}, input=HOSTILE)
    output = call("s3", "GetObject", "{{ $input }}", input=place)
    assert output["Body"] == HOSTILE
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", output["LastModified"])


def test_bytes_become_base64(account):
    queue = {"QueueUrl": call("sqs", "CreateQueue", {"QueueName": "q"})["QueueUrl"]}
    attributes = {"a": {"DataType": "Binary", "BinaryValue": b"\xff\x00"}}
    boto3.client("sqs").send_message(**queue, MessageBody="x", MessageAttributes=attributes)
    [message] = call("sqs", "ReceiveMessage", {**queue, "MessageAttributeNames": ["All"]})[
        "Messages"
    ]
    assert base64.b64decode(message["MessageAttributes"]["a"]["BinaryValue"]) == b"\xff\x00"


def test_a_stream_past_the_limit_fails(bucket):
    bucket.put_object(Bucket="reports", Key="big", Body=b"x" * (limits.DATA_BYTES + 1))
    with pytest.raises(ActionFailed, match="over 4 MB"):
        call("s3", "GetObject", {"Bucket": "reports", "Key": "big"})


@pytest.mark.parametrize(
    ("operation", "parameters", "message"),
    [
        ("GetObject", {"Bucket": "reports", "Key": "none"}, "GetObject: NoSuchKey: The specified"),
        ("GetObject", {"Bucket": "reports"}, 'Missing required parameter in input: "Key"'),
        ("GetObject", "{{ [1] }}", "with must be an object, not a list"),
        ("{{ 'close' }}", {}, "s3 has no operation close"),
    ],
)
def test_failure(bucket, operation, parameters, message):
    with pytest.raises(ActionFailed, match=message):
        call("s3", operation, parameters)


def test_a_role_is_assumed_for_that_call_alone(account):
    assumed = call("sts", "GetCallerIdentity", role=ROLE)["Arn"]
    assert assumed == "arn:aws:sts::210987654321:assumed-role/reports/tockwork"
    assert call("sts", "GetCallerIdentity")["Account"] != "210987654321"


def test_a_client_is_kept_until_its_role_nears_expiry(account, monkeypatch):
    first = aws_clients.client("sts", role=ROLE)
    assert aws_clients.client("sts", role=ROLE) is first
    later = aws_clients.time.time() + 45 * 60
    monkeypatch.setattr(aws_clients, "time", SimpleNamespace(time=lambda: later))
    assert aws_clients.client("sts", role=ROLE) is not first


@pytest.mark.parametrize(("operation", "requests"), [("DeleteQueue", 1), ("GetQueueAttributes", 3)])
def test_only_a_call_that_reads_is_tried_again(server, monkeypatch, operation, requests):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    server.answer = reply({"__type": "InternalError"}, 500)
    with pytest.raises(ActionFailed, match="InternalError"):
        call("sqs", operation, {"QueueUrl": f"{server.url}/1/q"})
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"service": "dynamo"}, r"no service dynamo \(did you mean dynamodb"),
        ({"operation": "get_objet"}, r"no operation get_objet \(did you mean GetObject"),
        ({"with": {"bucket": "b"}}, r"no parameter bucket \(did you mean Bucket"),
        ({"operation": "SelectObjectContent"}, "streams events"),
        ({"role": "reports"}, "a role is an ARN"),
    ],
)
def test_refused_on_save(fields, message):
    with pytest.raises(ValueError, match=message):
        save("aws", **{"service": "s3", "operation": "GetObject", **fields})
