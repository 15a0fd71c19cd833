"""Debian's dovecot, run from a folder of its own on loopback."""

import grp
import imaplib
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from email.message import EmailMessage
from pathlib import Path

from imap_tools import MailBoxUnencrypted

from testbed.loopback import free_ports
from testbed.waiting import eventually

PASSWORD = 'p@ss "word\\'
UNICODE_USER, UNICODE_PASSWORD = "umlaut", "sälasana"
OAUTH_USER = "oauth@example.com"

_INSTALLER = Path(__file__).parents[1] / "scripts" / "install-system-packages"
_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:{folder}/mail/%u
mail_fsync = never
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
passdb {{
  driver = oauth2
  mechanisms = xoauth2
  args = {folder}/oauth.conf
}}
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = {folder}/users
}}
passdb {{
  driver = passwd-file
  mechanisms = plain
  args = username_format=anyone {folder}/users
}}
userdb {{
  driver = static
  args = uid={user} gid={group} allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """Any user name signs in with PASSWORD and has a mailbox of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.certificate = folder / "certificate.pem"
        self.port, self.tls_port = free_ports(2)

    def open(self, user):
        return MailBoxUnencrypted("127.0.0.1", self.port, 60).login(user, PASSWORD)

    def deliver(self, user, *messages, mailbox="INBOX"):
        with self.open(user) as box:
            for message in messages:
                box.append(bytes(message), mailbox)

    def trigger(self, user, **more):
        place = {"host": "127.0.0.1", "port": self.port, "security": "none"}
        return {"kind": "inbox", **place, "user": user, "secret": "MAIL", **more}


def letter(subject, text="Hello", **headers):
    message = EmailMessage()
    for name, value in {"From": "shop@example.com", "Subject": subject, **headers}.items():
        message[name.replace("_", "-")] = value
    message.set_content(text)
    return message


@contextmanager
def running_dovecot(introspection_url):
    installed = subprocess.run([_INSTALLER, "dovecot"], capture_output=True, text=True)
    assert installed.returncode == 0, installed.stderr
    # Dovecot will not serve mail as root, and pytest's folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="dovecot-") as folder:
        server = Dovecot(Path(folder))
        _configure(server, introspection_url)
        program = shutil.which("dovecot") or "/usr/sbin/dovecot"
        with subprocess.Popen([program, "-F", "-c", server.folder / "dovecot.conf"]) as process:
            try:
                _wait_until_ready(server, process)
                yield server
            finally:
                process.terminate()


def _configure(server, introspection_url):
    folder = server.folder
    owner = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    names = {"user": owner.pw_name, "group": grp.getgrgid(owner.pw_gid).gr_name}
    (folder / "dovecot.conf").write_text(_SETTINGS.format(**vars(server), **names))
    (folder / "users").write_text(
        f"anyone:{{PLAIN}}{PASSWORD}\n{UNICODE_USER}:{{PLAIN}}{UNICODE_PASSWORD}\n", "utf-8"
    )
    (folder / "oauth.conf").write_text(
        f"introspection_url = {introspection_url}\nintrospection_mode = post\n"
        "active_attribute = active\nactive_value = true\n"
    )
    request = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test"
    )
    names_it = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        ["openssl", *request.split(), *names_it], cwd=folder, check=True, capture_output=True
    )
    (folder / "mail").mkdir()
    os.chown(folder / "mail", owner.pw_uid, owner.pw_gid)
    folder.chmod(0o755)


def _wait_until_ready(server, process):
    def lets_in():
        assert process.poll() is None, "dovecot ended"
        with suppress(OSError, imaplib.IMAP4.error):
            server.open("first").logout()
            return True

    try:
        eventually(lets_in, 60, what="dovecot")
    except AssertionError as error:
        log = server.folder / "log"
        error.add_note(log.read_text() if log.exists() else "It left no log.")
        raise
