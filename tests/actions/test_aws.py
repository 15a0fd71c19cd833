import base64
import json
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


def test_a_binary_stream_is_kept_whole_and_text_is_read_in_its_charset(bucket):
    def fetched(content, **more):
        bucket.put_object(Bucket="reports", Key="k", Body=content, **more)
        output = call("s3", "GetObject", {"Bucket": "reports", "Key": "k"})
        return output["Body"], output.get("BodyEncoding")

    assert fetched(b"caf\xe9") == ("Y2Fm6Q==", "base64")
    assert fetched(b"caf\xe9", ContentType="text/csv; charset=latin1") == ("café", None)


def test_pages_are_joined_and_counted(bucket, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    for key in ("a", "b", "c", "d/1", "e"):
        bucket.put_object(Bucket="reports", Key=key)
    assert bucket.list_objects_v2(Bucket="reports")["IsTruncated"]
    output = call("s3", "ListObjectsV2", {"Bucket": "reports", "Delimiter": "/"})
    assert [one["Key"] for one in output["Contents"]] == ["a", "b", "c", "e"]
    assert output["CommonPrefixes"] == [{"Prefix": "d/"}]
    assert (output["KeyCount"], output["IsTruncated"], output["Name"]) == (5, False, "reports")
    assert not [name for name in output if "Token" in name]


@pytest.fixture
def pages(server, monkeypatch):
    """Has the server answer with these, in turn."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)

    def pages(*answers):
        server.answer = lambda handler: reply(answers[len(server.requests) - 1])(handler)

    return pages


KEY = {"id": {"S": "a"}}
SCAN = [
    {"Items": [KEY], "Count": 1, "ScannedCount": 1, "LastEvaluatedKey": KEY},
    {"Items": [], "Count": 0, "ScannedCount": 7, "LastEvaluatedKey": {"id": {"S": "b"}}},
    {"Items": [{}], "Count": 1, "ScannedCount": 2},
]


def test_an_empty_page_does_not_end_a_scan(pages, server):
    pages(*SCAN)
    output = call("dynamodb", "Scan", {"TableName": "orders"})
    assert output == {"Items": [KEY, {}], "Count": 2, "ScannedCount": 10}
    assert json.loads(server.requests[1].body)["ExclusiveStartKey"] == KEY


@pytest.mark.parametrize("asked", [{"Limit": 1}, {"ExclusiveStartKey": KEY}])
def test_a_job_that_asks_for_a_page_gets_it_with_its_token(pages, asked):
    pages(*SCAN)
    assert call("dynamodb", "Scan", {"TableName": "orders", **asked}) == SCAN[0]


def test_a_listing_that_the_sdk_has_no_paginator_for(pages):
    assert not boto3.client("wafv2").can_paginate("list_ip_sets")
    pages({"IPSets": [{"Name": "a"}], "NextMarker": "a"}, {"IPSets": [{"Name": "b"}]})
    output = call("wafv2", "ListIPSets", {"Scope": "REGIONAL"})
    assert output == {"IPSets": [{"Name": "a"}, {"Name": "b"}]}


def test_a_cost_report_has_all_its_results_and_its_headings_once(pages):
    headings = {"GroupDefinitions": [{"Type": "DIMENSION", "Key": "SERVICE"}]}
    first, second = {"Estimated": False}, {"Estimated": True}
    pages(
        headings | {"ResultsByTime": [first], "NextPageToken": "a"},
        headings | {"ResultsByTime": [second]},
    )
    period = {"Start": "2027-01-01", "End": "2027-03-01"}
    asked = {"TimePeriod": period, "Granularity": "MONTHLY", "Metrics": ["BlendedCost"]}
    assert call("ce", "GetCostAndUsage", asked) == headings | {"ResultsByTime": [first, second]}


def test_pages_past_the_limit_fail_and_are_not_fetched(pages, server):
    pages(*({"QueueUrls": ["q" * limits.MB], "NextToken": str(n)} for n in range(9)))
    with pytest.raises(ActionFailed, match=r"over 4 MB; .* MaxResults"):
        call("sqs", "ListQueues")
    assert len(server.requests) == 4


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
