import base64
import socket
from email.message import EmailMessage

import msgspec
import pytest
from imap_tools import MailMessageFlags

from testbed.dovecot import OAUTH_USER, PASSWORD, UNICODE_PASSWORD, UNICODE_USER, letter
from tests.triggers import imap_relay
from tests.triggers.watcher import Watcher, pick, refusal
from tockwork import limits
from tockwork.triggers import inbox


@pytest.fixture
def watch(dovecot, user, clock):
    def watch(limit=1000, user=user, password=PASSWORD, **fields):
        trigger = dovecot.trigger(user, **fields)
        return Watcher(trigger, clock, secrets={"MAIL": password}, limit=limit)

    return watch


@pytest.fixture
def received(dovecot, user, watch):
    watcher = watch().started()

    def received(message):
        dovecot.deliver(user, message)
        [mail] = watcher.poll()
        assert len(msgspec.json.encode(mail)) <= limits.DATA_BYTES
        return mail

    return received


def test_new_mail_fires_once_and_stays_unread(dovecot, user, watch):
    dovecot.deliver(user, letter("old"))
    watcher = watch().started()
    with dovecot.open(user) as box:
        assert box.uids("UID 2:*") == ["1"], "the server matches its newest message to n:*"
    assert watcher.is_idle()
    dovecot.deliver(user, letter("new"))
    assert pick(watcher.poll(), "subject", "uid") == [("new", 2)]
    assert watcher.is_idle()
    with dovecot.open(user) as box:
        assert box.uids("UNSEEN") == ["1", "2"]


def test_each_message_gives_one_event_whatever_a_reader_does(dovecot, user, watch):
    watcher = watch().started()
    twin = letter("twin", Message_ID="<same@example.com>", Date="1 Jan 2001 00:00 +0000")
    dovecot.deliver(user, letter("read"), letter("deleted"), twin, twin)
    with dovecot.open(user) as box:
        box.flag("1", MailMessageFlags.SEEN, True)
        box.delete("2")
        assert pick(watcher.poll(), "subject") == ["read", "twin", "twin"]
        box.flag("1", MailMessageFlags.SEEN, False)
        box.delete("4")
    assert watcher.is_idle()
    dovecot.deliver(user, letter("last"))
    assert pick(watcher.poll(), "subject") == ["last"]


def test_a_backlog_is_cut_by_count_and_by_size(dovecot, user, watch, monkeypatch):
    monkeypatch.setattr(inbox, "POLL_BYTES", 5000)
    watcher = watch(limit=9).started()
    dovecot.deliver(user, *(letter(str(n), "long\n" * 1000 * (n == 11)) for n in range(1, 13)))
    polls = [(pick(watcher.poll(), "uid"), watcher.last.more) for _ in range(3)]
    assert polls == [(list(range(1, 10)), True), ([10, 11], True), ([12], False)]


def test_a_changed_uidvalidity_takes_a_new_baseline(dovecot, user, watch):
    name = 'Tilaukset & "päivä"'
    with dovecot.open(user) as box:
        box.folder.create(name)
        watcher = watch(mailbox=name).started()
        dovecot.deliver(user, *map(letter, "abc"), mailbox=name)
        assert len(watcher.poll()) == 3
        box.folder.delete(name)
        assert "There are: INBOX." in str(watcher.failure())
        box.folder.create(name)
    dovecot.deliver(user, letter("restored"), mailbox=name)
    assert watcher.poll() == []
    assert "renumbered" in watcher.last.note
    dovecot.deliver(user, letter("new"), mailbox=name)
    assert pick(watcher.poll(), "subject", "uid") == [("new", 2)]


