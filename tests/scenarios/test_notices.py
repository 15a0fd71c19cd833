"""Who is told what, and when: over HTTP, by mail and through SNS."""

import json
import socket
from email import message_from_bytes, policy
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from moto.ses import ses_backends

from tockwork.errors import InvalidJobs
from tockwork.importers import convert
from tockwork.jobs.export import from_yaml
from tockwork.schedule.instants import HOUR, from_iso


@pytest.fixture
def mailbox():
    """A mail server on loopback: its `settings`, and the `letters` that it took."""
    letters = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            letters.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Handler(), "127.0.0.1", port, ready_timeout=60, server_hostname="mail.test")
    server.start()
    mail = {"from": "jobs@example.com", "host": "127.0.0.1", "port": port, "security": "none"}
    yield SimpleNamespace(settings={"mail": mail}, letters=letters)
    server.stop()


def told(service):
    return [f"{one['at'][11:16]} {one['occasion']}" for one in service.posted("/notices")]


def play(backend, service, answers, notify):
    """One run a minute, from 08:00, with these outcomes."""
    service.answer("/work", *answers)
    action = {"kind": "http", "url": f"{service.url}/work"}
    backend.apply({"sync": {"action": action, "notify": {"to": f"{service.url}/notices"} | notify}})
    for _ in answers:
        backend.run("sync")
        backend.wait("1m")


def test_by_default_failures_and_the_recovery_are_told(backend, service):
    play(backend, service, [200, 500, 500, 200, 200], {})
    assert told(service) == ["08:01 failed", "08:02 failed", "08:03 recovered"]


def test_after_waits_for_failures_in_a_row(backend, service):
    play(backend, service, [500, 200, 500, 500, 200], {"after": 2})
    assert told(service) == ["08:03 failed", "08:04 recovered"]


def test_on_chooses_the_occasions(backend, service):
    play(backend, service, [200, 500, 200], {"on": ["succeeded"]})
    assert told(service) == ["08:00 succeeded", "08:02 succeeded"]


def test_a_mail_names_the_job_time_step_and_error_and_how_to_see_the_run(backend, mailbox):
    backend.apply(
        """
        rollup:
          timezone: Europe/Helsinki
          notify: [ops@example.com, boss@example.com]
          steps: [{ name: load, kind: shell, command: 'echo no rows >&2; exit 3' }]
        """,
        settings=mailbox.settings,
    )
    run = backend.run("rollup")
    assert sorted(one["To"] for one in mailbox.letters) == ["boss@example.com", "ops@example.com"]
    letter = mailbox.letters[0]
    assert "rollup failed" in letter["Subject"]
    command = f"tockwork logs {run['id']}" + (" --stack test" if backend.kind == "aws" else "")
    for fact in ("2027-03-01 10:00:00", "Step: load", "no rows", command):
        assert fact in letter.get_content()


def shell(command):
    return {"kind": "shell", "command": command}


def test_an_imported_crontab_mails_what_was_printed_and_nothing_else(backend, mailbox):
    crontab = (
        f"MAILTO=ops@example.com\nHOME={backend.folder}\n"
        "1 8 * * * printf 'Äpfel    3\\n\\n  Total  3\\n'\n"
        "2 8 * * * true\n3 8 * * * false\n"
        "4 8 * * * echo disk is full >&2\n"
        "5 8 * * * echo no rows; exit 3\n"
    )
    jobs = from_yaml(convert(crontab, timezone="UTC").yaml)["jobs"]
    if backend.kind == "aws":
        with pytest.raises(InvalidJobs, match="needs a worker without Lambda's time limit"):
            backend.apply(jobs, settings=mailbox.settings)
        jobs = {name: job | {"timeout": "14m"} for name, job in jobs.items()}
    backend.apply(jobs, settings=mailbox.settings)
    backend.wait("6m")
    assert [
        (one["Subject"].partition("] ")[2], one.get_content().splitlines()[-1])
        for one in mailbox.letters
    ] == [
        ("printf printed something", "  Total  3"),
        ("echo printed something", "disk is full"),
        ("echo-2 failed", "no rows"),
    ]
    assert "\r\nÄpfel    3\r\n\r\n  Total" in mailbox.letters[0].get_content()


def test_a_failure_notice_has_the_logs_tail_and_a_success_has_none(backend, service):
    notify = {"to": f"{service.url}/notices", "on": ["failed", "succeeded"]}
    backend.apply({"sync": {"notify": notify, "action": shell("seq 5000; exit {{ $input }}")}})
    backend.run("sync", 1)
    backend.run("sync", 0)
    failed, succeeded = service.posted("/notices")
    assert failed["log"].startswith("…") and failed["log"].endswith("\n4999\n5000")
    assert (len(failed["log"]) < 2100, succeeded["log"]) == (True, None)


