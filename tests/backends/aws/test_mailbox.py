"""A named worker's mailbox, in S3."""

from contextlib import closing

import pytest
from botocore.stub import Stubber

from tests.backends.aws.account import BUCKET
from tests.simulation.launches.world import Mail, World
from tockwork.backends.aws.named.mail import S3Mail
from tockwork.backends.aws.named.mailbox import Mailbox, folder_of
from tockwork.errors import Unavailable
from tockwork.limits import LOG_BYTES
from tockwork.schedule.instants import SECOND

FOLDER = "mail/worker/run/claim"
JOB = {"worker": "w", "action": {"kind": "value", "value": 10**30}}


@pytest.fixture
def mail(account):
    account.blobs()
    return S3Mail(lambda: account.client("s3"), BUCKET)


def test_only_the_first_to_begin_or_withdraw_wins_even_after_clearing(mail):
    first, second = Mailbox(mail, FOLDER), Mailbox(mail, FOLDER)
    assert first.begin(1) and first.begin(1)
    first.clear()
    assert not second.begin(1) and not second.withdraw()
    withdrawn = Mailbox(mail, f"{FOLDER}2")
    assert withdrawn.withdraw() and not withdrawn.begin(1)


def test_an_oversized_log_is_read_only_in_part(mail):
    mail.put(f"{FOLDER}/log", "é".encode() * LOG_BYTES)
    assert Mailbox(mail, FOLDER).log() == "é" * (LOG_BYTES // 2)


def test_only_a_runner_takes_a_denial_for_an_absent_object(account):
    s3 = account.client("s3")
    with Stubber(s3) as aws:
        for _ in range(2):
            aws.add_client_error("get_object", "AccessDenied", http_status_code=403)
        assert S3Mail(lambda: s3, BUCKET, may_list=False).get("stop") is None
        with pytest.raises(Unavailable):
            S3Mail(lambda: s3, BUCKET).get("stop")


def test_a_runner_that_cannot_start_fails_its_run_with_the_reason():
    with closing(World({"w": {}}, {"job": JOB}, **{"launch lost": 1})) as world:
        run_id = world.run("job")
        for _ in range(60):
            world.wait(2 * SECOND)
            if (run := world.engine.run(run_id)).claim:
                box = Mailbox(Mail(world), folder_of(run))
                assert box.request().steps == (JOB["action"],)
                box.report_failure(run.handover.launches, "no package nosuch")
        assert (run.status, run.handover.launches) == ("failed", 4)
        assert run.error == "the worker w could not start it: no package nosuch"