def test_encoded_headers_and_text(received):
    mail = received(
        b"From: =?iso-8859-1?Q?Caf=E9?= <Shop@Example.com>\r\n"
        b'To: "Sales, EU" <eu@example.com>, us@example.com\r\n'
        b"Subject: =?utf-8?B?5rOo5paH?=\r\n =?iso-8859-1?Q?_n=BA?= 7\r\n continued\r\n"
        b"Date: Mon, 1 Mar 2027 14:00:00 +0200\r\nMessage-ID: <7@example.com>\r\n"
        b"Content-Type: text/plain; charset=windows-1252\r\n"
        b"Content-Transfer-Encoding: quoted-printable\r\n\r\n5 =80 =\r\neach\r\n"
    )
    assert mail == {
        "mailbox": "INBOX",
        "uid": 1,
        "messageId": "<7@example.com>",
        "from": "shop@example.com",
        "fromName": "Café",
        "to": ["eu@example.com", "us@example.com"],
        "cc": [],
        "replyTo": [],
        "subject": "注文 nº 7 continued",
        "sentAt": "2027-03-01T12:00:00.000Z",
        "text": "5 € each\n",
        "html": "",
        "truncated": False,
        "attachments": [],
    }


def test_headers_in_plain_utf8(received):
    mail = received("From: Café <a@example.com>\r\nSubject: päivää\r\n\r\nä".encode())
    assert pick([mail], "fromName", "subject", "sentAt") == [("Café", "päivää", None)]


def test_html_only_mail_has_text_too(received):
    html = "<style>p {}</style><p>Fish &amp;\n<b>chips</b></p><table><tr><td>2<td>€9</table>"
    message = EmailMessage()
    message.set_content(html, subtype="html")
    mail = received(message)
    assert mail["text"] == "Fish & chips\n2 €9"
    assert "<b>chips</b>" in mail["html"]


def test_attachments_come_along_while_they_fit(received):
    message = letter("invoice")
    for name, content in (("huge.bin", b"x" * limits.DATA_BYTES), ("../../ä 1.pdf", b"%PDF\xff")):
        message.add_attachment(content, "application", "pdf", filename=name)
    mail = received(message)
    assert mail["text"] == "Hello\n"
    assert pick(mail["attachments"], "name", "contentType", "size", "content") == [
        ("huge.bin", "application/pdf", limits.DATA_BYTES, None),
        ("ä 1.pdf", "application/pdf", 5, base64.b64encode(b"%PDF\xff").decode()),
    ]


def test_huge_mail_is_cut_and_says_so(received, monkeypatch):
    assert received(letter("long", "line\n" * 1_000_000))["truncated"]
    monkeypatch.setattr(inbox, "MESSAGE_BYTES", 2000)
    message = letter("cut")
    message.add_attachment(b"x" * 9000, "application", "pdf", filename="half.pdf")
    mail = received(message)
    assert (mail["subject"], mail["truncated"]) == ("cut", True)
    assert pick(mail["attachments"], "name", "content") == [("half.pdf", None)]


def test_malformed_mail_holds_up_nothing(received):
    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (n, n) for n in range(1100)
    )
    for raw in (nested, b"Subject: =?utf-8?B?A?=\r\nFrom: <<\xff\r\nDate: 99\r\n\r\n\xfe", b"x"):
        assert received(raw)["attachments"] == []
    assert received(letter("fine"))["subject"] == "fine"


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_the_certificate_is_verified(dovecot, watch, monkeypatch, security):
    port = dovecot.tls_port if security == "tls" else dovecot.port
    watcher = watch(security=security, port=port)
    assert "certificate verify failed" in str(watcher.failure())
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.certificate))
    assert watcher.started().is_idle()


def test_passwords(watch, user):
    assert watch(user=UNICODE_USER, password=UNICODE_PASSWORD).started().is_idle()
    for wrong in ("mistyped", "väärä", "two\r\nlines"):
        assert f"refused the credential of {user}" in str(watch(password=wrong).failure())


