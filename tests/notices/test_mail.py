import email
import email.policy
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from testbed.loopback import free_ports
from tockwork.notices import NoticeFailed

LOGIN = {"username": "robot", "passwordSecret": "smtp"}
PASSWORD = {"smtp": "open sesame"}


class Mailbox:
    def __init__(self):
        self.envelopes = []
        self.logins = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return f"550 no mailbox {address}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return "421 too late to matter"

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append(login)
        if login == (b"robot", b"open sesame"):
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 not {login.password}")

    def only_mail(self):
        [envelope] = self.envelopes
        return email.message_from_bytes(envelope.content, policy=email.policy.default)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    both = tmp_path_factory.mktemp("tls") / "both.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    subprocess.run(
        [*make.split(), "subjectAltName=DNS:localhost", "-keyout", both, "-out", both],
        check=True,
        capture_output=True,
    )
    return both


@pytest.fixture
def trusted(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))


@pytest.fixture
def mailbox():
    return Mailbox()


@pytest.fixture
def smtp(mailbox, certificate):
    """Starts a server, and gives the settings that lead to it."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    options = {
        "none": {},
        "starttls": {"tls_context": tls, "require_starttls": True, "auth_required": True},
        "tls": {"ssl_context": tls, "auth_require_tls": False},
    }

    def smtp(security):
        (port,) = free_ports(1)
        server = Controller(
            mailbox,
            "127.0.0.1",
            port,
            ready_timeout=60,
            authenticator=mailbox.authenticate,
            **options[security],
        )
        server.start()
        stack.callback(server.stop)
        sender = "Jobs Ä <jobs@example.com>"
        return {"from": sender, "host": "localhost", "port": port, "security": security}

    with ExitStack() as stack:
        yield smtp


def test_a_mail_names_the_job_the_time_the_step_the_error_and_the_run(smtp, mailbox, send):
    send("ops@example.com", mail=smtp("none"), stack="prod", error="Ei rivejä")

    mail, [envelope] = mailbox.only_mail(), mailbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == ("jobs@example.com", ["ops@example.com"])
    assert envelope.content.isascii()
    assert mail["From"] == "Jobs Ä <jobs@example.com>"
    assert mail["Subject"] == "[Tockwork prod] rollup failed"
    assert mail["Date"] == "Mon, 01 Mar 2027 10:00:00 +0200"
    assert mail.get_content().splitlines() == [
        "Job rollup failed.",
        "",
        "Time: 2027-03-01 10:00:00 (Europe/Helsinki)",
        "Run: rollup.42",
        "Step: load",
        "Error: Ei rivejä",
        "",
        "To see the run: tockwork logs rollup.42 --stack prod",
    ]


def test_text_cannot_become_a_header_or_end_the_mail(smtp, mailbox, send):
    text = "x\r\nBcc: other@example.com\r\n.\r\nQUIT"

    send("ops@example.com", mail=smtp("none"), job=text, error=text)

    assert mailbox.only_mail()["Bcc"] is None
    assert "To see the run" in mailbox.only_mail().get_content()


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_logging_in_over_tls(smtp, mailbox, send, trusted, security):
    send("ops@example.com", mail=smtp(security) | LOGIN, secrets=PASSWORD)

    assert mailbox.logins == [(b"robot", b"open sesame")]
    assert mailbox.only_mail()["To"] == "ops@example.com"


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_an_unknown_certificate_gets_no_password(smtp, mailbox, send, security):
    with pytest.raises(NoticeFailed, match=r"cannot be trusted: self.signed"):
        send("ops@example.com", mail=smtp(security) | LOGIN, secrets=PASSWORD)

    assert mailbox.logins == []


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_another_hosts_certificate_gets_no_password(smtp, mailbox, send, trusted, security):
    settings = smtp(security) | LOGIN | {"host": "127.0.0.1"}

    with pytest.raises(NoticeFailed, match="cannot be trusted: IP address mismatch"):
        send("ops@example.com", mail=settings, secrets=PASSWORD)

    assert mailbox.logins == []


@pytest.mark.parametrize(
    ("security", "reason"), [("starttls", "STARTTLS extension not"), ("tls", "did not speak TLS")]
)
def test_there_is_no_falling_back_to_plain_text(smtp, mailbox, send, security, reason):
    with pytest.raises(NoticeFailed, match=reason):
        send("ops@example.com", mail=smtp("none") | {"security": security})

    assert mailbox.envelopes == []


@pytest.mark.parametrize(
    ("secrets", "reason"),
    [
        ({"smtp": "wrong one"}, r"refused the username and password \(535\)$"),
        ({"smtp": "wrong ä"}, "only ASCII"),
        ({}, "tockwork secret set smtp"),
    ],
)
def test_a_bad_password_is_explained_and_not_shown(smtp, send, trusted, secrets, reason):
    with pytest.raises(NoticeFailed, match=reason) as failure:
        send("ops@example.com", mail=smtp("starttls") | LOGIN, secrets=secrets)

    assert "wrong" not in str(failure.value)


def test_a_refused_recipient_is_explained_without_the_secret(smtp, send):
    with pytest.raises(NoticeFailed, match=r"refused the recipient: 550 no mailbox \*\*\*$"):
        send("{{ $secrets.to }}", mail=smtp("none"), secrets={"to": "nobody@example.com"})


def test_a_server_that_is_down_is_named(send):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        settings = {"from": "a@example.com", "host": "127.0.0.1", "port": deaf.getsockname()[1]}
        with pytest.raises(NoticeFailed, match=r"127.0.0.1:\d+ could not be reached"):
            send("ops@example.com", mail=settings)


def test_mail_without_a_sender_says_what_to_set(send):
    with pytest.raises(NoticeFailed, match="add `mail` to the job file's `settings`"):
        send("ops@example.com")
