from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from testbed.cloud import Cloud
from tests.backends.aws.account import mock_account


@pytest.fixture
def account():
    with mock_account() as account:
        yield account


@pytest.fixture
def cloud(account):
    return Cloud(account)


@pytest.fixture
def listener():
    """A web server on loopback that keeps each request's path and body, and answers `status`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = [], 200, b""
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