@pytest.mark.parametrize("field", ["refreshToken", "clientSecret"])
def test_oauth(dovecot, token_service, clock, field):
    trigger = dovecot.trigger(OAUTH_USER)
    trigger["oauth"] = {
        "tokenUrl": token_service.url,
        "clientId": "app",
        field: trigger.pop("secret"),
    }
    token_service.tokens.clear()
    watcher = Watcher(trigger, clock, secrets={"MAIL": token_service.refresh_token}).started()
    assert watcher.is_idle() and len(token_service.tokens) == 1
    token_service.tokens.clear()
    dovecot.deliver(OAUTH_USER, letter("after the token was revoked"))
    assert len(watcher.poll()) == 1
    watcher.secrets["MAIL"] = "withdrawn"
    assert "refused the credential (HTTP 400: Token revoked.)" in str(watcher.failure())


def test_a_server_that_is_silent_or_gone(watch, monkeypatch):
    monkeypatch.setattr(inbox, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        watcher = watch(port=silent.getsockname()[1])
        assert str(watcher.failure()) == "127.0.0.1 did not answer within 0.1 seconds."
    assert "Connection refused" in str(watcher.failure())


def test_fields():
    trigger = {"kind": "inbox", "host": "imap.example.com", "user": "a"}
    assert "either `secret`" in refusal(trigger)
    assert "only the server's name" in refusal(trigger | {"secret": "M", "host": "a.example:993"})
    oauth = {"tokenUrl": "https://example.com/token", "clientId": "app"}
    assert "needs `refreshToken`" in refusal(trigger | {"oauth": oauth})
    assert "scopes" in refusal(trigger | {"oauth": oauth | {"clientSecret": "S", "scopes": "x"}})


@pytest.fixture
def relay(dovecot):
    with imap_relay.relaying(dovecot.port) as server:
        yield server


@pytest.mark.parametrize("fault", ["EMPTY", "NIL", "NO", "NO_HALFWAY", "BAD", "BYE"])
def test_a_message_that_is_withheld_holds_up_no_other_and_fires_later(
    dovecot, user, watch, relay, fault
):
    dovecot.deliver(user, letter("1"))
    watcher = watch(port=relay.port).started()
    dovecot.deliver(user, *map(letter, "234"))
    relay.faults[3] = getattr(imap_relay, fault)
    assert pick(watcher.poll() + watcher.poll(), "subject") == ["2", "4"]
    assert watcher.is_idle()
    assert "will not hand over message 3" in watcher.last.note
    relay.faults.clear()
    assert pick(watcher.poll(), "subject", "uid") == [("3", 3)]
    assert watcher.is_idle() and watcher.last.note is None


def test_many_withheld_messages_take_turns(dovecot, user, watch, relay):
    watcher = watch(port=relay.port).started()
    dovecot.deliver(user, *(letter(str(n)) for n in range(25)))
    relay.faults.update(dict.fromkeys(range(1, 26), imap_relay.NO))
    assert watcher.poll() == []
    del relay.faults[25]
    with dovecot.open(user) as box:
        box.delete("1")
    assert watcher.poll() == [] and "Message 1 was deleted" in watcher.last.note
    assert pick(watcher.poll(), "uid") == [25]


def test_mail_that_came_as_the_mailbox_was_renumbered_fires(dovecot, user, watch):
    old = letter("old", Date="1 Mar 2027 11:00 +0000")
    fired = letter("fired", Date="1 Mar 2027 12:03 +0000")
    new = letter("new", Date="1 Mar 2027 12:04 +0000")
    with dovecot.open(user) as box:
        box.folder.create("Orders")
        dovecot.deliver(user, old, mailbox="Orders")
        watcher = watch(mailbox="Orders").started()
        dovecot.deliver(user, fired, mailbox="Orders")
        assert len(watcher.poll()) == 1
        box.folder.delete("Orders")
        box.folder.create("Orders")
    dovecot.deliver(user, new, fired, old, mailbox="Orders")
    assert watcher.poll() == [] and watcher.last.more
    assert pick(watcher.poll(), "subject") == ["new"]
    assert watcher.is_idle()


def part(content_type, body, *headers):
    return "\r\n".join([f"Content-Type: {content_type}", *headers, "", ""]).encode() + body


def multipart(kind, *parts):
    line = f"\r\n--{kind}".encode()
    body = b"".join(line + b"\r\n" + one for one in parts) + line + b"--\r\n"
    return part(f"multipart/{kind}; boundary={kind}", body)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("windows-874", "cp874", "สวัสดี"),
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("windows-31j", "cp932", "①髙橋"),
        ("gb2312", "gb18030", "朱镕基𠀀"),
        ("iso-8859-1", "cp1252", "5 €"),
        ("us-ascii", "utf-8", "Åsa 5 €"),
    ],
)
def test_a_label_means_the_same_in_every_part_of_a_message(received, label, codec, text):
    content = text.encode(codec)
    word = f"=?{label}?B?{base64.b64encode(content).decode()}?="
    named = f"Content-Disposition: attachment; filename*={label}''%{content.hex('%')}"
    mail = received(
        f"From: {word} <a@example.com>\r\nSubject: {word}\r\n".encode()
        + multipart(
            "mixed",
            part(f"text/plain; charset={label}", content),
            part("application/pdf", b"x", named),
            part(f'application/pdf; name="{word}"', b"x"),
        )
    )
    assert pick([mail], "fromName", "subject", "text", "truncated") == [(text, text, text, False)]
    assert pick(mail["attachments"], "name") == [text, text]


