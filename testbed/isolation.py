"""Keeps this process, and every process that it starts, away from a real AWS account, and
from any proxy that the machine's environment names."""

import os
import sys

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")

_proxy_settings = {}


def isolate_from_aws():
    for name in list(os.environ):
        if name.startswith(("AWS_", "TOCKWORK_")):
            del os.environ[name]
        elif name.lower() in PROXY_VARIABLES:
            _proxy_settings[name] = os.environ.pop(name)
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        SAM_CLI_TELEMETRY="0",
    )
    sys.addaudithook(refuse_real_aws)


def download_environment():
    """For a process that installs a tool, and may need the machine's proxy to fetch it."""
    return os.environ | _proxy_settings


def refuse_real_aws(event, arguments):
    if event == "socket.getaddrinfo" and str(arguments[0]).endswith((".amazonaws.com", ".aws")):
        raise AssertionError(f"a test or benchmark tried to reach {arguments[0]}")