@pytest.mark.parametrize(
    "through", ["cat", "grep --color=always -e sesa", "sed 's/./&\\x00/g'"], ids=range(3)
)
def test_a_secret_in_the_output_stays_masked(backend, service, through):
    backend.client.set_secret("key", "open-sesame-42")
    action = shell(f'echo "key $KEY" | {through}') | {"env": {"KEY": "{{ $secrets.key }}"}}
    notify = {"to": f"{service.url}/notices", "on": "output"}
    backend.apply({"sync": {"notify": notify, "action": action}})
    backend.run("sync")
    (posted,) = service.posted("/notices")
    assert posted["log"] == "key ***" and "sesame" not in json.dumps(posted)


@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_a_run_without_a_time_limit_goes_on_and_nobody_is_told(backend, service):
    backend.apply("sync: {timeout: none, notify: '{{ $vars.api }}/notices', action: *held}")
    backend.run("sync")
    backend.wait("3h")
    backend.release()
    assert (backend.history("sync"), told(service)) == (["08:00 succeeded"], [])


def test_notices_go_through_ses_and_sns(backend, account):
    sns, sqs = account.client("sns"), account.client("sqs")
    topic = sns.create_topic(Name="alerts")["TopicArn"]
    queue = sqs.create_queue(QueueName="alerts")["QueueUrl"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:"))
    account.client("ses").verify_email_identity(EmailAddress="jobs@example.com")
    backend.apply(
        f"rollup: {{notify: [ops@example.com, '{topic}'], action: *failing}}",
        settings={"mail": {"kind": "ses", "from": "jobs@example.com"}},
    )
    run = backend.run("rollup")
    (published,) = sqs.receive_message(QueueUrl=queue)["Messages"]
    assert run["id"] in json.loads(published["Body"])["Message"]
    assert len(ses_backends[topic.split(":")[4]]["us-east-1"].sent_messages) == 1


def test_a_notice_that_cannot_be_sent_is_shown_and_retried_and_holds_up_no_other(backend, service):
    service.answer("/down", 503)
    backend.apply(
        """
        sync: { notify: ['{{ $vars.api }}/down', '{{ $vars.api }}/notices'], action: *failing }
        """
    )
    backend.run("sync")
    backend.wait("2m")
    (unsent,) = backend.client.job("sync")["unsentNotices"]
    assert unsent["attempts"] == len(service.calls("/down")) > 1 and "503" in unsent["error"]
    assert backend.client.status()["unsentNotices"] == [unsent]

    service.answer("/down", 200)
    backend.outage("1m")
    backend.wait("1h")
    assert backend.client.job("sync")["unsentNotices"] == []
    assert len(service.calls("/down")) == unsent["attempts"] + 1
    assert told(service) == ["08:00 failed"]


def test_a_test_notice_reaches_each_recipient_and_says_who_was_missed(backend, service, mailbox):
    service.answer("/down", 404)
    backend.apply(
        "sync: {notify: [ops@example.com, '{{ $vars.api }}/down']}", settings=mailbox.settings
    )
    result = backend.client.test_notice("sync")
    by_mail, by_http = result["deliveries"]
    assert (result["sent"], by_mail["error"]) == (False, None) and "404" in by_http["error"]
    assert (len(mailbox.letters), backend.runs()) == (1, [])


EXPECTED = "sync: {expectSuccessEvery: 26h, notify: '{{ $vars.api }}/notices'}"


def test_a_job_is_overdue_once_no_run_has_succeeded_for_so_long(backend, service):
    backend.apply(EXPECTED)
    backend.wait("2h")
    succeeded = from_iso(backend.run("sync")["finishedAt"])
    backend.wait("25h59m")
    assert (backend.client.job("sync")["trouble"], told(service)) == ([], [])
    backend.wait("3d1m")
    assert backend.client.status()["troubledJobs"] == {"sync": ["overdue"]}
    assert [from_iso(one["at"]) for one in service.posted("/notices")] == [succeeded + 26 * HOUR]
    backend.run("sync")
    assert told(service) == ["12:00 overdue", "12:00 recovered"]
    assert backend.client.job("sync")["trouble"] == []


def test_a_job_that_never_ran_turns_overdue_but_not_during_a_pause(backend, service):
    backend.apply(EXPECTED)
    backend.client.pause("sync")
    backend.wait("3d")
    backend.client.resume("sync")
    backend.wait("25h")
    assert told(service) == []
    backend.wait("1h")
    assert told(service) == ["10:00 overdue"]


def test_skipped_and_cancelled_runs_are_neither_failures_nor_successes(backend, service):
    backend.apply(
        """
        sync:
          overlap: skip
          expectSuccessEvery: 10m
          notify: '{{ $vars.api }}/notices'
          action: *held
        """
    )
    first = backend.run("sync")
    backend.wait("5m")
    assert backend.run("sync")["status"] == "skipped"
    backend.client.cancel(first["id"])
    backend.wait("5m")
    assert told(service) == ["08:10 overdue"]