@pytest.mark.parametrize(("label", "cause"), [("klingon", "'klingon'"), ("utf-8", "not UTF-8")])
def test_text_that_cannot_be_read_is_marked_and_reported(dovecot, user, watch, label, cause):
    watcher = watch().started()
    dovecot.deliver(user, part(f"text/plain; charset={label}", b"caf\xe9"))
    assert pick(watcher.poll(), "text", "truncated") == [("caf\ufffd", True)]
    assert "Message 1 " in watcher.last.note and cause in watcher.last.note


PLAIN, HTML = part("text/plain", b"Hello"), part("text/html", b"<p>Hello</p>")
INNER = b"Subject: Order 7/8\r\nFrom: a@example.com\r\n\r\nInner text"


@pytest.mark.parametrize(
    ("message", "attachments"),
    [
        (part("text/plain", b"Hello", "Content-ID: <body@example.com>"), []),
        (multipart("alternative", part("text/plain", b" \r\n"), HTML), []),
        (multipart("alternative", PLAIN, part("text/x-amp-html", b"x"), HTML), []),
        (part("text/plain; format=flowed; delsp=yes", b"Hel \r\nlo"), []),
        (
            multipart("mixed", PLAIN, part("application/pdf", b"%PDF")),
            [("attachment-1.pdf", b"%PDF")],
        ),
        (
            multipart(
                "mixed", PLAIN, part("text/plain", b"log", "Content-Disposition: attachment")
            ),
            [("attachment-1.txt", b"log")],
        ),
        (multipart("mixed", PLAIN, part("message/rfc822", INNER)), [("Order 7-8.eml", INNER)]),
        (
            multipart("related", HTML, part("image/png", b"PNG", "Content-ID: <logo>")),
            [("attachment-1.png", b"PNG")],
        ),
        (
            multipart("alternative", PLAIN, part("text/calendar", b"BEGIN")),
            [("attachment-1.ics", b"BEGIN")],
        ),
    ],
    ids=range(9),
)
def test_the_body_and_attachments_are_those_that_a_mail_program_shows(
    received, message, attachments
):
    mail = received(message)
    assert (mail["text"], mail["truncated"]) == ("Hello", False)
    found = [(one["name"], base64.b64decode(one["content"])) for one in mail["attachments"]]
    assert found == attachments


