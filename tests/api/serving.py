"""A site under uvicorn on a loopback port."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

from tockwork.api.site import Site
from tockwork.backends.local.hosting import hosting
from tockwork.backends.local.listening import listen

TOKEN = "the-token"
BEARER = {"authorization": f"Bearer {TOKEN}"}


class Served(NamedTuple):
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=60))

    def send(self, method, target, body=None, headers=BEARER):
        with self.connect() as connection:
            connection.request(method, target, body, headers)
            answer = connection.getresponse()
            answer.data = answer.read()
            return answer

    def publish(self, state):
        (state / "server.json").write_text(json.dumps({"url": self.url, "token": TOKEN}))


@contextmanager
def serving(answer, **options):
    with listen(0) as listener, hosting(Site(answer, token=TOKEN, **options), listener):
        yield Served(listener.getsockname()[1])
