import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from testbed.backend import Backend
from tests.backends.aws.account import TABLE, mock_account
from tockwork import Client
from tockwork.api import backend as api
from tockwork.api.app import Api
from tockwork.api.messages import Request
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.commands import recovery, tick


def client_of(backend):
    served = Api(
        api.Backend(
            engine=backend.engine,
            secrets=backend.secrets,
            url=lambda: "http://127.0.0.1:8625",
            send=None,
            poll=None,
            folder=".",
        )
    )

    def answer(method, target, headers, body):
        path, _, query = target.partition("?")
        headers = {name.lower(): value for name, value in headers.items()}
        return served.answer(Request(method, path, query, headers, body))

    with mock.patch("tockwork.client.calls.LocalConnection") as connection:
        connection.return_value.send = answer
        client = Client(state=".")
        assert client.url
    return client


@pytest.fixture(params=["local", "aws"])
def store_of(request, tmp_path):
    """Gives a function that opens a sample's database, or its dump of DynamoDB."""
    if request.param == "local":
        yield lambda sample: SqliteStore(Path(shutil.copy(sample / "tockwork.db", tmp_path)))
        return
    with mock_account() as account:

        def load_dump(sample):
            for line in (sample / "items.jsonl").read_text().splitlines():
                account.dynamodb.put_item(TableName=TABLE, Item=json.loads(line))
            return account.store()

        yield load_dump


@pytest.fixture
def restart(store_of):
    """Gives a function that starts today's engine on a sample."""

    def restart(name, now):
        sample, backend = Path(__file__).with_name(name), Backend(now)
        for blob, text in json.loads((sample / "blobs.json").read_text()).items():
            backend.engine.blobs.put(blob, text.encode())
        backend.store = backend.engine.store = store_of(sample)
        backend.client = client_of(backend)
        recovery.recover(backend.engine)
        tick.tick(backend.engine, afresh=True)
        return backend

    return restart
