import json

import boto3
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.ses import ses_backends
from moto.sns import sns_backends

from tests.backends.aws.account import mock_account
from tockwork.net import aws_clients
from tockwork.notices import NoticeFailed

REGION = "eu-north-1"
SES = {"from": "Jobs <jobs@example.com>", "region": REGION}


@pytest.fixture(autouse=True)
def account(monkeypatch):
    with mock_account():
        session = boto3.Session()._session
        monkeypatch.setattr(aws_clients, "_clients", {})
        monkeypatch.setattr(aws_clients, "session", lambda: session)
        yield


def test_mail_goes_through_ses_in_its_region(send):
    boto3.client("ses", REGION).verify_email_identity(EmailAddress="jobs@example.com")

    send("ops@example.com", mail=SES)

    [sent] = ses_backends[DEFAULT_ACCOUNT_ID][REGION].sent_messages
    assert set(sent.destinations) == {"ops@example.com"}
    assert "Subject: [Tockwork] rollup failed" in sent.raw_data


def test_an_unverified_sender_is_explained(send):
    with pytest.raises(NoticeFailed, match="SES: SendRawEmail: MessageRejected"):
        send("ops@example.com", mail=SES)


def subscribe(name, topic_attributes=None, queue_attributes=None):
    """A topic, and a function that gives what it has delivered."""
    sns, sqs = boto3.client("sns", REGION), boto3.client("sqs", REGION)
    topic = sns.create_topic(Name=name, Attributes=topic_attributes or {})["TopicArn"]
    url = sqs.create_queue(QueueName=name, Attributes=queue_attributes or {})["QueueUrl"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:"))

    def delivered():
        messages = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10)["Messages"]
        return [json.loads(message["Body"]) for message in messages]

    return topic, delivered


def test_a_topic_in_any_region_gets_a_subject_that_sns_accepts(send):
    topic, delivered = subscribe("alerts")

    send(topic, job="ä\n" + "x" * 200)

    [notice] = delivered()
    assert notice["Subject"].startswith("[Tockwork] ? xxx")
    assert notice["Subject"].endswith("xxx failed")
    assert len(notice["Subject"]) < 100
    assert "Error: ValueError: no rows" in notice["Message"]


def test_a_topic_gets_as_much_of_the_log_as_sns_accepts(send):
    topic = boto3.client("sns", REGION).create_topic(Name="alerts")["TopicArn"]

    send(topic, log="€" * 100_000 + " total")

    [sent] = sns_backends[DEFAULT_ACCOUNT_ID][REGION].topics[topic].sent_notifications
    assert 255 * 1024 < len(sent[1].encode()) <= 256 * 1024
    assert sent[1].endswith("€ total")


def test_a_fifo_topic_drops_a_repeat(send):
    topic, delivered = subscribe("alerts.fifo", {"FifoTopic": "true"}, {"FifoQueue": "true"})

    send(topic)
    send(topic)

    assert len(delivered()) == 1


def test_a_missing_topic_is_explained(send):
    with pytest.raises(NoticeFailed, match="SNS: Publish: NotFound"):
        send(f"arn:aws:sns:{REGION}:{DEFAULT_ACCOUNT_ID}:absent")
