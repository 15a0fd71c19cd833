"""The web service that the scenarios' jobs call, on loopback."""

import json
import select
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from urllib.parse import unquote, urlsplit

from testbed.loopback import reply, serving


class Service:
    """Answers 200 unless told otherwise. A call to `/hold/RUN` waits until it is released."""

    def __init__(self, server):
        self.url, self.port = server.url, server.port
        self.held = {}
        self.hung_up = []
        """The runs that dropped a held call."""
        self.requests, self._answers = server.requests, {}
        server.answer = self._answer

    def answer(self, path, *answers):
        """Each is a status, a body or a `reply`. They are given in turn, and the last repeats."""
        self._answers[path] = list(answers)

    def calls(self, path):
        return [one for one in self.requests if urlsplit(one.path).path == path]

    def posted(self, path):
        return [json.loads(one.body) for one in self.calls(path)]

    def release(self, run_id, answer):
        self.held.pop(run_id).put(answer)

    def _answer(self, handler):
        path = urlsplit(handler.received.path).path
        if path.startswith("/hold/"):
            answer = self._hold(unquote(path.removeprefix("/hold/")), handler.connection)
        else:
            answers = self._answers.get(path, [200])
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, int):
            answer = reply({"ok": answer < 400}, answer)
        (answer if callable(answer) else reply(answer))(handler)

    def _hold(self, run_id, connection):
        answers = self.held[run_id] = SimpleQueue()
        while not select.select([connection], [], [], 0)[0]:
            with suppress(Empty):
                return answers.get(timeout=0.02)
        self.hung_up.append(run_id)
        raise ConnectionResetError


@contextmanager
def running_service():
    with serving() as server:
        yield Service(server)
