"""Turns a container that has only Python into a runner. Its source is the task's command.

It can import nothing but the standard library, so it signs its own requests to S3.
"""

import hashlib
import hmac
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener, urlopen

PYTHON = (3, 13)
_TRIES = 3
_START = (
    "import runpy, sys; sys.path.insert(0, sys.argv.pop()); "
    "runpy.run_module('tockwork.backends.aws.named')"
)
"""Not through PYTHONPATH, which the jobs' commands would inherit."""


def main() -> None:
    launch = json.loads(os.environ["TOCKWORK_LAUNCH"])
    try:
        root = _prepare()
    except Exception as error:
        failure = f"s3://{os.environ['TOCKWORK_BUCKET']}/{launch['mailbox']}/failure"
        _request("PUT", failure, f"{launch['number']} {error}".encode()).close()
        raise
    os.environ["TOCKWORK_ROOT"] = str(root)
    os.execv(sys.executable, [sys.executable, "-P", "-c", _START, str(root / "python")])


def _prepare() -> Path:
    if sys.version_info[:2] != PYTHON:
        raise RuntimeError(f"its image needs Python 3.13 as python3, not {sys.version.split()[0]}")
    if packages := os.environ.get("TOCKWORK_PACKAGES", "").split():
        _apt("update")
        _apt("install", "--yes", "--no-install-recommends", *packages)
    root = Path(tempfile.mkdtemp(prefix="tockwork-"))
    for uri in os.environ["TOCKWORK_CODE"].split():
        fetch(uri, root)
    return root


def _apt(*arguments: str) -> None:
    done = subprocess.run(
        ["apt-get", "-qq", "-o", "Acquire::Retries=3", *arguments],
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr[-800:].decode(errors="replace").strip()
        raise RuntimeError(f"apt-get {arguments[0]} failed: {said}")


def fetch(uri: str, target: Path) -> None:
    """Unpacks a zip file that is in S3."""
    with tempfile.TemporaryFile() as archive:
        for tries in range(1, _TRIES + 1):
            try:
                archive.seek(0)
                with _request("GET", uri) as answer:
                    shutil.copyfileobj(answer, archive, 1 << 20)
                _unpack(archive, target)
                return
            except (OSError, zipfile.BadZipFile) as error:
                if tries == _TRIES:
                    raise RuntimeError(f"could not fetch {uri}: {error}") from error
                time.sleep(tries)


def _unpack(archive: IO[bytes], target: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            Path(zipped.extract(entry, target)).chmod(entry.external_attr >> 16 & 0o777)


def _request(method: str, uri: str, body: bytes | None = None) -> Any:
    bucket, _, key = uri[len("s3://") :].partition("/")
    region, (key_id, secret, token) = os.environ["AWS_REGION"], _credentials()
    if emulator := os.environ.get("AWS_ENDPOINT_URL"):
        url = f"{emulator.rstrip('/')}/{bucket}/{quote(key)}"
    else:
        url = f"https://{bucket}.s3.{region}.{os.environ['TOCKWORK_DOMAIN']}/{quote(key)}"
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hashlib.sha256(body or b"").hexdigest()
    headers = {"host": urlsplit(url).netloc, "x-amz-content-sha256": digest, "x-amz-date": now}
    if token:
        headers["x-amz-security-token"] = token
    names, scope = ";".join(headers), f"{now[:8]}/{region}/s3/aws4_request"
    lines = [f"{name}:{value}" for name, value in headers.items()]
    canonical = "\n".join([method, urlsplit(url).path, "", *lines, "", names, digest])
    text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    signature = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), text):
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={key_id}/{scope}, SignedHeaders={names}, "
        f"Signature={signature.hex()}"
    )
    headers["content-type"] = "application/octet-stream"
    return urlopen(Request(url, body, headers, method=method), timeout=30)


def _credentials() -> tuple[str, str, str]:
    variable = os.environ.get
    if key_id := variable("AWS_ACCESS_KEY_ID"):
        return key_id, variable("AWS_SECRET_ACCESS_KEY", ""), variable("AWS_SESSION_TOKEN", "")
    url = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") or (
        "http://169.254.170.2" + os.environ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"]
    )
    with build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
        found = json.load(answer)
    return found["AccessKeyId"], found["SecretAccessKey"], found["Token"]


if __name__ == "__main__":
    main()
