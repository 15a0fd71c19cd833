"""A server whose port accepts connections, and which never answers."""

import json
import socket

import pytest

from tockwork.client import Client
from tockwork.errors import Unavailable


def test_status_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr("tockwork.client.connection._STATUS_TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        address = {"url": f"http://127.0.0.1:{frozen.getsockname()[1]}", "token": "token"}
        (tmp_path / "server.json").write_text(json.dumps(address))

        with pytest.raises(Unavailable, match="did not answer: timed out"):
            Client(state=tmp_path).status()
