"""ministack on a free loopback port, with IAM enforced."""

import os
import platform
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import boto3

from testbed.loopback import free_ports
from testbed.tools import CHECKOUT, program
from testbed.waiting import eventually

COMMAND_SECONDS = 240
# Ends the emulator's process group when standard input closes, even if pytest is killed.
WITH_WATCHDOG = 'exec 3<&0; (read _ <&3; kill -KILL 0) & exec "$0" -I "$1"'
LAUNCHER = Path(__file__).with_name("launch_ministack.py")
ARCHITECTURE = "arm64" if platform.machine() in ("aarch64", "arm64") else "x86_64"


class Emulator:
    def __init__(self, folder):
        self.folder = folder
        (self.port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = os.environ | {
            "AWS_ENDPOINT_URL": self.url,
            "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
            "__SAM_CLI_APP_DIR": str(folder / "sam"),
        }
        session = boto3.Session()
        self.client = cache(lambda service: session.client(service, endpoint_url=self.url))

    def run(self, *command, input=None, cwd=None, check=True, **environment):
        """Runs a program against the emulator."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.environment | environment,
            input=input,
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
        assert not (check and done.returncode), f"{command} failed:\n{done.stdout}\n{done.stderr}"
        return done

    def sam_deploy(self, name):
        """The plain way to make a stack: `sam build && sam deploy` in the checkout."""
        sam, built = program("sam"), self.folder / "built"
        self.run(sam, "build", "--build-dir", built, cwd=CHECKOUT, ARCHITECTURE=ARCHITECTURE)
        self.run(
            *(sam, "deploy", "--template", built / "template.yaml", "--stack-name", name),
            *("--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset"),
            *("--parameter-overrides", f"Architecture={ARCHITECTURE}"),
            SAM_CLI_POLL_DELAY="1",
        )

    def user_with(self, name, policy):
        """Gives the environment of a new user who holds only this policy."""
        iam = self.client("iam")
        iam.create_user(UserName=name)
        iam.attach_user_policy(UserName=name, PolicyArn=policy)
        key = iam.create_access_key(UserName=name)["AccessKey"]
        return {
            "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
        }

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def running_emulator(folder):
    emulator = Emulator(folder)
    (scratch := folder / "tmp").mkdir()
    settings = {
        "AUTH": "true",
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(emulator.port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "TMPDIR": str(scratch),
    }
    with (folder / "ministack.log").open("w") as log:
        process = subprocess.Popen(
            ["sh", "-c", WITH_WATCHDOG, program("ministack").with_name("python"), LAUNCHER],
            stdin=subprocess.PIPE,
            env=emulator.environment | settings,
            cwd=folder,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        eventually(lambda: process.poll() is not None or emulator.is_listening(), what="ministack")
        assert process.poll() is None, (folder / "ministack.log").read_text()
        yield emulator
    finally:
        # The group holds the functions' processes too.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        shutil.rmtree(scratch, ignore_errors=True)