def test_text_on_both_sides_of_a_picture_is_kept(received):
    picture = part("image/png; name=a.png", b"PNG")
    assert received(multipart("mixed", PLAIN, picture, HTML))["text"] == "Hello\nHello"


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Doe, John <j@example.com>", "Doe, John"),
        ('"Doe, \\"J\\"" <j@example.com>', 'Doe, "J"'),
        ("=?utf-8?Q?Doe,_J=C3=B6?= <j@example.com>", "Doe, Jö"),
        ("=?utf-8?Q?John_=3Cj=40example.com=3E?=", "John"),
        ("j@example.com (John)", "John"),
        ("boss@example.org <j@example.com>", "boss@example.org"),
        ('"<boss@example.org>" <j@example.com>', "<boss@example.org>"),
        ("Shop [EU]: news <j@example.com>", "Shop [EU]: news"),
    ],
)
def test_senders_as_programs_write_them(received, written, name):
    to = "team: a@example.com, Roe, Ann <b@example.com>; c@example.com"
    mail = received(f"From: {written}\r\nTo: {to}\r\nCc: undisclosed:;\r\n\r\nx".encode())
    assert pick([mail], "from", "fromName", "cc") == [("j@example.com", name, [])]
    assert mail["to"] == ["a@example.com", "b@example.com", "c@example.com"]


def test_a_list_that_is_cut_says_so(received):
    to = ",\r\n ".join(f"{number}@example.com" for number in range(501))
    mail = received(f"To: {to}\r\n\r\nx".encode())
    assert (len(mail["to"]), mail["truncated"]) == (500, True)


@pytest.mark.parametrize(
    "save",
    [
        lambda raw: raw.replace(b"\r\n", b"\n"),
        lambda raw: b"\xef\xbb\xbf" + raw,
        lambda raw: raw.replace(b"Content-Type", b"CONTENT-TYPE").replace(b"/mixed", b"/Mixed"),
        lambda raw: raw.replace(b"; ", b";\r\n\t").replace(b"base64", b"Base64 "),
        lambda raw: raw.replace(b"; charset=utf-8", b""),
        lambda raw: raw.decode().replace("utf-8", '"Latin1"').encode("latin-1"),
        lambda raw: raw.removesuffix(b"\r\n--mixed--\r\n"),
    ],
    ids=["LF", "BOM", "capitals", "folds and spaces", "no charset", "Latin-1", "no last boundary"],
)
def test_a_message_as_programs_save_it(received, save):
    raw = "Subject: Café\r\nFrom: Zoë <z@example.com>\r\n".encode() + multipart(
        "mixed",
        part("text/plain; charset=utf-8", "Crème".encode()),
        part("application/pdf; name=a.pdf", b"JVBERg==", "Content-Transfer-Encoding: base64"),
    )
    clean = received(raw)
    assert pick([clean], "subject", "fromName", "text") == [("Café", "Zoë", "Crème")]
    assert received(save(raw)) == clean | {"uid": 2}


def test_a_dates_zone_is_read_or_its_lack_is_marked(received):
    for zone, hour in [
        ("+01:00", "14:00"),
        ("CEST", "13:00"),
        ("GMT+5:30", "09:30"),
        ("-0000", "15:00"),
        ("-0500 (EST)", "20:00"),
        ("IST", None),
        ("", None),
    ]:
        mail = received(f"Date: Mon, 1 Mar 2027 15:00:00 {zone}\r\n\r\nx".encode())
        expected = hour and f"2027-03-01T{hour}:00.000Z"
        assert (mail["sentAt"], mail["truncated"]) == (expected, not hour)


def test_text_from_html_is_what_a_reader_sees(received):
    for html, text in [
        ("<ol><li>x<li>y</ol>10<sup>2</sup>", "x\ny\n10²"),
        ('<div style="color:red; DISPLAY: none"><div>pre</div>view</div>Hi', "Hi"),
        ("<p hidden>a<br>b<p>c<img style='display:none'>d", "cd"),
        ("<table><tr><td><span style='display:none'>a</td><td>b</table>", "b"),
    ]:
        assert received(f"Content-Type: text/html\r\n\r\n{html}".encode())["text"] == text


def test_a_slash_in_an_attachments_name_loses_no_words(received):
    mail = received(b'Content-Disposition: attachment; filename="Rechnung 1/2027.csv"\r\n\r\nx')
    assert pick(mail["attachments"], "name") == ["Rechnung 1-2027.csv"]
