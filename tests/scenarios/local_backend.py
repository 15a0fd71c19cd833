"""The local back end's real files and worker, with the test's clock in the place of timers."""

from unittest import mock

from tests.scenarios.backend import Backend
from tests.worker.machines import ample_machine
from tockwork import Client
from tockwork.api import backend as api
from tockwork.api.app import Api
from tockwork.api.messages import Request
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.backends.local.files import FileBlobs, FileSecrets
from tockwork.backends.local.loop import LOOK_AHEAD
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.local.worker import LocalWorker
from tockwork.engine import payloads
from tockwork.engine.commands import recovery, tick
from tockwork.engine.core import Engine
from tockwork.engine.records import LANES
from tockwork.schedule.instants import NEVER, SECOND
from tockwork.worker import tasks
from tockwork.worker.executor import Executor
from tockwork.worker.fair_queue import FairQueue

TICK = 15 * SECOND


class LocalBackend(Backend):
    kind = "local"

    def __init__(self, folder, service=None):
        super().__init__(folder, service)
        (folder / "state").mkdir()
        self._state = StateFolder(folder / "state")
        self._secrets = FileSecrets(self._state.secrets)
        self._tasks = []
        self.executor = Executor(
            self._secrets,
            save_log=lambda *log: payloads.save_live_log(self._engine.blobs, *log),
            now=lambda: self.now,
        )
        self.executor.machine = ample_machine()
        with mock.patch("tockwork.client.calls.LocalConnection") as connection:
            connection.return_value.send = self._answer
            self.client = Client(state=self._state.path)
        self._start()

    def send(self, method, target, headers, body):
        answer = self._answer(method, target, headers, body)
        return answer.status, answer.media_type, answer.body

    def stored(self):
        """Every byte in the state folder, but for the secrets' own file."""
        files = [one for one in self._state.path.rglob("*") if one.is_file()]
        return b"\n".join(one.read_bytes() for one in files if one != self._state.secrets)

    def close(self):
        super().close()
        self._engine.store.close()
        self._journal.close()

    def _start(self):
        blobs = FileBlobs(self._state.blobs)
        store = SqliteStore(self._state.database, sync_blobs=blobs.sync)
        engine = self._engine = Engine(store, blobs, FairQueue(), lambda: self.now, LOOK_AHEAD)
        secrets = self._secrets
        self._api = Api(
            api.Backend(
                engine=engine,
                secrets=secrets,
                url=lambda: "http://127.0.0.1:8625",
                send=lambda to, message: tasks.send(engine, to, message, secrets, None),
                poll=lambda name: tasks.try_poll(engine, name, secrets),
                folder=str(self.folder),
            )
        )
        self._journal = ClaimJournal(self._state.journal)
        self._journal.start()
        self._worker = LocalWorker(
            engine, engine.queue, self.executor, secrets, self._journal, lambda: None
        )
        self._worker.execute = lambda claim, begin: self._execute(claim.attempt, begin)
        self._repeat_hints(engine.queue)
        recovery.recover(engine)
        self._clock_jumped()

    def _clock_jumped(self):
        tick.tick(self._engine, afresh=True)
        self._next_tick = self.now + TICK

    def _come_back(self):
        self._engine.store.close()
        self._journal.close()
        self._start()

    def _answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        headers = {name.lower(): value for name, value in headers.items()}
        return self._api.answer(Request(method, path, query, headers, body))

    def _step(self):
        if self.now >= self._next_tick:
            tick.tick(self._engine)
            self._next_tick = self.now + TICK
            return True
        driver, queue = self._worker.driver, self._engine.queue
        first = queue.first()
        if not (driver.has_outcomes or queue.cancellations or (first and first.at <= self.now)):
            return False
        turn = driver.turn()
        assert turn.errors == []
        self._tasks += map(self._loop.create_task, driver.start(turn))
        return True

    def _repeat_hints(self, queue):
        """With `delivers_twice`, each hint is sent again as soon as it has been taken."""
        take, repeated = queue.take, set()

        def take_and_repeat(through):
            hint = take(through)
            if hint in repeated:
                repeated.remove(hint)
            elif hint and self.delivers_twice:
                repeated.add(hint)
                queue.send([hint])
            return hint

        queue.take = take_and_repeat

    def _is_busy(self):
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if not task.cancelled():
                task.result()
        return len(self._tasks) > len(self._held())

    def _next_event(self):
        """Ticks that would find nothing are left out."""
        store, first = self._engine.store, self._engine.queue.first()
        due = min(
            (one.at for lane in LANES for one in store.due(lane, NEVER, limit=1)), default=NEVER
        )
        return min(first.at if first else NEVER, max(self._next_tick, due - LOOK_AHEAD))
