import ssl
import subprocess
from types import SimpleNamespace

import pytest

from testbed.loopback import serving


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """Contexts for a server that is `localhost` or `shop.test`, and for a client that trusts it."""
    folder = tmp_path_factory.mktemp("tls")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = "subjectAltName=DNS:localhost,DNS:shop.test"
    subprocess.run(
        [*make.split(), names, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate, key)
    return SimpleNamespace(server=server, client=ssl.create_default_context(cafile=certificate))
